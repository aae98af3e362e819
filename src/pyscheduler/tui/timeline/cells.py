"""The kinds of timeline cell, and the cells that an entry occupies."""

from collections.abc import Iterable
from enum import IntEnum, auto
from math import ceil, floor
from typing import NamedTuple

from msgspec import Struct

from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import FAILURE_STATES


class CellKind(IntEnum):
    """The content of a cell. If several kinds share a cell, the highest value is shown."""

    EMPTY = 0
    UNSEEN = auto()  # a firing with no recorded run
    TAIL = auto()  # from the expected finish to the latest finish
    DEADLINE = auto()
    CONDITIONAL = auto()
    GHOST = auto()
    HELD = auto()
    REMAINING = auto()  # the estimated remainder of a run in progress
    SKIPPED = auto()
    SUCCESS_START = auto()  # a bar that covers only the end of its first cell
    SUCCESS_END = auto()
    SUCCESS = auto()
    UNKNOWN = auto()
    QUEUED = auto()
    RUNNING = auto()
    OVERRUN = auto()
    LATE = auto()
    BLOCKED = auto()
    DEADLINE_AT_RISK = auto()
    DEADLINE_MISSED = auto()
    MISSED = auto()
    FAILED = auto()


class Grid(Struct, frozen=True):
    """A time axis of `cell_count` cells of `cell_seconds` each."""

    start: float
    cell_seconds: float
    cell_count: int

    @property
    def end(self) -> float:
        return self.get_cell_time(self.cell_count)

    def get_cell_time(self, cell: float) -> float:
        return self.start + cell * self.cell_seconds

    def get_cell_index(self, instant: float) -> int:
        return floor((instant - self.start) / self.cell_seconds)

    def get_cell_span(self, start: float, finish: float) -> range:
        """Return the indexes from `start` to `finish`: at least one, possibly outside the grid."""
        first = self.get_cell_index(start)
        return range(first, max(first + 1, ceil((finish - self.start) / self.cell_seconds)))


type CellRange = tuple[CellKind, range]

_ACTIVE_CELL_KINDS = {
    "running": CellKind.RUNNING,
    "due": CellKind.GHOST,
    "late": CellKind.LATE,
    "queued": CellKind.QUEUED,
}
_FINAL_CELL_KINDS = {
    "success": CellKind.SUCCESS,
    "unknown": CellKind.UNKNOWN,
    "skipped": CellKind.SKIPPED,
    "blocked": CellKind.BLOCKED,
    **dict.fromkeys(FAILURE_STATES, CellKind.FAILED),
}


def rasterize_ranges(cell_ranges: Iterable[CellRange], cell_count: int) -> bytes:
    cells = bytearray(cell_count)
    for cell_kind, span in sorted(cell_ranges, key=lambda cell_range: cell_range[0]):
        first, stop = max(span.start, 0), min(span.stop, cell_count)
        if first < stop:
            cells[first:stop] = bytes([cell_kind]) * (stop - first)
    return bytes(cells)


def compute_cell_ranges(entry: Entry, grid: Grid, now: float) -> list[CellRange]:
    full_span, state = grid.get_cell_span(entry.start, entry.finish), entry.state
    if state in ("expected", "paused"):
        return [(CellKind.CONDITIONAL if entry.conditional else CellKind.GHOST, full_span)]
    if state in _ACTIVE_CELL_KINDS:
        elapsed_span = range(
            grid.get_cell_span(entry.ready_at, now).start, grid.get_cell_index(now) + 1
        )
        return [
            (_ACTIVE_CELL_KINDS[state], elapsed_span),
            (CellKind.REMAINING if entry.run else CellKind.GHOST, full_span),
        ]
    if state == "missed":
        return [(CellKind.MISSED, full_span[:1]), (CellKind.UNSEEN, full_span)]
    if state == "assumed":
        future_ranges = (
            [(CellKind.GHOST, grid.get_cell_span(now, entry.finish))] if entry.finish > now else []
        )
        return [(CellKind.UNSEEN, full_span), *future_ranges]
    return [(_FINAL_CELL_KINDS.get(state, CellKind.EMPTY), full_span)]


class CellStyle(NamedTuple):
    glyph: str
    role: str
    description: str
    legend: str


CELL_STYLES = {
    CellKind.SUCCESS: CellStyle("▇", "success", "a run that succeeded", "ok"),
    CellKind.UNKNOWN: CellStyle("▄", "muted", "a run whose outcome was not logged", "ran"),
    CellKind.RUNNING: CellStyle("▇", "running", "running: solid up to now", "running"),
    CellKind.REMAINING: CellStyle("░", "running", "the expected remainder of a run", ""),
    CellKind.OVERRUN: CellStyle("▓", "warning", "running far longer than usual", "overrun"),
    CellKind.GHOST: CellStyle("░", "ghost", "forecast", "forecast"),
    CellKind.TAIL: CellStyle("╌", "ghost", "how much later it may end (80% range)", "range"),
    CellKind.CONDITIONAL: CellStyle(
        "◇", "ghost", "forecast, only if an upstream fails", "on failure"
    ),
    CellKind.DEADLINE: CellStyle("┃", "muted", "a deadline", "deadline"),
    CellKind.DEADLINE_AT_RISK: CellStyle("╏", "warning", "a deadline at risk", "at risk"),
    CellKind.DEADLINE_MISSED: CellStyle(
        "╋", "failed", "a deadline that is, or will be, missed", "deadline miss"
    ),
    CellKind.FAILED: CellStyle("▚", "failed", "failed, timed out, killed or lost", "failed"),
    CellKind.LATE: CellStyle("!", "warning", "late", "late"),
    CellKind.MISSED: CellStyle("○", "warning", "missed", "missed"),
    CellKind.BLOCKED: CellStyle("╳", "blocked", "blocked by an upstream", "blocked"),
    CellKind.QUEUED: CellStyle("▒", "muted", "queued behind other runs", "queued"),
    CellKind.HELD: CellStyle("═", "accent", "on hold", "held"),
    CellKind.SKIPPED: CellStyle("»", "muted", "skipped", "skipped"),
    CellKind.UNSEEN: CellStyle("·", "faint", "was scheduled; no run is recorded", "no record"),
}
PARTIAL_CELL_GLYPHS = {CellKind.SUCCESS_START: "▗", CellKind.SUCCESS_END: "▖"}
_MIN_CELLS_FOR_PARTIAL_ENDS = 3


def compute_success_ranges(start: float, end: float) -> list[CellRange]:
    """Return the cells of a success from `start` to `end`, which are in fractional cells.

    A first or last cell that is less than half covered is partial. On a short bar, where
    that would only distort the shape, it is whole.
    """
    first, stop = floor(start), max(floor(start) + 1, ceil(end))
    whole_cells = range(first + (start - first > 0.5), stop - (stop - end > 0.5))
    if len(whole_cells) < _MIN_CELLS_FOR_PARTIAL_ENDS:
        return [(CellKind.SUCCESS, range(first, stop))]
    return [
        (CellKind.SUCCESS_START, range(first, whole_cells.start)),
        (CellKind.SUCCESS, whole_cells),
        (CellKind.SUCCESS_END, range(whole_cells.stop, stop)),
    ]
