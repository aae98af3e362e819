"""`pysched status`: a one-screen summary, with the exit status of a monitoring check."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import click
import msgspec

from pyscheduler.analysis.missing_history import MissingHistoryFinder
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line, write_stdout
from pyscheduler.cli.table import Row, Table, print_wrapped
from pyscheduler.cli.table_cells import HOLD_TITLES, build_hold_row
from pyscheduler.errors import InvalidValue, PyschedError
from pyscheduler.formatting.labels import format_usual_duration
from pyscheduler.formatting.times import (
    TimeFormatter,
    format_full_datetime,
)
from pyscheduler.monitoring.monitor import JobMonitor, open_monitor
from pyscheduler.reports.backfill import list_backfill_reports
from pyscheduler.reports.status import (
    build_status_report,
    get_acknowledged_problems,
    get_overall_status,
    get_running_entries,
    get_unexpired_holds,
)
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.timeutils.durations import parse_duration
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.schedule.timeutils.limits import MIN_INPUT_INSTANT
from pyscheduler.text import format_count
from pyscheduler.workspace.workspace import Workspace

_EXIT_CODES = {"ok": 0, "warning": 1, "critical": 2, "unknown": 3}
_STYLES = {"ok": "green", "warning": "yellow", "critical": "red", "unknown": "yellow"}
_MAX_PROBLEM_ROWS, _MAX_ENTRY_ROWS = 5, 3


class _MonitoringCheckCommand(click.Command):
    """A command that exits 3 (unknown) on any error.

    A monitoring system would read the usual 2 as critical, and the 1 of a crash as a warning.
    """

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _exit_unknown_on_error(as_json="--json" in args):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _exit_unknown_on_error(as_json=ctx.params["as_json"]):
            return super().invoke(ctx)


@contextmanager
def _exit_unknown_on_error(*, as_json: bool) -> Iterator[None]:
    try:
        yield
    except click.exceptions.Exit, click.Abort:
        raise
    except click.ClickException as error:
        error.show()
        reason = error.format_message()
    except PyschedError as error:
        for line in str(error).splitlines():
            print_line(line, err=True)
        reason = str(error)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
        reason = f"internal error: {error!r}"
    else:
        return
    # A monitoring system shows the first line of stdout, and discards stderr.
    first_line = reason.partition("\n")[0]
    if as_json:
        print_json({"status": "unknown", "error": first_line})
    else:
        print_line(f"UNKNOWN: {first_line}")
    sys.exit(_EXIT_CODES["unknown"])


@click.command("status", cls=_MonitoringCheckCommand, epilog=options.TIME_HELP)
@click.option(
    "--since",
    metavar="DURATION|TIME",
    help="Print a handover note for the period since then, such as 12h or 'yesterday 18:00'.",
)
@click.option(
    "--all", "show_all", is_flag=True, help="List every problem, running job and next start."
)
@options.json_option
@options.now_option
@options.add_source_options(sync_first=True)
def status_command(
    since: str | None, show_all: bool, as_json: bool, now: str | None, workspace: Workspace
) -> None:
    """Show what needs attention, what is running and what is next.

    The exit status is 0 for OK, 1 for warning, 2 for critical and 3 for unknown.
    """
    with open_monitor(workspace, options.parse_now_option(now, workspace)) as monitor:
        note = None if since is None else _build_handover_note(monitor, since)
        if as_json:
            extra = {} if note is None else {"note": note}
            print_json(msgspec.structs.asdict(build_status_report(monitor)) | extra)
        elif note:
            write_stdout(note)
        else:
            _print_summary(monitor, workspace, show_all)
        sys.exit(_EXIT_CODES[get_overall_status(monitor)])


def _build_handover_note(monitor: JobMonitor, since: str) -> str:
    from pyscheduler.reports.handover import format_handover_note

    zone = monitor.config.zone
    with suppress(InvalidValue):
        start = max(monitor.now - parse_duration(since), MIN_INPUT_INSTANT)
        return format_handover_note(monitor, start, zone)
    if (start := parse_time_expression(since, monitor.now, zone)) > monitor.now:
        raise PyschedError(
            f"--since is {format_full_datetime(start, zone)}, which is in the future; "
            "pass a duration such as 12h, or a time such as 'yesterday 18:00'"
        )
    return format_handover_note(monitor, start, zone)


def _print_summary(monitor: JobMonitor, workspace: Workspace, show_all: bool) -> None:
    """Print the summary, with the worst problem on line 1: an alert may show only that line."""
    zone, problems, state = monitor.config.zone, monitor.get_problems(), get_overall_status(monitor)
    time_formatter, running_entries = TimeFormatter(zone, monitor.now), get_running_entries(monitor)
    if state == "unknown":
        headline = f"no runs have been recorded in {workspace.store_path}"
    else:
        headline = problems[0].format_sentence(time_formatter) if problems else "no problems"
    print_wrapped(f"{state.upper()}: {headline}", _STYLES[state])
    if problems and problems[0].affected_jobs and problems[0].risks:
        print_wrapped(problems[0].format_impact(time_formatter), indent="  ")
    counts = [format_count(len(problems), "problem")] if problems else []
    if acknowledged_count := len(get_acknowledged_problems(monitor)):
        counts.append(f"{acknowledged_count:,} acknowledged")
    counts.append(format_count(len(monitor.job_names), "job"))
    # "No problems" says nothing about these, such as the jobs of a host with no log.
    synced_jobs = (job for job in monitor.config.jobs.values() if job.origin and job.enabled)
    if unmonitored_count := sum(not job.monitor for job in synced_jobs):
        counts.append(f"{unmonitored_count:,} not monitored")
    counts.append(f"{len(running_entries):,} running")
    now_text = format_full_datetime(monitor.now, zone)
    print_wrapped(f"{', '.join(counts)} at {now_text} ({zone})", "dim")
    heartbeat = monitor.heartbeat
    if (
        monitor.needs_runner
        and heartbeat
        and heartbeat.stopped
        and monitor.now < heartbeat.stale_at
    ):
        stopped_at = time_formatter.format_time(heartbeat.at)
        print_wrapped(f"the daemon was stopped at {stopped_at}", "yellow")
    rows: list[Row] = [
        [
            (problem.severity, _STYLES[problem.severity]),
            (problem.format_sentence(time_formatter), ""),
        ]
        for problem in (problems if state == "unknown" else problems[1:])
    ]
    _print_table(("ALSO", ""), rows, None if show_all else _MAX_PROBLEM_ROWS)
    rows = [build_hold_row(hold, time_formatter) for hold in get_unexpired_holds(monitor)]
    _print_table(HOLD_TITLES, rows, None)
    reports = list_backfill_reports(monitor.forecaster)
    rows = [[(report.job, ""), (report.format_counts(time_formatter), "")] for report in reports]
    _print_table(("BACKFILL", "PROGRESS"), rows, None)
    rows = [_build_running_row(monitor, entry, time_formatter) for entry in running_entries]
    _print_table(("RUNNING", ">FOR", "NOTES"), rows, None if show_all else _MAX_ENTRY_ROWS)
    next_entries = monitor.get_next_entries(len(monitor.job_names) if show_all else _MAX_ENTRY_ROWS)
    rows = [_build_next_row(monitor, entry, time_formatter) for entry in next_entries]
    _print_table(("NEXT", ">START", "NOTES"), rows, None)


def _print_table(titles: Sequence[str], rows: Sequence[Row], max_rows: int | None) -> None:
    if rows:
        print_line()
        Table(*titles).print_rows(rows[:max_rows])
    if max_rows and len(rows) > max_rows:
        print_line(f"and {len(rows) - max_rows:,} more; --all lists them", "dim")


def _build_running_row(monitor: JobMonitor, entry: Entry, time_formatter: TimeFormatter) -> Row:
    notes, style = "no history", ""
    usual_text = format_usual_duration(entry) or notes
    if monitor.forecaster.analyzer.is_overrunning(entry):
        notes, style = f"overrunning: {usual_text}", "yellow"
    elif entry.median_duration is not None:
        notes = f"ends ~{time_formatter.format_time(entry.finish)}; {usual_text}"
    return [(entry.job, ""), (time_formatter.format_time_since(entry.start), ""), (notes, style)]


def _build_next_row(monitor: JobMonitor, entry: Entry, time_formatter: TimeFormatter) -> Row:
    prefix = MissingHistoryFinder(monitor.forecaster).format_uncertainty_prefix(entry)
    start = prefix + time_formatter.format_time(entry.start)
    return [(entry.job, ""), (start, ""), (f"after {entry.via}" if entry.via else "", "")]
