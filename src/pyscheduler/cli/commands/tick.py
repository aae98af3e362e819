"""`pysched tick`: run the jobs of one tick. Called by cron or a serverless timer."""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from itertools import chain

import click
from msgspec.structs import replace

from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line
from pyscheduler.cli.table import Row, Table
from pyscheduler.cli.table_cells import STATE_STYLES, build_run_notes
from pyscheduler.formatting.times import format_full_datetime
from pyscheduler.reports.run_history import ResolvedRun
from pyscheduler.runner.synced_config import load_synced_jobs
from pyscheduler.runner.tick import TickResult, run_tick, suggest_tick_offset
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.params import NO_PARAMS
from pyscheduler.schedule.ticks import Ticks, parse_period
from pyscheduler.schedule.timeutils.durations import MINUTE, format_duration
from pyscheduler.workspace.background_process import BackgroundProcess
from pyscheduler.workspace.workspace import Workspace


@click.command("tick", epilog=options.TIME_HELP)
@click.option("--every", metavar="PERIOD", help="How often it is called. Default: tick_every.")
@click.option("--dry-run", is_flag=True, help="List what would start, and change nothing.")
@click.option("--no-store", is_flag=True, help="Keep no state. Output goes to stderr.")
@options.json_option
@click.option("--now", metavar="TIME", help="Run the tick that this time belongs to.")
@options.add_workspace_options
def tick_command(
    every: str | None,
    dry_run: bool,
    no_store: bool,
    as_json: bool,
    now: str | None,
    workspace: Workspace,
) -> None:
    """Run the jobs scheduled in this tick, and their followers.

    It waits for them, and exits 1 if any failed.
    """
    options.require_config(workspace)
    config = _override_tick_period(workspace.config, every)
    at = options.parse_now_option(now, workspace)
    offset = suggest_tick_offset(config.ticks, at or time.time()) if config.ticks else None
    if offset is not None:
        print_line(
            "This call is far from a tick boundary. If it always runs at this time, set "
            f"`tick_offset: {offset // MINUTE}m`.",
            err=True,
        )
    run_config_tick = partial(
        run_tick,
        store=None if no_store else workspace.store_path,
        dry_run=dry_run,
        log_warning=lambda message: print_line(message, err=True),
        show_output=_print_run_output if no_store else None,
    )
    if config.sources and not (dry_run or no_store):
        result = _run_tick_with_sync(run_config_tick, config, at, workspace)
    else:
        result = run_config_tick(config, at=at)
    if as_json:
        print_json(_build_report(result, config, dry_run))
    else:
        _print_result(result, config, dry_run)
    if config.has_alerting and not (dry_run or no_store):
        _send_alerts(workspace)
    sys.exit(any(run.state in FAILURE_STATES for run in result.final_attempts))


def _run_tick_with_sync(
    run_config_tick: Callable[..., TickResult],
    config: Config,
    at: float | None,
    workspace: Workspace,
) -> TickResult:
    """Sync while the tick's jobs run, and then start the followers of what the sync found."""
    arguments = ["sync", *workspace.sync_arguments]
    with closing(BackgroundProcess(arguments, partial(print_line, err=True))) as process:
        result = run_config_tick(config, at=at)
        process.wait()
    config = load_synced_jobs(config, workspace.store_path)
    upstreams = (
        config.jobs[edge.job]
        for job in config.jobs.values()
        if not job.external
        for edge in job.depends_on
    )
    if not any(upstream.origin for upstream in upstreams):
        return result
    second_result = run_config_tick(config, at=min(result.boundary, time.time()))
    return replace(
        result,
        runs=result.runs + second_result.runs,
        via=result.via | second_result.via,
        elapsed_seconds=result.elapsed_seconds + second_result.elapsed_seconds,
    )


def _send_alerts(workspace: Workspace) -> None:
    from pyscheduler.alerts.service import AlertService

    with closing(AlertService(workspace, partial(print_line, err=True))) as service:
        service.run_once()


def _override_tick_period(config: Config, every: str | None) -> Config:
    if every is None:
        return config
    offset = config.ticks.offset if config.ticks else 0
    return config.with_ticks(Ticks(parse_period(every), config.zone, offset))


def _print_run_output(run: Run, chunks: Iterator[bytes]) -> None:
    if first_chunk := next(chunks, None):
        print_line(f"--- {run.job}, attempt {run.attempt}", err=True)
        for chunk in chain([first_chunk], chunks):
            click.echo(chunk, err=True, nl=False, color=True)
        if not chunk.endswith(b"\n"):
            click.echo(err=True)


def _build_report(result: TickResult, config: Config, dry_run: bool) -> dict[str, object]:
    started = (run for run in result.runs if run.state != "skipped")
    # Followers have no firing of their own, so they appear only under `runs`.
    due_jobs = [
        run.job
        for run in started
        if run.scheduled_for is not None and not config.get_job(run.job).is_follower
    ]
    resolved_runs = (
        ResolvedRun(run, _build_entry_ref(run), run.attempt or 1, result.via.get(run.id))
        for run in ([] if dry_run else result.runs)
    )
    return {
        "tick": datetime.fromtimestamp(result.boundary, UTC),
        "due": list(dict.fromkeys(due_jobs)),
        "next": {
            job: datetime.fromtimestamp(at, UTC) for job, at in result.next_boundaries.items()
        },
        "runs": [resolved_run.build_report() for resolved_run in resolved_runs],
    }


def _build_entry_ref(run: Run) -> EntryRef:
    assert run.run_date
    return EntryRef(run.job, run.run_date, run.scheduled_for, run.params or NO_PARAMS, run)


def _print_result(result: TickResult, config: Config, dry_run: bool) -> None:
    print_line(
        f"Tick of {format_full_datetime(result.boundary, config.zone)} ({config.zone})", "bold"
    )
    if result.runs:
        print_line()
        rows = (_build_row(run, config, result.via.get(run.id), dry_run) for run in result.runs)
        Table("JOB", "STATE", ">DURATION", "NOTES").print_rows(rows)
    counts = Counter(
        "failed" if run.state in FAILURE_STATES else run.state for run in result.final_attempts
    )
    print_line()
    if dry_run:
        print_line(f"{counts['running']} would start, {counts['skipped']} would be skipped")
    else:
        counts_text = f"{counts['success']} succeeded, {counts['failed']} failed"
        elapsed = format_duration(result.elapsed_seconds)
        print_line(f"{counts_text}, {counts['skipped']} skipped in {elapsed}")
    if result.next_boundaries:
        print_line()
        next_starts = sorted(result.next_boundaries.items(), key=lambda pair: pair[1])
        Table("JOB", "NEXT RUN").print_rows(
            ((job, ""), (format_full_datetime(at, config.zone), "")) for job, at in next_starts
        )


def _build_row(run: Run, config: Config, via: str | None, dry_run: bool) -> Row:
    state = {"running": "would start", "skipped": "would skip"}[run.state] if dry_run else run.state
    has_run = run.finished is not None and run.state != "skipped"
    duration_text = format_duration((run.finished or 0) - run.started) if has_run else ""
    notes = "; ".join([*build_run_notes(run, config), *([f"after {via}"] if via else [])])
    return (run.job, ""), (state, STATE_STYLES[run.state]), (duration_text, ""), (notes, "")
