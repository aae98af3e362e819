"""`pysched runs`: history."""

from collections.abc import Iterator
from datetime import datetime
from itertools import chain
from math import inf
from typing import get_args

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import iter_with_progress, print_json_list, print_line
from pyscheduler.cli.table import Row, Table
from pyscheduler.cli.table_cells import STATE_STYLES, format_date_cell
from pyscheduler.formatting.times import format_time_of_day
from pyscheduler.reports.forecast import list_tag_names, select_jobs
from pyscheduler.reports.run_history import ResolvedRun, iter_run_history
from pyscheduler.schedule.clocks.relative import has_relative_clock
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.states import RunState
from pyscheduler.schedule.params import format_params
from pyscheduler.schedule.timeutils.durations import MINUTE, format_duration
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.workspace.name_lookup import validate_job_names, validate_names
from pyscheduler.workspace.workspace import Workspace


@click.command("runs", epilog=options.TIME_HELP)
@click.option("--from", "since", metavar="TIME", help="Only runs that started at or after this.")
@click.option("--to", "until", metavar="TIME", help="Only runs that started before this.")
@options.jobs_option
@options.tags_option
@click.option(
    "--state",
    "states",
    type=click.Choice(get_args(RunState.__value__), case_sensitive=False),
    multiple=True,
    help="Only runs in this state. May be repeated.",
)
@options.json_option
@options.now_option
@options.add_source_options(sync_first=True)
def runs_command(
    since: str | None,
    until: str | None,
    jobs: tuple[str, ...],
    tags: tuple[str, ...],
    states: tuple[str, ...],
    as_json: bool,
    now: str | None,
    workspace: Workspace,
) -> None:
    """List recorded runs, oldest first."""
    validate_job_names(jobs, workspace)
    with workspace.open_forecaster(options.parse_now_option(now, workspace)) as forecaster:
        start, end = options.parse_window(since, until, forecaster, -inf, inf)
        validate_names("tag", tags, list_tag_names(forecaster.config))
        job_names = select_jobs(forecaster.config, jobs, tags) if tags else jobs or None
        history = iter_run_history(forecaster, job_names, start, end)
        runs = iter_with_progress(
            (item for item in history if not states or item.run.state in states), "runs"
        )
        if as_json:
            print_json_list(map(ResolvedRun.build_report, runs))
        elif first_run := next(runs, None):
            print_line(f"Times are in {forecaster.config.zone}")
            print_line()
            table = Table("DATE", "START", "JOB", "STATE", ">DURATION", "NOTES", by_day=True)
            table.print_rows(
                _build_row(forecaster, resolved_run) for resolved_run in chain([first_run], runs)
            )
        elif forecaster.snapshot.get_job_names():
            print_line("No runs match.")
        else:
            print_line(f"No runs yet in {workspace.store_path}")
            print_line("Record them with `pysched exec`, or load them with `pysched import runs`.")


def _build_row(forecaster: Forecaster, resolved_run: ResolvedRun) -> Row:
    run = resolved_run.run
    local_datetime = datetime.fromtimestamp(run.started, forecaster.config.zone)
    duration = (forecaster.now if run.finished is None else run.finished) - run.started
    duration_text = format_duration(duration) + ("+" if run.finished is None else "")
    return (
        (format_date_cell(local_datetime.date()), ""),
        (format_time_of_day(local_datetime, seconds=True), ""),
        (run.job, ""),
        (run.state, STATE_STYLES[run.state]),
        ("?" if run.has_unknown_end else duration_text, ""),
        ("; ".join(filter(None, _iter_notes(forecaster, resolved_run))), ""),
    )


def _iter_notes(forecaster: Forecaster, resolved_run: ResolvedRun) -> Iterator[str]:
    run, ref, job = (
        resolved_run.run,
        resolved_run.ref,
        forecaster.config.get_job(resolved_run.run.job),
    )
    yield run.reason or (f"exit {run.exit_code}" if run.exit_code else "")
    if resolved_run.attempt > 1:
        yield f"attempt {resolved_run.attempt}"
    if resolved_run.via:
        yield f"after {resolved_run.via}"
    if ref.firing is None:
        # A clock that counts from the latest run has no earlier firings to match.
        if job.clock_schedule and not has_relative_clock(job.clock_schedule.clocks):
            yield "unscheduled"
    elif run.started - ref.firing > job.jitter + job.grace:
        scheduled_for = datetime.fromtimestamp(ref.firing, forecaster.config.zone)
        yield f"scheduled {format_time_of_day(scheduled_for, seconds=bool(ref.firing % MINUTE))}"
    yield format_params(ref.params)
    if ref.run_date != to_local_date(run.started, job.zone):
        yield f"for {ref.run_date}"
