"""The page that shows one run's details and log."""

import shlex
from collections import deque
from typing import TYPE_CHECKING

from pyscheduler.formatting.metrics import format_resource_usage
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.text import sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.components import entry_summary
from pyscheduler.tui.components.entry_details import build_entry_details
from pyscheduler.tui.pages.log_base import LogPage
from pyscheduler.tui.pages.log_diff import LogDiffPage
from pyscheduler.tui.pages.run_log import RunLog
from pyscheduler.tui.rendering.lines import Line, indent_lines, join_parts, wrap_line
from pyscheduler.tui.rendering.panels import render_labelled_lines, render_rule
from pyscheduler.tui.state import UiState
from pyscheduler.tui.timeline.entry_lookup import find_current_entry

if TYPE_CHECKING:
    from pyscheduler.tui.pages.source_content import SourceDetails


class RunDetailPage(LogPage):
    def __init__(self, ui_state: UiState, job: str, entry: Entry | None) -> None:
        super().__init__(ui_state, job, entry)
        self._ref = entry.ref if entry else None
        self._log: RunLog | None = None
        self._detail_modes = deque(["fitted", "hidden", "all"])  # the first is current
        self._source_details: SourceDetails | None = None
        origin = ui_state.monitor.config.get_job(job).origin
        if origin and origin.status == "listed":
            from pyscheduler.tui.pages import source_content

            self._source_details = source_content.SourceDetails(ui_state, job)

    @property
    def line_count(self) -> int:
        return len(self._log.buffer) if self._log else 0

    def get_line(self, index: int) -> str:
        assert self._log
        return self._log.buffer[index]

    def line_contains(self, index: int, query: str) -> bool:
        assert self._log
        return self._log.buffer.line_contains(index, query)

    def show_entry(self, entry: Entry) -> None:
        self._entry, self._ref = entry, entry.ref
        self._log = self._top_index = self._match_index = None

    def render_lines(self) -> list[Line]:
        self._refresh_entry_and_log()
        ui_state, page_height = self.ui_state, self.ui_state.page_height
        # A long log gets most of the screen, and a short one leaves the rest to the details.
        max_detail_lines = max(page_height - 1 - max(self.line_count, 1), page_height * 3 // 10)
        detail_lines = self._render_details(
            page_height - 2 if self._detail_modes[0] == "all" else max_detail_lines
        )
        self._log_height = max(page_height - len(detail_lines) - 1, 1)
        if not (self._log and self.line_count):
            reason = wrap_line([(self._format_no_log_reason(), "muted")], ui_state.width - 2)
            return [
                *detail_lines,
                render_rule(ui_state.width, self._render_log_title(), []),
                *indent_lines(reason),
            ]
        body, indexes = self._render_body()
        dropped_count = self._log.buffer.dropped_line_count
        first_number, last_number = dropped_count + indexes.start + 1, dropped_count + indexes.stop
        position_text = f"{first_number:,}–{last_number:,} of {dropped_count + self.line_count:,}"
        is_live = self._top_index is None and self._entry and self._entry.state == "running"
        notes: list[Line] = [
            self._render_search_note(),
            [("following", "running")] if is_live else [],
            [(position_text, "muted")],
        ]
        rule = render_rule(ui_state.width, self._render_log_title(), join_parts(notes))
        return [*detail_lines, rule, *body]

    def get_hints(self) -> list[tuple[str, str]]:
        if not self.line_count:
            return [("esc", "back"), ("[ ]", "runs")]
        match_hints = [("n N", "next, previous")] if self._search_text else []
        return [
            ("esc", "back"),
            ("D", "diff"),
            ("[ ]", "runs"),
            ("/", "search"),
            *match_hints,
            ("i", "details"),
            ("c", "copy"),
            ("G", "end"),
        ]

    @property
    def has_pending_work(self) -> bool:
        return self._log is not None and self._log.has_more

    @bind_key("D", "Diff: compare the log with that of the last success")
    def _open_diff(self) -> None:
        self.ui_state.pages.append(LogDiffPage(self.ui_state, self._job, self._entry, self))

    @bind_key("n", "Next match")
    def _go_to_next_match(self) -> None:
        self._go_to_match(forward=True)

    @bind_key("N", "Previous match")
    def _go_to_previous_match(self) -> None:
        self._go_to_match(forward=False)

    @bind_key("i", "Hide the details above the log; again, show all of them")
    def _cycle_details(self) -> None:
        self._detail_modes.rotate(-1)

    def _refresh_entry_and_log(self) -> None:
        if self._ref and (entry := find_current_entry(self.ui_state.monitor.forecaster, self._ref)):
            self._entry, self._ref = entry, entry.ref
        elif self._entry and not self._entry.run:  # keep a pruned run, but not a stale ghost
            self._entry = None
        run = self._entry.run if self._entry else None
        if self._log is None and run and (run.log or run.is_synced):
            self._log = RunLog(self.ui_state, run)
        if self._log is None:
            return
        if run and self._log.source_stream:
            self._log.source_stream.is_running = run.finished is None
        dropped_count = self._log.buffer.dropped_line_count
        self._log.read_next_chunk()
        if newly_dropped := self._log.buffer.dropped_line_count - dropped_count:
            self._top_index = self._top_index and max(0, self._top_index - newly_dropped)
            self._match_index = None

    def _render_log_title(self) -> Line:
        origin = self._log.source_stream.origin if self._log and self._log.source_stream else ""
        return [("log", "heading"), *([(f": {sanitize_text(origin)}", "muted")] if origin else [])]

    def _format_no_log_reason(self) -> str:
        if self._ref and not self._entry:
            return "This run is no longer in the forecast."
        if not (self._entry and self._entry.run):
            return "It has not started. Its log will show here when it does."
        if self._log is None:
            return "No log was recorded for this run. `pysched exec` records one."
        if self._log.source_stream and self._log.source_stream.is_loading:
            return "Fetching the log…"
        suffix = " yet" if self._entry.state == "running" else ""
        return self._log.error_message or f"No output{suffix}."

    def _render_details(self, max_lines: int) -> list[Line]:
        forecaster = self.ui_state.monitor.forecaster
        time_formatter = self.ui_state.time_formatter
        entry = self._entry
        chain, width = entry_summary.get_via_chain(forecaster, entry), self.ui_state.width - 2
        lines = wrap_line(
            entry_summary.render_headline(forecaster, self._job, entry, time_formatter), width, 2
        )
        if self._detail_modes[0] == "hidden":
            return indent_lines(lines)
        job, run = forecaster.config.get_job(self._job), entry and entry.run
        texts = {}
        if run:
            texts["ran"] = time_formatter.format_full_time(run.started)
            if run.finished and not run.has_unknown_end:
                texts["ran"] += f" to {time_formatter.to_local_datetime(run.finished):%H:%M:%S}"
            if run.host:
                texts["ran"] += f" on {run.host}"
        if run and (usage_text := format_resource_usage(run)):
            texts["used"] = usage_text
        if entry and entry.firing is not None:
            texts["scheduled"] = time_formatter.format_full_time(entry.firing)
        if command := job.command:
            texts["command"] = shlex.join(command) if isinstance(command, tuple) else command
        if target := job.kubernetes:
            location = "/".join(filter(None, [target.source, target.namespace]))
            texts["runs on"] = f"{location}, from {target.image or target.template}"
        if self._source_details:
            texts |= {
                sanitize_text(label): text for label, text in self._source_details.get_items()
            }
        details = {label: [(sanitize_text(text), "text")] for label, text in texts.items()}
        details |= build_entry_details(forecaster, self._job, entry, chain, time_formatter)
        if job.location:
            details["defined at"] = [(sanitize_text(job.location), "muted")]
        return indent_lines(
            [*lines, *render_labelled_lines(details, width, max_lines - len(lines))]
        )
