"""Entries with a deadline that cannot run for a held or disabled upstream, or a skip."""

from collections.abc import Iterator
from datetime import date
from itertools import chain, islice

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.estimates.deadlines import find_replacing_success
from pyscheduler.schedule.forecast.iteration import iter_entries
from pyscheduler.schedule.forecast.run_dates import get_firings_on_date
from pyscheduler.schedule.model.entries import Entry, UpstreamRequirement
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.params import NO_PARAMS
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.timezones import to_local_date


def find_suspended_entries(
    forecaster: StoreForecaster, job: Job, latest_due: list[Entry]
) -> list[Entry]:
    """Return the last due and the next such entries of `job`, which its forecast passes over."""
    if not (job.deadline and job.enabled):
        return []
    upcoming_entries = chain(  # today's entry of a follower counts as due, and may be upcoming
        islice(iter_entries(forecaster, job.name, forecaster.now, forward=False), 1),
        islice(iter_entries(forecaster, job.name, forecaster.now, forward=True), 1),
    )
    entries = [*latest_due, *(entry for entry in upcoming_entries if entry.start > forecaster.now)]
    analyzer = forecaster.analyzer
    suspended = [
        entry
        for entry in entries
        if entry.state == "skipped"
        and (analyzer.find_skipping_hold(entry) or analyzer.find_runner_skip(entry))
    ]
    if job.is_follower:
        suspended += _iter_entries_of_disabled_roots(forecaster, job)
    return [entry for entry in suspended if not find_replacing_success(forecaster, entry)]


def _iter_entries_of_disabled_roots(forecaster: StoreForecaster, job: Job) -> Iterator[Entry]:
    """Yield the entries that `job` would have if the disabled upstream that dates it were enabled.

    A disabled job has no run dates, so its followers have no forecast at all.
    """
    graph, now = forecaster.config.graph, forecaster.now
    edges = graph.triggering_edges.get(job.name, ())
    if all(edge.on == "failure" for edge in edges):
        return
    for root_name in sorted(graph.get_roots(job.name)):
        if forecaster.config.get_job(root_name).enabled:
            continue
        for schedule in _iter_schedules(forecaster, root_name):
            for firing in filter(None, (schedule.last_until(now), schedule.first_after(now))):
                day = to_local_date(firing, schedule.zone)
                origin = get_firings_on_date(schedule, day).times[-1]
                if _is_run_required(forecaster, job, origin) and not any(
                    entry.run_date == day
                    for entry in islice(
                        iter_entries(forecaster, job.name, origin, forward=False), 1
                    )
                ):
                    yield _build_blocked_entry(forecaster, job, root_name, origin, day)


def _iter_schedules(forecaster: StoreForecaster, job_name: str) -> Iterator[Schedule]:
    """Yield the schedule of `job_name`, or else those that it would follow."""
    job_names = [job_name]
    for name in job_names:
        job = forecaster.config.get_job(name)
        if job.clock_schedule:
            yield job.clock_schedule
        elif job.is_follower:
            upstreams = (edge.job for edge in job.depends_on if edge.on != "failure")
            job_names += [upstream for upstream in upstreams if upstream not in job_names]


def _is_run_required(forecaster: StoreForecaster, job: Job, origin: float) -> bool:
    """Return whether `job` existed at `origin`, and was not held."""
    snapshot = forecaster.snapshot
    known_job, first_start = snapshot.read_known_job(job), snapshot.get_first_start(job.name)
    known_since = known_job.since if known_job else None
    times = known_since, first_start, snapshot.get_first_seen(job.name)
    is_known = any(instant is not None and instant <= origin for instant in times)
    return is_known and not snapshot.find_hold_at(job.name, origin)


def _build_blocked_entry(
    forecaster: StoreForecaster, job: Job, root_name: str, origin: float, day: date
) -> Entry:
    duration = forecaster.get_median_duration(job.name)
    requirements = (UpstreamRequirement(Dependency(root_name), None),)
    times = origin, origin + (duration or 0), duration
    return Entry(
        job.name, day, *times, NO_PARAMS, origin, "blocked", requirements, waiting_on=(root_name,)
    )
