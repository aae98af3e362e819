"""The help page: a page's key bindings and a legend of the bars on screen."""

from collections.abc import Sequence
from itertools import zip_longest

from pyscheduler.tui.bindings import get_bindings
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.rendering.lines import Line, indent_lines, pad_line
from pyscheduler.tui.state import PageProtocol, UiState
from pyscheduler.tui.timeline.cells import CELL_STYLES, CellKind

_LEFT_COLUMN_WIDTH = 74
_MOUSE_DESCRIPTIONS = {
    "click": "Select a job or a bar; double-click to open it",
    "wheel": "Scroll; with shift, pan; with ctrl, zoom",
}


class HelpPage(Page):
    def __init__(
        self, ui_state: UiState, page_class: type[PageProtocol], cell_kinds: Sequence[CellKind]
    ) -> None:
        super().__init__(ui_state)
        self._page_class, self._cell_kinds = page_class, cell_kinds
        self._top_index = 0

    def render_lines(self) -> list[Line]:
        keys = {binding.label: binding.description for binding in get_bindings(self._page_class)}
        left: list[Line] = [[("Keys", "heading")]]
        left += [
            [(f"{label:<15}", "key"), (description, "text")] for label, description in keys.items()
        ]
        right: list[Line] = [[("Bars on screen", "heading")]] if self._cell_kinds else []
        right += [
            [(style.glyph * 3, style.role), (f"    {style.description}", "text")]
            for style in map(CELL_STYLES.__getitem__, self._cell_kinds)
        ]
        if right:
            right += [[("~", "text"), ("      a time based on an upstream's estimate", "text")], []]
        right += [[("Mouse", "heading")]]
        right += [
            [(f"{label:<7}", "key"), (description, "text")]
            for label, description in _MOUSE_DESCRIPTIONS.items()
        ]
        if self.ui_state.width >= _LEFT_COLUMN_WIDTH + 52:
            pairs = zip_longest(left, right, fillvalue=list[tuple[str, str]]())
            lines = [[], *(pad_line(first, _LEFT_COLUMN_WIDTH) + second for first, second in pairs)]
        else:
            lines = [*left, [], *right]
        self._top_index = max(0, min(self._top_index, len(lines) - self.ui_state.page_height))
        return indent_lines(lines[self._top_index :])

    def get_hints(self) -> list[tuple[str, str]]:
        return [("esc", "back"), ("↑↓", "scroll for more")]

    def scroll_by(self, delta: int) -> None:
        self._top_index += delta
        self.render_lines()
