"""The handover note: a plain-text summary of a shift for the next on-call operator."""

from collections.abc import Iterator
from datetime import datetime
from heapq import nsmallest
from math import inf
from zoneinfo import ZoneInfo

from pyscheduler.analysis.failures import FailureResolver
from pyscheduler.analysis.problems import Problem
from pyscheduler.formatting.labels import FAILURE_VERBS, format_event, format_note_suffix
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.reports.status import get_acknowledged_problems, get_unexpired_holds
from pyscheduler.schedule.model.events import Event
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import HOUR
from pyscheduler.text import format_count, sanitize_text

DEFAULT_SHIFT_SECONDS = 12 * HOUR

_MAX_SECTION_LINES = 40
_MAX_ON_TRACK_DEADLINES = 5


def format_handover_note(monitor: JobMonitor, since: float, zone: ZoneInfo) -> str:
    """Return the note for the period from `since` to `monitor.now`. Computes all statuses first."""
    monitor.compute_all_statuses()
    time_formatter, problems = TimeFormatter(zone, monitor.now), monitor.get_problems()
    open_lines = [
        line for problem in problems for line in _format_open_problem(problem, time_formatter)
    ]
    sections = {
        "Open problems": open_lines or ["None."],
        "Acknowledged": list(_iter_acknowledged_lines(monitor, time_formatter)),
        "On hold": list(_iter_hold_lines(monitor, time_formatter)),
        "Failed and recovered": list(_iter_recovery_lines(monitor, since, time_formatter)),
        "Runner outages": list(_iter_outage_lines(monitor, since, time_formatter)),
        "Skipped": list(_iter_skip_lines(monitor, since, time_formatter)),
        "Deadlines missed": list(_iter_missed_deadline_lines(monitor, since, time_formatter)),
        "Operator actions": [
            _format_event_line(event, time_formatter)
            for event in monitor.forecaster.snapshot.get_all_events(since)
        ],
        "Upcoming deadlines": list(
            _iter_upcoming_deadline_lines(monitor, problems, time_formatter)
        ),
    }
    start, end = (_format_full_time(instant, zone) for instant in (since, monitor.now))
    lines = [f"Handover: {start} to {end} ({zone})"]
    for heading, items in sections.items():
        if len(items) > _MAX_SECTION_LINES:
            items[_MAX_SECTION_LINES:] = [f"and {len(items) - _MAX_SECTION_LINES:,} more"]
        if items:
            lines += ["", heading, *(f"- {sanitize_text(item)}" for item in items)]
    return "\n".join(lines) + "\n"


def _format_open_problem(problem: Problem, time_formatter: TimeFormatter) -> list[str]:
    """Return the line for `problem`, or no line if it belongs in the deadlines section."""
    if problem.kind == "breached":
        return [problem.format_sentence(time_formatter)]
    if problem.kind in ("at_risk", "will_miss"):
        return []
    return [problem.format_impact(time_formatter)]


def _iter_acknowledged_lines(monitor: JobMonitor, time_formatter: TimeFormatter) -> Iterator[str]:
    for problem in get_acknowledged_problems(monitor):
        job_names = (problem.root_job, *problem.affected_jobs)
        acks = [
            event
            for job_name in job_names
            for event in monitor.forecaster.snapshot.get_events(job_name)
            if event.kind == "ack"
        ]
        ack = max(acks, key=lambda event: event.at)
        actor_text = f" by {ack.who}" if ack.who else ""
        impact, ack_time = problem.format_impact(time_formatter), time_formatter.format_time(ack.at)
        yield f"{impact}. Acknowledged{actor_text} at {ack_time}{format_note_suffix(ack)}"


def _iter_hold_lines(monitor: JobMonitor, time_formatter: TimeFormatter) -> Iterator[str]:
    for hold in get_unexpired_holds(monitor):
        actor_text = f" by {hold.event.who}" if hold.event.who else ""
        start = time_formatter.format_time(hold.start)
        end = time_formatter.format_time(hold.end) if hold.end < inf else "released"
        note_text = format_note_suffix(hold.event)
        is_scheduled = hold.start > monitor.now
        verb, preposition = ("to be held", "from") if is_scheduled else ("held", "since")
        yield f"{hold.event.job}, {verb}{actor_text} {preposition} {start} until {end}{note_text}"


def _iter_outage_lines(
    monitor: JobMonitor, since: float, time_formatter: TimeFormatter
) -> Iterator[str]:
    for outage in monitor.forecaster.snapshot.get_outages(since, monitor.now):
        start, end = map(time_formatter.format_time, outage)
        yield f"from {start} to {end}"


def _iter_recovery_lines(
    monitor: JobMonitor, since: float, time_formatter: TimeFormatter
) -> Iterator[str]:
    recoveries = []
    for job_name in monitor.job_names:
        if not (resolved := _find_recoveries(monitor, job_name, since)):
            continue
        # A manual mark of a failed run does not count as a second failure.
        resolved = [pair for pair in resolved if not pair[0].is_manual_mark] or resolved
        failures = [failure for failure, _ in resolved]
        first_failure, (last_failure, success) = failures[0], resolved[-1]
        assert success.finished and first_failure.finished and last_failure.finished
        if len(failures) == 1:
            exit_code_text = f", exit {first_failure.exit_code}" if first_failure.exit_code else ""
            finish_text = time_formatter.format_time(first_failure.finished)
            failure_text = f"{FAILURE_VERBS[first_failure.state]} at {finish_text}{exit_code_text}"
        else:
            span = _format_time_span(time_formatter, first_failure.finished, last_failure.finished)
            failure_text = f"failed {format_count(len(failures), 'time')}, {span}"
        recovery_verb = "was marked a success" if success.is_manual_mark else "succeeded"
        recovery_text = f"{recovery_verb} at {time_formatter.format_time(success.finished)}"
        recoveries.append((first_failure.finished, f"{job_name} {failure_text}; {recovery_text}"))
    return (line for _, line in sorted(recoveries))


def _find_recoveries(monitor: JobMonitor, job_name: str, since: float) -> list[tuple[Run, Run]]:
    """Return `(failure, success)` for the resolved failures after `since`, oldest first.

    The last earlier failure is included if the success that resolved it finished after `since`.
    """
    snapshot = monitor.forecaster.snapshot
    resolver = FailureResolver(monitor.forecaster, monitor.config.get_job(job_name))
    recoveries: list[tuple[Run, Run]] = []
    if first_failure := next(snapshot.iter_failures(job_name, since, inf), None):
        recoveries += resolver.iter_recoveries(first_failure.started)
    if earlier_failure := next(snapshot.iter_failures(job_name, 0, since, newest_first=True), None):
        success = resolver.find_resolving_success(resolver.match_run(earlier_failure))
        if success and success.run and (success.run.finished or 0) >= since:
            recoveries.append((earlier_failure, success.run))
    return sorted(recoveries, key=lambda pair: pair[0].started)


def _iter_skip_lines(
    monitor: JobMonitor, since: float, time_formatter: TimeFormatter
) -> Iterator[str]:
    for job_name in monitor.job_names:
        if runs := monitor.forecaster.snapshot.get_skipped_runs(job_name, since):
            span = _format_time_span(time_formatter, runs[0].started, runs[-1].started)
            reason_text = f": {runs[-1].reason}" if runs[-1].reason else ""
            yield f"{job_name}, {format_count(len(runs), 'run')}, {span}{reason_text}"


def _format_time_span(time_formatter: TimeFormatter, first: float, last: float) -> str:
    start, end = time_formatter.format_time(first), time_formatter.format_time(last)
    return f"at {start}" if start == end else f"{start} to {end}"


def _iter_missed_deadline_lines(
    monitor: JobMonitor, since: float, time_formatter: TimeFormatter
) -> Iterator[str]:
    forecaster = monitor.forecaster
    for job_name, job in monitor.config.jobs.items():
        if not job.deadline:
            continue
        runs = [
            *forecaster.snapshot.get_runs_in_progress(job_name, since),
            *forecaster.snapshot.get_runs(job_name, since, inf),
        ]
        entries = [forecaster.build_run_entry(run) for run in runs if run.state == "success"]
        late_entries = [
            entry
            for entry in entries
            if (deadline_status := forecaster.analyzer.get_deadline_status(entry))
            and deadline_status.finish > deadline_status.deadline
        ]
        if late_entries and (risk := forecaster.analyzer.find_deadline_risk(late_entries[-1])):
            line = risk.format_sentence(time_formatter)
            if earlier_count := len(late_entries) - 1:
                line += f"; {format_count(earlier_count, 'earlier run')} did too"
            yield line


def _iter_upcoming_deadline_lines(
    monitor: JobMonitor, problems: list[Problem], time_formatter: TimeFormatter
) -> Iterator[str]:
    risks = {risk.entry.job: risk for problem in problems for risk in problem.risks}
    for risk in sorted(risks.values(), key=lambda risk: risk.deadline_status.deadline):
        yield risk.format_sentence(time_formatter)
    analyzer, other_risks = monitor.forecaster.analyzer, []
    for job_name, job in monitor.config.jobs.items():
        if job.deadline and job_name not in risks:
            status = monitor.get_status(job_name)
            entries = [*status.running, status.overdue_entry, status.next_entry]
            entry = next(filter(None, entries), None)
            if status.condition in ("no_data", "silent"):
                continue  # nothing shows that it will start
            if (
                entry
                and not entry.conditional
                and (entry_risk := analyzer.find_deadline_risk(entry))
            ):
                other_risks.append(entry_risk)
    selected_risks = [risk for risk in other_risks if risk.deadline_status.state != "on_track"]
    on_track = [risk for risk in other_risks if risk.deadline_status.state == "on_track"]
    selected_risks += nsmallest(
        _MAX_ON_TRACK_DEADLINES, on_track, key=lambda risk: risk.deadline_status.deadline
    )
    yield from (risk.format_sentence(time_formatter) for risk in selected_risks)


def _format_event_line(event: Event, time_formatter: TimeFormatter) -> str:
    return f"{time_formatter.format_time(event.at)} {format_event(event)}"


def _format_full_time(instant: float, zone: ZoneInfo) -> str:
    local_datetime = datetime.fromtimestamp(instant, zone)
    return f"{local_datetime:%a} {local_datetime.day} {local_datetime:%b %H:%M}"
