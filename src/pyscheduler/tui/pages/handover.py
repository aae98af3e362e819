"""The page that shows and copies the handover note."""

from pyscheduler.reports.handover import DEFAULT_SHIFT_SECONDS, format_handover_note
from pyscheduler.schedule.timeutils.durations import parse_duration
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.clipboard import copy_text
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.rendering.lines import Line, indent_lines, wrap_line
from pyscheduler.tui.state import Prompt, UiState


class HandoverPage(Page):
    def __init__(self, ui_state: UiState) -> None:
        super().__init__(ui_state)
        self._shift_seconds: float = DEFAULT_SHIFT_SECONDS
        self._note: str | None = None  # cached, so the copied text equals the displayed text
        self._top_index = 0

    def render_lines(self) -> list[Line]:
        if self._note is None and not self.ui_state.monitor.status_cache.is_up_to_date:
            return indent_lines([[("Computing job statuses…", "muted")]])
        lines: list[Line] = []
        width = self.ui_state.width
        for text in self._get_note().splitlines():
            if text.startswith("- "):
                first_line, *continuation_lines = wrap_line([(text[2:], "text")], width - 4)
                lines += [[("- ", "faint"), *first_line], *indent_lines(continuation_lines, 2)]
            else:
                lines += wrap_line([(text, "heading" if lines else "title")], width - 2)
        self._top_index = max(0, min(self._top_index, len(lines) - self.ui_state.page_height))
        return indent_lines(lines[self._top_index :])

    def get_hints(self) -> list[tuple[str, str]]:
        return [("c", "copy"), ("t", "shift duration"), ("esc", "back"), ("↑↓", "scroll")]

    def scroll_by(self, delta: int) -> None:
        self._top_index += delta
        self.render_lines()

    @bind_key("c", "Copy the note to the clipboard, and to a file")
    def _copy_note(self) -> None:
        copy_text(self.ui_state, self._get_note(), "the note", ".txt")

    @bind_key("t", "Set the shift duration that the note covers")
    def _prompt_for_shift(self) -> None:
        def set_shift(text: str) -> None:
            self._shift_seconds, self._note, self._top_index = parse_duration(text), None, 0

        self.ui_state.prompt = Prompt("the last", "8h or 3d", set_shift)

    def _get_note(self) -> str:
        if self._note is None:
            monitor = self.ui_state.monitor
            self._note = format_handover_note(
                monitor, monitor.now - self._shift_seconds, self.ui_state.time_formatter.zone
            )
        return self._note
