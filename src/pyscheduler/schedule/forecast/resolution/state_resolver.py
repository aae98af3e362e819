"""The state and start time of an entry that has not started."""

from datetime import date
from functools import cached_property
from math import inf

from pyscheduler.schedule.forecast.external_firings import (
    ends_with_upstream,
    find_covering_run,
    is_hold_enforced,
    is_timer,
    starts_at_firing,
)
from pyscheduler.schedule.forecast.resolution.context import ForecastContext
from pyscheduler.schedule.forecast.resolution.dependency_check import DependencyCheck
from pyscheduler.schedule.forecast.run_matcher import MISSED_AFTER_SECONDS
from pyscheduler.schedule.model.entries import Entry, EntryRef, RunRequest
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import State
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date


def compute_late_time(job: Job, start: float, firing: float | None) -> float:
    """Return the time at which an entry becomes late, allowing for the job's jitter and grace."""
    if firing is not None:
        start = max(start, job.get_start_time(firing) + job.jitter)
    return start + job.grace


class StateResolver:
    """Builds the entries that have no run yet, from their firings and dependency checks."""

    def __init__(self, context: ForecastContext, due_by: float | None = None) -> None:
        self._context = context
        self._carried_firings: dict[str, set[tuple[date, float | None]]] = {}
        self._snapshot, self._now = context.snapshot, context.now
        # Firings up to this time are due. A tick passes its boundary.
        self.due_by = context.now if due_by is None else due_by

    def build_forecast_entry(
        self, job: Job, ref: EntryRef, check: DependencyCheck, request: RunRequest | None
    ) -> Entry | None:
        """Build the entry of `ref` from its firing and upstreams; None if it has neither."""
        via = check.via
        scheduled_start = None if ref.firing is None else float(job.get_start_time(ref.firing))
        if job.origin and ref.firing is not None:
            scheduled_start = self._context.find_reported_start(job, ref.firing) or scheduled_start
        if starts_at_firing(job):
            via, check = None, DependencyCheck()
        release_time = self._get_release_time(job, via) if via else -inf
        if release_time > (-inf if scheduled_start is None else scheduled_start):
            start = release_time
        elif scheduled_start is not None:
            start, via = scheduled_start, None
        else:
            return None
        # An upstream that is blocked ahead of its start has already dropped its failure handlers.
        if (drop := check.upstream_drop_time) and (
            drop.at <= self._now or check.optional_upstreams
        ):
            start = max(start, self._get_detection_time(job, drop.job, drop.at))
        if request:
            start = max(start, request.at)
        if check.not_before > start:
            ticks = None if job.external or request else self._context.config.ticks
            start = ticks.get_next_boundary(check.not_before) if ticks else check.not_before
        if check.assumed_upstreams and not job.external:
            self._check_assumed_upstreams(job, ref, start, check, request)
        state = self._resolve_state(job, ref, start, check, request)
        start, effective_start = self._compute_start_times(job, start, state)
        estimate = self._context.get_duration_estimate(ref, start)
        # A sensor's past durations are the wait that `via` already accounts for.
        duration = 0 if via and ends_with_upstream(job, via.job) else estimate.median or 0
        return Entry(
            job.name,
            ref.run_date,
            start,
            effective_start + duration,
            estimate.median,
            ref.params,
            ref.firing,
            state,
            tuple(check.requirements),
            via.ref if via else None,
            tuple(check.waiting_on),
            check.conditional,
            request=request,
            duration_label=estimate.label,
            drop_time=check.drop_time if check.conditional or state == "dropped" else None,
        )

    def build_rerun_entry(
        self, job: Job, ref: EntryRef, start: float, request: RunRequest | None
    ) -> Entry:
        """Build the entry of `request`, or of a retry if it is None. Both ignore upstreams."""
        state: State
        if not request and self._snapshot.find_hold_at(job.name, max(start, self._now)):
            state = "paused"
        elif start > self._now:
            state = "expected"
        elif self._is_queued(job):
            state = "queued"
        else:
            state = "late" if self._now >= start + job.grace else "due"
        start, effective_start = self._compute_start_times(job, start, state)
        estimate = self._context.get_duration_estimate(ref, start)
        times = start, effective_start + (estimate.median or 0), estimate.median
        retry_of = None if request else ref.run
        return Entry(
            job.name,
            ref.run_date,
            *times,
            ref.params,
            ref.firing,
            state,
            retry_of=retry_of,
            duration_label=estimate.label,
            request=request,
        )

    def get_conflicting_runs(self, job: Job) -> list[Run]:
        """Return the runs in progress that a new run of `job` must not overlap.

        Imported runs are excluded, because their finish may never be recorded.
        """
        if job.overlap == "allow":
            return []
        running_runs = self._snapshot.get_runs_in_progress(job.name, self._now)
        return [run for run in running_runs if not run.is_imported]

    def get_waiting_since(self, job: Job) -> float:
        """Return a lower bound on the entries that wait for a hold or a slot; inf if none can."""
        waiting_since = inf
        if job.depends_on and (hold := self._snapshot.find_hold_at(job.name, self._now)):
            waiting_since = hold.start
        monitoring_start = self._context.get_monitoring_start(job) if self._is_queued(job) else None
        if monitoring_start is None:
            return waiting_since
        carried_firings = (firing for _, firing in self.get_carried_firings(job) if firing)
        monitoring_start = min([monitoring_start, *carried_firings])
        last_firing = self._snapshot.get_last_firing(job.name) if job.clock_schedule else -inf
        if last_firing > -inf:
            last_attempt_time = job.get_start_time(last_firing)
        else:
            latest_run = self._snapshot.find_latest_run(job.name)
            last_attempt_time = latest_run.started if latest_run else monitoring_start
        return min(waiting_since, max(last_attempt_time, monitoring_start) - 1)

    def _get_release_time(self, job: Job, via: Entry) -> float:
        """Return the time at which the finish of `via` allows `job` to start."""
        finish = via.finish
        if via.run and via.run.finished == finish:
            finish = min(finish, self._now)  # the clock may have been set back since the finish
        return self._get_detection_time(job, via.job, finish)

    def _get_detection_time(self, job: Job, upstream_name: str, finish: float) -> float:
        config = self._context.config
        if config.ticks and not job.external and config.get_job(upstream_name).external:
            # Only the next tick detects the finish.
            return config.ticks.get_next_boundary(finish - TIME_EPSILON_SECONDS)
        return finish

    def _check_assumed_upstreams(
        self,
        job: Job,
        ref: EntryRef,
        start: float,
        check: DependencyCheck,
        request: RunRequest | None,
    ) -> None:
        """Skip or block a runner's entry if no runner knew of an upstream run that it requires."""
        registered_at = self._snapshot.get_first_seen(job.name)
        monitoring_start = self._get_monitoring_start(job, ref, start)
        if registered_at is None or self._find_unverified_upstreams(check, monitoring_start):
            return
        if request or self._is_run_expected(job, ref, start, check, monitoring_start):
            upstream_registration_times = (
                self._snapshot.get_first_seen(upstream.job) or registered_at
                for upstream in check.assumed_upstreams
            )
            since = max(registered_at, *upstream_registration_times)
            is_first_date = self._is_first_run_date(job, ref, since)
            check.reject_assumed_upstreams("skipped" if is_first_date else "blocked")

    def _get_monitoring_start(self, job: Job, ref: EntryRef, start: float) -> float | None:
        """Return the job's monitoring start, or an earlier time if an edit carried `ref` over."""
        since = self._context.get_monitoring_start(job)
        if since is None or job.external or (start := min(start, ref.firing or start)) >= since:
            return since
        is_carried = (ref.run_date, ref.firing) in self.get_carried_firings(job)
        return start if is_carried and start > self._snapshot.get_pruned_until(job.name) else since

    def get_carried_firings(self, job: Job) -> set[tuple[date, float | None]]:
        if job.name not in self._carried_firings:
            self._carried_firings[job.name] = {
                (pending.run_date, pending.firing if job.clock_schedule else None)
                for pending in self._snapshot.get_carried_entries(job.name)
            }
        return self._carried_firings[job.name]

    def _is_first_run_date(self, job: Job, ref: EntryRef, since: float) -> bool:
        """Return whether `job` has no entry from `since` with an earlier run date than `ref`."""
        previous_date = self._context.run_dates.find_previous_date(job.name, ref.run_date)
        if not previous_date:
            return True
        if schedule := job.clock_schedule:
            firing = schedule.last_until(get_midnight(ref.run_date, job.zone) - 1)
            return firing is None or schedule.get_start_time(firing) < since
        if previous_date != (first_date := to_local_date(since, job.zone)):
            return previous_date < first_date
        runs = self._snapshot.get_runs_by_date(job.name, previous_date, None)
        return not any(run.state == "skipped" and run.started >= since for run in runs)

    def _resolve_state(
        self,
        job: Job,
        ref: EntryRef,
        start: float,
        check: DependencyCheck,
        request: RunRequest | None,
    ) -> State:
        if ref.firing is not None and not request:
            scheduled_start = job.get_start_time(ref.firing)
            if self._snapshot.find_hold_at(job.name, scheduled_start):
                if is_hold_enforced(job) or self._now >= compute_late_time(job, start, ref.firing):
                    return "held"
                return "expected" if scheduled_start > self.due_by else "due"
            if scheduled_start > self.due_by and check.status in ("released", "waiting"):
                return "expected"
            monitoring_start = self._get_monitoring_start(job, ref, scheduled_start)
            if (
                not job.external
                and monitoring_start is not None
                and max(scheduled_start, ref.firing) < monitoring_start
            ):
                return "assumed"
        if check.status != "released" and check.status != "waiting":
            return check.status
        if check.status == "waiting" or start > max(self._now, self.due_by):
            is_held = self._snapshot.find_hold_at(job.name, max(start, self._now))
            return "paused" if is_held and not check.conditional else "expected"
        if check.waiting_on:
            return "blocked"
        monitoring_start = self._get_monitoring_start(job, ref, start)
        if check.conditional:
            return "assumed"
        if not request and not self._is_run_expected(job, ref, start, check, monitoring_start):
            return "assumed"
        if not job.external and (
            unverified := self._find_unverified_upstreams(check, monitoring_start)
        ):
            check.waiting_on.update(dict.fromkeys(unverified))
            return "blocked"
        return self._resolve_overdue_state(job, ref, start)

    def _is_run_expected(
        self,
        job: Job,
        ref: EntryRef,
        start: float,
        check: DependencyCheck,
        monitoring_start: float | None,
    ) -> bool:
        """Return whether a run of `ref` would have been started and recorded."""
        if monitoring_start is None or max(start, ref.firing or start) < monitoring_start:
            return False
        if job.external or ref.firing is not None:
            return True
        via = check.via
        if via and via.run and via.run.is_imported:
            return False
        has_recorded_upstream = len(check.assumed_upstreams) < len(check.requirements)
        return has_recorded_upstream or bool(
            self._find_unverified_upstreams(check, monitoring_start)
        )

    def _find_unverified_upstreams(
        self, check: DependencyCheck, monitoring_start: float | None
    ) -> list[str]:
        """Return the assumed upstreams that should have a recorded run.

        A job is never started on the assumption that one of these ran.
        """
        jobs = self._context.config.jobs
        return [
            upstream.job
            for upstream in check.assumed_upstreams
            if upstream.start <= self._snapshot.get_pruned_until(upstream.job)
            or (jobs[upstream.job].external and upstream.start >= (monitoring_start or inf))
        ]

    def _resolve_overdue_state(self, job: Job, ref: EntryRef, start: float) -> State:
        """Return the state of an entry whose start has passed and whose dependencies are met."""
        now, firing = self._now, ref.firing
        if firing is not None and job.external and find_covering_run(self._snapshot, job, firing):
            return "skipped"
        if self._snapshot.find_hold_at(job.name, now):
            return "paused" if self._is_still_startable(job, ref, start) else "missed"
        if self._is_queued(job) and self._is_still_startable(job, ref, start):
            return "queued"
        hold_ends = [hold.end for hold in self._snapshot.get_holds(job.name, start, now)]
        if hold_ends and not self._is_superseded(job, ref, start):
            start = max(hold_ends)
        late_time = compute_late_time(job, start, firing)
        matcher = self._context.matcher
        next_firing = None if firing is None else matcher.find_next_firing(job, firing)
        next_start = None if next_firing is None else job.get_start_time(next_firing)
        missed_time = late_time + MISSED_AFTER_SECONDS
        if next_start is not None:
            # A firing that was delayed past the next firing still gets its grace period.
            missed_time = min(missed_time, next_start if next_start > start else late_time)
        if job.external and (job.jitter or is_timer(job)):  # its start can follow the next firing
            missed_time = max(missed_time, late_time)
        # A run may have started since its source was last synced.
        observed_until = self._context.get_observed_until(job)
        if observed_until >= missed_time:
            return "missed"
        if observed_until >= late_time:
            return "late"
        return "assumed" if now >= missed_time else "due"

    def _is_still_startable(self, job: Job, ref: EntryRef, start: float) -> bool:
        """Return whether the entry will run once a slot is free or the hold has ended."""
        if job.external:
            hold = self._snapshot.find_hold_at(job.name, self._now)
            return ref.firing is None and hold is not None and start + job.grace >= hold.start
        return not self._is_superseded(job, ref, start)

    def _is_superseded(self, job: Job, ref: EntryRef, start: float) -> bool:
        """Return whether a later firing has replaced `ref`.

        Clock-triggered firings start in order, but upstreams may release firings in any order.
        """
        if ref.firing is None:
            return False
        if job.external:
            return True
        is_clock_triggered = job.catch_up != "all" and start <= job.get_start_time(ref.firing)
        return is_clock_triggered and ref.firing < self._snapshot.get_last_firing(job.name)

    def _is_queued(self, job: Job) -> bool:
        if job.external:
            return False
        return bool(self.get_conflicting_runs(job)) or self._is_at_max_parallel

    @cached_property
    def _is_at_max_parallel(self) -> bool:
        max_parallel = self._context.config.max_parallel
        return max_parallel is not None and len(self._snapshot.get_slot_runs()) >= max_parallel

    def _compute_start_times(self, job: Job, start: float, state: State) -> tuple[float, float]:
        """Return `(start, effective_start)`. A pending entry's effective start is never past."""
        if state in ("due", "late"):
            return start, self._now
        if state == "queued":
            conflicting_entries = map(self._context.build_run_entry, self.get_conflicting_runs(job))
            return start, max([self._now, *(entry.finish for entry in conflicting_entries)])
        if state == "paused":
            effective_start = max(start, self._now)
            hold = self._snapshot.find_hold_at(job.name, effective_start)
            return (hold.end, hold.end) if hold and hold.end < inf else (start, effective_start)
        return start, start
