"""The list of the jobs that are getting steadily slower."""

from bisect import insort

from pyscheduler.analysis.insights.trend_projection import TrendProjection, find_trend_projection
from pyscheduler.reports.job_stats import SLOWING_JOB_COLUMNS, format_slowing_job
from pyscheduler.text import format_count, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.pages.views.history import HistoryPage
from pyscheduler.tui.pages.views.history_chart import format_sparkline
from pyscheduler.tui.pages.views.job_scan import JobScan
from pyscheduler.tui.pages.views.layout import ListCursor, render_list_row, render_table
from pyscheduler.tui.rendering.lines import (
    Line,
    Span,
    indent_lines,
    join_parts,
    truncate_line,
    truncate_middle,
)
from pyscheduler.tui.rendering.panels import render_rule
from pyscheduler.tui.state import UiState

_HEADING_HEIGHT = 3
_OTHER_COLUMNS_WIDTH = 54
_SPARKLINE_WIDTH = 8
_DETAIL_HEIGHT = 4


class SlowingJobsPage(Page):
    def __init__(self, ui_state: UiState) -> None:
        super().__init__(ui_state)
        self._projections: list[TrendProjection] = []
        self._cursor = ListCursor()
        self._scan = JobScan(ui_state.monitor.job_names, self._inspect_job)

    def render_lines(self) -> list[Line]:
        self._scan.run_slice()
        job_count = format_count(len(self._scan.job_names), "job")
        progress = self._scan.render_progress() or [
            (f"{len(self._projections)} of {job_count}", "muted")
        ]
        title = [
            (" ", "text"),
            *join_parts([[("Jobs that are getting slower", "title")], progress]),
        ]
        if not self._projections:
            message = "" if self.has_pending_work else " No job is getting steadily slower."
            return [title, [], [(message, "muted")]]
        indexes = self._cursor.get_visible_indexes(len(self._projections), self.page_size)
        rows = [self._render_cells(self._projections[index]) for index in indexes]
        titles = [SLOWING_JOB_COLUMNS[0], "", *SLOWING_JOB_COLUMNS[1:]]
        table = [
            render_list_row(line, self.ui_state.width, is_selected=index == self._cursor.index)
            for index, line in zip([-1, *indexes], render_table(titles, rows), strict=True)
        ]
        return [title, [], *table, [], *self._render_details(self._projections[self._cursor.index])]

    def get_hints(self) -> list[tuple[str, str]]:
        return [("enter", "history"), ("esc", "back"), ("↑↓", "select")]

    @property
    def has_pending_work(self) -> bool:
        return not self._scan.is_complete

    @property
    def page_size(self) -> int:
        return max(self.ui_state.page_height - _HEADING_HEIGHT - _DETAIL_HEIGHT, 1)

    def scroll_by(self, delta: int) -> None:
        self._cursor.move_by(delta, len(self._projections))

    def handle_click(self, x: int, y: int, count: int) -> None:
        if y >= _HEADING_HEIGHT:
            self.scroll_by(self._cursor.top_index + y - _HEADING_HEIGHT - self._cursor.index)
            if count > 1:
                self._open_history()

    @bind_key("enter i", "The job's history")
    def _handle_enter(self) -> None:
        self._open_history()

    def _open_history(self) -> None:
        if self._projections:
            job = self._projections[self._cursor.index].job
            self.ui_state.pages.append(HistoryPage(self.ui_state, job))

    def _inspect_job(self, job: str) -> None:
        projection = find_trend_projection(self.ui_state.monitor.forecaster, job)
        if projection and projection.is_slowing:
            insort(self._projections, projection, key=lambda projection: projection.sort_key)

    def _render_details(self, projection: TrendProjection) -> list[Line]:
        time_formatter, width = self.ui_state.time_formatter, self.ui_state.width
        texts = projection.format_change(time_formatter), projection.format_breach(time_formatter)
        lines = [truncate_line([(sanitize_text(text), "text")], width - 2) for text in texts]
        rule = render_rule(width, [(sanitize_text(projection.job), "heading")], [])
        return [rule, *indent_lines(lines)]

    def _render_cells(self, projection: TrendProjection) -> list[Span]:
        name, *texts = map(
            sanitize_text, format_slowing_job(projection, self.ui_state.time_formatter)
        )
        name = truncate_middle(name, max(self.ui_state.width - _OTHER_COLUMNS_WIDTH, 12))
        breach_role = "failed" if projection.is_over_limit else "warning"
        roles = "muted", "title", "text", breach_role if projection.breach_at else "muted"
        medians = projection.trend.medians
        step = (len(medians) - 1) / (_SPARKLINE_WIDTH - 1)
        sparkline = format_sparkline([medians[round(n * step)] for n in range(_SPARKLINE_WIDTH)])
        return [(name, "text"), (sparkline, "success"), *zip(texts, roles, strict=True)]
