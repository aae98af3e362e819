"""Computation of single entries: when each starts, and why.

An entry depends on its upstreams' entries, to any depth. To avoid recursion, each is computed by a
generator that yields the keys of the entries it requires, and `_run_computation` keeps the stack on
the heap.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date
from math import inf

from msgspec.structs import replace

from pyscheduler.schedule.forecast.anchoring import anchor_relative_schedules
from pyscheduler.schedule.forecast.resolution.context import ForecastContext
from pyscheduler.schedule.forecast.resolution.dependency_check import DependencyCheck
from pyscheduler.schedule.forecast.resolution.dependency_checker import DependencyChecker
from pyscheduler.schedule.forecast.resolution.state_resolver import StateResolver
from pyscheduler.schedule.forecast.resolution.upstream_entries import (
    MAX_LOOP_LOOKAHEAD,
    Computation,
    EntryKey,
)
from pyscheduler.schedule.forecast.run_dates import (
    ONE_DAY,
    find_firing_index,
    get_firings_on_date,
)
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.schedule.forecast.workflows import WorkflowFinishEstimator
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry, EntryRef, QueueWait, get_entry_key
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import to_local_date

type EntryComputation = Computation[Entry | None]

_RETRY_LOOKBACK_SECONDS = DAY  # longest attempt whose pending retry is still found


class Forecaster(DependencyChecker):
    """The entries of one config under one snapshot, computed on demand and cached."""

    def __init__(
        self,
        config: Config,
        snapshot: Snapshot | None = None,
        what_ifs: Sequence[WhatIf] = (),
        *,
        durations: Mapping[str, Sequence[float]] | None = None,
        resolver_class: type[StateResolver] = StateResolver,
        due_by: float | None = None,
    ) -> None:
        """Create a forecaster. With no `snapshot`, every entry is in the future.

        `durations` maps job names to seconds, newest first, and overrides the recorded durations.
        Firings up to `due_by` count as due; it defaults to the time of the snapshot.
        """
        snapshot = snapshot or MemorySnapshot(-inf)
        config = anchor_relative_schedules(config, snapshot)
        context = ForecastContext(config, snapshot, durations or {}, what_ifs)
        context.workflow_estimator = WorkflowFinishEstimator(self.find_entry, snapshot.now)
        super().__init__(context, resolver_class(context, due_by))
        self.max_added_delay = sum(max(what_if.slip, 0) for what_if in what_ifs)
        # Bound here, and not wrapped in methods, because they are called for every entry.
        self.get_job_durations = context.get_job_durations
        self.get_duration_estimate = context.get_duration_estimate
        self.compute_overrun_threshold = context.compute_overrun_threshold
        self.get_median_duration = context.get_median_duration
        self.get_monitoring_start = context.get_monitoring_start
        self.build_run_entry = context.build_run_entry
        self.what_if_jobs = context.what_if_jobs
        self._entries: dict[EntryKey, Entry | None] = {}

    def get_queue_waits(self, job_name: str, until: float = inf) -> Collection[QueueWait]:
        """Return how queues affect the entries of `job_name`; those after `until` may be absent."""
        return ()

    def is_hypothetical(self, entry: Entry) -> bool:
        """Return whether a what-if applies directly to `entry`."""
        return any(what_if.applies_to(entry) for what_if in self.what_ifs)

    def find_entry(self, ref: EntryRef) -> Entry | None:
        """Return the entry of `ref.run` if set; else the latest run of `ref`, or its forecast."""
        if ref.run:
            return self._context.build_matched_run_entry(ref)
        if ref.params and ref.firing is None and self.find_request(ref):  # `run --param`
            entry = self._find_off_schedule_entry(self.config.get_job(ref.job), ref)
            if entry and entry.request:
                return entry
        if ref.job in self._graph.per_run_edges:
            inherited = self.matcher.per_run.firings.get_firings(ref.job, ref.run_date)
            if (index := inherited.find_index(ref.firing, ref.params)) is not None:
                return self._resolve_entry((ref.job, ref.run_date, index))
        elif ref.job in self._graph.triggering_edges:
            return self._resolve_entry((ref.job, ref.run_date, 0))
        job = self.config.get_job(ref.job)
        if ref.firing is not None and (schedule := self.run_dates.get_active_schedule(job)):
            firings = get_firings_on_date(schedule, ref.run_date)
            if (index := find_firing_index(firings, ref.firing, ref.params)) is not None:
                return self._resolve_entry((ref.job, ref.run_date, index))
        return self._find_off_schedule_entry(job, ref)

    def get_pending_reruns(self, job: Job) -> list[Entry]:
        """Return the retries and requested runs of `job` that have not started, for all dates."""
        refs = [request.ref for request in self.snapshot.get_open_requests(job.name)]
        if job.retries.count and (latest_run := self.snapshot.find_latest_run(job.name)):
            max_retry_delay = job.retries.compute_delay(job.retries.count - 1) or 0
            since = min(latest_run.started, self.now - max_retry_delay - _RETRY_LOOKBACK_SECONDS)
            failures = self.snapshot.get_failed_runs(job.name, since, inf)
            retried_runs = (run for run in failures if run.retry_at is not None)
            refs += [replace(self.matcher.match_run(run), run=None) for run in retried_runs]
        entries = map(self.find_entry, {get_entry_key(ref): ref for ref in refs}.values())
        return [entry for entry in entries if entry and (entry.retry_of or entry.request)]

    def check_dependencies(self, ref: EntryRef) -> DependencyCheck:
        """Return the dependency check of the entry `ref`, even if it has already run."""
        job = self.config.get_job(ref.job)
        return self._run_computation(self._compute_dependency_check(job, ref))

    def iter_loop_entries(self, edge: Dependency) -> Iterator[Entry]:
        """Yield the entries from today on that the loop `edge` can wait for, by run date."""
        today = to_local_date(self.now, self.config.jobs[edge.job].zone)
        day: date | None = today - ONE_DAY
        while day and (day := self.run_dates.find_next_date(edge.job, day)):
            if day > today + MAX_LOOP_LOOKAHEAD:
                return
            yield from self._run_computation(self._find_required_entries(edge, day, None))

    def _resolve_entry(self, key: EntryKey) -> Entry | None:
        if key not in self._entries:
            self._entries[key] = self._run_computation(self._compute_entry(*key))
        return self._entries[key]

    def _run_computation[T](self, computation: Computation[T]) -> T:
        stack: list[tuple[EntryKey, Computation[Entry | None]]] = []
        entry = None
        while True:
            try:
                required_key = (stack[-1][1] if stack else computation).send(entry)
            except StopIteration as stop:
                if not stack:
                    result: T = stop.value
                    return result
                entry = self._entries[stack.pop()[0]] = stop.value
                continue
            entry = self._entries.get(required_key)
            if required_key not in self._entries:
                stack.append((required_key, self._compute_entry(*required_key)))

    def _compute_entry(self, job_name: str, day: date, index: int) -> Computation[Entry | None]:
        job = self.config.jobs[job_name]
        if schedule := job.clock_schedule:
            firings = get_firings_on_date(schedule, day)
            runs = self.matcher.find_attempts(job, day, firings, index)
            last_run = runs[-1] if runs else None
            ref = EntryRef(job_name, day, firings.times[index], firings.params[index], last_run)
        elif job_name in self._graph.per_run_edges:
            ref = self.matcher.per_run.firings.get_firings(job_name, day).refs[index]
            if ref.firing is None:
                return self._find_unscheduled_entry(job, ref)
            runs = self.matcher.per_run.find_attempts(ref)
            ref = replace(ref, run=runs[-1]) if runs else ref
        else:
            ref = self.matcher.find_last_run_on_date(job, day) or EntryRef(job_name, day)
        request = self.find_request(ref)
        if request.is_forced if request else ref.run:
            return self._build_latest_entry(job, ref, request)
        check = yield from self._compute_dependency_check(job, ref)
        if job_name in self._graph.per_run_edges:
            # An inherited firing identifies the entry. Only its upstreams determine its start.
            follower_ref = replace(ref, firing=None)
            entry = self.state_resolver.build_forecast_entry(job, follower_ref, check, request)
            entry = entry and replace(entry, firing=ref.firing)
        else:
            entry = self.state_resolver.build_forecast_entry(job, ref, check, request)
        return self._context.apply_what_ifs(entry) if entry else None
