"""Base classes for pages that show the chart and support zoom and pan."""

from abc import abstractmethod

from pyscheduler.tui.bindings import bind_key
from pyscheduler.tui.pages.base import Page
from pyscheduler.tui.rendering.lines import Line, indent_lines, pad_to_height
from pyscheduler.tui.rendering.panels import PANEL_MARGIN_WIDTH, render_panel, render_rule
from pyscheduler.tui.state import UiState
from pyscheduler.tui.timeline.chart import render_chart
from pyscheduler.tui.timeline.detail_pane import render_chart_rule
from pyscheduler.tui.timeline.navigator import Navigator


class ChartPage(Page):
    shows_timeline = True

    def __init__(self, ui_state: UiState, navigator: Navigator) -> None:
        super().__init__(ui_state)
        self.navigator = navigator

    def handle_wheel(self, delta: int, *, sideways: bool, zoom: bool) -> None:
        if zoom:
            self.navigator.zoom_by(delta)
        elif sideways:
            self.navigator.pan_by(4 * delta)
        else:
            self.scroll_by(3 * delta)

    @bind_key("+ =", "Zoom in")
    def _zoom_in(self) -> None:
        self.navigator.zoom_by(-1)

    @bind_key("- _", "Zoom out")
    def _zoom_out(self) -> None:
        self.navigator.zoom_by(1)

    @bind_key("H shift+left", "Pan to earlier")
    def _pan_earlier(self) -> None:
        self.navigator.pan_by(-max(1, self.navigator.layout.cell_count // 4))

    @bind_key("L shift+right", "Pan to later")
    def _pan_later(self) -> None:
        self.navigator.pan_by(max(1, self.navigator.layout.cell_count // 4))


class OverlayPage(ChartPage):
    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def render_pane(self, width: int, height: int) -> list[Line]: ...

    def render_lines(self) -> list[Line]:
        ui_state, navigator = self.ui_state, self.navigator
        layout, entry = navigator.layout, navigator.entry
        margin_width, frame_height = (PANEL_MARGIN_WIDTH, 3) if layout.has_borders else (2, 1)
        height = max(layout.detail_height, self.min_pane_height)
        height = min(height, ui_state.page_height - frame_height)
        pane = pad_to_height(self.render_pane(ui_state.width - margin_width, height), height)
        chart_lines = render_chart(ui_state.monitor, navigator, ui_state.time_formatter, entry, [])
        chart_lines = pad_to_height(chart_lines, ui_state.page_height - height - frame_height)
        title = [(self.title, "warning")]
        if not layout.has_borders:
            return [*chart_lines, render_rule(ui_state.width, title, []), *indent_lines(pane)]
        return [
            *chart_lines,
            render_chart_rule(navigator, entry, ui_state.monitor.now),
            *render_panel(title, pane, ui_state.width, height + 2),
        ]

    @property
    def min_pane_height(self) -> int:
        return 5 if self.ui_state.page_height >= 16 else 3
