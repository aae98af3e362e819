"""Widths and heights of the timeline page's regions."""

from msgspec import Struct

from pyscheduler.tui.rendering.panels import has_borders

EXTRA_COLUMNS_WIDTH = 20  # the last-run and duration columns

_STATE_WIDTH, _WIDE_STATE_WIDTH = 10, 15  # the wide column adds the elapsed time
_NEXT_WIDTH = 7
_MIN_CELL_COUNT = 24
_MIN_CHART_HEIGHT = 6
_MAX_SIDE_PANEL_WIDTH = 56


class Layout(Struct, frozen=True):
    width: int
    has_borders: bool
    name_width: int
    state_width: int
    next_width: int
    has_extra_columns: bool
    axis_height: int
    has_load_row: bool
    chart_height: int  # of the job rows
    detail_height: int  # without the rule or the borders
    side_width: int

    @property
    def label_width(self) -> int:
        """The screen column of the first cell."""
        columns_width = self.name_width + self.state_width + self.next_width
        return self.has_borders + 4 + columns_width + EXTRA_COLUMNS_WIDTH * self.has_extra_columns

    @property
    def cell_count(self) -> int:
        return max(1, self.width - self.label_width - 1 - self.has_borders)

    @property
    def heading_height(self) -> int:
        """The number of lines above the first job row."""
        return self.has_borders + self.axis_height + self.has_load_row


def compute_layout(
    width: int,
    height: int,
    screen_height: int,
    max_name_width: int,
    row_count: int,
    has_forecast: bool,
) -> Layout:
    is_bordered = has_borders(width, screen_height)
    state_width = _WIDE_STATE_WIDTH if width >= 120 else _STATE_WIDTH
    next_width = _NEXT_WIDTH if has_forecast and width >= 72 else 0
    available_width = width - 5 - 2 * is_bordered - state_width - next_width
    name_width = max(
        8, min(max_name_width, available_width - max(_MIN_CELL_COUNT, 2 * width // 5 - 8))
    )
    axis_height, has_load_row = 2 if height >= 16 else 1, height >= 16
    shared_height = height - axis_height - has_load_row - (4 if is_bordered else 1)
    min_detail_height = 7 if height >= 34 else 5 if height >= 19 else 4 if height >= 16 else 3
    # Lines that the rows do not need go to the details and the upcoming starts.
    spare_height = min(shared_height - max(row_count, _MIN_CHART_HEIGHT), height // 2)
    detail_height = max(min_detail_height, spare_height) if height >= 11 else 1
    return Layout(
        width,
        is_bordered,
        name_width,
        state_width,
        next_width,
        has_extra_columns=available_width - name_width - EXTRA_COLUMNS_WIDTH >= 72,
        axis_height=axis_height,
        has_load_row=has_load_row,
        chart_height=max(1, shared_height - detail_height),
        detail_height=detail_height,
        side_width=min(3 * width // 8, _MAX_SIDE_PANEL_WIDTH) if is_bordered else 0,
    )
