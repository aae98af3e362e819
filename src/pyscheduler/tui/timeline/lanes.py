"""A job's runs, forecast, holds and deadlines as a row of timeline cells."""

from collections.abc import Iterator, Sequence
from math import ceil

from pyscheduler.analysis.overruns import compute_overrun_times
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.store.snapshots.run_spans import SpanOutcome, read_finished_spans
from pyscheduler.tui.timeline.cells import (
    CellKind,
    CellRange,
    Grid,
    compute_cell_ranges,
    compute_success_ranges,
    rasterize_ranges,
)

_OUTCOME_CELL_KINDS: dict[SpanOutcome, CellKind] = {
    "skipped": CellKind.SKIPPED,
    "success": CellKind.SUCCESS,
    "unknown": CellKind.UNKNOWN,
    "failed": CellKind.FAILED,
}
_DEADLINE_CELL_KINDS = {
    "on_track": CellKind.DEADLINE,
    "at_risk": CellKind.DEADLINE_AT_RISK,
    "will_miss": CellKind.DEADLINE_MISSED,
    "breached": CellKind.DEADLINE_MISSED,
}
_MAX_FIRINGS_PER_STEP = 3000
_MIN_CELLS_PER_DETAILED_BAR = 3  # with fewer, tails and deadlines would obscure the bars


def compute_run_and_ghost_cells(forecaster: StoreForecaster, job_name: str, grid: Grid) -> bytes:
    snapshot, now = forecaster.snapshot, forecaster.now
    cell_ranges: list[CellRange] = []
    for outcome, cell_kind in _OUTCOME_CELL_KINDS.items():
        for position, span_end in read_finished_spans(
            snapshot, job_name, outcome, grid.start, grid.cell_seconds, grid.cell_count
        ):
            cell = int(position)
            end = position if span_end is None else (span_end - grid.start) / grid.cell_seconds
            if end <= cell + 1:
                cell_ranges.append((cell_kind, range(cell, cell + 1)))
            elif cell_kind == CellKind.SUCCESS:
                cell_ranges += compute_success_ranges(position, end)
            else:
                cell_ranges.append((cell_kind, range(cell, ceil(end))))
    for hold in snapshot.get_holds(job_name, grid.start, grid.end):
        cell_ranges.append((CellKind.HELD, grid.get_cell_span(hold.start, min(hold.end, grid.end))))
    entries = [
        forecaster.build_run_entry(run)
        for run in (
            *snapshot.get_runs_in_progress(job_name, now),
            *snapshot.get_lost_runs(job_name),
        )
    ]
    for entry in entries:
        if entry.state != "running":
            continue
        if (overrun_at := compute_overrun_times(forecaster, entry).warning_at) < now:
            overrun_cells = range(grid.get_cell_index(overrun_at), grid.get_cell_index(now) + 1)
            cell_ranges.append((CellKind.OVERRUN, overrun_cells))
    if grid.end > now:
        entries += find_grid_entries(forecaster, job_name, grid, max(grid.start, now), grid.end)
    cell_ranges += [
        cell_range for entry in entries for cell_range in compute_cell_ranges(entry, grid, now)
    ]
    if len(entries) * _MIN_CELLS_PER_DETAILED_BAR <= grid.cell_count:
        cell_ranges += _iter_tail_ranges(forecaster, entries, grid)
    return rasterize_ranges(cell_ranges, grid.cell_count)


def compute_unmatched_firing_cells(
    forecaster: StoreForecaster, job_name: str, grid: Grid, stop: int
) -> tuple[bytes, int]:
    """Return `(cells, first_cell)` for the firings without a run in one chunk that ends at `stop`.

    Every firing must be matched to a run, so a chunk has about `_MAX_FIRINGS_PER_STEP` firings.
    """
    first_cell = 0
    if schedule := forecaster.config.get_job(job_name).clock_schedule:
        sample = schedule.between(
            grid.get_cell_time(max(stop - 4, 0)), grid.get_cell_time(stop)
        ).times
        first_cell = max(0, stop - max(1, 4 * _MAX_FIRINGS_PER_STEP // (len(sample) + 1)))
    entries = find_grid_entries(
        forecaster, job_name, grid, grid.get_cell_time(first_cell), grid.get_cell_time(stop)
    )
    cell_ranges = [
        cell_range
        for entry in entries
        for cell_range in compute_cell_ranges(entry, grid, forecaster.now)
    ]
    return rasterize_ranges(cell_ranges, grid.cell_count), first_cell


def compute_deadline_cells(forecaster: StoreForecaster, job_name: str, grid: Grid) -> bytes:
    """Return the deadline cells of the entries nearest to now.

    When zoomed out, deadlines that are on track are omitted.
    """
    snapshot, max_entries = forecaster.snapshot, grid.cell_count // _MIN_CELLS_PER_DETAILED_BAR
    since = grid.start - DAY  # an off-screen bar can have an on-screen deadline
    entries = find_grid_entries(
        forecaster, job_name, grid, max(since, min(forecaster.now, grid.start)), grid.end
    )
    entries = sorted(entries, key=lambda entry: abs(entry.start - forecaster.now))[:max_entries]
    run = snapshot.find_latest_run(job_name, grid.end)
    while run and run.started > since and len(entries) < 2 * max_entries:
        entries.append(forecaster.build_run_entry(run))
        run = snapshot.find_latest_run(job_name, run.started)
    show_on_track = grid.cell_seconds < HOUR and len(entries) <= max_entries
    deadline_statuses = filter(
        None,
        (
            forecaster.analyzer.get_deadline_status(entry)
            for entry in entries
            if not entry.conditional
        ),
    )
    cell_ranges = [
        (
            _DEADLINE_CELL_KINDS[deadline_status.state],
            grid.get_cell_span(deadline_status.deadline, deadline_status.deadline),
        )
        for deadline_status in deadline_statuses
        if show_on_track or deadline_status.state != "on_track"
    ]
    return rasterize_ranges(cell_ranges, grid.cell_count)


def _iter_tail_ranges(
    forecaster: StoreForecaster, entries: Sequence[Entry], grid: Grid
) -> Iterator[CellRange]:
    for entry in entries:
        if (entry.state in PENDING_STATES or entry.state == "running") and not entry.conditional:
            latest_finish = forecaster.analyzer.get_time_range(entry).latest_finish
            if latest_finish - entry.finish >= grid.cell_seconds / 2:
                yield CellKind.TAIL, grid.get_cell_span(entry.finish, latest_finish)


def find_grid_entries(
    forecaster: StoreForecaster, job_name: str, grid: Grid, start: float, end: float
) -> list[Entry]:
    if job_name not in forecaster.config.jobs:
        return []
    return find_entries_in_window(
        forecaster,
        start - TIME_EPSILON_SECONDS,
        end,
        [job_name],
        resolution=grid.cell_seconds,
        overlapping=True,
    )


class Lane:
    """The cells of one job.

    Runs and ghosts are computed at once. `compute_next_chunk` adds deadlines and unmatched firings.
    """

    def __init__(
        self, forecaster: StoreForecaster, job_name: str, grid: Grid, previous_lane: Lane | None
    ) -> None:
        self.job_name, self.grid = job_name, grid
        self._base_cells = compute_run_and_ghost_cells(forecaster, job_name, grid)
        self._deferred_cells = bytes(grid.cell_count)
        self._pending_cell_count = max(
            0, min(grid.cell_count, grid.get_cell_index(forecaster.now) + 1)
        )
        self._lacks_deadlines = forecaster.config.get_job(job_name).deadline is not None
        # Keep the previous deferred cells until the new ones are complete, to avoid flicker.
        is_redrawn = previous_lane and previous_lane.grid == grid and not self.is_complete
        self.cells = _merge_cells(
            self._base_cells, previous_lane._deferred_cells if previous_lane and is_redrawn else b""
        )

    @property
    def is_complete(self) -> bool:
        return self._pending_cell_count == 0 and not self._lacks_deadlines

    def compute_next_chunk(self, forecaster: StoreForecaster) -> None:
        if self._lacks_deadlines:
            new_cells = compute_deadline_cells(forecaster, self.job_name, self.grid)
            self._lacks_deadlines = False
        else:
            new_cells, self._pending_cell_count = compute_unmatched_firing_cells(
                forecaster, self.job_name, self.grid, self._pending_cell_count
            )
        self._deferred_cells = _merge_cells(self._deferred_cells, new_cells)
        if self.is_complete:
            self.cells = _merge_cells(self._base_cells, self._deferred_cells)


def _merge_cells(base_cells: bytes, overlay_cells: bytes) -> bytes:
    return (
        bytes(map(max, base_cells, overlay_cells, strict=True))
        if any(overlay_cells)
        else base_cells
    )
