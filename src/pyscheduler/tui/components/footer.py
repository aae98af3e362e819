"""The footer: the prompt, a notice, or the page's key hints."""

from collections.abc import Sequence
from functools import lru_cache

from pyscheduler.text import sanitize_text
from pyscheduler.tui.rendering.lines import (
    Line,
    add_role,
    get_line_width,
    indent_lines,
    join_parts,
    pad_line,
    wrap_line,
)
from pyscheduler.tui.state import Prompt, UiState

_GAP = ("  ", "text")
_GLOBAL_HINTS = ("?", "help"), ("q", "quit")


def render_footer(ui_state: UiState) -> list[Line]:
    """Render the prompt, notice or key hints. Only a notice may take more than one line."""
    if ui_state.prompt:
        lines = [_render_prompt(ui_state.prompt, ui_state.width)]
    elif ui_state.notice:
        lines = indent_lines(wrap_line([(ui_state.notice, "accent")], ui_state.width - 1, 3))
    else:
        lines = [_render_fitting_hints(tuple(ui_state.pages[-1].get_hints()), ui_state.width)]
    return [add_role(pad_line(line, ui_state.width), "panel") for line in lines]


@lru_cache(maxsize=4)
def _render_fitting_hints(hints: tuple[tuple[str, str], ...], width: int) -> Line:
    while hints and get_line_width(_render_hints(hints + _GLOBAL_HINTS)) > width:
        hints = hints[:-1]
    return _render_hints(hints + _GLOBAL_HINTS)


def _render_hints(hints: Sequence[tuple[str, str]]) -> Line:
    parts: list[Line] = [[(key, "key"), (f" {text}", "muted")] for key, text in hints]
    return [(" ", "text"), *join_parts(parts, _GAP)]


def _render_prompt(prompt: Prompt, width: int) -> Line:
    visible_text = prompt.text[-max(1, width - len(prompt.label) - 5) :]
    line: Line = [(f" {prompt.label}: ", "key"), (visible_text, "text"), ("_", "accent")]
    if prompt.error_message:
        return [*line, (f"  {sanitize_text(prompt.error_message)}", "failed")]
    return line if prompt.text else [*line, (f"  {prompt.hint}", "muted")]
