"""Cache lanes until their job changes, and complete the visible ones in the background."""

from collections.abc import Sequence

from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.tui.timeline.aggregates import GroupLane, Load
from pyscheduler.tui.timeline.cells import Grid
from pyscheduler.tui.timeline.lanes import Lane
from pyscheduler.tui.timeline.rows import Group

_MAX_CACHED_LANES = 1000
_MAX_CACHED_GROUP_LANES = 300


class LaneCache:
    """An LRU cache of the lanes of one `JobMonitor`. Use it inside `monitor.open_transaction`."""

    def __init__(self, monitor: JobMonitor) -> None:
        self.monitor = monitor
        self._lanes: dict[tuple[str, Grid], tuple[object, Lane]] = {}
        self._visible_lanes: list[Lane] = []
        self._group_lanes: dict[str, GroupLane] = {}
        self._visible_group_lanes: list[GroupLane] = []
        self._load: Load | None = None

    def get_lanes(self, job_names: Sequence[str], grid: Grid) -> list[Lane]:
        """Return the lanes of `job_names` on `grid`, and record them as the visible lanes."""
        self._visible_lanes = [self._get_lane(job_name, grid) for job_name in job_names]
        return self._visible_lanes

    def compute_next_chunk(self) -> bool:
        """Extend the first incomplete visible lane. Return False if there is none."""
        if lane := self._find_incomplete_lane():
            lane.compute_next_chunk(self.monitor.forecaster)
        return lane is not None

    def get_group_lanes(self, groups: Sequence[Group], grid: Grid) -> list[GroupLane]:
        """Return the lanes of the folded `groups`, and record them as the visible ones."""
        self._visible_group_lanes = []
        for group in groups:
            lane = self._group_lanes.pop(group.key, None)
            if lane is None or lane.grid != grid or lane.job_names is not group.job_names:
                lane = GroupLane(self.monitor, group.job_names, grid, lane)
            self._visible_group_lanes.append(self._group_lanes.setdefault(group.key, lane))
            if len(self._group_lanes) > _MAX_CACHED_GROUP_LANES:
                del self._group_lanes[next(iter(self._group_lanes))]
        return self._visible_group_lanes

    def get_load(self, job_names: Sequence[str], grid: Grid) -> Load:
        load = self._load
        if load is None or load.grid != grid or load.job_names is not job_names:
            load = self._load = Load(self.monitor, job_names, grid, load)
        return load

    def compute_next_group_part(self) -> bool:
        return any(lane.compute_next_part() for lane in self._visible_group_lanes)

    def compute_next_load_part(self) -> bool:
        return self._load is not None and self._load.compute_next_part()

    def check_progress(self) -> tuple[bool, bool, bool]:
        """Return whether the visible lanes, the visible group lanes and the load are complete."""
        return (
            self._find_incomplete_lane() is None,
            all(lane.check_complete() for lane in self._visible_group_lanes),
            self._load is None or self._load.check_complete(),
        )

    def _find_incomplete_lane(self) -> Lane | None:
        return next((lane for lane in self._visible_lanes if not lane.is_complete), None)

    def _get_lane(self, job_name: str, grid: Grid) -> Lane:
        monitor = self.monitor
        status = monitor.get_status(job_name)
        current_cells = [
            (entry.state, grid.get_cell_span(entry.start, entry.finish))
            for entry in (*status.running, status.overdue_entry, status.next_entry)
            if entry
        ]
        now_cell = min(max(grid.get_cell_index(monitor.now), -1), grid.cell_count)
        cache_key = monitor.get_revision(job_name), now_cell, status.condition, current_cells
        cached_key, lane = self._lanes.pop((job_name, grid), (None, None))
        if lane is None or cached_key != cache_key:
            lane = Lane(monitor.forecaster, job_name, grid, lane)
        self._lanes[job_name, grid] = cache_key, lane
        if len(self._lanes) > _MAX_CACHED_LANES:
            del self._lanes[next(iter(self._lanes))]
        return lane
