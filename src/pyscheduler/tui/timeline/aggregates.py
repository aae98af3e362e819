"""Rows that combine many jobs: the lane of a folded group, and the load."""

from abc import ABC, abstractmethod
from array import array
from collections.abc import Sequence
from functools import reduce
from itertools import accumulate, batched
from operator import or_

from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.store.snapshots.run_spans import read_finished_spans
from pyscheduler.tui.timeline.cells import PARTIAL_CELL_GLYPHS, CellKind, Grid
from pyscheduler.tui.timeline.lanes import Lane, find_grid_entries

_SLOTS_PER_CELL = 16  # the resolution of the load: a shorter run counts as one slot
# With more jobs, routine changes are applied in batches, to keep an idle timeline cheap.
_MAX_UNBATCHED_JOBS = 40
_MAX_BATCH_SECONDS = 900
_KIND_BITS = [1 << (CellKind.SUCCESS if kind in PARTIAL_CELL_GLYPHS else kind) for kind in CellKind]


class Aggregate[T](ABC):
    """A value for each cell of `grid`, combined from `job_names` and computed in small steps.

    Until the first result, `values` is an approximation from `previous`, to avoid flicker.
    """

    def __init__(
        self,
        monitor: JobMonitor,
        job_names: Sequence[str],
        grid: Grid,
        previous: Aggregate[T] | None,
    ) -> None:
        self._monitor, self.job_names, self.grid = monitor, job_names, grid
        self.values = _resample_values(previous, grid)
        self.has_result = False
        self._parts: dict[str, T] = {}
        self._next_index = 0  # into `job_names`
        self._stale_jobs: dict[str, None] = {}
        self._revision = monitor.status_cache.revision
        self._batched_jobs: dict[str, None] = {}
        self._batch_key = self._compute_batch_key()
        self._is_complete = False

    def check_complete(self) -> bool:
        """Note the jobs that have changed, and return whether `values` is current."""
        status_cache = self._monitor.status_cache
        changed_jobs = status_cache.get_jobs_recomputed_since(self._revision) if self._parts else []
        self._revision = status_cache.revision
        for name in filter(self._parts.__contains__, changed_jobs):
            (self._stale_jobs if self._is_urgent(name) else self._batched_jobs)[name] = None
        if (batch_key := self._compute_batch_key()) != self._batch_key:
            self._stale_jobs |= self._batched_jobs
            # These bars grow or move with the clock, although their jobs' statuses stay valid.
            self._stale_jobs.update(
                (name, None)
                for name in self._parts
                if (status := status_cache.by_job.get(name))
                and (status.is_time_dependent or status.overdue_entry)
            )
            self._batch_key, self._batched_jobs = batch_key, {}
        self._is_complete &= not self._stale_jobs
        return self._is_complete

    def _compute_batch_key(self) -> tuple[int, float]:
        now = self._monitor.now
        return self.grid.get_cell_index(now), now // _MAX_BATCH_SECONDS

    def _is_urgent(self, job_name: str) -> bool:
        """Return whether a change of `job_name` is applied at once, and not with the next batch."""
        return len(self.job_names) <= _MAX_UNBATCHED_JOBS

    def compute_next_part(self) -> bool:
        """Do one step. Return False if the values are already current."""
        if self.check_complete():
            return False
        if self._next_index < len(self.job_names):
            self._next_index += self._update_part(self.job_names[self._next_index])
        elif self._stale_jobs and self._update_part(name := next(iter(self._stale_jobs))):
            del self._stale_jobs[name]
        if self._next_index == len(self.job_names) and not self._stale_jobs:
            self.values = self._combine_parts()
            self.has_result = self._is_complete = True
        return True

    @abstractmethod
    def _update_part(self, job_name: str) -> bool:
        """Do one step towards `_parts[job_name]`. Return False if it needs another."""

    @abstractmethod
    def _combine_parts(self) -> Sequence[int]: ...


class GroupLane(Aggregate[int]):
    """The most severe `CellKind` in each cell.

    A part has 32 bits for each cell, of which one is set, so that a bitwise or merges two lanes.
    """

    _lane: Lane | None = None
    _problem_jobs: frozenset[str] = frozenset()  # when their parts were computed

    def _is_urgent(self, job_name: str) -> bool:
        has_problem = bool(self._monitor.status_cache.by_job[job_name].issues)
        return has_problem or job_name in self._problem_jobs or super()._is_urgent(job_name)

    def _update_part(self, job_name: str) -> bool:
        forecaster, lane = self._monitor.forecaster, self._lane
        if lane is None or lane.job_name != job_name:
            lane = self._lane = Lane(forecaster, job_name, self.grid, None)
        else:
            lane.compute_next_chunk(forecaster)
        if lane.is_complete:
            bits = array("I", map(_KIND_BITS.__getitem__, lane.cells))
            self._parts[job_name], self._lane = int.from_bytes(bits), None
            if bool(self._monitor.get_status(job_name).issues) != (job_name in self._problem_jobs):
                self._problem_jobs ^= {job_name}
        return lane.is_complete

    def _combine_parts(self) -> Sequence[int]:
        merged = reduce(or_, self._parts.values(), 0).to_bytes(4 * self.grid.cell_count)
        return [max(bits.bit_length() - 1, 0) for bits in array("I", merged)]


class Load(Aggregate[Sequence[int]]):
    """The most jobs that run at once in each cell, recorded or forecast.

    A part lists the slots at which its job alternately starts and stops running.
    """

    _deltas: list[int] | None = None  # the change in the job count at each slot

    def _update_part(self, job_name: str) -> bool:
        deltas = self._deltas = self._deltas or [0] * (self.grid.cell_count * _SLOTS_PER_CELL + 1)
        part = self._compute_busy_slots(job_name)
        for slots, sign in ((self._parts.get(job_name, ()), -1), (part, 1)):
            for first, stop in batched(slots, 2, strict=True):
                deltas[first] += sign
                deltas[stop] -= sign
        self._parts[job_name] = part
        return True

    def _combine_parts(self) -> Sequence[int]:
        counts = list(accumulate(self._deltas or ()))
        return [
            max(counts[cell * _SLOTS_PER_CELL : (cell + 1) * _SLOTS_PER_CELL], default=0)
            for cell in range(self.grid.cell_count)
        ]

    def _compute_busy_slots(self, job_name: str) -> Sequence[int]:
        forecaster, grid = self._monitor.forecaster, self.grid
        snapshot, now = forecaster.snapshot, forecaster.now
        role = forecaster.config.get_job(job_name).workflow
        if role and role.name == job_name:
            return ()  # its tasks are counted
        slots = Grid(
            grid.start, grid.cell_seconds / _SLOTS_PER_CELL, grid.cell_count * _SLOTS_PER_CELL
        )
        # A span excludes the slot in which it ends, since a follower starts there.
        spans = [
            (int(position), 0 if finish is None else slots.get_cell_index(finish))
            for outcome in ("success", "failed", "unknown")
            for position, finish in read_finished_spans(
                snapshot, job_name, outcome, slots.start, slots.cell_seconds, slots.cell_count
            )
        ]
        entries = list(
            map(forecaster.build_run_entry, snapshot.get_runs_in_progress(job_name, now))
        )
        if slots.end > now:
            entries += (
                entry
                for entry in find_grid_entries(
                    forecaster, job_name, slots, max(slots.start, now), slots.end
                )
                if entry.state in PENDING_STATES and not entry.conditional
            )
        spans += (
            (slots.get_cell_index(entry.start), slots.get_cell_index(entry.finish))
            for entry in entries
        )
        boundaries = array("I")
        for first, stop in sorted(spans):
            first, stop = max(first, 0), min(max(stop, first + 1), slots.cell_count)
            if boundaries and first <= boundaries[-1]:
                boundaries[-1] = max(boundaries[-1], stop)
            elif first < stop:
                boundaries.extend((first, stop))
        return boundaries


def _resample_values[T](aggregate: Aggregate[T] | None, grid: Grid) -> Sequence[int]:
    if aggregate is None:
        return [0] * grid.cell_count
    values, get_index = aggregate.values, aggregate.grid.get_cell_index
    indexes = (get_index(grid.get_cell_time(cell + 0.5)) for cell in range(grid.cell_count))
    return [values[index] if 0 <= index < len(values) else 0 for index in indexes]
