"""When a backfill's next firing can run without delaying a scheduled run."""

from collections.abc import Collection, Iterator, Sequence

from pyscheduler.runner.backfill.selection import estimate_chain_duration
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.backfill_lookup import find_entry_backfill
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import ACTIVE_STATES
from pyscheduler.schedule.timeutils.durations import DAY

_MARGIN_SECONDS = 1
_DURATION_SAMPLE_COUNT = 10
# The search stops at the first of these spans that has a gap, since most searches end at once.
_LOOKAHEAD_SECONDS = (0, 600, DAY)

type _Interval = tuple[float, float]


class FreeTimeFinder:
    """Finds a gap in which none of `job_names` runs, and `slot_count` slots are unused."""

    def __init__(
        self,
        forecaster: Forecaster,
        backfill_id: int,
        job_names: Collection[str],
        slot_count: int,
        *,
        starts_due_runs: bool,
    ) -> None:
        """`starts_due_runs` is false if the caller will not start the runs that are due now."""
        self._forecaster, self._backfill_id = forecaster, backfill_id
        self._slot_count, self._starts_due_runs = slot_count, starts_due_runs
        config = forecaster.config
        self._exclusive_jobs = {name for name in job_names if config.jobs[name].overlap != "allow"}
        self._duration = _MARGIN_SECONDS + estimate_chain_duration(
            config, job_names, self._get_longest_duration
        )

    def find_start(self) -> float:
        """Return the start of the first gap that is long enough.

        If the next day has none, the backfill would never end. A lone firing then starts at the
        first moment that is free.
        """
        now = self._forecaster.now
        for lookahead in _LOOKAHEAD_SECONDS:
            busy_intervals = self._find_busy_intervals(now + lookahead + self._duration)
            if (start := _find_gap(busy_intervals, now, self._duration)) <= now + lookahead:
                return start
        return _find_gap(busy_intervals, now, 0) if self._slot_count == 1 else start

    def _get_longest_duration(self, job_name: str) -> float | None:
        durations = self._forecaster.snapshot.get_recent_durations(job_name)
        median = self._forecaster.get_median_duration(job_name)
        return max([median or 0, *durations[:_DURATION_SAMPLE_COUNT]])

    def _find_busy_intervals(self, end: float) -> list[_Interval]:
        config, now = self._forecaster.config, self._forecaster.now
        job_names = config.runner_jobs if config.max_parallel else self._exclusive_jobs
        busy_intervals, slot_changes = [], []
        for entry in self._iter_other_entries(job_names, end):
            start = max(entry.start, now)
            finish = max(entry.finish, start + _MARGIN_SECONDS)
            slot_changes += [(start, 1), (finish, -1)]
            if entry.job in self._exclusive_jobs:
                busy_intervals.append((start, finish))
        if config.max_parallel:
            used_count, previous_instant = 0, now
            for instant, change in sorted(slot_changes):
                if used_count + self._slot_count > config.max_parallel:
                    busy_intervals.append((previous_instant, instant))
                used_count, previous_instant = used_count + change, instant
        return sorted(busy_intervals)

    def _iter_other_entries(self, job_names: Collection[str], end: float) -> Iterator[Entry]:
        forecaster = self._forecaster
        snapshot, now = forecaster.snapshot, forecaster.now
        runs = (run for name in job_names for run in snapshot.get_runs_in_progress(name, now))
        entries = [forecaster.build_run_entry(run) for run in runs if not run.is_imported]
        entries += find_entries_in_window(forecaster, now, end, job_names, overdue=True)
        for entry in entries:
            will_start = entry.state in ACTIVE_STATES and (self._starts_due_runs or entry.request)
            if (
                (will_start or entry.state in ("running", "expected"))
                and not entry.conditional
                and find_entry_backfill(snapshot, entry) != self._backfill_id
            ):
                yield entry


def _find_gap(busy_intervals: Sequence[_Interval], start: float, duration: float) -> float:
    for busy_start, busy_end in busy_intervals:
        if busy_start > start + duration:
            break
        start = max(start, busy_end)
    return start
