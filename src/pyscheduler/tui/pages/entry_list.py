"""Selectable entry lists: upcoming starts, and the entries downstream of a run."""

from collections.abc import Callable, Iterator
from itertools import islice

from rich.cells import cell_len

from pyscheduler.schedule.forecast.dependency_chain import find_via_entry
from pyscheduler.schedule.forecast.run_matcher import is_same_entry
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.timeutils.durations import format_duration
from pyscheduler.text import sanitize_text
from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.components.entry_summary import (
    format_start_time,
    render_annotations,
    render_countdown,
)
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.rendering.glyphs import get_state_indicator
from pyscheduler.tui.rendering.lines import (
    Line,
    add_role,
    indent_lines,
    pad_line,
    truncate_middle,
    wrap_line,
)
from pyscheduler.tui.rendering.panels import PANEL_MARGIN_WIDTH, has_borders, render_panel
from pyscheduler.tui.state import UiState

type EntryListItem = tuple[int, Entry]  # (indentation depth, entry)

_MAX_ITEMS = 300
_HEADING_HEIGHT = 2


class EntryListPage(Page):
    def __init__(
        self,
        ui_state: UiState,
        title: str,
        empty_message: str,
        iter_items: Callable[[], Iterator[EntryListItem]],
        on_select: Callable[[Entry], None],
    ) -> None:
        super().__init__(ui_state)
        self._title = title
        self._empty_message = empty_message
        self._iter_items = iter_items
        self._on_select = on_select
        self._items: list[EntryListItem] = []
        self._remaining_items: Iterator[EntryListItem] = iter(())
        self._cache_key: object = None
        self._top_index = self._selected_index = 0

    def render_lines(self) -> list[Line]:
        self._load_items(self._selected_index + self.page_size)
        self._top_index = min(
            max(self._top_index, self._selected_index + 1 - self.page_size), self._selected_index
        )
        title: Line = [(self._title, "heading")]
        if not self._items:
            reason = wrap_line([(self._empty_message, "muted")], self._width - 2)
            return self._add_frame(title, indent_lines(reason))
        if len(self._items) == _MAX_ITEMS:
            title.append((f"  the first {_MAX_ITEMS}", "muted"))
        visible_items = self._items[self._top_index : self._top_index + self.page_size]
        max_name_width = max(
            2 * min(depth, 6) + cell_len(entry.job) for depth, entry in visible_items
        )
        name_width = min(max(max_name_width, 12), max(12, self.ui_state.width // 3))
        time_width = 2 + max(
            len(format_start_time(entry, self.ui_state.time_formatter))
            for _, entry in visible_items
        )
        column_headers = f"  {'JOB':<{name_width}}  {'STARTS':<{time_width + 10}}{'DURATION':<9}VIA"
        body = [self._render_item(item, name_width, time_width) for item in visible_items]
        lines = indent_lines([[(column_headers, "muted")], *body])
        selected_y = 1 + self._selected_index - self._top_index
        lines[selected_y] = add_role(pad_line(lines[selected_y], self._width), "row")
        lines[selected_y][0] = ("▌", "accent row")
        return self._add_frame(title, lines)

    @property
    def page_size(self) -> int:
        return max(self.ui_state.page_height - _HEADING_HEIGHT - self._has_borders, 1)

    @property
    def _has_borders(self) -> bool:
        return has_borders(self.ui_state.width, self.ui_state.screen_height)

    @property
    def _width(self) -> int:
        return self.ui_state.width - PANEL_MARGIN_WIDTH * self._has_borders

    def _add_frame(self, title: Line, lines: list[Line]) -> list[Line]:
        if self._has_borders:
            return render_panel(title, lines, self.ui_state.width, self.ui_state.page_height)
        return [*indent_lines([title]), *lines]

    def get_hints(self) -> list[tuple[str, str]]:
        return [("enter", "show on the timeline"), ("esc", "back"), ("↑↓", "select")]

    def scroll_by(self, delta: int) -> None:
        self._load_items(self._selected_index + delta + 1)
        self._selected_index = max(0, min(self._selected_index + delta, len(self._items) - 1))

    def handle_click(self, x: int, y: int, count: int) -> None:
        if y >= _HEADING_HEIGHT:
            self.scroll_by(self._top_index + y - _HEADING_HEIGHT - self._selected_index)
            if count > 1:
                self._select_entry()

    @bind_key("enter", "Show it on the timeline")
    def _handle_enter(self) -> None:
        self._select_entry()

    def _select_entry(self) -> None:
        self._load_items(self._selected_index + 1)
        self.go_back()
        if self._items:
            self._on_select(self._items[self._selected_index][1])

    def _load_items(self, count: int) -> None:
        monitor = self.ui_state.monitor
        if self._cache_key != (cache_key := (monitor.forecaster, len(monitor.status_cache.by_job))):
            selected_entry = self._items[self._selected_index][1] if self._selected_index else None
            self._cache_key = cache_key
            self._remaining_items = islice(self._iter_items(), _MAX_ITEMS)
            self._items = list(islice(self._remaining_items, self._selected_index + self.page_size))
            self._selected_index = self._find_index(selected_entry) if selected_entry else 0
        self._items += islice(self._remaining_items, max(0, count - len(self._items)))

    def _find_index(self, selected_entry: Entry) -> int:
        """Return the new index of `selected_entry`, which shifts as earlier entries start."""
        for index, (_, entry) in enumerate(self._items):
            if entry.job == selected_entry.job and is_same_entry(entry.ref, selected_entry.ref):
                return index
        return max(0, min(self._selected_index, len(self._items) - 1))

    def _render_item(self, item: EntryListItem, name_width: int, time_width: int) -> Line:
        depth, entry = item
        forecaster = self.ui_state.monitor.forecaster
        time_formatter = self.ui_state.time_formatter
        indent = "  " * min(depth, 6)
        name = indent + truncate_middle(sanitize_text(entry.job), name_width - len(indent))
        via = find_via_entry(forecaster, entry)
        duration_text = (
            "" if entry.median_duration is None else format_duration(entry.median_duration)
        )
        return [
            get_state_indicator(entry.state),
            *pad_line([(f" {name}", "text")], name_width + 3),
            (f"{format_start_time(entry, time_formatter):<{time_width}}", "text"),
            *pad_line([render_countdown(entry, time_formatter)], 10),
            (f"{duration_text:<9}", "muted"),
            (f"{sanitize_text(via.job)}  " if via else "", "accent"),
            *render_annotations(forecaster, entry),
        ]
