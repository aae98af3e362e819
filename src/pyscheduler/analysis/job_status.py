"""The current status of a job, valid until its runs change or `expires_at` passes."""

from collections.abc import Iterator
from itertools import pairwise
from math import inf
from statistics import median

from msgspec import Struct
from msgspec.structs import astuple, replace

from pyscheduler.analysis.acknowledgements import (
    ACK_REPEAT_SECONDS,
    is_acknowledged,
    iter_ack_times,
)
from pyscheduler.analysis.checks.job_checks import JOB_CHECKS
from pyscheduler.analysis.current_entries import (
    CurrentEntries,
    find_current_entries,
    find_idle_entries,
)
from pyscheduler.analysis.issues import DEADLINE_HORIZON_SECONDS, JobIssue, iter_entry_issues
from pyscheduler.analysis.overruns import compute_overrun_times
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.schedule.forecast.resolution.state_resolver import compute_late_time
from pyscheduler.schedule.forecast.run_matcher import MISSED_AFTER_SECONDS
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.estimates import SAMPLE_SIZE
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import SEVERITY_RANK
from pyscheduler.schedule.timeutils.durations import WEEK

# A run state, a kind of problem, or one of `held`, `retrying`, `queued`, `disabled`,
# `not reporting` and `never run`.
type Condition = str

# Worst first. A job's row shows its own fault in preference to the deadline that it threatens.
_FAULT_CONDITIONS = ("failed", "timeout", "killed", "lost", "missed", "breached", "will_miss")
_DELAY_CONDITIONS = ("late", "blocked", "overrunning")
PROBLEM_CONDITIONS: tuple[Condition, ...] = tuple(
    dict.fromkeys((*_FAULT_CONDITIONS, *_DELAY_CONDITIONS, *SEVERITY_RANK))
)

_IDLE_CONDITIONS = frozenset({"success", "unknown", "skipped", "never run", "not reporting"})

# Refresh interval for a deadline whose expected finish depends on the current time.
_DEADLINE_RECHECK_SECONDS = 5


class JobStatus(Struct, frozen=True):
    condition: Condition
    last_run: Run | None
    running: tuple[Entry, ...]
    overdue_entry: Entry | None  # its start time has passed without a run
    next_entry: Entry | None
    as_of: float
    expires_at: float
    is_time_dependent: bool  # its times depend on an unfinished entry
    issues: tuple[JobIssue, ...] = ()
    acknowledged_issues: tuple[JobIssue, ...] = ()
    is_estimate_deferred: bool = False

    @property
    def display_state(self) -> str:
        """`condition`, unless it only describes a past run and the job waits for an upstream.

        The state is then `delayed` if that upstream is stuck, and `waiting` if it is healthy.
        """
        if self.condition not in _IDLE_CONDITIONS:
            return self.condition
        is_stuck = any(issue.role == "waiting" for issue in self.issues + self.acknowledged_issues)
        entry = self.overdue_entry or self.next_entry
        if is_stuck or (entry and entry.waiting_on):
            return "delayed"
        is_waiting = self.is_time_dependent and entry and entry.via_ref and not entry.conditional
        return "waiting" if is_waiting else self.condition


def compute_job_status(
    forecaster: StoreForecaster, job_name: str, *, defer_estimate: bool = False
) -> JobStatus:
    """With `defer_estimate`, `next_entry` may lack its duration: see `add_deferred_estimate`."""
    job, now = forecaster.config.get_job(job_name), forecaster.now
    run_stats = forecaster.snapshot.get_job_stats(job_name)
    idle_entries = find_idle_entries(forecaster, job) if defer_estimate else None
    current = idle_entries or find_current_entries(forecaster, job)
    entries = current.get_all()
    expiry_times = [run_stats.expires_at, *_iter_expiry_times(forecaster, job, current)]

    issues: list[JobIssue] = []
    if now < (monitored_until := _compute_monitoring_end(forecaster, job)):
        causes = [cause for check in JOB_CHECKS for cause in check(forecaster, job, current.next)]
        issues += [
            JobIssue("own" if cause.job == job.name else "blocked", cause)
            for cause in causes
            if cause.since <= now
        ]
        issues += iter_entry_issues(forecaster, job, current)
        expiry_times += [monitored_until, *(cause.since for cause in causes)]
    open_issues, acknowledged_issues = list[JobIssue](), list[JobIssue]()
    for issue in issues:
        if is_acknowledged(forecaster, job_name, issue):
            acknowledged_issues.append(issue)
            ack_times = iter_ack_times(forecaster, job_name, issue)
            expiry_times += [ack_time + ACK_REPEAT_SECONDS for ack_time in ack_times]
        else:
            open_issues.append(issue)

    active_entries = [
        active for entry in entries for active in forecaster.analyzer.find_active_upstreams(entry)
    ]
    is_time_dependent = bool(current.running or active_entries)
    for active in active_entries:  # the status of its own job may track a different entry
        if active.state in ("due", "late"):
            expiry_times += _get_lateness_times(forecaster.config.get_job(active.job), active)
    if job.deadline:
        deadline_entries = entries + current.suspended
        expiry_times += _iter_deadline_expiry_times(forecaster, deadline_entries, is_time_dependent)
    return JobStatus(
        _compute_condition(forecaster, job, run_stats.latest_run, entries, issues),
        run_stats.latest_run,
        current.running,
        next(iter(current.overdue), None),
        current.next,
        now,
        min((expiry_time for expiry_time in expiry_times if expiry_time >= now), default=inf),
        is_time_dependent,
        tuple(open_issues),
        tuple(acknowledged_issues),
        idle_entries is not None,
    )


def add_deferred_estimate(forecaster: StoreForecaster, status: JobStatus) -> JobStatus:
    assert status.next_entry
    next_entry = forecaster.find_entry(status.next_entry.ref)
    return replace(status, next_entry=next_entry, is_estimate_deferred=False)


def _compute_monitoring_end(forecaster: StoreForecaster, job: Job) -> float:
    """Return when `job` stops raising problems. One that is in no config may have been removed."""
    last_run = forecaster.snapshot.find_latest_run(job.name)
    if last_run and last_run.is_synced and job.external and not job.origin:
        return -inf  # its source has left the config, so nothing updates its runs
    if job.name in forecaster.config.jobs:
        return inf if job.monitor else -inf
    if last_run is None:
        return inf
    minimum_end = (last_run.finished or last_run.started) + WEEK
    if forecaster.now < minimum_end:
        return minimum_end  # the status is recomputed then
    starts = [last_run.started]
    while len(starts) <= SAMPLE_SIZE and (
        run := forecaster.snapshot.find_latest_run(job.name, starts[-1])
    ):
        starts.append(run.started)
    interval = median([later - earlier for later, earlier in pairwise(starts)] or [0])
    return minimum_end + max(0, 2 * interval - WEEK)


def _iter_expiry_times(
    forecaster: StoreForecaster, job: Job, current: CurrentEntries
) -> Iterator[float]:
    if next_entry := current.next:
        yield from (next_entry.start, next_entry.firing or inf)
        if any(entry.state == "blocked" for entry in current.overdue):
            yield forecaster.analyzer.get_chain_start(next_entry)
    for entry in (*current.latest_due, *current.overdue):
        if not entry.run:
            yield from (entry.finish, *_get_lateness_times(job, entry))
    yield from (entry.start for entry in current.suspended)
    for entry in current.running:
        yield from astuple(compute_overrun_times(forecaster, entry))
    if current.latest_due and job.clock_schedule:
        yield forecaster.matcher.find_next_firing(job, forecaster.now) or inf


def _get_lateness_times(job: Job, entry: Entry) -> tuple[float, float]:
    late_at = compute_late_time(job, entry.start, entry.firing)
    return late_at, late_at + MISSED_AFTER_SECONDS


def _iter_deadline_expiry_times(
    forecaster: StoreForecaster, entries: list[Entry], is_time_dependent: bool
) -> Iterator[float]:
    workflow_jobs = forecaster.config.workflow_jobs  # their tasks are not among their upstreams
    for entry in entries:
        yield entry.start - DEADLINE_HORIZON_SECONDS
        deadline_status = forecaster.analyzer.get_deadline_status(entry)
        if deadline_status and entry.start <= forecaster.now + DEADLINE_HORIZON_SECONDS:
            yield deadline_status.deadline
            if is_time_dependent or deadline_status.is_stuck or entry.job in workflow_jobs:
                yield forecaster.now + _DEADLINE_RECHECK_SECONDS


def _compute_condition(
    forecaster: StoreForecaster,
    job: Job,
    last_run: Run | None,
    entries: list[Entry],
    issues: list[JobIssue],
) -> Condition:
    states = {entry.state for entry in entries}
    conditions: set[str] = {issue.risk.deadline_status.state for issue in issues if issue.risk}
    conditions.update(issue.cause.kind if issue.role == "own" else issue.role for issue in issues)
    conditions.update(issue.entry.state for issue in issues if issue.entry and issue.entry.run)
    conditions.discard("calendar_expiring")  # the job's own state is more useful on its row
    if "running" in states:  # the current run takes precedence over earlier ones
        conditions &= {"overrunning"}
        conditions.update(
            issue.risk.deadline_status.state
            for issue in issues
            if issue.risk and issue.risk.entry.state == "running"
        )
        return _find_worst_condition(conditions) or "running"
    if "cycle" in conditions:
        return "cycle"
    if not job.enabled:
        return "disabled"
    if "missed" in conditions:
        return "missed"
    if problem := _find_worst_condition(conditions):
        return problem
    if forecaster.snapshot.find_hold_at(job.name, forecaster.now):
        return "held"
    if any(entry.retry_of for entry in entries) or (last_run and last_run.retry_at is not None):
        return "retrying"
    if "queued" in states:
        return "queued"
    if last_run:
        return last_run.state
    # A workflow's scheduler records every run, so a task with none has never run.
    is_run_expected = job.external and not (job.is_manual or job.workflow)
    return "not reporting" if is_run_expected else "never run"


def _find_worst_condition(conditions: set[str]) -> Condition | None:
    return next((condition for condition in PROBLEM_CONDITIONS if condition in conditions), None)
