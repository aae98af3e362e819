"""Axis labels. Cells measure elapsed time and labels show wall time, so an hour may repeat."""

from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.tui.rendering.lines import Line, Span
from pyscheduler.tui.timeline.cells import Grid

_LABEL_STEPS_SECONDS = (
    *(10, 15, 20, 30),
    *(MINUTE * n for n in (1, 2, 5, 10, 15, 20, 30)),
    *(HOUR * n for n in (1, 2, 3, 4, 6, 12)),
)
_MIN_LABEL_WIDTH = 8
_NOW_MARKER: Span = ("▼", "now")

type _Labels = dict[int, Span]


class Axis(NamedTuple):
    lines: list[Line]
    boundaries: frozenset[int]  # cells that begin a day or, when zoomed out, a week


@lru_cache(maxsize=8)
def build_axis(grid: Grid, zone: ZoneInfo, now_cell: int, height: int) -> Axis:
    # The last instant of each cell, starting with the cell before the grid.
    cell_ends = [
        datetime.fromtimestamp(grid.get_cell_time(n) - 0.5, zone)
        for n in range(grid.cell_count + 1)
    ]
    days = {
        cell: cell_ends[cell + 1]
        for cell in range(grid.cell_count)
        if cell_ends[cell].day != cell_ends[cell + 1].day
    }
    candidate_steps = (
        seconds
        for seconds in _LABEL_STEPS_SECONDS
        if seconds >= (_MIN_LABEL_WIDTH + 2 * (seconds < MINUTE)) * grid.cell_seconds
        and seconds % grid.cell_seconds == 0
    )
    cells_per_day = DAY / grid.cell_seconds
    if step := next(candidate_steps, None):
        minor_labels = _build_time_labels(grid, cell_ends, step)
        major_labels = _build_heading_labels(days, cell_ends[1], "%a %-d %b")
        if height < 2:
            minor_labels |= {cell: (f"{day:%a %-d}", "heading") for cell, day in days.items()}
    else:
        minor_labels = _build_day_labels(days, cells_per_day)
        months = {cell: day for cell, day in days.items() if day.month != cell_ends[cell].month}
        major_labels = _build_heading_labels(months, cell_ends[1], "%B %Y")
    if cells_per_day < _MIN_LABEL_WIDTH:
        days = {cell: day for cell, day in days.items() if day.weekday() == 0}

    rows = [major_labels, minor_labels][-height:]
    if 0 <= now_cell < grid.cell_count:
        row = rows[0] if _find_covering_labels(minor_labels, now_cell) else minor_labels
        for cell in _find_covering_labels(row, now_cell):
            label = row.pop(cell)
            if row is major_labels:  # a date label may shift, but a time label must be exact
                row[now_cell + 2] = label
        row[now_cell] = _NOW_MARKER
    return Axis([_render_labels(row, grid.cell_count) for row in rows], frozenset(days))


def _build_time_labels(grid: Grid, cell_ends: list[datetime], step: int) -> _Labels:
    labels: _Labels = {}
    offset, pattern = cell_ends[0].utcoffset(), "%H:%M:%S" if step < MINUTE else "%H:%M"
    for cell, end in enumerate(cell_ends[1:]):
        seconds_past_step = (end.hour * HOUR + end.minute * MINUTE + end.second) % step
        if seconds_past_step < grid.cell_seconds:
            text = format(end - timedelta(seconds=seconds_past_step), pattern)
            if end.utcoffset() != offset:  # mark the UTC offset transition
                offset = end.utcoffset()
                text += f" {end:%Z}" if step / grid.cell_seconds > 6 + len(f"{end:%Z}") else "*"
            labels[cell] = (text, "muted")
    return labels


def _build_day_labels(days: dict[int, datetime], cells_per_day: float) -> _Labels:
    if cells_per_day >= _MIN_LABEL_WIDTH:
        return {cell: (f"{day:%a %-d}", "muted") for cell, day in days.items()}
    if cells_per_day >= 3:
        return {
            cell: (str(day.day), "faint" if day.weekday() > 4 else "muted")
            for cell, day in days.items()
        }
    pattern = "Mon %-d" if 7 * cells_per_day > _MIN_LABEL_WIDTH else "%-d"
    return {
        cell: (format(day, pattern), "muted") for cell, day in days.items() if not day.weekday()
    }


def _build_heading_labels(starts: dict[int, datetime], leftmost: datetime, pattern: str) -> _Labels:
    labels = {
        cell: (format(local_datetime, pattern), "heading")
        for cell, local_datetime in starts.items()
    }
    first_label = format(leftmost, pattern)
    if min(labels, default=len(first_label) + 1) > len(first_label):
        labels[0] = (first_label, "heading")
    return labels


def _find_covering_labels(labels: _Labels, target_cell: int) -> list[int]:
    return [cell for cell, (text, _) in labels.items() if cell <= target_cell < cell + len(text)]


def _render_labels(labels: _Labels, width: int) -> Line:
    line: Line = []
    used_width = 0
    for cell, label in sorted(labels.items()):
        if cell >= used_width and cell + len(label[0]) <= width:
            line += [(" " * (cell - used_width), "text"), label]
            used_width = cell + len(label[0])
    return line
