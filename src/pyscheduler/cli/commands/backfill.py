"""`pysched backfill`: run a job for a range of past dates."""

import signal
import sys
import time
from datetime import date, datetime
from shlex import quote

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line
from pyscheduler.errors import PyschedError
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.reports.backfill import (
    BackfillPlan,
    BackfillReport,
    find_backfill_report,
    list_backfill_reports,
    plan_backfill,
)
from pyscheduler.runner.backfill.selection import BackfillSpec
from pyscheduler.runner.backfill_actions import cancel_backfill, create_backfill
from pyscheduler.runner.request_runner import ensure_backfill_runner
from pyscheduler.schedule.params import format_params
from pyscheduler.schedule.timeutils.expressions import parse_date
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.text import format_count, format_name_list, sanitize_text
from pyscheduler.workspace.name_lookup import validate_job_names
from pyscheduler.workspace.workspace import Workspace

_POLL_INTERVAL_SECONDS = 0.3
_MAX_LISTED_DATES = 10


@click.command("backfill", epilog="A DATE is like 2027-03-01, yesterday or -7d.")
@click.argument("job", required=False, shell_complete=options.complete_jobs)
@click.option("--from", "since", metavar="DATE", help="The first run date.")
@click.option("--to", "until", metavar="DATE", help="The last run date, inclusive.")
@click.option("--downstream", is_flag=True, help="Also rerun followers that have run already.")
@click.option("--only-failed", is_flag=True, help="Only the firings whose last attempt failed.")
@click.option(
    "--parallel", type=click.IntRange(1, 1000), metavar="N", help="Firings at once. Default: 1."
)
@click.option("--dry-run", is_flag=True, help="List the firings, and run nothing.")
@click.option("--wait", is_flag=True, help="Show progress to the end; exit 1 unless all succeed.")
@click.option("--cancel", is_flag=True, help="Start no more firings of JOB's backfill.")
@options.note_option
@options.json_option
@options.add_workspace_options
def backfill_command(
    job: str | None,
    since: str | None,
    until: str | None,
    downstream: bool,
    only_failed: bool,
    parallel: int | None,
    dry_run: bool,
    wait: bool,
    cancel: bool,
    note: str,
    as_json: bool,
    workspace: Workspace,
) -> None:
    """Run each due firing of JOB from one date to another, oldest first.

    It continues in the background, and yields to scheduled runs. With no dates, show the progress
    of JOB's backfill, or of all backfills.
    """
    options.require_config(workspace)
    is_new = since is not None or until is not None
    is_new = is_new or downstream or only_failed or dry_run or parallel is not None
    if job is None:
        if is_new or wait or cancel:
            raise click.UsageError("Missing argument 'JOB'.")
        _print_open_backfills(workspace, as_json)
        return
    validate_job_names([job], workspace)
    config, store = workspace.config, workspace.store_path
    if cancel:
        if dry_run or wait:
            raise click.UsageError("--cancel excludes --dry-run and --wait")
        cancel_backfill(config, store, job)
    elif is_new:
        if since is None or until is None:
            raise click.UsageError("a backfill needs both --from and --to")
        zone = config.get_job(job).zone
        first_date, last_date = (parse_date(text, time.time(), zone) for text in (since, until))
        spec = BackfillSpec(job, first_date, last_date, downstream, only_failed, parallel or 1)
        with workspace.open_forecaster() as forecaster:
            plan = plan_backfill(forecaster, spec)
        if dry_run or not plan.refs:
            _print_plan(plan, workspace, as_json)
            return
        create_backfill(config, store, spec, plan.refs, note=note)
        if not as_json:
            print_line(f"Backfilling {plan.format_selection()}. {plan.format_effects()}")
    if (is_new or wait) and not _read_report(workspace, job).finished:
        ensure_backfill_runner(config, store, job)
    report = _wait_for_end(workspace, job) if wait else _read_report(workspace, job)
    _print_report(report, workspace, as_json)
    if wait and report.succeeded < report.total:
        sys.exit(1)


def _read_report(workspace: Workspace, job: str) -> BackfillReport:
    with workspace.open_forecaster() as forecaster:
        if report := find_backfill_report(forecaster, job):
            return report
    raise PyschedError(f"{job} has had no backfill; start one with --from DATE --to DATE")


def _wait_for_end(workspace: Workspace, job: str) -> BackfillReport:
    """Poll until the backfill ends. Progress goes to stderr: one line that updates, or a log."""
    is_terminal, last_progress = sys.stderr.isatty(), None
    try:
        while not (report := _read_report(workspace, job)).finished:
            text = sanitize_text(_format_progress(report, workspace))
            progress = text if is_terminal else (report.done_count, report.wait_reason)
            if progress != last_progress:
                # Wrapping is off while the line is drawn, so that the next update replaces it.
                line = f"\r\x1b[K\x1b[?7l{text}\x1b[?7h" if is_terminal else f"{text}\n"
                click.echo(line, err=True, nl=False)
            last_progress = progress
            time.sleep(_POLL_INTERVAL_SECONDS)
    except KeyboardInterrupt:
        click.echo(err=True)
        print_line(f"It continues. To end it: pysched backfill {quote(job)} --cancel", err=True)
        sys.exit(128 + signal.SIGINT)
    if is_terminal:
        click.echo("\r\x1b[K", err=True, nl=False)
    return report


def _format_progress(report: BackfillReport, workspace: Workspace) -> str:
    return report.format_progress(TimeFormatter(workspace.config.zone, time.time()))


def _print_report(report: BackfillReport, workspace: Workspace, as_json: bool) -> None:
    if as_json:
        print_json(report)
        return
    print_line(_format_progress(report, workspace))
    if dates := list(map(date.isoformat, report.unsuccessful_dates)):
        print_line(f"Unsuccessful: {format_name_list(dates, _MAX_LISTED_DATES)}", "yellow")
    if not report.finished:
        command = f"pysched backfill {quote(report.job)}"
        print_line(f"Follow it with `{command} --wait`; end it with --cancel.", "dim")


def _print_open_backfills(workspace: Workspace, as_json: bool) -> None:
    with workspace.open_forecaster() as forecaster:
        reports = list_backfill_reports(forecaster)
    if as_json:
        print_json(reports)
        return
    lines = [_format_progress(report, workspace) for report in reports]
    for line in lines or ["No backfill is in progress."]:
        print_line(line)


def _print_plan(plan: BackfillPlan, workspace: Workspace, as_json: bool) -> None:
    if as_json:
        firings = [
            {
                "run_date": ref.run_date,
                "scheduled_for": None if ref.firing is None else to_utc_datetime(ref.firing),
                "params": dict(ref.params),
            }
            for ref in plan.refs
        ]
        report = {"job": plan.spec.job, "total": len(firings), "firings": firings}
        print_json(report | {"followers": plan.followers, "duration": plan.expected_seconds})
        return
    if not plan.refs:
        print_line(f"Nothing to backfill: {plan.format_selection()}.")
        return
    zone = workspace.config.get_job(plan.spec.job).zone
    for ref in plan.refs:
        time_text = (
            "" if ref.firing is None else f"{datetime.fromtimestamp(ref.firing, zone):%H:%M}"
        )
        print_line(f"{ref.run_date:%F %a}  {time_text}  {format_params(ref.params)}".rstrip())
    print_line(f"Would backfill {format_count(len(plan.refs), 'run')}. {plan.format_effects()}")
