"""The page that compares a run's log with that of the last success."""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence

from pyscheduler.errors import PyschedError
from pyscheduler.formatting.log_lines import classify_log_line
from pyscheduler.reports.log_diff import (
    CONTEXT_LINE_COUNT,
    NO_DIFFERENCE_MESSAGE,
    LogDiff,
    find_baseline_run,
)
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.components.entry_summary import render_headline
from pyscheduler.tui.pages.log_base import LEVEL_ROLES, LogPage
from pyscheduler.tui.pages.run_log import RunLog
from pyscheduler.tui.rendering.lines import Line, Span, indent_lines, join_parts, wrap_line
from pyscheduler.tui.rendering.panels import render_rule
from pyscheduler.tui.state import UiState

_SLICE_SECONDS = 0.008
_SIGNS = {"same": " ", "new": "+", "missing": "-"}
_SIGN_ROLES = {"same": "text", "new": "warning", "missing": "ghost"}


class LogDiffPage(LogPage):
    def __init__(self, ui_state: UiState, job: str, entry: Entry | None, log_page: LogPage) -> None:
        """`log_page` is the page beneath. Raise `PyschedError` if there is nothing to compare."""
        super().__init__(ui_state, job, entry)
        self._log_page = log_page
        run = entry and entry.run
        if not (run and (run.log or run.is_synced)):
            raise PyschedError("There is no log to compare")
        if not (baseline := find_baseline_run(ui_state.monitor.forecaster, run)):
            raise PyschedError("There is no earlier success with a log to compare with")
        self._baseline_run = baseline
        self._logs = RunLog(ui_state, run), RunLog(ui_state, baseline)
        self._diff = LogDiff(*(log.buffer for log in self._logs))
        self._steps: Iterator[None] | None = None  # set once both logs are read
        self._is_complete = False
        self._current_index = -1  # of the difference that `n` last went to

    @property
    def line_count(self) -> int:
        return len(self._diff.lines) if self._is_complete else 0

    def get_line(self, index: int) -> str:
        return self._diff.get_text(self._diff.lines[index])

    def line_contains(self, index: int, query: str) -> bool:
        kind, line_index = self._diff.lines[index]
        return self._logs[kind == "missing"].buffer.line_contains(line_index, query)

    def format_copied_line(self, index: int) -> str:
        return _SIGNS[self._diff.lines[index].kind] + self.get_line(index)

    def get_line_style(self, index: int) -> tuple[Sequence[Span], str]:
        kind, line_index = self._diff.lines[index]
        buffer = self._logs[0].buffer
        number = "" if kind == "missing" else str(buffer.dropped_line_count + line_index + 1)
        number_width = len(str(buffer.dropped_line_count + len(buffer)))
        gutter = [
            ("▌" if index == self._current_index else " ", "accent"),
            (f"{number:>{number_width}} ", "muted" if kind == "new" else "faint"),
            (f"{_SIGNS[kind]} ", _SIGN_ROLES[kind]),
        ]
        if kind == "new":
            return gutter, LEVEL_ROLES.get(classify_log_line(self.get_line(index)) or "", "title")
        return gutter, "ghost" if kind == "missing" else "muted"

    def show_entry(self, entry: Entry) -> None:
        self._log_page.show_entry(entry)
        self.go_back()  # first, so that the plain log remains if there is nothing to compare
        self.ui_state.pages.append(LogDiffPage(self.ui_state, self._job, entry, self._log_page))

    def render_lines(self) -> list[Line]:
        ui_state, diff = self.ui_state, self._diff
        time_formatter, width = ui_state.time_formatter, ui_state.width
        headline = render_headline(
            ui_state.monitor.forecaster, self._job, self._entry, time_formatter
        )
        lines = indent_lines(wrap_line(headline, width - 2, 2))
        self._log_height = max(ui_state.page_height - len(lines) - 1, 1)
        self._advance_comparison()
        baseline_time = time_formatter.format_time(self._baseline_run.started)
        title: Line = [("diff", "heading"), (f" against the success of {baseline_time}", "muted")]
        if not diff.hunk_starts or not self._is_complete:
            message = wrap_line([(self._format_status(), "muted")], width - 2)
            return [*lines, render_rule(width, title, []), *indent_lines(message)]
        notes = [
            self._render_search_note(),
            [(f"+{diff.new_count:,} new", "warning")],
            [(f"-{diff.missing_count:,} missing", "ghost")],
        ]
        return [*lines, render_rule(width, title, join_parts(notes)), *self._render_body()[0]]

    def get_hints(self) -> list[tuple[str, str]]:
        return [
            ("esc", "back"),
            ("n N", "next match" if self._search_text else "next difference"),
            ("[ ]", "runs"),
            ("/", "search"),
            ("c", "copy"),
        ]

    @property
    def has_pending_work(self) -> bool:
        if self._steps:
            return not self._is_complete
        return any(log.has_more for log in self._logs)

    @bind_key("n", "Next difference, or next match of the search")
    def _go_to_next(self) -> None:
        self._go_to_difference(forward=True)

    @bind_key("N", "Previous difference, or previous match")
    def _go_to_previous(self) -> None:
        self._go_to_difference(forward=False)

    @bind_key("D", "Back to the plain log")
    def _close_diff(self) -> None:
        self.go_back()

    def _go_to_difference(self, *, forward: bool) -> None:
        if self._search_text:
            self._go_to_match(forward=forward)
        elif self._is_complete and (starts := self._diff.hunk_starts):
            if forward:
                position = bisect_right(starts, self._current_index)
            else:
                position = bisect_left(starts, self._current_index) - 1
            self._select_line(starts[position % len(starts)])

    def _select_line(self, index: int) -> None:
        self._current_index = index
        self._scroll_to_line(index - min(CONTEXT_LINE_COUNT, self._log_height - 1))

    def _advance_comparison(self) -> None:
        if self._is_complete:
            return
        deadline = time.monotonic() + _SLICE_SECONDS
        if not self._steps:
            for log in self._logs:
                log.read_next_chunk()
            if any(log.error_message or not log.is_at_end for log in self._logs):
                return
            self._steps = self._diff.iter_steps()
        if any(time.monotonic() > deadline for _ in self._steps):
            return
        self._is_complete = True
        if starts := self._diff.hunk_starts:
            first_new_index = self._diff.first_new_index
            self._select_line(starts[0] if first_new_index is None else first_new_index)

    def _format_status(self) -> str:
        if self._is_complete:
            return NO_DIFFERENCE_MESSAGE
        return next(filter(None, (log.error_message for log in self._logs)), "Comparing…")
