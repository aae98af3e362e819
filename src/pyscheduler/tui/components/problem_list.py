"""The problem list below the header: most severe first, scrolled to the one selected with `!`."""

from functools import lru_cache

from pyscheduler.analysis.problems import Problem
from pyscheduler.text import sanitize_text
from pyscheduler.tui.rendering.glyphs import get_state_indicator
from pyscheduler.tui.rendering.lines import Line, add_role, pad_line, pad_to_height, wrap_line
from pyscheduler.tui.state import UiState

_INDENT = 3
_RESERVED_HEIGHT = 10  # header, footer, axis and detail pane


def render_problem_list(ui_state: UiState) -> list[Line]:
    if ui_state.monitor.what_if:  # keep the height constant so that rows do not shift
        fixed_height = ui_state.problems_height
        return pad_to_height(_get_cached_lines(ui_state, fixed_height), fixed_height)
    height = ui_state.screen_height
    available_height = 4 if height >= 40 else 3 if height >= 24 else 2 if height >= 8 else 0
    unused_height = height - _RESERVED_HEIGHT - len(ui_state.monitor.job_names)
    lines = _get_cached_lines(ui_state, max(available_height, min(unused_height, height // 4)))
    ui_state.problems_height = len(lines)
    return lines


def _get_cached_lines(ui_state: UiState, available_height: int) -> list[Line]:
    problems = ui_state.monitor.get_problems()
    cache_key = (
        problems,
        ui_state.selected_problem_key,
        ui_state.time_formatter,
        ui_state.width,
        available_height,
    )
    if cache_key != ui_state.problem_lines_cache[0]:  # navigation does not change the key
        lines = _render_problems(ui_state, problems, available_height)
        ui_state.problem_lines_cache = cache_key, lines
    return ui_state.problem_lines_cache[1]


def _render_problems(
    ui_state: UiState, problems: list[Problem], available_height: int
) -> list[Line]:
    selected_indexes = (
        index
        for index, problem in enumerate(problems)
        if problem.key == ui_state.selected_problem_key
    )
    selected_index = None if ui_state.selected_problem_key is None else next(selected_indexes, None)
    lines, visible_count = _render_fitting_problems(
        ui_state, problems, 0, selected_index, available_height
    )
    if selected_index is not None and selected_index >= visible_count:
        lines, _ = _render_fitting_problems(
            ui_state, problems, selected_index, selected_index, available_height
        )
    return lines


def _render_fitting_problems(
    ui_state: UiState,
    problems: list[Problem],
    first_index: int,
    selected_index: int | None,
    available_height: int,
) -> tuple[list[Line], int]:
    """Return `(lines, problem_count)` for the problems that fit, cycling from `first_index`."""
    lines: list[Line] = []
    count = min(available_height, len(problems))
    for number in range(first_index, first_index + count):
        index = number % len(problems)
        if lines and len(lines) == available_height:
            return lines, number - first_index
        lines += _render_problem(
            ui_state, problems[index], index == selected_index, available_height - len(lines)
        )
    return lines, count


def _render_problem(
    ui_state: UiState, problem: Problem, is_selected: bool, max_lines: int
) -> list[Line]:
    separator = ": " if problem.risks else "; "
    parts = problem.format_sentence(ui_state.time_formatter).partition(separator)
    lines = _wrap_problem(parts, problem.worst_kind, ui_state.width, max_lines + 1, is_selected)
    if (
        len(lines) > max_lines
        and problem.risks
        and problem.root_job not in ("", problem.risks[0].entry.job)
    ):
        # Keep the root job visible. The advice names it.
        root_job = sanitize_text(problem.root_job)
        advice = problem.format_advice(ui_state.time_formatter)
        parts = (parts[0], ": ", advice) if advice else (parts[0], ", because of ", root_job)
    return _wrap_problem(parts, problem.worst_kind, ui_state.width, max_lines, is_selected)


@lru_cache(maxsize=32)
def _wrap_problem(
    parts: tuple[str, str, str], kind: str, width: int, max_lines: int, is_selected: bool
) -> list[Line]:
    (head, separator, tail), (glyph, role) = parts, get_state_indicator(kind)
    lines = wrap_line([(head, role), (separator + tail, "text")], width - _INDENT, max_lines)
    margin = "▌" if is_selected else " "
    lines = [
        [(margin, "accent"), (f"{' ' if number else glyph} ", role), *line]
        for number, line in enumerate(lines)
    ]
    if not is_selected:
        return lines
    return [add_role(pad_line(line, width), "row") for line in lines]
