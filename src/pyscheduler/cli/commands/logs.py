"""`pysched logs`: a run's output."""

import codecs
import io
import re
import signal
import sys
from collections.abc import Iterable
from datetime import date, timedelta
from functools import partial

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import print_line, write_stdout
from pyscheduler.errors import PyschedError
from pyscheduler.formatting.times import format_full_datetime
from pyscheduler.reports.run_logs import find_run_at, iter_log_chunks
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.expressions import (
    is_whole_day,
    parse_date,
    parse_time_expression,
)
from pyscheduler.schedule.timeutils.timezones import get_midnight
from pyscheduler.text import sanitize_text
from pyscheduler.workspace.background_sync import sync_continuously
from pyscheduler.workspace.name_lookup import validate_job_names
from pyscheduler.workspace.workspace import Workspace

_BETWEEN_TABS_AND_NEWLINES = re.compile(r"[^\t\n]+")


@click.command("logs", epilog=options.TIME_HELP)
@click.argument("job", shell_complete=options.complete_jobs)
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the run ends.")
@click.option(
    "--at",
    metavar="TIME",
    help="The run that started at, or last before, this time; for a day, its last run.",
)
@click.option("--diff", is_flag=True, help="Print only what differs from the last success.")
@options.json_option
@options.add_source_options(sync_first=True)
def logs_command(
    job: str, follow: bool, at: str | None, diff: bool, as_json: bool, workspace: Workspace
) -> None:
    """Print the output of JOB's latest run.

    On a terminal, escape sequences are removed. A pipe or a file gets the exact bytes.
    """
    if diff and follow:
        raise click.UsageError("--diff and --follow are mutually exclusive")
    if as_json and not diff:
        raise click.UsageError("--json requires --diff")
    validate_job_names([job], workspace)
    zone = workspace.config.zone
    with workspace.open_forecaster() as forecaster:
        instant = None if at is None else parse_time_expression(at, forecaster.now, zone)
        run: Run | None
        if at and is_whole_day(at):
            run = _find_last_run_of_day(forecaster, job, parse_date(at, forecaster.now, zone))
        else:
            run = find_run_at(forecaster.snapshot, job, instant)
    if run is None:
        time_text = "" if instant is None else f" by {format_full_datetime(instant, zone)} ({zone})"
        raise PyschedError(f"job {job!r} has no recorded run{time_text}")
    started = f"{format_full_datetime(run.started, zone, seconds=True)} ({zone})"
    if run.log is None and not run.is_synced:
        raise PyschedError(f"the run of {job!r} at {started} has no log; `pysched exec` keeps one")
    if diff:
        from pyscheduler.cli.log_diff_output import print_log_diff

        print_log_diff(workspace, run, as_json=as_json)
        return
    print_origin = partial(print_line, style="dim", err=True)
    chunks = iter_log_chunks(workspace, run, follow=follow, report_origin=print_origin)
    if follow and run.is_synced:  # only a sync can tell that the run has finished
        sync_context = sync_continuously(workspace, lambda: workspace.config)
        click.get_current_context().with_resource(sync_context)
    try:
        if sys.stdout.isatty():
            exit_code_text = f", exit {run.exit_code}" if run.exit_code else ""
            print_line(f"{job}, started {started}: {run.state}{exit_code_text}", "dim", err=True)
            _print_sanitized(chunks)
        else:
            for chunk in chunks:
                write_stdout(chunk)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _find_last_run_of_day(forecaster: Forecaster, job: str, day: date) -> Run:
    """Return the last run that started on `day`, preferring one that has a log."""
    zone = forecaster.config.zone
    start, end = get_midnight(day, zone), get_midnight(day + timedelta(1), zone)
    if not (runs := forecaster.snapshot.get_runs(job, start, end)):
        raise PyschedError(f"job {job!r} has no recorded run on {day} ({zone})")
    return next((run for run in reversed(runs) if run.log or run.is_synced), runs[-1])


def _print_sanitized(chunks: Iterable[bytes]) -> None:
    # Translate carriage returns to newlines so that they cannot overwrite earlier output.
    utf8 = codecs.getincrementaldecoder("utf-8")(errors="replace")
    decode = io.IncrementalNewlineDecoder(utf8, translate=True).decode
    last_text = ""
    for text in filter(None, map(decode, chunks)):
        write_stdout(_BETWEEN_TABS_AND_NEWLINES.sub(lambda match: sanitize_text(match[0]), text))
        last_text = text
    if not last_text:
        print_line("(no output)", "dim", err=True)
    elif not last_text.endswith("\n"):
        print_line()
