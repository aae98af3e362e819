"""The base class of all pages, with the common key bindings."""

from abc import ABC, abstractmethod

from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.rendering.lines import Line
from pyscheduler.tui.state import UiState


class Page(ABC):
    shows_timeline = False
    what_if: WhatIf | None = None  # applied while the page is open

    def __init__(self, ui_state: UiState) -> None:
        self.ui_state = ui_state

    @abstractmethod
    def render_lines(self) -> list[Line]: ...

    @abstractmethod
    def get_hints(self) -> list[tuple[str, str]]:
        """Return `(key, description)` hints in priority order. The footer adds help and quit."""

    @abstractmethod
    def scroll_by(self, delta: int) -> None: ...

    def handle_click(self, x: int, y: int, count: int) -> None:  # noqa: B027
        """Handle `count` clicks at page coordinates `x`, `y`. The default does nothing."""

    def handle_wheel(self, delta: int, *, sideways: bool, zoom: bool) -> None:
        self.scroll_by(3 * delta)

    @property
    def page_size(self) -> int:
        return max(self.ui_state.page_height - 2, 1)

    @property
    def has_pending_work(self) -> bool:
        """Whether rendering again immediately would show more content."""
        return False

    def go_back(self) -> None:
        self.ui_state.pages.pop()

    @bind_key("up k", "Up")
    def _scroll_up(self) -> None:
        self.scroll_by(-1)

    @bind_key("down j", "Down")
    def _scroll_down(self) -> None:
        self.scroll_by(1)

    @bind_key("pageup", "Page up")
    def _scroll_page_up(self) -> None:
        self.scroll_by(-self.page_size)

    @bind_key("pagedown", "Page down")
    def _scroll_page_down(self) -> None:
        self.scroll_by(self.page_size)

    @bind_key("g home", "To the top")
    def _scroll_to_top(self) -> None:
        self.scroll_by(-(10**9))

    @bind_key("G end", "To the bottom")
    def _scroll_to_bottom(self) -> None:
        self.scroll_by(10**9)

    @bind_key("escape backspace", "Back, or clear the filter")
    def _handle_back(self) -> None:
        self.go_back()

    @bind_key("z", "Time zone: config, local, UTC")
    def _cycle_zone(self) -> None:
        self.ui_state.cycle_zone()

    @bind_key("?", "Help")
    def _toggle_help(self) -> None:
        self.ui_state.requests.append(("help", ""))

    @bind_key("ctrl+p", "Command palette: actions, themes, jobs")
    def _open_palette(self) -> None:
        self.ui_state.requests.append(("palette", ""))

    @bind_key("q", "Quit")
    def _request_quit(self) -> None:
        self.ui_state.requests.append(("quit", ""))
