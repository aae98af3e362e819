"""Render the axis, the load row and the job rows."""

import re
from collections.abc import Sequence
from functools import lru_cache
from math import ceil

from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.tui.rendering.lines import Line, Span, add_role, justify_line, pad_line
from pyscheduler.tui.rendering.panels import add_corners, render_rule
from pyscheduler.tui.timeline.axis import build_axis
from pyscheduler.tui.timeline.cells import (
    CELL_STYLES,
    PARTIAL_CELL_GLYPHS,
    CellKind,
    Grid,
    compute_cell_ranges,
)
from pyscheduler.tui.timeline.legend import render_legend
from pyscheduler.tui.timeline.navigator import Navigator
from pyscheduler.tui.timeline.row_labels import render_column_headers, render_row_label

# A cell is one byte: a `CellKind`, or one of these codes if it is empty, plus a highlight offset.
_BOUNDARY, _NOW, _OPEN_BRACKET, _CLOSE_BRACKET = range(len(CellKind), len(CellKind) + 4)
_CHAINED, _SELECTED = 32, 64
_SPAN_BY_KIND: dict[CellKind, Span] = {
    **{kind: (style.glyph, style.role) for kind, style in CELL_STYLES.items()},
    **{kind: (glyph, "success") for kind, glyph in PARTIAL_CELL_GLYPHS.items()},
}
_SPAN_BY_CODE: dict[int, Span] = {
    CellKind.EMPTY: (" ", "text"),
    _BOUNDARY: ("┊", "faint"),
    _NOW: ("│", "now"),
    _OPEN_BRACKET: ("[", "selected"),
    _CLOSE_BRACKET: ("]", "selected"),
    **{
        kind + highlight: (glyph, role if highlight and kind < CellKind.QUEUED else own_role)
        for highlight, role in ((0, ""), (_CHAINED, "accent"), (_SELECTED, "selected"))
        for kind, (glyph, own_role) in _SPAN_BY_KIND.items()
    },
}
_GLYPH_BY_CODE = {code: glyph for code, (glyph, _) in _SPAN_BY_CODE.items()}
_SAME_STYLE_PATTERN = re.compile(r"(.)(?:\1|\0)*", re.DOTALL)  # blanks reuse the preceding style
_LOAD_GLYPHS = " ▁▂▃▄▅▆▇"
_BORDER: Span = ("│", "faint")


def render_chart(
    monitor: JobMonitor,
    navigator: Navigator,
    time_formatter: TimeFormatter,
    entry: Entry | None,
    chain: Sequence[Entry],
) -> list[Line]:
    """Render the chart. With borders, the bottom one is left to the pane that follows."""
    layout, grid = navigator.layout, navigator.grid
    label_width = layout.label_width - layout.has_borders
    now_cell = grid.get_cell_index(time_formatter.now)
    axis = build_axis(grid, time_formatter.zone, now_cell, layout.axis_height)
    position = _render_position(navigator)
    corner = [[] if layout.has_borders else [("   ", "text"), *position]]
    corner.append(render_column_headers(layout))
    lines = [
        pad_line(left, label_width) + pad_line(right, grid.cell_count + 1)
        for left, right in zip(corner[-layout.axis_height :], axis.lines, strict=True)
    ]
    if layout.has_load_row:
        lines.append(_render_load(navigator, label_width, now_cell))

    background = bytes(
        _NOW if cell == now_cell else _BOUNDARY * (cell in axis.boundaries)
        for cell in range(grid.cell_count)
    )
    chain_by_job = {upstream.job: upstream for upstream in chain}
    lanes = navigator.get_visible_lanes()
    for row, cells in zip(navigator.visible_rows, lanes, strict=True):
        is_selected = row.key == navigator.view.selection.job
        highlighted_entry = entry if is_selected else chain_by_job.get(row.job)
        name_role = "title" if is_selected else "accent" if highlighted_entry else "text"
        # One empty cell separates the label from the first bar, or from its bracket.
        empty_cell_count = max(len(cells) - len(cells.lstrip(b"\0")) - 2, 0)
        label, overflow = render_row_label(
            monitor, navigator, row, time_formatter, name_role, empty_cell_count
        )
        extent = compute_bar_extent(highlighted_entry, grid, time_formatter.now)
        lane = _render_lane(
            cells[overflow:],
            background[overflow:],
            range(extent.start - overflow, extent.stop - overflow) if extent else extent,
            _SELECTED if is_selected else _CHAINED,
            row.group is not None,
        )
        line = [("▌", "accent") if is_selected else (" ", "text"), *label, *lane, (" ", "text")]
        lines.append(add_role(line, "row") if is_selected else line)
    if not lanes:
        lines.append(
            pad_line(
                [("   No job matches. Esc clears the filter.", "muted")],
                label_width + grid.cell_count + 1,
            )
        )
    empty_lane = _render_lane(bytes(grid.cell_count), background, range(0), 0, False)
    blank = [*pad_line([], label_width), *empty_lane, (" ", "text")]
    lines += [blank] * (layout.chart_height - max(len(lanes), 1))
    if not layout.has_borders:
        return lines
    title = [("jobs", "heading"), (" · ", "faint"), *position]
    top = render_rule(layout.width - 2, title, render_legend(lanes, layout.width // 2 - 1))
    return [add_corners(top, "╭╮"), *([_BORDER, *line, _BORDER] for line in lines)]


def compute_bar_extent(entry: Entry | None, grid: Grid, now: float) -> range:
    """Return the range of cells that the bar of `entry` covers. It may extend beyond `grid`."""
    if entry is None:
        return range(0)
    parts = [cells for _, cells in compute_cell_ranges(entry, grid, now)]
    return range(min(part.start for part in parts), max(part.stop for part in parts))


@lru_cache(maxsize=512)
def _render_lane(
    cells: bytes, background: bytes, highlighted_cells: range, highlight: int, is_group: bool
) -> Line:
    codes = [
        cell or background_code for cell, background_code in zip(cells, background, strict=True)
    ]
    visible_cells = range(max(highlighted_cells.start, 0), min(highlighted_cells.stop, len(cells)))
    for index in visible_cells:
        codes[index] += highlight if cells[index] else 0
    if visible_cells and highlight == _SELECTED:
        for index, bracket in (
            (highlighted_cells.start - 1, _OPEN_BRACKET),
            (highlighted_cells.stop, _CLOSE_BRACKET),
        ):
            if 0 <= index < len(cells) and cells[index] <= CellKind.TAIL and codes[index] != _NOW:
                codes[index] = bracket
    line = []
    for match in _SAME_STYLE_PATTERN.finditer(bytes(codes).decode("latin-1")):
        role = _SPAN_BY_CODE[ord(match[1])][1]
        role = "success2" if is_group and role == "success" else role
        line.append((match[0].translate(_GLYPH_BY_CODE), role))
    return line


def _render_load(navigator: Navigator, label_width: int, now_cell: int) -> Line:
    load = navigator.get_load()
    peak = max(load.values)
    glyphs = "".join(
        _LOAD_GLYPHS[ceil(count * (len(_LOAD_GLYPHS) - 1) / max(peak, 1))] for count in load.values
    )
    peak_text = f"peak {peak:,} " if load.has_result else "… "
    past_count = max(now_cell + 1, 0)
    return [
        *justify_line([("   load", "muted")], [(peak_text, "muted")], label_width),
        (glyphs[:past_count], "muted" if load.has_result else "faint"),
        (f"{glyphs[past_count:]} ", "faint"),
    ]


def _render_position(navigator: Navigator) -> Line:
    text, count = navigator.view.viewport.name, len(navigator.row_list.rows)
    if count > navigator.layout.chart_height:
        text += f" · {navigator.row_list.index_by_key[navigator.view.selection.job] + 1}/{count}"
    return [(text, "muted")]
