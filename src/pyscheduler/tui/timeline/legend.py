"""The legend: only the kinds of bar that are on screen."""

from collections.abc import Iterable
from functools import lru_cache

from pyscheduler.tui.rendering.lines import Line, get_line_width, join_parts
from pyscheduler.tui.timeline.cells import CELL_STYLES, CellKind


def list_cell_kinds(lanes: Iterable[bytes]) -> tuple[CellKind, ...]:
    """Return the kinds of bar in `lanes`, most severe first."""
    cells = b"".join(lanes)
    return tuple(kind for kind in sorted(CELL_STYLES, reverse=True) if kind in cells)


def render_legend(lanes: Iterable[bytes], width: int) -> Line:
    return _render_kinds(list_cell_kinds(lanes), width)


@lru_cache(maxsize=8)
def _render_kinds(kinds: tuple[CellKind, ...], width: int) -> Line:
    # A solid bar explains itself, so it is the first to be omitted.
    ordered_kinds = sorted(kinds, key=lambda kind: kind in (CellKind.SUCCESS, CellKind.RUNNING))
    styles = (CELL_STYLES[kind] for kind in ordered_kinds)
    parts = [
        [(style.glyph, style.role), (f" {style.legend}", "muted")]
        for style in styles
        if style.legend
    ]
    while get_line_width(line := join_parts(parts, ("  ", "text"))) > max(width, 0):
        parts.pop()
    return line
