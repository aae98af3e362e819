"""The base class of the pages that show a log: scrolling, search, copying and adjacent runs."""

import re
from abc import abstractmethod
from collections.abc import Sequence

from rich.cells import chop_cells

from pyscheduler.errors import InvalidValue
from pyscheduler.formatting.log_lines import classify_log_line
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.store.snapshots.history_queries import read_adjacent_runs
from pyscheduler.text import format_count, sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.clipboard import copy_text
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.rendering.lines import Line, Span
from pyscheduler.tui.state import Prompt, UiState

LEVEL_ROLES = {"error": "failed", "warning": "warning"}


class LogPage(Page):
    def __init__(self, ui_state: UiState, job: str, entry: Entry | None) -> None:
        super().__init__(ui_state)
        self._job, self._entry = job, entry
        self._top_index: int | None = None  # None follows the end of the log
        self._log_height = 1
        self._search_text = ""
        self._match_index: int | None = None

    @property
    @abstractmethod
    def line_count(self) -> int: ...

    @abstractmethod
    def get_line(self, index: int) -> str: ...

    @abstractmethod
    def line_contains(self, index: int, query: str) -> bool:
        """Return whether the line at `index` contains the lower-case `query`, ignoring case."""

    @abstractmethod
    def show_entry(self, entry: Entry) -> None:
        """Show `entry`, another run of the job."""

    def get_line_style(self, index: int) -> tuple[Sequence[Span], str]:
        """Return the gutter and the role of the line at `index`."""
        return [(" ", "text")], LEVEL_ROLES.get(
            classify_log_line(self.get_line(index)) or "", "text"
        )

    def format_copied_line(self, index: int) -> str:
        return self.get_line(index)

    @property
    def page_size(self) -> int:
        return self._log_height

    def scroll_by(self, delta: int) -> None:
        if self.line_count:
            last_page_index = self._compute_last_page_index()
            top_index = last_page_index if self._top_index is None else self._top_index
            top_index = max(0, top_index + delta)
            self._top_index = None if top_index >= last_page_index else top_index

    @bind_key("[", "The job's previous run")
    def _show_previous_run(self) -> None:
        self._show_adjacent_run(forward=False)

    @bind_key("]", "The job's next run")
    def _show_next_run(self) -> None:
        self._show_adjacent_run(forward=True)

    @bind_key("/", "Search the log")
    def _prompt_for_search(self) -> None:
        def start_search(text: str) -> None:
            self._search_text, self._match_index = text, None
            if text and not self._go_to_match(forward=True):
                self._search_text = ""
                raise InvalidValue(f"{text!r} is not in the log")

        self.ui_state.prompt = Prompt("search", "text in the log, case-insensitive", start_search)

    @bind_key("c", "Copy the log to the clipboard, and to a file")
    def _copy_log(self) -> None:
        if not self.line_count:
            self.ui_state.notice = "There is no log to copy"
            return
        text = "".join(f"{self.format_copied_line(index)}\n" for index in range(self.line_count))
        copy_text(self.ui_state, text, format_count(self.line_count, "line"), ".log")

    def _show_adjacent_run(self, *, forward: bool) -> None:
        forecaster, entry = self.ui_state.monitor.forecaster, self._entry
        if entry and entry.run:
            cursor = entry.run.started, entry.run.id
        else:
            cursor = entry.start if entry else forecaster.now, 0
        if runs := read_adjacent_runs(forecaster.snapshot, self._job, cursor, 1, forward=forward):
            self.show_entry(forecaster.build_run_entry(runs[0]))
        else:
            self.ui_state.notice = f"No {'later' if forward else 'earlier'} run"

    def _go_to_match(self, *, forward: bool) -> bool:
        """Go to the next line with the search text, wrapping around. Return whether one exists."""
        if not (self.line_count and self._search_text):
            return False
        direction, query = 1 if forward else -1, self._search_text.lower()
        start = self._top_index or 0 if self._match_index is None else self._match_index + direction
        count = self.line_count
        indexes = ((start + direction * step) % count for step in range(count))
        self._match_index = next((i for i in indexes if self.line_contains(i, query)), None)
        if self._match_index is not None:
            self._scroll_to_line(self._match_index - 2)
        return self._match_index is not None

    def _scroll_to_line(self, index: int) -> None:
        self._top_index = min(max(0, index), self._compute_last_page_index())

    def _render_search_note(self) -> Line:
        return [(f"/{sanitize_text(self._search_text)}", "accent")] if self._search_text else []

    def _render_body(self) -> tuple[list[Line], range]:
        """Return the lines on screen, and their indexes."""
        is_following = self._top_index is None
        index = top_index = (
            self._compute_last_page_index() if is_following else self._top_index or 0
        )
        body: list[Line] = []
        while index < self.line_count and (len(body) < self._log_height or is_following):
            body += self._render_log_line(index)
            index += 1
        return body[-self._log_height :] if is_following else body, range(top_index, index)

    def _render_log_line(self, index: int) -> list[Line]:
        gutter, role = self.get_line_style(index)
        gutter_width = sum(len(text) for text, _ in gutter)
        width = max(self.ui_state.width - gutter_width - 1, 2)
        chunks = chop_cells(self.get_line(index), width) or [""]
        lines: list[Line] = [[(chunk, role)] for chunk in chunks]
        if self._search_text:
            pattern = re.compile(f"({re.escape(self._search_text)})", re.IGNORECASE)
            roles = (f"{role} row" if index == self._match_index else role, "match")
            lines = [
                [(text, roles[number % 2]) for number, text in enumerate(pattern.split(chunk))]
                for chunk in chunks
            ]
        return [
            [*gutter, *lines[0]],
            *([(" " * gutter_width, "text"), *line] for line in lines[1:]),
        ]

    def _compute_last_page_index(self) -> int:
        """Return the index of the top line when the last log line is at the bottom of the page."""
        top_index = self.line_count - 1
        available_height = self._log_height - len(self._render_log_line(top_index))
        while top_index > 0:
            available_height -= len(self._render_log_line(top_index - 1))
            if available_height < 0:
                break
            top_index -= 1
        return top_index
