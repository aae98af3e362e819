"""Candidate run dates of jobs with dependencies, for a time window.

A start can be any distance from its run date, so the search begins at the possible causes of a
start: the firings and runs near the window.
"""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import partial
from itertools import filterfalse
from math import inf

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.run_dates import ONE_DAY, iter_firing_dates
from pyscheduler.schedule.forecast.run_matcher import (
    CLOCK_SKEW_TOLERANCE_SECONDS,
    get_match_window_seconds,
)
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.limits import TIME_EPSILON_SECONDS
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

MAX_ENTRIES = 1_000_000

type DatesByJob = dict[str, set[date]]


def check_entry_count(entry_count: int) -> None:
    if entry_count > MAX_ENTRIES:
        raise InvalidValue(
            f"the forecast is over the limit of {MAX_ENTRIES:,} entries; "
            "select a shorter window or fewer jobs"
        )


def find_candidate_dates(
    forecaster: Forecaster, jobs: Sequence[Job], start: float, end: float
) -> DatesByJob:
    """Return a superset of each linked job's run dates in `(start, end]`.

    `jobs` must be in topological order, upstreams first.
    """
    graph = forecaster.config.graph
    linked_jobs = [job for job in jobs if job.name in graph.rank]
    # The upstream of a loop edge may come later in `jobs`, which takes a second pass. Such an edge
    # counts only if the upstream has a recorded run.
    loop_edges = [
        edge
        for job in linked_jobs
        for edge in graph.get_edges(job.name)
        if graph.is_loop(job.name, edge)
        and forecaster.snapshot.get_first_start(edge.job) is not None
    ]
    pass_count = 1 + bool(loop_edges)
    lookback_seconds = _compute_lookback_seconds(forecaster, linked_jobs, pass_count)
    dates_by_job = {
        job.name: _find_own_dates(forecaster, job, start - lookback_seconds[job.name], end)
        for job in linked_jobs
    }
    # A loop's delays add up from date to date, so no lookback bounds them.
    for edge in loop_edges if end >= forecaster.now else ():
        for entry in forecaster.iter_loop_entries(edge):
            if entry.start > end:
                break
            if entry.finish >= start - lookback_seconds[edge.job]:
                dates_by_job[edge.job].add(entry.run_date)
    first_day = to_local_date(start, forecaster.config.zone)
    last_day = to_local_date(end, forecaster.config.zone) + 2 * ONE_DAY  # in any job's time zone
    iter_later_dates = forecaster.run_dates.iter_dates_until_next_due
    for pass_index in range(pass_count):
        get_edges = graph.get_edges if pass_index else graph.get_forward_edges
        entry_count = 0
        for job in linked_jobs:
            job_dates = dates_by_job[job.name]
            for edge in get_edges(job.name):
                if edge.run_date == 0:
                    job_dates |= dates_by_job[edge.job]
                    if not graph.get_roots(job.name) <= graph.get_roots(edge.job):
                        for day in list(dates_by_job[edge.job]):
                            job_dates.update(iter_later_dates(job.name, edge.job, day, last_day))
                elif upstream_dates := dates_by_job[edge.job]:
                    if edge in graph.triggering_edges.get(job.name, ()):  # dates that runs added
                        is_scheduled = partial(forecaster.run_dates.is_scheduled_date, job.name)
                        job_dates.update(filterfalse(is_scheduled, upstream_dates))
                    job_dates.update(
                        _iter_dependent_dates(forecaster, job, edge, upstream_dates, end)
                    )
            if job.name in graph.triggering_edges:
                entry_count += sum(map(first_day.__lt__, job_dates))
                check_entry_count(entry_count)
    return dates_by_job


def _compute_lookback_seconds(
    forecaster: Forecaster, linked_jobs: Sequence[Job], pass_count: int
) -> dict[str, float]:
    """Return, per job, how long before the window it can be due and delay an entry inside it."""
    graph = forecaster.config.graph
    downstream_seconds = dict.fromkeys([job.name for job in linked_jobs], 0.0)
    lookback_seconds = {}
    for pass_index in reversed(range(pass_count)):
        get_edges = graph.get_edges if pass_index else graph.get_forward_edges
        for job in reversed(linked_jobs):
            duration = forecaster.get_job_durations(job.name).max_median
            lookback_seconds[job.name] = total_seconds = downstream_seconds[job.name] + duration
            for edge in get_edges(job.name):
                downstream_seconds[edge.job] = max(downstream_seconds[edge.job], total_seconds)
    # An overdue entry is assumed to start now, and a chain contains at most one.
    overdue_seconds = (
        max(map(get_match_window_seconds, linked_jobs), default=0) if forecaster.now > -inf else 0
    )
    # The next tick starts the follower of an external job, and that of a date added by a run.
    if ticks := forecaster.config.ticks:
        overdue_seconds += ticks.period * (1 + 2 * sum(job.external for job in linked_jobs))
    return {
        job_name: seconds + overdue_seconds + forecaster.max_added_delay
        for job_name, seconds in lookback_seconds.items()
    }


def _find_own_dates(forecaster: Forecaster, job: Job, since: float, end: float) -> set[date]:
    run_dates: set[date] = set()
    if schedule := forecaster.run_dates.get_active_schedule(job):
        run_dates.update(iter_firing_dates(schedule, since, end))
    if job.name in forecaster.config.graph.downstream:
        run_dates.update(_iter_recorded_run_dates(forecaster, job, since, end))
        run_dates.update(
            entry.run_date
            for entry in forecaster.get_pending_reruns(job)
            if entry.finish >= since and entry.start <= end
        )
    run_dates.update(
        wait.ref.run_date
        for wait in forecaster.get_queue_waits(job.name, end)
        if wait.ready_at <= end and (wait.finish or wait.ready_at) >= since
    )
    if job.is_follower and since <= forecaster.now:
        run_dates.update(_iter_queued_dates(forecaster, job, end))
    return run_dates


def _iter_queued_dates(forecaster: Forecaster, job: Job, end: float) -> Iterator[date]:
    """Yield the dates on which follower `job` may be waiting for a hold or a run to end."""
    if (since := forecaster.state_resolver.get_waiting_since(job)) > end + 2 * DAY:
        return
    day: date | None = to_local_date(since, job.zone) - 2 * ONE_DAY
    today = to_local_date(forecaster.now, job.zone)
    while day and (day := forecaster.run_dates.find_next_date(job.name, day)) and day <= today:
        yield day


def _iter_recorded_run_dates(
    forecaster: Forecaster, job: Job, since: float, end: float
) -> Iterator[date]:
    snapshot, match_run = forecaster.snapshot, forecaster.matcher.match_run
    if snapshot.get_first_start(job.name) is None:
        return
    # A date that is far from the window would make the caller visit every date in between.
    runs = [
        run
        for run in snapshot.get_runs_in_progress(job.name, min(since, snapshot.now))
        if forecaster.build_run_entry(run).finish >= since
    ]
    if job.is_follower or snapshot.has_explicit_run_dates(job.name):
        runs += snapshot.get_runs(job.name, since, end + TIME_EPSILON_SECONDS)
    elif since <= snapshot.now + CLOCK_SKEW_TOLERANCE_SECONDS:
        # A day's first run may match the previous day's firing, and its last run the next day's.
        while (run := snapshot.find_earliest_run(job.name, since)) and run.started <= end:
            runs.append(run)
            yield (day := to_local_date(run.started, job.zone))
            since = max(get_midnight(day + ONE_DAY, job.zone) - TIME_EPSILON_SECONDS, run.started)
        yield to_local_date(min(end, snapshot.now) + CLOCK_SKEW_TOLERANCE_SECONDS, job.zone)
    yield from (match_run(run).run_date for run in runs)


def _iter_dependent_dates(
    forecaster: Forecaster, job: Job, edge: Dependency, upstream_dates: set[date], end: float
) -> Iterator[date]:
    """Yield the later dates of `job` that wait for `upstream_dates` and may start by `end`."""
    day: date | None = min(upstream_dates)
    # The first date after `last_covered_date` waits for the last of `upstream_dates`.
    last_date = max(upstream_dates)
    last_covered_date = (
        forecaster.run_dates.shift_date(edge.job, last_date, -edge.run_date - 1) or last_date
    )
    while day and (day := forecaster.run_dates.find_next_date(job.name, day)):
        yield day
        if day <= last_covered_date:
            continue
        if job.clock_schedule:
            is_after_window = job.get_start_time(get_midnight(day, job.zone)) > end
        else:
            via = forecaster.check_dependencies(EntryRef(job.name, day)).via
            is_after_window = via is None or via.finish > end
        if is_after_window:
            return
