"""Config validation: load errors, dependency cycles and warnings about likely errors."""

from collections.abc import Iterator
from datetime import UTC, date, datetime

from msgspec import Struct

from pyscheduler.analysis.checks.job_checks import iter_calendar_causes
from pyscheduler.config import ConfigError
from pyscheduler.formatting.labels import (
    describe_unlisted_job,
    format_dependency,
    format_trigger_prefix,
)
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.schedule.clocks.relative import has_relative_clock
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.run_dates import ONE_DAY, get_firings_on_date
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.jobs import Dependency, Job
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.durations import HOUR, format_duration
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.text import format_name_list

_MAX_LISTED_FIRINGS = 3
_LONG_WAIT_SECONDS = 12 * HOUR
_MAX_NAMED_JOBS = 20
_MAX_CHECKED_DATES = 8


class Finding(Struct, frozen=True):
    where: str  # file:line
    message: str
    jobs: tuple[str, ...] = ()


class JobSummary(Struct, frozen=True):
    job: str
    schedule: str  # a description, including dependencies
    timezone: str
    next: list[datetime]


class Validation(Struct, frozen=True):
    """The JSON form of a validation result."""

    valid: bool
    mistakes: list[Finding] = []
    cycles: list[Finding] = []
    warnings: list[Finding] = []
    jobs: list[JobSummary] = []


def build_failed_validation(error: ConfigError) -> Validation:
    findings = [Finding(f"{issue.file}:{issue.line}", issue.message) for issue in error.mistakes]
    return Validation(valid=False, mistakes=findings)


def validate_config(config: Config, now: float) -> Validation:
    """Validate `config` without reading the store, so the result does not depend on any run."""
    forecaster = Forecaster(config)
    cycles = [_build_cycle_finding(config, group) for group in config.graph.cycles]
    warnings = [
        Finding(job.location, f"job {job.name!r} {message}", (job.name,))
        for job in config.jobs.values()
        if (message := _find_warning(forecaster, job, now))
    ]
    warnings += _iter_default_zone_warnings(config)
    warnings += _iter_calendar_warnings(config, now)
    jobs = [_build_job_summary(config, job, now) for job in config.jobs.values()]
    return Validation(not cycles, [], cycles, warnings, jobs)


def _iter_calendar_warnings(config: Config, now: float) -> Iterator[Finding]:
    jobs_by_text: dict[str, list[Job]] = {}
    for job in config.jobs.values():
        for cause in iter_calendar_causes(job, now):
            if cause.root and cause.since <= now:
                text = cause.root.format_statement(TimeFormatter(config.zone, now))
                jobs_by_text.setdefault(text, []).append(job)
                break
    for text, jobs in jobs_by_text.items():
        yield Finding(jobs[0].location, text, tuple(job.name for job in jobs))


def _iter_default_zone_warnings(config: Config) -> Iterator[Finding]:
    """Name the jobs in each default zone, if the machine's zone differs from UTC."""
    jobs = [job for job in config.jobs.values() if job.has_ambiguous_zone and not job.origin]
    clauses = []
    for is_external, origin in ((True, "this machine's zone"), (False, "the default")):
        if group := [job for job in jobs if job.external == is_external]:
            names = format_name_list([job.name for job in group], _MAX_NAMED_JOBS)
            clauses.append(f"{group[0].zone} ({origin}) applies to {names}")
    if clauses:
        message = f"no `timezone` is set, so {', and '.join(clauses)}; add `timezone:`"
        yield Finding(f"{config.path}:1", message, tuple(job.name for job in jobs))


def _build_job_summary(config: Config, job: Job, now: float) -> JobSummary:
    parts, firings = [], []
    if schedule := job.clock_schedule:
        parts.append(schedule.describe() + ("" if job.zone == config.zone else f" ({job.zone})"))
        if job.name not in config.graph.unscheduled_jobs:
            firings = schedule.next(_MAX_LISTED_FIRINGS, datetime.fromtimestamp(now, UTC))
    if job.is_manual:
        parts.append(describe_unlisted_job(job) or "manual only")
    if upstreams := " and ".join(map(format_dependency, job.depends_on)):
        parts.append(f"{format_trigger_prefix(job)} {upstreams}")
    description = ", ".join(parts)
    if job.name in config.graph.cyclic_jobs:
        description = f"never (dependency cycle): {description}"
    elif not job.enabled:
        description = f"disabled: {description}"
    return JobSummary(
        job.name, description, str(job.zone), [firing.astimezone(UTC) for firing in firings]
    )


def _build_cycle_finding(config: Config, group: list[str]) -> Finding:
    """Describe one cycle in `group`, a strongly connected component of the dependency graph."""
    members = set(group)
    visit_indexes: dict[str, int] = {}
    job_name = group[0]
    while job_name not in visit_indexes:
        visit_indexes[job_name] = len(visit_indexes)
        edges = config.jobs[job_name].depends_on
        job_name = next(edge.job for edge in edges if edge.run_date == 0 and edge.job in members)
    loop = list(visit_indexes)[visit_indexes[job_name] :]
    other_members = sorted(members.difference(loop))
    others_text = f" (and {', '.join(other_members)})" if other_members else ""
    message = (
        f"{' -> '.join([*loop, job_name])}{others_text}: "
        "each waits for the next, so none can start; remove a dependency, or give it run_date: -1"
    )
    return Finding(config.jobs[job_name].location, message, (*loop, *other_members))


def find_frequent_upstream(forecaster: Forecaster, job: Job, run_date: date) -> Dependency | None:
    """Return a dependency whose upstream fires repeatedly on `run_date` while `job` runs once."""
    is_once_daily = job.is_follower and job.name not in forecaster.config.graph.per_run_edges
    for edge in job.depends_on if is_once_daily else ():
        if edge.run_date == 0 and (schedule := forecaster.config.get_job(edge.job).clock_schedule):
            params = get_firings_on_date(schedule, run_date).params
            if len(params) > len({repr(firing_params) for firing_params in params}):
                return edge
    return None


def format_once_daily_warning(edge: Dependency) -> str:
    trigger_text = "first failure" if edge.on == "failure" else "last run"
    return (
        f"runs once a day, after the {trigger_text} of {edge.job!r}; "
        f"to follow every run, write {{job: {edge.job}, per: run}}"
    )


def _find_warning(forecaster: Forecaster, job: Job, now: float) -> str | None:
    for edge in job.depends_on:
        run_date = forecaster.run_dates.find_next_date(edge.job, to_local_date(now, job.zone))
        if run_date and (frequent_edge := find_frequent_upstream(forecaster, job, run_date)):
            return format_once_daily_warning(frequent_edge)
    if not (schedule := forecaster.run_dates.get_active_schedule(job)):
        return None
    if schedule.first_after(now) is None and not has_relative_clock(schedule.clocks):
        if (last_firing := schedule.last_until(now)) is None:
            return "can never fire; check its schedule"
        return f"will not fire again; its last date was {to_local_date(last_firing, job.zone)}"
    for entry in _iter_first_entries(forecaster, job, schedule, now):
        wait_seconds = 0 if entry.firing is None else entry.start - entry.firing
        if wait_seconds > _LONG_WAIT_SECONDS:
            return (
                f"waits {format_duration(wait_seconds)} for {entry.via!r} on {entry.run_date}; "
                f"to depend on the previous run, write {{job: {entry.via}, run_date: -1}}"
            )
    return None


def _iter_first_entries(
    forecaster: Forecaster, job: Job, schedule: Schedule, now: float
) -> Iterator[Entry]:
    """Yield the first entry of each upcoming date on which `job` or an upstream fires.

    The first entry of a date has the longest wait.
    """
    if not job.depends_on:
        return
    run_dates: set[date] = set()
    for job_name in (job.name, *(edge.job for edge in job.depends_on)):
        run_date: date | None = to_local_date(now, job.zone) - ONE_DAY
        for _ in range(_MAX_CHECKED_DATES):
            if run_date := run_date and forecaster.run_dates.find_next_date(job_name, run_date):
                run_dates.add(run_date)
    for run_date in sorted(run_dates):
        firings = get_firings_on_date(schedule, run_date)
        if firings.times:
            ref = EntryRef(job.name, run_date, firings.times[0], firings.params[0])
            if entry := forecaster.find_entry(ref):
                yield entry
