"""The visible time range."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, WEEK
from pyscheduler.schedule.timeutils.limits import MAX_INPUT_INSTANT, MIN_INPUT_INSTANT
from pyscheduler.tui.timeline.cells import Grid

ZOOM_LEVELS = {
    "30 s": 30,
    "2 min": 2 * MINUTE,
    "5 min": 5 * MINUTE,
    "15 min": 15 * MINUTE,
    "30 min": 30 * MINUTE,
    "1 hour": HOUR,
    "3 hours": 3 * HOUR,
    "6 hours": 6 * HOUR,
    "12 hours": 12 * HOUR,
    "1 day": DAY,
    "3 days": 3 * DAY,
    "1 week": WEEK,
    "2 weeks": 2 * WEEK,
    "1 month": 31 * DAY,
}
# Each size divides a day or is a multiple of one, so that round times fall on cell boundaries.
_CELL_SIZES_SECONDS = (
    *(1, 2, 3, 4, 5, 6, 7.5, 10, 12, 15, 20, 24, 30, 40, 50),
    *(MINUTE * n for n in (1, 1.25, 1.5, 2, 2.5, 3, 4, 5, 6, 7.5, 10, 12, 15, 20, 24, 30, 40)),
    *(HOUR * n for n in (0.75, 1, 1.5, 2, 3, 4, 6, 8, 12, 24, 48, 168)),
)
_ZOOM_NAMES, _ZOOM_SPANS_SECONDS = list(ZOOM_LEVELS), list(ZOOM_LEVELS.values())
_MARGIN_CELLS = 2


class Viewport(Struct, frozen=True):
    span: int = 6 * HOUR  # minimum visible duration, in seconds
    anchor: float | None = None  # an instant; None follows the current time
    anchor_fraction: float = 0.4  # horizontal position of `anchor`, from 0 to 1

    @property
    def name(self) -> str:
        return _ZOOM_NAMES[_ZOOM_SPANS_SECONDS.index(self.span)]

    @property
    def follows_now(self) -> bool:
        return self.anchor is None

    def build_grid(self, now: float, cell_count: int, zone: ZoneInfo) -> Grid:
        size = next(
            (size for size in _CELL_SIZES_SECONDS if size * cell_count >= self.span),
            _CELL_SIZES_SECONDS[-1],
        )
        if self.anchor is None:
            # Scroll in steps of several cells, because each scroll repaints every row.
            anchor, step = now, size * max(1, cell_count // 16)
            anchor_fraction = 0.4 if self.span <= DAY else 0.7  # zoomed out, show more history
        else:
            anchor, step, anchor_fraction = self.anchor, size, self.anchor_fraction
        offset = (datetime.fromtimestamp(anchor, zone).utcoffset() or timedelta()).total_seconds()
        start = (anchor + offset) // step * step - offset - int(anchor_fraction * cell_count) * size
        return Grid(start, size, cell_count)

    def zoom_by(self, steps: int, fixed_instant: float | None, grid: Grid) -> Viewport:
        """Zoom by `steps`, keeping `fixed_instant` (by default the anchor) at the same position."""
        span = _ZOOM_SPANS_SECONDS[
            max(0, min(_ZOOM_SPANS_SECONDS.index(self.span) + steps, len(_ZOOM_SPANS_SECONDS) - 1))
        ]
        if fixed_instant is None:
            return Viewport(span, self.anchor, self.anchor_fraction)
        anchor_fraction = (grid.get_cell_index(fixed_instant) + 0.5) / grid.cell_count
        # Zooming in on an instant at the edge would hide its surroundings.
        return Viewport(
            span,
            fixed_instant,
            min(max(anchor_fraction, 0.15), 0.7) if steps < 0 else anchor_fraction,
        )

    def pan_by(self, cells: int, grid: Grid) -> Viewport:
        middle = grid.cell_count // 2
        return self.centre_on(
            grid.get_cell_time(middle + cells + 0.5), (middle + 0.5) / grid.cell_count
        )

    def centre_on(self, instant: float, anchor_fraction: float = 0.5) -> Viewport:
        return Viewport(
            self.span, min(max(instant, MIN_INPUT_INSTANT), MAX_INPUT_INSTANT), anchor_fraction
        )

    def reveal_time(self, instant: float, grid: Grid) -> Viewport:
        """Centre on `instant` only if it is off screen or in the margin."""
        is_visible = _MARGIN_CELLS <= grid.get_cell_index(instant) < grid.cell_count - _MARGIN_CELLS
        return self if is_visible else self.centre_on(instant)
