"""The issues of one job's entries, each with its root cause."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from pyscheduler.analysis.causes import Cause, DeadlineRisk
from pyscheduler.analysis.current_entries import CurrentEntries
from pyscheduler.analysis.failures import FailureResolver
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import DAY

DEADLINE_HORIZON_SECONDS = DAY  # deadlines of entries that start later than this are ignored


class JobIssue(Struct, frozen=True):
    """One issue of a job.

    `role` is `own` if the job itself is the cause. A `waiting` issue is not a problem by itself,
    but its `cause` may be.
    """

    role: Literal["own", "blocked", "waiting", "deadline"]
    cause: Cause
    entry: Entry | None = None  # the job's own entry, if it is blocked
    risk: DeadlineRisk | None = None


def iter_entry_issues(
    forecaster: StoreForecaster, job: Job, current: CurrentEntries
) -> Iterator[JobIssue]:
    analyzer = forecaster.analyzer
    for entry in current.get_all():
        if own_cause := analyzer.find_own_cause(entry):
            is_own = own_cause.job == job.name
            yield JobIssue("own", own_cause) if is_own else _build_shared_issue(own_cause, entry)
        elif entry.state == "blocked":
            causes = [
                cause
                for cause in analyzer.find_blockers(entry)
                if not _is_superseded(forecaster, cause, entry, current.next)
            ]
            if not causes:
                continue
            yield from (JobIssue("blocked", cause, entry) for cause in causes)
        elif entry.requirements and not entry.conditional:
            for upstream in analyzer.find_active_upstreams(entry):
                if upstream_cause := analyzer.find_own_cause(upstream):
                    yield JobIssue("waiting", upstream_cause)
        if job.deadline and (risk := _find_deadline_risk(forecaster, entry)):
            cause = own_cause if own_cause and risk.deadline_status.is_stuck else risk.cause
            yield JobIssue("deadline", cause, risk=risk)
    for entry in current.suspended:
        if risk := _find_deadline_risk(forecaster, entry):
            yield JobIssue("deadline", risk.cause, risk=risk)


def _build_shared_issue(cause: Cause, entry: Entry) -> JobIssue:
    """Return the issue of `entry`, whose fault is explained by another job of its workflow."""
    return (
        JobIssue("waiting", cause)
        if entry.state == "running"
        else JobIssue("blocked", cause, entry)
    )


def _find_deadline_risk(forecaster: StoreForecaster, entry: Entry) -> DeadlineRisk | None:
    now = forecaster.now
    if entry.conditional or entry.start > now + DEADLINE_HORIZON_SECONDS:
        return None
    if entry.state != "running" and forecaster.snapshot.find_hold_at(
        entry.job, max(entry.start, now)
    ):
        return None  # holding the job itself waives its deadline
    deadline_status = forecaster.analyzer.get_deadline_status(entry)
    if not deadline_status or deadline_status.state == "on_track":
        return None
    return forecaster.analyzer.find_deadline_risk(entry)


def _is_superseded(
    forecaster: StoreForecaster, cause: Cause, entry: Entry, next_entry: Entry | None
) -> bool:
    """Return whether the job of `cause` has since succeeded and `next_entry`'s chain has begun."""
    if next_entry is None or next_entry is entry or next_entry.waiting_on:
        return False
    if forecaster.analyzer.get_chain_start(next_entry) > forecaster.now:
        return False
    if cause.entry and cause.entry.run:
        resolver = FailureResolver(forecaster, forecaster.config.get_job(cause.job))
        return resolver.find_resolving_success(cause.entry.ref) is not None
    start = cause.entry.start if cause.entry else entry.start
    return next(forecaster.snapshot.iter_successes(cause.job, start), None) is not None
