"""The chart of one metric over a job's history, with the projection of its trend."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from datetime import datetime
from itertools import pairwise
from math import ceil
from statistics import median
from zoneinfo import ZoneInfo

from pyscheduler.analysis.insights.job_history import JobHistory, Metric
from pyscheduler.analysis.insights.trend_projection import TrendProjection
from pyscheduler.formatting.metrics import METRIC_FORMATS
from pyscheduler.schedule.forecast.run_dates import ONE_DAY
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date
from pyscheduler.tui.pages.views.layout import merge_spans
from pyscheduler.tui.rendering.lines import Line, Span
from pyscheduler.tui.timeline.cells import Grid

_LEVELS = " ▁▂▃▄▅▆▇█"
_BLANK: Span = (" ", "text")
_LABEL_WIDTH = 8
_MIN_LABEL_SPACING = 8
_MAX_PROJECTION_RATIO = 0.8  # to the span of the history
_MAX_FILLED_GAP_RATIO = 1.5  # to the median interval between runs
# The height of one row, so that every label is a round value.
_TIME_STEPS = (
    *(0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5),
    *(unit * n for unit in (1, MINUTE) for n in (1, 2, 3, 4, 5, 6, 8, 10, 15, 20, 30, 40)),
    *(HOUR * n for n in (1, 1.5, 2, 3, 4, 6, 8, 12, 24)),
)
_MEMORY_STEPS = tuple(n * 2**power for power in range(17, 40) for n in (2, 3))
_METRIC_ROLES = {"duration": "success", "cpu_seconds": "running", "peak_memory": "accent"}


class HistoryChart:
    """An area chart of each column's median, with a whisker up to its 95th percentile."""

    def __init__(
        self,
        history: JobHistory,
        metric: Metric,
        projection: TrendProjection | None,
        zone: ZoneInfo,
        size: tuple[int, int],
    ) -> None:
        """`size` is a width and a height, labels included. `projection` extends the axis."""
        width, height = size
        self._metric, self._row_count = metric, max(height - 2, 1)
        span = max(history.end - history.start, MINUTE)
        end = history.start + span
        self._projection = projection if projection and projection.breach_at else None
        if projection and projection.breach_at:
            end += min(projection.breach_at - end + span / 20, span * _MAX_PROJECTION_RATIO)
        column_count = max(width - _LABEL_WIDTH - 1, 1)
        self.grid = Grid(history.start, (end - history.start + 1) / column_count, column_count)
        self._now_column = self.grid.get_cell_index(history.end)
        self._columns = _compute_columns(history, metric, self.grid)
        self._maximum = self._compute_maximum()
        self._rows = [self._render_row(row) for row in reversed(range(self._row_count))]
        self._axis = _render_date_axis(self.grid, zone)

    def render_lines(self, markers: dict[int, Span]) -> list[Line]:
        """Render the chart, with `markers` on its baseline by column."""
        baseline = [markers.get(column, ("─", "faint")) for column in range(self.grid.cell_count)]
        margin = " " * _LABEL_WIDTH
        return [
            *self._rows,
            [(f"{margin}└", "faint"), *merge_spans(baseline)],
            [(f"{margin} ", "text"), *self._axis],
        ]

    def _compute_maximum(self) -> float:
        values = [high for _, high in self._columns.values()]
        # A tail of outliers must not flatten the medians.
        value = min(max(values), 2 * max(middle for middle, _ in self._columns.values()))
        if (projection := self._projection) and projection.limit:
            value = max(value, projection.project_duration(self.grid.end), projection.limit.seconds)
        steps = _MEMORY_STEPS if self._metric == "peak_memory" else _TIME_STEPS
        maxima = (step * self._row_count for step in steps)
        return next((maximum for maximum in maxima if maximum >= value), value)

    def _render_row(self, row: int) -> Line:
        scale, projection = self._row_count / self._maximum, self._projection
        format_value = METRIC_FORMATS[self._metric].format_value
        label: Span = ("", "muted")
        if (self._row_count - row) % 2:
            label = format_value((row + 1) / scale), "muted"
        limit = projection.limit.seconds if projection and projection.limit else 0
        is_limit_row = ceil(limit * scale) - 1 == row
        background: Span = ("╌", "warning") if is_limit_row else _BLANK
        if is_limit_row:
            label = format_value(limit), "warning"
        cells = [
            self._render_cell(column, lambda value: value * scale - row) or background
            for column in range(self.grid.cell_count)
        ]
        if is_limit_row and projection and projection.breach_at:
            breach_column = self.grid.get_cell_index(projection.breach_at)
            if breach_column < len(cells):
                cells[breach_column] = ("╋", "failed")
        label_span = f"{label[0]:>{_LABEL_WIDTH - 1}} "[-_LABEL_WIDTH:], label[1]
        return [label_span, ("│", "faint"), *merge_spans(cells)]

    def _render_cell(self, column: int, compute_fill: Callable[[float], float]) -> Span | None:
        if column > self._now_column and self._projection:
            projected = self._projection.project_duration(self.grid.get_cell_time(column + 0.5))
            return ("░", "ghost") if compute_fill(projected) >= 0.5 else None
        if column not in self._columns:
            return None
        middle, high = self._columns[column]
        is_bottom_row = compute_fill(0) == 0
        if (level := max(round(compute_fill(middle) * 8), is_bottom_row)) > 0:
            return _LEVELS[min(level, 8)], _METRIC_ROLES[self._metric]
        return ("┊", "faint") if compute_fill(high) >= 0.5 else None


def format_sparkline(values: Sequence[float]) -> str:
    """Return one cell for each of `values`, on a scale from zero to their maximum."""
    maximum = max(values) or 1
    return "".join(_LEVELS[max(round(7 * value / maximum), 1)] for value in values)


def _compute_columns(
    history: JobHistory, metric: Metric, grid: Grid
) -> dict[int, tuple[float, float]]:
    """Return each column's median and 95th percentile. A run fills the columns until the next."""
    points = [
        (measurement.start, value)
        for measurement in history.measurements
        if (value := getattr(measurement, metric)) is not None
    ]
    starts, values = [start for start, _ in points], [value for _, value in points]
    interval = median([later - earlier for earlier, later in pairwise(starts)] or [0])
    columns: dict[int, tuple[float, float]] = {}
    first = 0
    for column in range(grid.get_cell_index(history.end) + 1):
        stop = bisect_left(starts, grid.get_cell_time(column + 1))
        if group := sorted(values[first:stop]):
            columns[column] = median(group), group[ceil(0.95 * len(group)) - 1]
        elif stop:
            next_start = starts[stop] if stop < len(starts) else history.end
            is_regular = next_start - starts[stop - 1] < _MAX_FILLED_GAP_RATIO * interval
            if is_regular or grid.get_cell_time(column + 1) <= starts[stop - 1] + interval:
                columns[column] = values[stop - 1], values[stop - 1]
        first = stop
    return columns


def _render_date_axis(grid: Grid, zone: ZoneInfo) -> Line:
    """Label months, Mondays or days, whichever fit."""
    if grid.end - grid.start < 3 * DAY:
        return _render_time_axis(grid, zone)
    days_per_label = _MIN_LABEL_SPACING * grid.cell_seconds / DAY
    day, text = to_local_date(grid.start, zone), ""
    while (column := grid.get_cell_index(get_midnight(day := day + ONE_DAY, zone))) < (
        grid.cell_count
    ):
        if days_per_label > 14:
            label = format(day, "%Y" if day.month == 1 else "%b") if day.day == 1 else ""
        else:
            label = f"{day.day} {day:%b}" if days_per_label <= 1 or not day.weekday() else ""
        if label and (not text or column > len(text)) and column + len(label) <= grid.cell_count:
            text = text.ljust(column) + label
    return [(text, "muted")]


def _render_time_axis(grid: Grid, zone: ZoneInfo) -> Line:
    steps = (MINUTE * n for n in (1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440))
    step = next((s for s in steps if s >= _MIN_LABEL_SPACING * grid.cell_seconds), DAY)
    instant, text = float(get_midnight(to_local_date(grid.start, zone), zone)), ""
    while (column := grid.get_cell_index(instant)) + 6 <= grid.cell_count:
        if column >= len(text):
            local = datetime.fromtimestamp(instant, zone)
            text = text.ljust(column) + format(
                local, "%H:%M" if local.hour or local.minute else "%-d %b"
            )
        instant += step
    return [(text, "muted")]
