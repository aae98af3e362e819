"""The job history page: charts, a calendar of outcomes, and the list of runs."""

from math import inf

from pyscheduler.analysis.insights.job_history import (
    DEFAULT_HISTORY_SECONDS,
    METRICS,
    JobHistory,
    Metric,
)
from pyscheduler.analysis.insights.trend_projection import NO_TREND_MESSAGE, find_trend_projection
from pyscheduler.formatting.metrics import METRIC_FORMATS
from pyscheduler.reports.job_stats import list_summary_phrases
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE, WEEK
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.store.snapshots.run_spans import read_finished_spans
from pyscheduler.text import sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.pages.views import outcome_calendar
from pyscheduler.tui.pages.views.history_chart import HistoryChart
from pyscheduler.tui.pages.views.layout import PaneStyle
from pyscheduler.tui.pages.views.run_list import RunList
from pyscheduler.tui.rendering.lines import (
    Line,
    Span,
    get_line_width,
    indent_lines,
    join_parts,
    wrap_line,
)
from pyscheduler.tui.rendering.panels import join_panels
from pyscheduler.tui.state import UiState
from pyscheduler.tui.timeline.cells import Grid
from pyscheduler.tui.timeline.entry_lookup import find_adjacent_failure

_PERIODS_SECONDS = (DEFAULT_HISTORY_SECONDS, 91 * DAY, 30 * DAY, WEEK, DAY)
_MAX_SAMPLES = 4000
_SAMPLED_RELOAD_SECONDS = 15 * MINUTE  # a long history is too slow to read after every run
_MIN_CHART_HEIGHT, _MIN_CHART_WIDTH = 5, 36
_MIN_CALENDAR_WIDTH, _MIN_RUN_LIST_WIDTH = 44, 42


class HistoryPage(Page):
    def __init__(self, ui_state: UiState, job: str, selected_run: Run | None = None) -> None:
        super().__init__(ui_state)
        self._job = job
        self._run_list = RunList(ui_state, job, selected_run)
        self._period_seconds: float = DEFAULT_HISTORY_SECONDS
        self._metric: Metric = "duration"
        self._charts: dict[tuple[Metric, tuple[int, int]], HistoryChart] = {}
        self._main_chart: HistoryChart | None = None
        self._run_list_origin = 0, 0
        self._load_history()

    def render_lines(self) -> list[Line]:
        ui_state, history = self.ui_state, self._history
        snapshot = ui_state.monitor.forecaster.snapshot
        is_reload_due = (
            not history.is_sampled or snapshot.now - history.end > _SAMPLED_RELOAD_SECONDS
        )
        if ui_state.time_formatter.zone != self._zone or (
            is_reload_due and snapshot.get_job_stats(self._job) != self._job_stats
        ):
            self._load_history()
        style, width = PaneStyle(ui_state), ui_state.width
        lines = indent_lines(self._render_summary(width - 2))
        free_height = ui_state.page_height - len(lines)
        row_height = outcome_calendar.CALENDAR_HEIGHT + style.margin_height
        if style.has_borders:
            chart_height = (free_height - row_height) // 2
            lines += self._render_main_chart(style, (width, chart_height))
            lines += self._render_usage_row(style, row_height)
            return lines + self._render_runs(style, (0, len(lines)))
        row_height = max(row_height, free_height // 2)
        if free_height - row_height <= _MIN_CHART_HEIGHT:
            lines += self._render_main_chart(style, (width, free_height * 2 // 3))
            return lines + self._render_runs(style, (0, len(lines)))
        lines += self._render_main_chart(style, (width, free_height - row_height))
        calendar_width = max(width - _MIN_RUN_LIST_WIDTH, 16)
        return lines + join_panels(
            self._render_calendar(style, (calendar_width, row_height)),
            self._render_runs(style, (calendar_width, len(lines))),
        )

    def get_hints(self) -> list[tuple[str, str]]:
        has_usage = len(self._list_metrics()) > 1
        return [
            ("esc", "back"),
            ("enter", "log"),
            ("[ ]", "failures"),
            ("+ -", "period"),
            *([("m", "CPU, memory")] if has_usage else []),
            ("←→", "move"),
        ]

    @property
    def page_size(self) -> int:
        return max(len(self._run_list.visible_runs), 1)

    def scroll_by(self, delta: int) -> None:
        self._run_list.move_by(delta)

    def handle_click(self, x: int, y: int, count: int) -> None:
        (left, top), run_list = self._run_list_origin, self._run_list
        runs = run_list.visible_runs
        if x >= left and 0 <= (row := y - top - 2) < len(runs) and run_list.selected_run in runs:
            run_list.move_by(row - runs.index(run_list.selected_run))
            if count > 1:
                self._open_log()

    @bind_key("enter", "Run details and log")
    def _handle_enter(self) -> None:
        self._open_log()

    @bind_key("left h", "An earlier run, by one column of the chart")
    def _select_earlier_column(self) -> None:
        self._select_adjacent_column(forward=False)

    @bind_key("right l", "A later run, by one column of the chart")
    def _select_later_column(self) -> None:
        self._select_adjacent_column(forward=True)

    @bind_key("[", "Previous failure")
    def _select_previous_failure(self) -> None:
        self._select_adjacent_failure(forward=False)

    @bind_key("]", "Next failure")
    def _select_next_failure(self) -> None:
        self._select_adjacent_failure(forward=True)

    @bind_key("+ =", "A shorter period, down to a day")
    def _shorten_period(self) -> None:
        span = self._history.end - self._history.start
        self._set_period(next((seconds for seconds in _PERIODS_SECONDS if seconds < span), DAY))

    @bind_key("- _", "A longer period, up to a year")
    def _lengthen_period(self) -> None:
        self._set_period(_PERIODS_SECONDS[max(_PERIODS_SECONDS.index(self._period_seconds) - 1, 0)])

    @bind_key("m", "Chart the duration, the CPU time or the peak memory")
    def _cycle_metric(self) -> None:
        if len(metrics := self._list_metrics()) > 1:
            self._metric = metrics[(metrics.index(self._metric) + 1) % len(metrics)]
        else:
            self.ui_state.notice = "No CPU time or peak memory is recorded for this job"

    def _set_period(self, seconds: float) -> None:
        if seconds != self._period_seconds:
            self._period_seconds = seconds
            self._load_history()

    def _load_history(self) -> None:
        forecaster, self._zone = self.ui_state.monitor.forecaster, self.ui_state.time_formatter.zone
        start = forecaster.now - self._period_seconds
        self._history = JobHistory(forecaster.snapshot, self._job, self._zone, start, _MAX_SAMPLES)
        self._projection = find_trend_projection(forecaster, self._job, start)
        self._job_stats = forecaster.snapshot.get_job_stats(self._job)
        self._charts.clear()
        self._failure_columns: dict[Grid, list[int]] = {}
        if self._metric not in self._list_metrics():
            self._metric = "duration"

    def _list_metrics(self) -> list[Metric]:
        return [metric for metric in METRICS if self._history.get_percentiles(metric)]

    def _open_log(self) -> None:
        from pyscheduler.tui.pages.run_detail import RunDetailPage

        if run := self._run_list.selected_run:
            entry = self.ui_state.monitor.forecaster.build_run_entry(run)
            self.ui_state.pages.append(RunDetailPage(self.ui_state, self._job, entry))

    def _select_adjacent_column(self, *, forward: bool) -> None:
        if (run := self._run_list.selected_run) and self._main_chart:
            snapshot, grid = self.ui_state.monitor.forecaster.snapshot, self._main_chart.grid
            boundary = grid.get_cell_time(grid.get_cell_index(run.started) + forward)
            find_run = snapshot.find_earliest_run if forward else snapshot.find_latest_run
            self._run_list.selected_run = find_run(self._job, boundary) or run

    def _select_adjacent_failure(self, *, forward: bool) -> None:
        run, forecaster = self._run_list.selected_run, self.ui_state.monitor.forecaster
        start = run.started if run else inf
        if entry := find_adjacent_failure(forecaster, self._job, start, forward=forward):
            self._run_list.selected_run = entry.run
        else:
            self.ui_state.notice = f"No {'later' if forward else 'earlier'} failure"

    def _render_summary(self, width: int) -> list[Line]:
        projection, time_formatter = self._projection, self.ui_state.time_formatter
        parts: list[Line] = [[(sanitize_text(self._job), "title")]]
        parts += [[(text, "text")] for text in list_summary_phrases(self._history, time_formatter)]
        percentiles = self._render_percentiles("duration")
        lines = [join_parts([*parts, percentiles])]
        if get_line_width(lines[0]) > width:
            lines = [parts[0], join_parts([*parts[1:], percentiles])]
        if not projection:
            return [*lines, [(NO_TREND_MESSAGE, "muted")]] if self._history.measurements else lines
        change: Span = projection.format_change(time_formatter), "text"
        breach_text = sanitize_text(projection.format_breach(time_formatter))
        breach: Span = breach_text, "warning" if projection.breach_at else "muted"
        if len(change[0]) + len(breach_text) < width:
            return [*lines, [change, (" ", "text"), breach]]
        return [*lines, [change], *wrap_line([breach], width, 2)]

    def _render_percentiles(self, metric: Metric) -> Line:
        if not (percentiles := self._history.get_percentiles(metric)):
            return []
        format_value = METRIC_FORMATS[metric].format_value
        prefix = "~" if self._history.is_sampled else ""
        return join_parts(
            [(f"{name} ", "muted"), (prefix + format_value(value), "title")]
            for name, value in percentiles._asdict().items()
        )

    def _get_chart(self, metric: Metric, style: PaneStyle, size: tuple[int, int]) -> HistoryChart:
        size = size[0] - style.margin_width, size[1] - style.margin_height
        if (metric, size) not in self._charts:
            projection = self._projection if metric == "duration" else None
            self._charts[metric, size] = HistoryChart(
                self._history, metric, projection, self._zone, size
            )
        return self._charts[metric, size]

    def _get_failure_columns(self, grid: Grid) -> list[int]:
        if grid not in self._failure_columns:
            snapshot = self.ui_state.monitor.forecaster.snapshot
            spans = read_finished_spans(
                snapshot, self._job, "failed", grid.start, grid.cell_seconds, grid.cell_count
            )
            self._failure_columns[grid] = [int(position) for position, _ in spans]
        return self._failure_columns[grid]

    def _render_main_chart(self, style: PaneStyle, size: tuple[int, int]) -> list[Line]:
        metric, projection = self._metric, self._projection
        title = METRIC_FORMATS[metric].label
        if not self._history.measurements:
            self._main_chart = None
            return style.render_pane(title, [[("No successful run to chart.", "muted")]], size)
        chart = self._main_chart = self._get_chart(metric, style, size)
        markers = dict.fromkeys(self._get_failure_columns(chart.grid), ("✖", "failed"))
        if run := self._run_list.selected_run:
            markers[chart.grid.get_cell_index(run.started)] = ("▲", "accent")
        notes = [] if metric == "duration" else self._render_percentiles(metric)
        if metric == "duration" and projection and projection.breach_at:
            notes = [("░", "ghost"), (" projected  ", "muted"), ("╌", "warning")]
            notes.append((" deadline limit", "muted"))
        return style.render_pane(title, chart.render_lines(markers), size, notes)

    def _render_usage_row(self, style: PaneStyle, height: int) -> list[Line]:
        """Render the calendar, and beside it as many of the other charts as fit."""
        width = self.ui_state.width
        metrics = [metric for metric in self._list_metrics() if metric != self._metric]
        days = (to_local_date(at, self._zone) for at in (self._history.start, self._history.end))
        calendar_width = outcome_calendar.compute_calendar_width(*days) + style.margin_width
        if width - calendar_width < _MIN_CHART_WIDTH * len(metrics):
            calendar_width = calendar_width // 2 + style.margin_width
        calendar_width = max(calendar_width, _MIN_CALENDAR_WIDTH)
        metrics = metrics[: (width - calendar_width) // _MIN_CHART_WIDTH]
        size = (width - calendar_width) // max(len(metrics), 1), height
        charts = [
            style.render_pane(
                METRIC_FORMATS[metric].label,
                self._get_chart(metric, style, size).render_lines({}),
                size,
                self._render_percentiles(metric),
            )
            for metric in metrics
        ]
        calendar = self._render_calendar(style, (width - size[0] * len(charts), height))
        return join_panels(calendar, *charts)

    def _render_calendar(self, style: PaneStyle, size: tuple[int, int]) -> list[Line]:
        history, run = self._history, self._run_list.selected_run
        width = size[0] - style.margin_width
        # Empty weeks of the period fill the pane.
        min_span = min(
            (outcome_calendar.count_spaced_weeks(width) - 1) * WEEK, self._period_seconds
        )
        lines = outcome_calendar.render_calendar(
            history.states_by_day,
            to_local_date(min(history.start, history.end - min_span), self._zone),
            to_local_date(history.end, self._zone),
            to_local_date(run.started, self._zone) if run else None,
            width,
        )
        legend = outcome_calendar.render_legend(size[0] // 2 - 1)
        return style.render_pane("outcomes", lines, size, legend)

    def _render_runs(self, style: PaneStyle, origin: tuple[int, int]) -> list[Line]:
        """Render the list from `origin` to the bottom right corner of the page."""
        self._run_list_origin = origin
        width, height = self.ui_state.width - origin[0], self.ui_state.page_height - origin[1]
        lines = self._run_list.render_lines(
            width - style.margin_width, height - style.margin_height
        )
        failure_count = self._history.failure_count
        notes: Line = [(f"{failure_count:,} failed", "failed")] if failure_count else []
        return style.render_pane("runs", lines, (width, height), notes)
