"""Alert events, and their text."""

import secrets
import shlex
import socket
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Literal

from msgspec import Struct

from pyscheduler.analysis.problems import Problem, Severity
from pyscheduler.errors import StoreError
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.reports.status import DeadlineReport, build_problem_report
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.store.logs import read_log_end
from pyscheduler.store.snapshots.alert_queries import read_saved_log_tail
from pyscheduler.text import format_count, format_name_list, sanitize_text

type EventName = Literal["opened", "escalated", "reminder", "acknowledged", "resolved"]

_MAX_LISTED_DEADLINES = 3
_MAX_DIGEST_LINES = 20
_MAX_LOG_LINE_LENGTH = 500
_MAX_LOG_BYTES = 2**16


class AlertEvent(Struct, frozen=True):
    """What a channel receives. A `command` gets exactly these fields."""

    id: str
    event: EventName
    severity: Severity
    summary: str
    job: str | None
    kind: str
    affects: tuple[str, ...]
    deadlines: list[DeadlineReport]
    act_by: datetime | None
    at: datetime
    details: tuple[str, ...] = ()  # the lines of a message's body
    log_lines: tuple[str, ...] = ()
    alerts: tuple[AlertEvent, ...] = ()  # the members of a digest

    @property
    def title(self) -> str:
        if self.event == "opened" or (self.alerts and self.event != "resolved"):
            return f"{self.severity.upper()}: {self.summary}"
        if self.event in ("escalated", "reminder"):
            return f"{self.severity.upper()} ({self.event}): {self.summary}"
        return f"{self.event.upper()}: {self.summary}"

    @property
    def body(self) -> str:
        log_section = ("", "End of the log:", *self.log_lines) if self.log_lines else ()
        return "\n".join((*self.details, f"Alert {self.id}", *log_section))

    @property
    def related_ids(self) -> set[str]:
        """The alerts whose events must be delivered in order with this one."""
        return {self.id, *(member.id for member in self.alerts)}


def create_alert_id() -> str:
    return secrets.token_hex(8)


def build_plain_event(
    alert_id: str,
    name: EventName,
    severity: Severity,
    kind: str,
    summary: str,
    now: float,
    job: str | None = None,
) -> AlertEvent:
    """Return an event with no affected jobs or deadlines."""
    return AlertEvent(alert_id, name, severity, summary, job, kind, (), [], None, _to_time(now))


def build_problem_event(
    monitor: JobMonitor, problem: Problem, alert_id: str, name: EventName, log_line_count: int
) -> AlertEvent:
    time_formatter = TimeFormatter(monitor.config.zone, monitor.now)
    report = build_problem_report(problem, time_formatter)
    run = problem.entry.run if problem.entry else None
    if name == "acknowledged":
        details, run = _describe_acknowledgement(monitor, problem), None
    else:
        details = _describe_problem(problem, time_formatter)
    details.append(_format_open_command(monitor, report.job))
    return AlertEvent(
        alert_id,
        name,
        report.severity,
        report.summary,
        report.job,
        report.kind,
        report.affects,
        report.deadlines,
        report.act_by,
        _to_time(monitor.now),
        tuple(map(sanitize_text, details)),
        _read_log_lines(monitor, run, log_line_count) if run and log_line_count else (),
    )


def build_digest(monitor: JobMonitor, members: Sequence[AlertEvent]) -> AlertEvent:
    """Return one event that holds `members`. It is `opened` if any of them needs attention."""
    counts = Counter(member.event for member in members)
    open_members = [
        member for member in members if member.event not in ("acknowledged", "resolved")
    ]
    name: EventName = "opened" if open_members else min(counts)
    is_critical = any(member.severity == "critical" for member in open_members or members)
    counts_text = ", ".join(f"{count} {event_name}" for event_name, count in counts.items())
    lines = [member.title for member in members[:_MAX_DIGEST_LINES]]
    if len(members) > len(lines):
        lines.append(f"and {len(members) - len(lines)} more")
    return AlertEvent(
        create_alert_id(),
        name,
        "critical" if is_critical else "warning",
        f"{format_count(len(members), 'problem')}: {counts_text}",
        None,
        "digest",
        tuple(member.job for member in members if member.job),
        [deadline for member in open_members for deadline in member.deadlines],
        min((member.act_by for member in open_members if member.act_by), default=None),
        _to_time(monitor.now),
        (*lines, _format_open_command(monitor, None)),
        alerts=tuple(members),
    )


def _to_time(now: float) -> datetime:
    return to_utc_datetime(int(now))


def _describe_problem(problem: Problem, time_formatter: TimeFormatter) -> list[str]:
    lines = [f"Cause: {problem.format_statement(time_formatter)}"]
    if problem.affected_jobs:
        label = "Blocks" if problem.is_blocking else "Affects"
        lines.append(f"{label}: {format_name_list(problem.affected_jobs, 8)}")
    for risk in problem.risks[:_MAX_LISTED_DEADLINES]:
        status = risk.deadline_status
        deadline_text, state = time_formatter.format_time(status.deadline), status.state
        lines.append(f"Deadline: {risk.entry.job} at {deadline_text}, {state.replace('_', ' ')}")
    if advice := problem.format_advice(time_formatter):
        lines.append(f"Act: {advice}")
    return lines


def _describe_acknowledgement(monitor: JobMonitor, problem: Problem) -> list[str]:
    get_events = monitor.forecaster.snapshot.get_events
    acks = [
        event
        for job_name in (problem.root_job, *problem.affected_jobs)
        for event in get_events(job_name)
        if event.kind == "ack"
    ]
    if not (ack := max(acks, key=lambda event: event.at, default=None)):
        return []
    return [f"Acknowledged by {ack.who or 'an operator'}{f': {ack.note}' if ack.note else ''}"]


def _format_open_command(monitor: JobMonitor, job_name: str | None) -> str:
    config, store_path = monitor.config, monitor.forecaster.snapshot.path
    words = ["pysched", "tui", "-c", str(config.path)]
    if store_path != config.store:
        words += ["--store", str(store_path)]
    if job_name and job_name.isprintable():
        words.append(f"--job={job_name}")
    return f"On {socket.gethostname()} (times are in {config.zone}): {shlex.join(words)}"


def _read_log_lines(monitor: JobMonitor, run: Run, count: int) -> tuple[str, ...]:
    snapshot = monitor.forecaster.snapshot
    data = read_saved_log_tail(snapshot, run.id)
    if run.log:
        with suppress(StoreError):  # a missing or unreadable log must not prevent the alert
            data = read_log_end(snapshot.path, run.log, _MAX_LOG_BYTES)
    lines = deque(data.decode(errors="replace").splitlines(), count)
    return tuple(sanitize_text(line)[:_MAX_LOG_LINE_LENGTH] for line in lines)
