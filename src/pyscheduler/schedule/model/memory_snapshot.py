"""A `Snapshot` of in-memory runs and events."""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Sequence
from datetime import date
from math import inf
from operator import attrgetter

from pyscheduler.schedule.model.duration_history import Sample, iter_samples, select_history
from pyscheduler.schedule.model.entries import RunRequest
from pyscheduler.schedule.model.estimates import SAMPLE_SIZE
from pyscheduler.schedule.model.events import Event, Hold, compute_holds
from pyscheduler.schedule.model.heartbeats import Heartbeat, find_latest_heartbeat
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot, rewind_run

_get_started, _get_event_time = attrgetter("started"), attrgetter("at")


class MemorySnapshot(Snapshot):
    """An in-memory snapshot. A run that finished after `now` is reported as running."""

    def __init__(
        self,
        now: float,
        runs: Iterable[Run] = (),
        events: Iterable[Event] = (),
        first_seen: Iterable[tuple[str, float]] = (),
        heartbeats: Iterable[Heartbeat] = (),
        requests: Iterable[RunRequest] = (),
    ) -> None:
        """`first_seen` pairs a job name with a time at which a runner registered its definition."""
        self.now = now
        self.estimate_cache = {}
        self._events: dict[str, list[Event]] = {}
        for event in sorted(events, key=_get_event_time):
            if event.at <= now:
                self._events.setdefault(event.job, []).append(event)
        self._first_seen = {job: at for job, at in sorted(first_seen) if at <= now}
        self._latest_heartbeat = find_latest_heartbeat(heartbeats, now)
        self._requests = [request for request in requests if request.at <= now]
        self._runs: dict[str, list[Run]] = {}
        for run in sorted(runs, key=_get_started):
            if run.started <= now:
                self._runs.setdefault(run.job, []).append(rewind_run(run, now))

    def get_first_start(self, job: str) -> float | None:
        return self._runs[job][0].started if job in self._runs else None

    def get_runs(self, job: str, start: float, end: float) -> Sequence[Run]:
        runs = self._runs.get(job, [])
        start_index = bisect_left(runs, start, key=_get_started)
        return runs[start_index : bisect_left(runs, end, key=_get_started)]

    def find_latest_run(self, job: str, before: float = inf) -> Run | None:
        runs = self._runs.get(job, [])
        index = bisect_left(runs, before, key=_get_started)
        return runs[index - 1] if index else None

    def find_earliest_run(self, job: str, after: float) -> Run | None:
        runs = self._runs.get(job, [])
        index = bisect_right(runs, after, key=_get_started)
        return runs[index] if index < len(runs) else None

    def get_runs_in_progress(self, job: str, at: float) -> Sequence[Run]:
        started_runs = [run for run in self._runs.get(job, ()) if run.started <= at]
        return [run for run in started_runs if run.finished is None or run.finished > at]

    def get_slot_runs(self) -> Sequence[Run]:
        runs = (run for job in self._runs for run in self.get_runs_in_progress(job, self.now))
        return [run for run in runs if run.is_runner_recorded]

    def has_explicit_run_dates(self, job: str) -> bool:
        return any(run.run_date for run in self._runs.get(job, ()))

    def get_runs_by_date(self, job: str, day: date, firing: float | None) -> Sequence[Run]:
        runs = self._runs.get(job, ())
        return [run for run in runs if run.run_date == day and run.scheduled_for == firing]

    def get_recorded_firings(self, job: str, first: date, last: date) -> Collection[float]:
        return {
            run.scheduled_for
            for run in self._runs.get(job, ())
            if run.scheduled_for is not None and run.run_date and first <= run.run_date <= last
        }

    def find_adjacent_run_date(self, job: str, day: date, *, forward: bool) -> date | None:
        run_dates = [run.run_date for run in self._runs.get(job, ()) if run.run_date]
        if forward:
            return min((run_date for run_date in run_dates if run_date > day), default=None)
        return max((run_date for run_date in run_dates if run_date < day), default=None)

    def get_last_firing(self, job: str) -> float:
        return max(self.get_recorded_firings(job, date.min, date.max), default=-inf)

    def get_open_requests(self, job: str) -> Sequence[RunRequest]:
        started_request_ids = {run.request for run in self._runs.get(job, ())}
        return [
            request
            for request in self._requests
            if request.ref.job == job and request.id not in started_request_ids
        ]

    def find_request_for_run(self, run: Run) -> RunRequest | None:
        return next((request for request in self._requests if request.id == run.request), None)

    def find_run_by_id(self, job: str, id: int) -> Run | None:
        return next((run for run in self._runs.get(job, ()) if run.id == id), None)

    def get_recent_durations(self, job: str) -> Sequence[float]:
        return [duration for _, duration in self.read_duration_history(job)[:SAMPLE_SIZE]]

    def read_duration_history(self, job: str) -> Sequence[Sample]:
        return select_history(sorted(iter_samples(self._runs.get(job, ()))))

    def get_events(self, job: str, start: float = -inf, end: float = inf) -> Sequence[Event]:
        return [event for event in self._events.get(job, ()) if start <= event.at < end]

    def get_all_events(self, start: float = -inf, end: float = inf) -> Sequence[Event]:
        return sorted(
            (event for job in self._events for event in self.get_events(job, start, end)),
            key=_get_event_time,
        )

    def get_first_seen(self, job: str) -> float | None:
        return self._first_seen.get(job)

    def get_latest_heartbeat(self) -> Heartbeat | None:
        return self._latest_heartbeat

    def _get_all_holds(self, job: str) -> Sequence[Hold]:
        return compute_holds(self._events[job]) if job in self._events else ()
