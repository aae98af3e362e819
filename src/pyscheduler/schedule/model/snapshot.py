"""The read interface to the records as of one instant."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from datetime import date
from math import inf
from typing import Any

from msgspec.structs import replace

from pyscheduler.schedule.model.duration_history import Sample
from pyscheduler.schedule.model.entries import RunRequest
from pyscheduler.schedule.model.events import Event, Hold, compute_holds
from pyscheduler.schedule.model.heartbeats import Heartbeat
from pyscheduler.schedule.model.planner_state import PendingEntry
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.sources import SourceStatus, SyncedJobState
from pyscheduler.schedule.model.states import FAILURE_STATES


class Snapshot(ABC):
    """The queries that the forecast makes about runs, as of `now`. Results never change.

    Each query is narrow enough to use an index in a store with millions of runs. Lists are ordered
    by start time, and a range `start, end` excludes `end`.
    """

    now: float
    # Values that the forecast derives from a job's successes, with the version that they are for.
    # Snapshots of one store may share it.
    estimate_cache: dict[str, tuple[object, Any]]

    @abstractmethod
    def get_first_start(self, job: str) -> float | None: ...

    @abstractmethod
    def get_runs(self, job: str, start: float, end: float) -> Sequence[Run]: ...

    @abstractmethod
    def find_latest_run(self, job: str, before: float = inf) -> Run | None: ...

    @abstractmethod
    def find_earliest_run(self, job: str, after: float) -> Run | None: ...

    @abstractmethod
    def get_runs_in_progress(self, job: str, at: float) -> Sequence[Run]: ...

    @abstractmethod
    def get_slot_runs(self) -> Sequence[Run]:
        """Return the runs that count towards `max_parallel`, of any job, configured or not."""

    @abstractmethod
    def has_explicit_run_dates(self, job: str) -> bool:
        """Return whether any run of `job` has a recorded run date."""

    @abstractmethod
    def get_runs_by_date(self, job: str, day: date, firing: float | None) -> Sequence[Run]:
        """Return the runs recorded with run date `day` and `firing`; None selects no firing."""

    @abstractmethod
    def get_recorded_firings(self, job: str, first: date, last: date) -> Collection[float]:
        """Return the firings recorded in runs with run dates from `first` to `last`, inclusive."""

    @abstractmethod
    def find_adjacent_run_date(self, job: str, day: date, *, forward: bool) -> date | None:
        """Return the first recorded run date after `day` if `forward`, else the last before it."""

    @abstractmethod
    def get_last_firing(self, job: str) -> float:
        """Return the latest firing recorded in any run of `job`, or -inf."""

    @abstractmethod
    def get_open_requests(self, job: str) -> Sequence[RunRequest]:
        """Return the requests for `job` whose runs have not started."""

    @abstractmethod
    def find_run_by_id(self, job: str, id: int) -> Run | None: ...

    @abstractmethod
    def get_recent_durations(self, job: str) -> Sequence[float]:
        """Return the durations of the latest successes, newest first, excluding manual marks."""

    @abstractmethod
    def read_duration_history(self, job: str) -> Sequence[Sample]:
        """Return the successes that `select_history` selects, newest first."""

    def get_history_version(self, job: str) -> object:
        """Return a value that differs between snapshots if `job` succeeded between them."""
        return None

    @abstractmethod
    def get_events(self, job: str, start: float = -inf, end: float = inf) -> Sequence[Event]:
        """Return the operator actions on `job`, oldest first."""

    @abstractmethod
    def get_all_events(self, start: float = -inf, end: float = inf) -> Sequence[Event]:
        """Return the operator actions on all jobs, oldest first."""

    @abstractmethod
    def get_first_seen(self, job: str) -> float | None:
        """Return when a runner registered the current definition of `job`, or None."""

    @abstractmethod
    def get_latest_heartbeat(self) -> Heartbeat | None:
        """Return the latest heartbeat, preferring a live runner; None if none is recorded."""

    @abstractmethod
    def find_request_for_run(self, run: Run) -> RunRequest | None:
        """Return the request that `run` fulfilled, if any."""

    def get_carried_entries(self, job: str) -> Sequence[PendingEntry]:
        """Return the entries that were pending when the current definition was registered."""
        return ()

    def get_pruned_until(self, job: str) -> float:
        """Return the time up to which runs of `job` may have been pruned."""
        return -inf

    def get_source_status(self, source: str) -> SourceStatus:
        return SourceStatus(source)

    def get_synced_job_state(self, job: str) -> SyncedJobState:
        return SyncedJobState()

    def get_holds(self, job: str, start: float = -inf, end: float = inf) -> Sequence[Hold]:
        """Return the holds that overlap the range. An active hold ends at its expiry, or at inf."""
        return [hold for hold in self._get_all_holds(job) if hold.start < end and hold.end > start]

    def find_hold_at(self, job: str, instant: float) -> Hold | None:
        for hold in reversed(self._get_all_holds(job)):
            if hold.start <= instant:
                return hold if instant < hold.end else None
        return None

    def get_last_ack_time(self, job: str) -> float | None:
        """Return the time of the latest `ack` event of `job`, if any."""
        return max(
            (event.at for event in self.get_events(job) if event.kind == "ack"), default=None
        )

    def _get_all_holds(self, job: str) -> Sequence[Hold]:
        return compute_holds(self.get_events(job))

    def get_implicit_run_starts(self, job: str, start: float, end: float) -> Sequence[float]:
        """Return the start times of the runs that have to be matched to a firing."""
        return [run.started for run in self.get_runs(job, start, end) if run.is_implicit]

    def get_failed_runs(self, job: str, start: float, end: float) -> Sequence[Run]:
        return [run for run in self.get_runs(job, start, end) if run.state in FAILURE_STATES]


def rewind_run(run: Run, now: float) -> Run:
    """Return `run` as it was at `now`: still running, if it finished later."""
    if run.finished is None or run.finished <= now:
        return run
    return replace(run, state="running", finished=None, exit_code=None, reason=None)
