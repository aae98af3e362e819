"""The idle windows page: when none of the filter's jobs is expected to run."""

from functools import reduce
from operator import or_

from rich.cells import cell_len

from pyscheduler.analysis.insights.idle_windows import (
    DEFAULT_HORIZON_SECONDS,
    MAX_HORIZON_SECONDS,
    BusyPeriods,
    IdleWindow,
    parse_window_length,
)
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, WEEK, format_duration
from pyscheduler.text import format_count, format_name_list, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.pages.views.job_scan import JobScan
from pyscheduler.tui.pages.views.layout import (
    ListCursor,
    PaneStyle,
    merge_spans,
    render_list_row,
    render_table,
)
from pyscheduler.tui.pages.views.window_hold import WindowHoldPage
from pyscheduler.tui.rendering.lines import (
    Line,
    Span,
    indent_lines,
    join_parts,
    pad_line,
    truncate_middle,
    wrap_line,
)
from pyscheduler.tui.state import Prompt, UiState
from pyscheduler.tui.timeline.axis import build_axis
from pyscheduler.tui.timeline.cells import Grid
from pyscheduler.tui.timeline.navigator import Navigator
from pyscheduler.tui.timeline.viewport import Viewport

_DEFAULT_LENGTH_SECONDS = 2 * HOUR
_HORIZONS_SECONDS = (DEFAULT_HORIZON_SECONDS, 3 * DAY, WEEK, MAX_HORIZON_SECONDS)
_SHIFT_SECONDS = 15 * MINUTE
_RELOAD_SECONDS = 5 * MINUTE
_LEGEND: Line = [("░", "ghost"), (" may run  ", "muted"), ("━", "success"), (" window", "muted")]


class IdleWindowsPage(Page):
    def __init__(self, ui_state: UiState, navigator: Navigator) -> None:
        super().__init__(ui_state)
        self._navigator = navigator
        self._length_seconds: float = _DEFAULT_LENGTH_SECONDS
        self._horizon_seconds: float = DEFAULT_HORIZON_SECONDS
        self._cursor = ListCursor()
        self._preferred_start: float | None = None  # set by moving within a gap
        self._first_row_y = 0
        self._start_scan()

    def render_lines(self) -> list[Line]:
        ui_state, style = self.ui_state, PaneStyle(self.ui_state)
        if ui_state.monitor.now > self._busy_periods.start + _RELOAD_SECONDS:
            self._start_scan()
        self._advance_scan()
        lines = indent_lines(self._render_summary(ui_state.width - 2))
        if not self._windows:
            return lines
        width, free_height = ui_state.width - style.margin_width, ui_state.page_height - len(lines)
        list_height = min(len(self._windows) + 1 + style.margin_height, free_height * 2 // 5)
        chart = self._render_chart(width, free_height - list_height - style.margin_height)
        chart_height = len(chart) + style.margin_height
        lines += style.render_pane("forecast", chart, (ui_state.width, chart_height), _LEGEND)
        self._first_row_y, list_height = len(lines) + 2, free_height - chart_height
        rows = self._render_windows(width, list_height - style.margin_height)
        position: Line = [(f"{self._cursor.index + 1} of {len(self._windows)}", "muted")]
        return lines + style.render_pane("windows", rows, (ui_state.width, list_height), position)

    def get_hints(self) -> list[tuple[str, str]]:
        can_hold = self._windows and not self.ui_state.get_actions_disabled_reason()
        return [
            *([("p", "hold")] if can_hold else []),
            ("/", "jobs"),
            ("t", "length"),
            ("←→", "move"),
            ("+ -", "days"),
            ("esc", "back"),
        ]

    @property
    def has_pending_work(self) -> bool:
        return not self._scan.is_complete

    def scroll_by(self, delta: int) -> None:
        self._cursor.move_by(delta, len(self._windows))
        self._preferred_start = None

    def handle_click(self, x: int, y: int, count: int) -> None:
        if y >= self._first_row_y:
            self.scroll_by(self._cursor.top_index + y - self._first_row_y - self._cursor.index)

    @bind_key("p enter", "Hold the jobs for the selected time")
    def _confirm_hold(self) -> None:
        self._advance_scan()
        if reason := self.ui_state.get_actions_disabled_reason():
            self.ui_state.notice = reason
        elif not self._windows:
            self.ui_state.notice = "There is no window to hold the jobs for"
        else:
            start, end = self._get_selected_period()
            conflicts = self._busy_periods.list_conflicts(start, end)
            window = IdleWindow(start, end, conflicts)
            self.ui_state.pages.append(WindowHoldPage(self.ui_state, self._scan.job_names, window))

    @bind_key("/", "Choose the jobs, with the timeline's filter")
    def _prompt_for_filter(self) -> None:
        def apply_query(query: str) -> None:
            navigator, previous_view = self._navigator, self._navigator.view
            navigator.set_filter(query)
            if not navigator.row_list.job_names:
                navigator.view = previous_view
                raise InvalidValue(f"no job matches {query!r}")
            navigator.marked_jobs = {}
            self._start_scan()

        self.ui_state.prompt = Prompt("jobs", "name, tag or owner, such as: tag:db", apply_query)

    @bind_key("t", "Set the length of the window")
    def _prompt_for_length(self) -> None:
        def set_length(text: str) -> None:
            self._length_seconds = parse_window_length(text)
            if self._length_seconds >= self._horizon_seconds:
                self._change_horizon(1 + (self._length_seconds >= 3 * DAY))
            elif self._scan.is_complete:
                self._find_windows()

        self.ui_state.prompt = Prompt("length", "30m, 2h or 1h30m", set_length)

    @bind_key("left h", "Move the window 15 minutes earlier in its gap")
    def _move_earlier(self) -> None:
        self._move_period(-_SHIFT_SECONDS)

    @bind_key("right l", "Move the window 15 minutes later in its gap")
    def _move_later(self) -> None:
        self._move_period(_SHIFT_SECONDS)

    @bind_key("- _", "Search further ahead, up to a month")
    def _lengthen_horizon(self) -> None:
        self._change_horizon(1)

    @bind_key("+ =", "Search less far ahead")
    def _shorten_horizon(self) -> None:
        self._change_horizon(-1)

    @property
    def _horizon_text(self) -> str:
        return (
            f"{self._horizon_seconds / DAY:g} days" if self._horizon_seconds > DAY else "24 hours"
        )

    def _change_horizon(self, steps: int) -> None:
        index = _HORIZONS_SECONDS.index(self._horizon_seconds) + steps
        self._horizon_seconds = _HORIZONS_SECONDS[max(0, min(index, len(_HORIZONS_SECONDS) - 1))]
        self._start_scan()

    def _move_period(self, seconds: float) -> None:
        """Move to the adjacent multiple of `seconds`."""
        if self._windows:
            start, _ = self._get_selected_period()
            self._preferred_start = (start // seconds + 1) * seconds

    def _list_job_names(self) -> list[str]:
        navigator, jobs = self._navigator, self.ui_state.monitor.config.jobs
        names = navigator.marked_jobs or navigator.row_list.job_names
        return [name for name in names if name in jobs]

    def _start_scan(self) -> None:
        now = self.ui_state.monitor.now
        self._busy_periods = periods = BusyPeriods(now, now + self._horizon_seconds)
        self._windows: list[IdleWindow] = []
        self._scan = JobScan(
            self._list_job_names(),
            lambda job_name: periods.add_job(self.ui_state.monitor.forecaster, job_name),
        )

    def _advance_scan(self) -> None:
        if not self._scan.is_complete:
            self._scan.run_slice()
            if self._scan.is_complete:
                self._find_windows()

    def _find_windows(self) -> None:
        self._windows = self._busy_periods.find_windows(self._length_seconds)
        self._cursor.move_by(0, len(self._windows))

    def _get_selected_period(self) -> tuple[float, float]:
        """Return the part of the selected gap that a hold would cover."""
        window, length = self._windows[self._cursor.index], self._length_seconds
        start = max(min(self._preferred_start or window.start, window.end - length), window.start)
        return start, start + length

    def _render_summary(self, width: int) -> list[Line]:
        query, job_count = self._navigator.view.query, len(self._scan.job_names)
        length_text = format_duration(self._length_seconds)
        jobs: Line = [(format_count(job_count, "job"), "text")]
        if self._navigator.marked_jobs:
            jobs.append((" selected", "accent"))
        elif query:
            jobs.append((f" of /{sanitize_text(query)}", "accent"))
        title = join_parts(
            [
                [(f"Idle windows of {length_text}", "title")],
                jobs,
                [(f"next {self._horizon_text}", "muted")],
                self._scan.render_progress(),
            ]
        )
        if self.has_pending_work:
            return [title]
        if not self._windows:
            reason = f"{length_text} does not fit. Press - to search further ahead."
            return [title, [(reason if job_count else "No job has a forecast.", "muted")]]
        start, end = self._get_selected_period()
        period_text = self.ui_state.time_formatter.format_period(start, end)
        sentence: Line = [(period_text, "success"), (": none of them is expected to run.", "text")]
        if conflicts := self._windows[self._cursor.index].conflicts:
            names = sanitize_text(format_name_list(conflicts))
            sentence = [
                (f"No gap of {length_text}. ", "warning"),
                (f"{period_text} overlaps the fewest jobs: {names}.", "text"),
            ]
        return [title, *wrap_line(sentence, width, 2)]

    def _render_chart(self, width: int, height: int) -> list[Line]:
        periods, time_formatter = self._busy_periods, self.ui_state.time_formatter
        is_shaded = bool(self._windows[0].conflicts)  # a gap is evident without it
        masks = periods.masks
        names, row_count = list(masks), max(height - 2, 1)
        name_width = max(min(max(map(cell_len, names), default=0), width // 3), 9) + 2
        viewport = Viewport(int(self._horizon_seconds), periods.start, 0)
        grid = viewport.build_grid(
            time_formatter.now, max(width - name_width, 1), time_formatter.zone
        )
        cell_masks = [
            periods.build_mask(grid.get_cell_time(cell), grid.get_cell_time(cell + 1))
            for cell in range(grid.cell_count)
        ]
        # The lanes mark every window, so that moving the cursor redraws none of them.
        windows_mask = sum(periods.build_mask(window.start, window.end) for window in self._windows)

        def render_lane(label: Span, mask: int) -> Line:
            def render_cell(cell_mask: int) -> Span:
                if mask & cell_mask & windows_mask:
                    return "▓", "warning row"
                if mask & cell_mask:
                    return "░", "ghost"
                return " ", "row" if cell_mask & windows_mask and is_shaded else "text"

            cells = map(render_cell, cell_masks)
            name = truncate_middle(sanitize_text(label[0]), name_width - 2)
            return [*pad_line([(name, label[1])], name_width), *merge_spans(cells)]

        axis = build_axis(grid, time_formatter.zone, -1, 1).lines[0]
        lines = [[(" " * name_width, "text"), *axis]]
        lines.append([("window".ljust(name_width), "muted"), *self._render_window_lane(grid)])
        if len(names) > row_count:
            names.sort(key=lambda name: (not masks[name] & windows_mask, not masks[name]))
        shown_count = len(names) if len(names) <= row_count else row_count - 1
        for name in names[:shown_count]:
            lines.append(render_lane((name, "text"), masks[name]))
            if 2 * len(names) <= row_count:
                lines.append(render_lane(("", "text"), 0))
        if other_names := names[shown_count:]:
            other_mask = reduce(or_, (masks[name] for name in other_names))
            lines.append(render_lane((f"{len(other_names):,} more", "muted"), other_mask))
        return lines

    def _render_window_lane(self, grid: Grid) -> Line:
        cells: list[Span] = [(" ", "text")] * grid.cell_count
        spans = [(window.start, window.end, ("─", "muted")) for window in self._windows]
        for start, end, glyph in [*spans, (*self._get_selected_period(), ("━", "success"))]:
            for cell in grid.get_cell_span(start, end):
                if cell < grid.cell_count:
                    cells[cell] = glyph
        return merge_spans(cells)

    def _render_windows(self, width: int, height: int) -> list[Line]:
        format_time = self.ui_state.time_formatter.format_day_and_time
        indexes = self._cursor.get_visible_indexes(len(self._windows), height - 1)
        rows: list[list[Span]] = [
            [
                (format_time(window.start), "text"),
                (format_time(window.end), "text"),
                (format_duration(window.end - window.start), "title"),
                (sanitize_text(format_name_list(window.conflicts)), "warning")
                if window.conflicts
                else ("none", "muted"),
            ]
            for window in self._windows[indexes.start : indexes.stop]
        ]
        table = render_table(("START", "END", ">DURATION", "CONFLICTS"), rows)
        return [
            render_list_row(line, width, is_selected=index == self._cursor.index)
            for index, line in zip([-1, *indexes], table, strict=True)
        ]
