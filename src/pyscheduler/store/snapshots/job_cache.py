"""Per-job data that is cached between store reads, and its invalidation."""

from collections.abc import Sequence
from math import inf
from typing import Any

from msgspec import Struct

from pyscheduler.schedule.model.entries import RunRequest
from pyscheduler.schedule.model.events import Event, Hold
from pyscheduler.schedule.model.runs import Run
from pyscheduler.sorted_index import SortedIndex
from pyscheduler.store.lost_runs import LostRuns
from pyscheduler.store.read_connection import ReadConnection

_SELECT_JOBS = "SELECT name, longest, change FROM jobs"


class JobIndex:
    """The store's jobs, with their maximum durations, change numbers and lost runs."""

    def __init__(self) -> None:
        self.max_durations: dict[str, float] = {}
        self.lost_runs: LostRuns = {}
        self._change_numbers: dict[str, int] = {}
        self._max_change = self._change_sum = 0  # maximum and sum of the change numbers

    def read_changed_jobs(self, reader: ReadConnection) -> set[str]:
        """Update the index and return the jobs whose runs, events or definitions changed."""
        if not self._change_numbers:
            self._read_all_jobs(reader)
            return set(self._change_numbers)
        changed_jobs = set()
        rows = reader.execute(f"{_SELECT_JOBS} WHERE change > ?", [self._max_change])
        for name, max_duration, change in rows:
            self._change_sum += change - self._change_numbers.get(name, 0)
            self._max_change = max(self._max_change, change)
            self.max_durations[name], self._change_numbers[name] = max_duration, change
            changed_jobs.add(name)
        # Change numbers only increase, unless a backup is restored or a row is deleted manually.
        if reader.execute("SELECT total(change) FROM jobs").fetchone()[0] != self._change_sum:
            previous = self._change_numbers
            self._read_all_jobs(reader)
            changed_jobs.update(name for name, _ in previous.items() ^ self._change_numbers.items())
        return changed_jobs

    def update_lost_runs(self, lost_runs: LostRuns) -> set[str]:
        """Replace `lost_runs` and return the jobs whose lost runs changed."""
        previous, self.lost_runs = self.lost_runs, lost_runs
        return {name for name in previous | lost_runs if previous.get(name) != lost_runs.get(name)}

    def _read_all_jobs(self, reader: ReadConnection) -> None:
        rows = reader.execute(_SELECT_JOBS).fetchall()
        self.max_durations = {name: max_duration for name, max_duration, _ in rows}
        self._change_numbers = {name: change for name, _, change in rows}
        self._max_change = max(self._change_numbers.values(), default=0)
        self._change_sum = sum(self._change_numbers.values())


def read_job_index(reader: ReadConnection, lost_runs: LostRuns) -> JobIndex:
    job_index = JobIndex()
    job_index.read_changed_jobs(reader)
    job_index.update_lost_runs(lost_runs)
    return job_index


class JobRunStats(Struct, frozen=True, gc=False):
    """The most frequently queried data of a job. Valid until the job changes or `expires_at`."""

    first_start: float | None = None
    latest_run: Run | None = None
    running_runs: Sequence[Run] = ()
    recent_durations: Sequence[float] = ()
    has_explicit_run_dates: bool = False
    expires_at: float = inf  # when a hold expires or a future-dated row takes effect
    first_seen: float | None = None
    events: Sequence[Event] = ()
    holds: Sequence[Hold] = ()
    requests: Sequence[RunRequest] = ()
    pruned_until: float = -inf
    last_firing: float = -inf
    last_success_start: float | None = None


class JobRunStatsCache:
    def __init__(self) -> None:
        self.stats_by_job: dict[str, JobRunStats] = {}
        self.estimates_by_job: dict[str, tuple[object, Any]] = {}  # validated by their reader
        self._by_expiry = SortedIndex()

    def set_stats(self, job: str, stats: JobRunStats) -> None:
        self.stats_by_job[job] = stats
        self._by_expiry.set_key(job, None if stats.expires_at == inf else (stats.expires_at,))

    def invalidate_job(self, job: str) -> None:
        self.stats_by_job.pop(job, None)
        self._by_expiry.set_key(job, None)

    def pop_expired_jobs(self, now: float) -> list[str]:
        return self._by_expiry.pop_until((now,))
