"""Selection of the entries to start now: the forecast's released entries, within the limits.

Planning has no side effects. The caller holds the store's write lock, and records the plan before
it starts any run.
"""

from collections.abc import Mapping, Sequence
from math import inf

from msgspec.structs import replace

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.resolution.state_resolver import StateResolver
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.planner_state import PlannerState
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.model.states import State
from pyscheduler.schedule.planning.job_evaluation import JobEvaluation
from pyscheduler.schedule.planning.job_queue import JobQueue
from pyscheduler.schedule.planning.plan import Plan, PlanContext
from pyscheduler.schedule.planning.upcoming_firings import compute_schedule_hash


class _RunnerStateResolver(StateResolver):
    """Reports every released entry of a managed job as `due`.

    The planner applies its own rules for lateness and queueing.
    """

    def _resolve_overdue_state(self, job: Job, ref: EntryRef, start: float) -> State:
        return super()._resolve_overdue_state(job, ref, start) if job.external else "due"

    def _is_queued(self, job: Job) -> bool:
        return False


class _StatelessStateResolver(_RunnerStateResolver):
    """Assumes that upstreams with no record have succeeded, as no earlier tick left any."""

    def _check_assumed_upstreams(self, *_arguments: object, **_options: object) -> None:
        return


def build_plan(
    config: Config,
    snapshot: Snapshot,
    planner_states: Mapping[str, PlannerState],
    new_runs: Mapping[str, Sequence[Run]],
    context: PlanContext,
) -> Plan:
    """Return the plan for the jobs in `planner_states`.

    `new_runs` maps their upstreams to the runs added since each job was last evaluated.
    """
    resolver_class = _StatelessStateResolver if context.is_stateless else _RunnerStateResolver
    forecaster = Forecaster(config, snapshot, resolver_class=resolver_class, due_by=context.tick)
    queues = [
        JobQueue(
            forecaster,
            _evaluate_job(forecaster, config.jobs[job_name], planner_state, new_runs, context),
            context,
        )
        for job_name, planner_state in planner_states.items()
    ]
    startable = [(entry, queue) for queue in queues for entry in queue.get_startable_entries()]
    startable.sort(key=lambda pair: (pair[1].is_backfill_entry(pair[0]), pair[0].start))
    free_slots = (config.max_parallel or inf) - context.running_count
    plan = Plan()
    for index, (entry, queue) in enumerate(startable):
        if index < free_slots:
            plan.starts.append(queue.start_entry(entry))
        else:
            plan.waiting_for_slot.setdefault(entry.job, entry.start)
    for queue in queues:
        queue.skip_or_keep_unstarted()
        evaluation = queue.evaluation
        job_name = evaluation.job.name
        plan.skips += [(skip, forecaster.find_attempts(skip.ref)) for skip in evaluation.skips]
        plan.planner_states[job_name] = _build_planner_state(
            config, evaluation, planner_states[job_name], context
        )
        plan.wake_times[job_name] = evaluation.wake_time
        plan.rerun_wake_times[job_name] = evaluation.rerun_wake_time
        if queue.is_waiting or evaluation.has_waiting_request:
            plan.waiting_jobs.add(job_name)
    return plan


def _build_planner_state(
    config: Config, evaluation: JobEvaluation, previous: PlannerState, context: PlanContext
) -> PlannerState:
    job, pending_entries = evaluation.job, tuple(evaluation.pending_entries)
    if context.only_requested:  # no firing or upstream run was processed
        return replace(previous, items=pending_entries)
    last_run_id = context.last_run_id if job.depends_on else previous.last_run
    edges = () if job.external else config.graph.triggering_edges.get(job.name, ())
    upstreams = tuple(edge.job for edge in edges)
    schedule_hash = previous.schedule_hash  # a new definition resets the state
    if not schedule_hash and evaluation.upcoming and job.clock_schedule:
        schedule_hash = compute_schedule_hash(job.clock_schedule)
    return PlannerState(
        evaluation.until,
        last_run_id,
        pending_entries,
        evaluation.upcoming,
        upstreams,
        schedule_hash,
    )


def _evaluate_job(
    forecaster: Forecaster,
    job: Job,
    planner_state: PlannerState,
    new_runs: Mapping[str, Sequence[Run]],
    context: PlanContext,
) -> JobEvaluation:
    evaluation = JobEvaluation(forecaster, job, planner_state)
    since = forecaster.get_monitoring_start(job)
    is_runner_managed = not (job.external or job.name in forecaster.config.graph.unscheduled_jobs)
    if is_runner_managed and since is not None and not context.only_requested:
        if schedule := job.clock_schedule:
            evaluation.add_firings(schedule, since)
        for upstream in dict.fromkeys(edge.job for edge in job.depends_on):
            unprocessed_runs = [
                run for run in new_runs.get(upstream, ()) if run.id > planner_state.last_run
            ]
            running_runs = forecaster.snapshot.get_runs_in_progress(upstream, forecaster.now)
            evaluation.add_dependent_entries([*unprocessed_runs, *running_runs], since)
    evaluation.classify_entries(only_requested=context.only_requested)
    return evaluation
