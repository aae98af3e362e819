"""How far ahead a group has to be simulated: not at all, briefly, or for the whole horizon."""

from functools import lru_cache
from itertools import pairwise
from math import inf

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.queues.groups import QueueGroup
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.durations import HOUR

QUEUE_HORIZON_SECONDS = 48 * HOUR
MAX_SIMULATED_ENTRIES = 500_000  # a group with more gets a shorter horizon


def compute_horizon_seconds(forecaster: Forecaster, group: QueueGroup) -> float:
    graph, jobs = forecaster.config.graph, forecaster.config.jobs
    hourly_count = sum(
        _count_firings_in_hour(schedule, int(forecaster.now // HOUR))
        for job_name in group.iter_job_names()
        for root in (graph.get_roots(job_name) if job_name in graph.per_run_edges else [job_name])
        if (schedule := jobs[root].clock_schedule)
    )
    return min(QUEUE_HORIZON_SECONDS, HOUR * MAX_SIMULATED_ENTRIES / (hourly_count or 1))


def find_idle_expiry(forecaster: Forecaster, group: QueueGroup) -> float | None:
    """Return until when `group` is known not to queue, or None if it has to be simulated.

    That is known of a single job whose runs all end before its next firing.
    """
    job_names, now = group.components[0], forecaster.now
    job = forecaster.config.jobs[job_names[0]]
    if group.slot_count or len(job_names) > 1 or job.depends_on:
        return None
    if job.name in forecaster.what_if_jobs or forecaster.get_pending_reruns(job):
        return None
    if not (schedule := forecaster.run_dates.get_active_schedule(job)):
        return inf
    duration = forecaster.get_job_durations(job.name).max_median
    if duration > _find_shortest_gap(schedule, int(now // HOUR)):
        return None
    next_firing = schedule.first_after(schedule.get_firing_cutoff(now))
    next_start = inf if next_firing is None else schedule.get_start_time(next_firing)
    last_firing = schedule.last_until(schedule.get_firing_cutoff(now)) or -inf
    running = forecaster.state_resolver.get_conflicting_runs(job)
    if forecaster.snapshot.get_last_firing(job.name) < last_firing:  # it may be overdue
        return None if running or now + duration > next_start else next_start - duration
    if any(forecaster.build_run_entry(run).finish > next_start for run in running):
        return None
    return now if running else next_start


def compute_transient_seconds(forecaster: Forecaster, group: QueueGroup) -> float:
    """Return a time within which any queue of `group` must begin; inf if there is no such bound.

    In a chain on one schedule whose runs each end before the job's next, only a delay that
    already exists can cause a queue.
    """
    config, snapshot, now = forecaster.config, forecaster.snapshot, forecaster.now
    jobs = [config.jobs[job_name] for job_name in group.iter_job_names()]
    schedules = {job.clock_schedule for job in jobs if job.name not in config.graph.per_run_edges}
    if group.slot_count or len(schedules) > 1 or not (schedule := schedules.pop()):
        return inf
    gap_seconds = _find_shortest_gap(schedule, int(now // HOUR))
    total_seconds = 2 * gap_seconds
    for job in jobs:
        durations = forecaster.get_job_durations(job.name)
        if (
            not durations.is_constant
            or durations.max_median > gap_seconds
            or job.name in forecaster.what_if_jobs
            or any(edge.run_date for edge in job.depends_on)
            or snapshot.get_holds(job.name, now)
            or forecaster.get_pending_reruns(job)
        ):
            return inf
        running = map(forecaster.build_run_entry, snapshot.get_runs_in_progress(job.name, now))
        total_seconds += max([durations.max_median, *(entry.finish - now for entry in running)])
    return total_seconds


@lru_cache(maxsize=4096)
def _count_firings_in_hour(schedule: Schedule, hour: int) -> int:
    return len(schedule.between(hour * HOUR, (hour + 1) * HOUR).times)


@lru_cache(maxsize=4096)
def _find_shortest_gap(schedule: Schedule, hour: int) -> float:
    """Return the shortest time between two starts in any horizon that begins in `hour`."""
    times = schedule.between(hour * HOUR, (hour + 1) * HOUR + QUEUE_HORIZON_SECONDS).times
    starts = map(schedule.get_start_time, times) if schedule.ticks else times
    return min((later - earlier for earlier, later in pairwise(starts)), default=inf)
