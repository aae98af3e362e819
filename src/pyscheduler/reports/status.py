"""The status report of `pysched status` and `/api/status`."""

from datetime import date, datetime
from math import inf
from typing import Literal

from msgspec import Struct

from pyscheduler.analysis.causes import DeadlineRisk
from pyscheduler.analysis.problems import Problem, Severity
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.monitoring.problem_index import ProblemIndex
from pyscheduler.reports.forecast import EntryReport, build_entry_report, round_seconds
from pyscheduler.schedule.forecast.estimates.entry_estimates import add_estimates
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.events import Hold
from pyscheduler.schedule.model.states import DeadlineState
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime

type OverallStatus = Literal["ok", "warning", "critical", "unknown"]

MAX_UPCOMING_ENTRIES = 10


class DeadlineReport(Struct, frozen=True):
    job: str
    deadline: datetime
    state: DeadlineState
    expected_finish: datetime
    miss_probability: float | None


class ProblemReport(Struct, frozen=True):
    """One root cause, with the jobs and deadlines that it affects."""

    job: str | None
    kind: str
    cause: str
    affects: tuple[str, ...]
    severity: Severity
    summary: str
    deadlines: list[DeadlineReport]
    act_by: datetime | None


class RunningReport(Struct, frozen=True):
    """A run in progress."""

    job: str
    run_date: date
    started_at: datetime
    expected_duration: float | None
    expected_finish: datetime
    overrunning: bool
    deadline: datetime | None
    deadline_state: DeadlineState | None
    miss_probability: float | None
    slack: float | None


class HoldReport(Struct, frozen=True):
    """A hold that is in force or scheduled. `until` is null if it lasts until a release."""

    job: str
    since: datetime
    until: datetime | None
    who: str
    note: str
    scheduled: bool  # `since` is in the future


class StatusReport(Struct, frozen=True):
    """The problems, worst first; the runs in progress; the next few starts; and the holds."""

    status: OverallStatus
    now: datetime
    problems: list[ProblemReport]
    running: list[RunningReport]
    upcoming: list[EntryReport]
    holds: list[HoldReport]


def get_overall_status(monitor: JobMonitor) -> OverallStatus:
    """Return the worst severity, or `unknown` if there is no store to record failures."""
    if not monitor.forecaster.snapshot.store_exists:
        return "unknown"
    problems = monitor.get_problems()
    return problems[0].severity if problems else "ok"


def get_running_entries(monitor: JobMonitor) -> list[Entry]:
    """Return the running entries, earliest start first."""
    job_names = [
        job_name for job_name, status in monitor.status_cache.by_job.items() if status.running
    ]
    entries = [entry for job_name in job_names for entry in monitor.get_status(job_name).running]
    return sorted(entries, key=lambda entry: (entry.start, entry.job))


def get_unexpired_holds(monitor: JobMonitor) -> list[Hold]:
    """Return the holds in force, then the scheduled ones by start."""
    get_holds, now = monitor.forecaster.snapshot.get_holds, monitor.now
    holds = (hold for job_name in monitor.job_names for hold in get_holds(job_name, now))
    return sorted(holds, key=lambda hold: max(hold.start, now))


def get_acknowledged_problems(monitor: JobMonitor) -> list[Problem]:
    statuses = monitor.status_cache
    return ProblemIndex(monitor.config).update_issues(
        {name: statuses.by_job[name].acknowledged_issues for name in statuses.acknowledged_jobs}
    )


def build_status_report(monitor: JobMonitor) -> StatusReport:
    monitor.compute_all_statuses()
    forecaster, time_formatter = monitor.forecaster, TimeFormatter(monitor.config.zone, monitor.now)
    return StatusReport(
        get_overall_status(monitor),
        to_utc_datetime(monitor.now),
        [build_problem_report(problem, time_formatter) for problem in monitor.get_problems()],
        [_build_running_report(monitor, entry) for entry in get_running_entries(monitor)],
        [
            build_entry_report(entry)
            for entry in add_estimates(forecaster, monitor.get_next_entries(MAX_UPCOMING_ENTRIES))
        ],
        [_build_hold_report(hold, monitor.now) for hold in get_unexpired_holds(monitor)],
    )


def _build_hold_report(hold: Hold, now: float) -> HoldReport:
    until = to_utc_datetime(hold.end) if hold.end < inf else None
    event = hold.event
    since = to_utc_datetime(hold.start)
    return HoldReport(event.job, since, until, event.who, event.note, hold.start > now)


def build_problem_report(problem: Problem, time_formatter: TimeFormatter) -> ProblemReport:
    return ProblemReport(
        problem.root_job or None,
        problem.kind,
        problem.format_statement(time_formatter),
        problem.affected_jobs,
        problem.severity,
        problem.format_sentence(time_formatter),
        [_build_deadline_report(risk) for risk in problem.risks],
        None if problem.act_by is None else to_utc_datetime(problem.act_by),
    )


def _build_deadline_report(risk: DeadlineRisk) -> DeadlineReport:
    status = risk.deadline_status
    deadline, finish = to_utc_datetime(status.deadline), to_utc_datetime(status.finish)
    return DeadlineReport(risk.entry.job, deadline, status.state, finish, status.miss_probability)


def _build_running_report(monitor: JobMonitor, entry: Entry) -> RunningReport:
    analyzer = monitor.forecaster.analyzer
    deadline_status = analyzer.get_deadline_status(entry)
    return RunningReport(
        entry.job,
        entry.run_date,
        entry.expected_start,
        round_seconds(entry.median_duration),
        to_utc_datetime(entry.finish),
        analyzer.is_overrunning(entry),
        to_utc_datetime(deadline_status.deadline) if deadline_status else None,
        deadline_status.state if deadline_status else None,
        deadline_status.miss_probability if deadline_status else None,
        round_seconds(analyzer.compute_slack(entry)),
    )
