"""Which channels receive a problem, and from when."""

from fnmatch import fnmatchcase

from pyscheduler.analysis.causes import SystemCause
from pyscheduler.analysis.checks.alert_checks import get_channel_key
from pyscheduler.analysis.problems import Problem
from pyscheduler.schedule.model.alerts import AlertChannel
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import MINUTE

_DEFAULT_WARNING_DELAY_SECONDS = 2 * MINUTE
_URGENT_ACT_BY_SECONDS = 15 * MINUTE  # with less time to act, the default delay costs too much


def is_routed_to(
    problem: Problem, channel: AlertChannel, config: Config, *, is_paging: bool
) -> bool:
    min_severity = channel.severity or ("critical" if is_paging else "warning")
    if problem.severity == "warning" and min_severity == "critical":
        return False
    if problem.key == get_channel_key(channel.name):
        return False
    if not (channel.tags or channel.owners or channel.jobs):
        return True
    cause = problem.cause
    root_jobs = cause.covered_jobs if isinstance(cause, SystemCause) else [problem.root_job]
    job_names = [*root_jobs, *problem.affected_jobs]
    # A problem of no job, such as a full disk, applies to every channel.
    return not job_names or any(_matches_job(channel, config.get_job(name)) for name in job_names)


def get_delay_seconds(problem: Problem, channel: AlertChannel, now: float) -> float:
    if channel.delay is not None:
        return channel.delay
    is_urgent = problem.act_by is not None and problem.act_by - now < _URGENT_ACT_BY_SECONDS
    return 0 if problem.severity == "critical" or is_urgent else _DEFAULT_WARNING_DELAY_SECONDS


def _matches_job(channel: AlertChannel, job: Job) -> bool:
    return (
        any(tag in channel.tags for tag in job.tags)
        or job.owner in channel.owners
        or any(job.name == pattern or fnmatchcase(job.name, pattern) for pattern in channel.jobs)
    )
