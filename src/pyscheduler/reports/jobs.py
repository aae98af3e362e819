"""The job list of `pysched jobs`."""

from datetime import datetime

from msgspec import Struct

from pyscheduler.formatting.labels import (
    describe_unlisted_job,
    format_dependency,
    format_trigger_prefix,
)
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.text import join_words


class JobReport(Struct, frozen=True):
    """A job and its current state."""

    job: str
    source: str | None
    schedule: str
    state: str
    last_run: datetime | None  # its start
    last_success: datetime | None  # its start
    next_start: datetime | None


def build_job_reports(monitor: JobMonitor) -> list[JobReport]:
    return [_build_job_report(monitor, name) for name in sorted(monitor.job_names)]


def get_next_start(monitor: JobMonitor, name: str) -> float | None:
    """Return the next start that the job's source reports, or else the forecast's."""
    if monitor.config.get_job(name).origin:
        next_start = monitor.forecaster.snapshot.get_synced_job_state(name).next_start
        if next_start is not None and next_start >= monitor.now:
            return next_start
    return entry.start if (entry := monitor.get_status(name).next_entry) else None


def find_last_success(monitor: JobMonitor, name: str) -> Run | None:
    if (run := monitor.get_status(name).last_run) is None or run.state == "success":
        return run
    return next(monitor.forecaster.snapshot.iter_successes(name, 0, newest_first=True), None)


def _build_job_report(monitor: JobMonitor, name: str) -> JobReport:
    job, status = monitor.config.get_job(name), monitor.get_status(name)
    last_success, next_start = find_last_success(monitor, name), get_next_start(monitor, name)
    times = [run.started if run else None for run in (status.last_run, last_success)] + [next_start]
    return JobReport(
        name,
        job.source,
        _describe_schedule(job),
        "removed" if job.origin and job.origin.status == "removed" else status.condition,
        *(None if instant is None else to_utc_datetime(instant) for instant in times),
    )


def _describe_schedule(job: Job) -> str:
    prefix = format_trigger_prefix(job)
    upstreams = join_words(map(format_dependency, job.depends_on))
    if schedule := job.clock_schedule:
        return schedule.describe() + (f", {prefix} {upstreams}" if upstreams else "")
    return f"{prefix} {upstreams}" if job.is_follower else describe_unlisted_job(job) or "manual"
