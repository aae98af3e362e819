"""Whether an acknowledgement still covers an issue.

An acknowledgement covers a problem as it was. What it was is recomputed from the store as of the
acknowledgement, so nothing else has to be recorded.
"""

from collections.abc import Iterator
from datetime import datetime, timedelta

from pyscheduler.analysis.causes import Cause, DeadlineRisk
from pyscheduler.analysis.current_entries import find_current_entries
from pyscheduler.analysis.failures import FailureResolver
from pyscheduler.analysis.issues import DEADLINE_HORIZON_SECONDS, JobIssue, iter_entry_issues
from pyscheduler.analysis.overruns import find_displaced_starts
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.states import CRITICAL_KINDS, FAILURE_STATES, SEVERITY_RANK
from pyscheduler.schedule.timeutils.durations import DAY

ACK_REPEAT_SECONDS = DAY  # for how long an acknowledgement covers repeats of its problem


def is_acknowledged(forecaster: StoreForecaster, job_name: str, issue: JobIssue) -> bool:
    """Return whether an `ack` of `job_name`, or of the cause's job, covers `issue`."""
    return not issue.cause.is_hypothetical and any(
        _is_covered(forecaster, issue, ack_time)
        for ack_time in iter_ack_times(forecaster, job_name, issue)
    )


def iter_ack_times(forecaster: StoreForecaster, job_name: str, issue: JobIssue) -> Iterator[float]:
    for name in dict.fromkeys((job_name, issue.cause.job)):
        if (ack_time := forecaster.snapshot.get_last_ack_time(name)) is not None:
            yield ack_time


def _is_covered(forecaster: StoreForecaster, issue: JobIssue, ack_time: float) -> bool:
    cause, is_fault = issue.cause, issue.cause.kind in SEVERITY_RANK
    if issue.risk and not _is_deadline_covered(forecaster, issue.risk, ack_time):
        return False
    if issue.risk and not is_fault:
        return True
    if issue.role == "blocked" and issue.entry:
        is_lost_later = ack_time + ACK_REPEAT_SECONDS <= issue.entry.start <= forecaster.now
        if is_lost_later or not is_fault:
            since = cause.since if cause.entry else issue.entry.start
            return not is_lost_later and since <= ack_time
    if cause.since > ack_time and not _is_repeat(forecaster, cause, ack_time):
        return False
    return not _has_lost_firing_a_day_later(forecaster, cause, ack_time)


def _is_deadline_covered(forecaster: StoreForecaster, risk: DeadlineRisk, ack_time: float) -> bool:
    """Return whether the same deadline was threatened at `ack_time`, and as severely."""
    status = risk.deadline_status
    if status.state == "breached" and ack_time < status.deadline:
        return False
    if forecaster.analyzer.get_chain_start(risk.entry) > ack_time + DEADLINE_HORIZON_SECONDS:
        return False
    return any(
        issue.risk.deadline_status.deadline == status.deadline
        and (status.state == "at_risk" or _is_critical(issue.risk))
        for issue in _iter_past_issues(forecaster, risk.entry.job, ack_time)
        if issue.risk
    )


def _is_critical(risk: DeadlineRisk) -> bool:
    kinds = risk.cause.kind, risk.deadline_status.state
    return risk.cause.is_critical or any(kind in CRITICAL_KINDS for kind in kinds)


def _is_repeat(forecaster: StoreForecaster, cause: Cause, ack_time: float) -> bool:
    """Return whether `cause` is a later firing with the fault that was acknowledged.

    An operator's rerun that fails is not a repeat, and nor is a fault that follows a recovery.
    """
    entry = cause.entry
    if forecaster.now >= ack_time + ACK_REPEAT_SECONDS or not entry or entry.firing is None:
        return False
    if entry.run and entry.run.source in ("run", "mark"):
        return False
    kinds = ("late", "missed") if cause.kind == "late" else (cause.kind,)
    return any(
        past_entry.params == entry.params
        and (past_entry.firing or 0) < entry.firing
        and not _has_recovered(forecaster, past_entry)
        for issue in _iter_past_issues(forecaster, cause.job, ack_time)
        if issue.role == "own" and issue.cause.kind in kinds and (past_entry := issue.cause.entry)
    )


def _has_recovered(forecaster: StoreForecaster, past_entry: Entry) -> bool:
    if past_entry.state in FAILURE_STATES:
        resolver = FailureResolver(forecaster, forecaster.config.get_job(past_entry.job))
        return resolver.find_resolving_success(past_entry.ref) is not None
    if past_entry.run:
        return True  # another run is overrunning
    runs = forecaster.snapshot.get_runs(past_entry.job, past_entry.start, forecaster.now)
    return any(forecaster.matcher.match_run(run).params == past_entry.params for run in runs)


def _has_lost_firing_a_day_later(
    forecaster: StoreForecaster, cause: Cause, ack_time: float
) -> bool:
    """Return whether `cause` has cost a firing since `ack_time`, and a day has passed.

    The day counts from the acknowledgement, or from the last firing before it if that is sooner,
    so a daily job is reported at its next firing.
    """
    job, entry, now = forecaster.config.get_job(cause.job), cause.entry, forecaster.now
    if entry is None:
        return False
    schedule, lost_at = job.clock_schedule, entry.firing
    if cause.kind == "overrunning":
        starts = [start for start in find_displaced_starts(forecaster, entry) if start <= now]
        lost_at = schedule.last_until(now) if schedule and starts else max(starts, default=None)
    if lost_at is None or lost_at <= ack_time:
        return False
    acknowledged_firing = schedule.last_until(ack_time) if schedule else None
    return (
        now >= ack_time + ACK_REPEAT_SECONDS
        or acknowledged_firing is None
        or _to_wall_time(job, lost_at) - _to_wall_time(job, acknowledged_firing) >= timedelta(1)
    )


def _to_wall_time(job: Job, instant: float) -> datetime:
    return datetime.fromtimestamp(instant, job.zone).replace(tzinfo=None)


def _iter_past_issues(
    forecaster: StoreForecaster, job_name: str, instant: float
) -> Iterator[JobIssue]:
    past_forecaster, job = forecaster.rewind_to(instant), forecaster.config.get_job(job_name)
    return iter_entry_issues(past_forecaster, job, find_current_entries(past_forecaster, job))
