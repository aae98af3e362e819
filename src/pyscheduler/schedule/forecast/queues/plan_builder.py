"""Construction of a group's queue plan: collects its unqueued entries, and simulates them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from math import inf

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.queues.groups import QueueGroup
from pyscheduler.schedule.forecast.queues.horizon import (
    compute_horizon_seconds,
    compute_transient_seconds,
    find_idle_expiry,
)
from pyscheduler.schedule.forecast.queues.simulation import (
    Condition,
    Dependent,
    QueuePlan,
    QueueSimulation,
    SimulatedJob,
    SimulatedRun,
)
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.entries import Entry, UpstreamRequirement, get_entry_key
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.states import ACTIVE_STATES, PENDING_STATES


class QueuePlanBuilder:
    """Builds `plan` in steps, so that the timeline can handle keys in between."""

    def __init__(self, group: QueueGroup, get_forecaster: Callable[[], Forecaster]) -> None:
        """`get_forecaster` returns a forecaster that ignores queues. Each step calls it again."""
        self._group, self._get_forecaster = group, get_forecaster
        self.plan: QueuePlan = {}
        self.expires_at = inf  # from then on, time alone may change the plan
        self.complete_until = inf  # `plan` covers the entries whose unqueued start is earlier

    def iter_steps(self, max_seconds: float = inf) -> Iterator[int]:
        """Build the plan. Yield the number of entries or events that each step has processed.

        With `max_seconds`, the plan may end that early. Its waits are those of the whole plan.
        """
        forecaster, group = self._get_forecaster(), self._group
        if (idle_until := find_idle_expiry(forecaster, group)) is not None:
            self.expires_at = idle_until
            return
        horizon_seconds = compute_horizon_seconds(forecaster, group)
        transient_seconds = compute_transient_seconds(forecaster, group)
        if transient_seconds < min(horizon_seconds, max_seconds):
            yield from self._iter_simulation_steps(transient_seconds)
            if not self.plan:
                return
        if horizon_seconds <= max_seconds:
            yield from self._iter_simulation_steps(horizon_seconds)
            return
        yield from self._iter_simulation_steps(max_seconds, until := forecaster.now + max_seconds)
        self.complete_until = min(
            [until, *(run.entry.start for run in self._runs if not run.is_resolved)]
        )

    def _iter_simulation_steps(self, horizon_seconds: float, until: float = inf) -> Iterator[int]:
        get_forecaster = self._get_forecaster
        self._runs: list[SimulatedRun] = []
        self._is_truncated = until < inf
        self._simulation = QueueSimulation(
            get_forecaster().now,
            self._group.slot_count,
            lambda entry, ready_at: _estimate_duration(get_forecaster(), entry, ready_at),
        )
        if self._group.slot_count:
            self._add_foreign_runs(get_forecaster())
        for job_names in self._group.components:
            yield self._add_component(get_forecaster(), job_names, horizon_seconds)
        yield from self._simulation.iter_steps(until)
        self.plan = dict(self._simulation.plan)

    def _add_foreign_runs(self, forecaster: Forecaster) -> None:
        """Add the runs that use a slot although their job is now removed or external."""
        job_names = set(self._group.iter_job_names())
        for run in forecaster.snapshot.get_slot_runs():
            if run.job not in job_names:
                job = SimulatedJob(forecaster.config.get_job(run.job), 0)
                self._add_running(job, forecaster.build_run_entry(run))

    def _add_running(self, job: SimulatedJob, entry: Entry) -> None:
        assert entry.run
        run = SimulatedRun(entry, job, 0, entry.start, uses_slot=entry.run.is_runner_recorded)
        self._simulation.add_running(run, blocks_job=not entry.run.is_imported)

    def _add_component(
        self, forecaster: Forecaster, job_names: Sequence[str], horizon_seconds: float
    ) -> int:
        """Add the runs in progress and the pending entries of `job_names`; return their count."""
        config, now = forecaster.config, forecaster.now
        jobs = {
            name: SimulatedJob(config.jobs[name], config.graph.job_indexes[name])
            for name in job_names
        }
        for job_name, job in jobs.items():
            job.has_calendar_classes = not forecaster.get_job_durations(job_name).is_constant
            for recorded_run in forecaster.snapshot.get_runs_in_progress(job_name, now):
                self._add_running(job, forecaster.build_run_entry(recorded_run))
                self.expires_at = now
        entries = find_entries_in_window(
            forecaster, now, now + horizon_seconds, job_names, overdue=True
        )
        runs = [
            _build_simulated_run(forecaster, jobs[entry.job], entry)
            for entry in entries
            if not (entry.conditional or entry.waiting_on)
            and (entry.state in PENDING_STATES or entry.state == "failed")  # failed by a what-if
        ]
        if runs:
            self.expires_at = min(self.expires_at, runs[0].ready_at)
        if len(job_names) > 1 or config.jobs[job_names[0]].depends_on:
            runs_by_key = {get_entry_key(run.entry.ref): run for run in runs}
            for run in runs:
                self._link_upstreams(forecaster, run, runs_by_key)
        for run in runs:
            if not _is_held_indefinitely(forecaster, run.entry):
                self._simulation.add_pending(run)
        if self._is_truncated:  # otherwise each run is freed once it has finished
            self._runs += runs
        return len(entries)

    def _link_upstreams(
        self, forecaster: Forecaster, run: SimulatedRun, runs_by_key: dict[Hashable, SimulatedRun]
    ) -> None:
        job, requirements = run.job.job, run.entry.requirements
        if not requirements or (job.external and job.clock_schedule):
            return
        if job.trigger == "any":
            alternatives = forecaster.check_dependencies(run.entry.ref).alternatives
            alternative_edges = {check.requirements[0].edge for check in alternatives}
            requirements = tuple(
                item for item in requirements if item.edge not in alternative_edges
            )
            for check in alternatives:
                is_viable = check.status in ("released", "waiting") and not check.conditional
                is_viable &= not check.assumed_upstreams or check is alternatives[0]
                if is_viable and check.via and not check.waiting_on:
                    condition = Condition(run, 1, is_alternative=True)
                    _link_condition(condition, check.requirements, runs_by_key)
                    self._simulation.add_fixed_upstream(condition, check.via.finish)
                    run.alternative_count += 1
            run.unmet_count += bool(run.alternative_count)
        _link_condition(condition := Condition(run, 0), requirements, runs_by_key)
        run.unmet_count += bool(condition.remaining_count)


def _link_condition(
    condition: Condition,
    requirements: Iterable[UpstreamRequirement],
    runs_by_key: dict[Hashable, SimulatedRun],
) -> None:
    """Make `condition` wait for those of `requirements` that have not started."""
    job = condition.run.job.job
    for requirement in requirements:
        ref, edge = requirement.ref, requirement.edge
        if ref and not ref.run and (upstream := runs_by_key.get(get_entry_key(ref))):
            ignores_skip = edge.run_date < 0 and (
                not job.is_follower or any(other.run_date == 0 for other in job.depends_on)
            )
            upstream.dependents += (Dependent(condition, ignores_skip),)
            condition.remaining_count += 1


def _build_simulated_run(forecaster: Forecaster, job: SimulatedJob, entry: Entry) -> SimulatedRun:
    duration = _add_slip(forecaster, entry, entry.median_duration)
    is_mandatory = bool(entry.retry_of or entry.request) or _is_backlog(forecaster, job.job, entry)
    return SimulatedRun(entry, job, duration, entry.start, is_mandatory, not job.job.external)


def _estimate_duration(forecaster: Forecaster, entry: Entry, ready_at: float) -> float:
    return _add_slip(forecaster, entry, forecaster.get_duration_estimate(entry, ready_at).median)


def _add_slip(forecaster: Forecaster, entry: Entry, median_duration: float | None) -> float:
    if entry.job not in forecaster.what_if_jobs:
        return median_duration or 0
    slip = sum(what_if.slip for what_if in forecaster.what_ifs if what_if.applies_to(entry))
    return max((median_duration or 0) + slip, 0)


def _is_backlog(forecaster: Forecaster, job: Job, entry: Entry) -> bool:
    """Return whether `entry` still waits although a later firing would have replaced it."""
    if job.catch_up != "all" or entry.state not in ACTIVE_STATES or entry.firing is None:
        return False
    next_firing = forecaster.matcher.find_next_firing(job, entry.firing)
    return next_firing is not None and job.get_start_time(next_firing) <= forecaster.now


def _is_held_indefinitely(forecaster: Forecaster, entry: Entry) -> bool:
    if entry.state != "paused":
        return False
    hold = forecaster.snapshot.find_hold_at(entry.job, max(entry.start, forecaster.now))
    return hold is not None and hold.end == inf
