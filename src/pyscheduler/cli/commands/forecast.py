"""`pysched forecast`: upcoming starts."""

from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache

import click

from pyscheduler.analysis.missing_history import MissingHistoryFinder
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.analysis.what_if_impact import compute_impact
from pyscheduler.cli import options
from pyscheduler.cli.commands.forecast_what_if import (
    build_what_if_forecaster,
    parse_slips,
    print_impact,
)
from pyscheduler.cli.output import print_json_list, print_line
from pyscheduler.cli.table import Cell, Row, Table
from pyscheduler.cli.table_cells import HOLD_TITLES, STATE_STYLES, build_hold_row, format_date_cell
from pyscheduler.formatting.labels import (
    DEADLINE_VERBS,
    format_miss_probability,
    format_queue_wait,
    format_usual_duration,
)
from pyscheduler.formatting.times import TimeFormatter, format_full_datetime, format_time_of_day
from pyscheduler.reports.forecast import (
    DEFAULT_SPAN_SECONDS,
    build_entry_report,
    compute_live_forecast,
    iter_what_if_reports,
    list_tag_names,
    select_jobs,
)
from pyscheduler.reports.hold_impact import find_broken_deadlines
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import STUCK_STATES
from pyscheduler.schedule.params import format_params
from pyscheduler.schedule.timeutils.durations import MINUTE, format_duration
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.text import format_count
from pyscheduler.workspace.name_lookup import validate_job_names, validate_names
from pyscheduler.workspace.workspace import Workspace

_STATE_NOTES = {
    "due": "scheduled now",
    "late": "late",
    "missed": "missed",
    "queued": "queued",
    "paused": "on hold",
    "assumed": "not recorded",
}


@click.command("forecast", epilog=options.TIME_HELP)
@click.option("--from", "since", metavar="TIME", help="List starts after this. Default: now.")
@click.option(
    "--to", "until", metavar="TIME", help="List starts up to this. Default: 24 hours later."
)
@options.jobs_option
@options.tags_option
@click.option(
    "--slip",
    "slips",
    metavar="JOB=DURATION",
    multiple=True,
    shell_complete=options.complete_jobs,
    help="What if the job's current or next run ends this much later? May be repeated.",
)
@click.option(
    "--fail",
    "fails",
    metavar="JOB",
    multiple=True,
    shell_complete=options.complete_jobs,
    help="What if it fails? May be repeated.",
)
@options.json_option
@options.now_option
@options.add_source_options(sync_first=True)
def forecast_command(
    since: str | None,
    until: str | None,
    jobs: tuple[str, ...],
    tags: tuple[str, ...],
    slips: tuple[str, ...],
    fails: tuple[str, ...],
    as_json: bool,
    now: str | None,
    workspace: Workspace,
) -> None:
    """List upcoming starts, and what each waits for.

    A time with ~ is estimated from the median durations of the upstream jobs. "Not before" means
    that one of them has no history yet.

    With --slip or --fail, it shows which starts would move and which deadlines would be missed.
    Nothing is written.
    """
    options.require_jobs(workspace)
    delays = parse_slips(slips)
    validate_job_names([*jobs, *delays, *fails], workspace)
    validate_names("tag", tags, list_tag_names(workspace.config))
    with workspace.open_forecaster(options.parse_now_option(now, workspace)) as forecaster:
        start, end = options.parse_window(
            since, until, forecaster, forecaster.now, DEFAULT_SPAN_SECONDS
        )
        if delays or fails:
            hypothetical = build_what_if_forecaster(forecaster, delays, fails)
            if as_json:
                entries = compute_live_forecast(hypothetical, start, end, jobs, tags)
                print_json_list(iter_what_if_reports(hypothetical, entries))
            else:
                selected_jobs = select_jobs(forecaster.config, jobs, tags)
                print_impact(hypothetical, compute_impact(hypothetical, selected_jobs))
            return
        entries = compute_live_forecast(forecaster, start, end, jobs, tags)
        if as_json:
            print_json_list(map(build_entry_report, entries))
        else:
            _print_forecast(forecaster, entries, start, end)
            _print_holds(forecaster, select_jobs(forecaster.config, jobs, tags), start, end)


def _print_forecast(forecaster: Forecaster, entries: list[Entry], start: float, end: float) -> None:
    zone = forecaster.config.zone
    overdue_count = sum(entry.start <= start for entry in entries)
    count_text = format_count(len(entries) - overdue_count, "start") if entries else "No starts"
    start_text, end_text = format_full_datetime(start, zone), format_full_datetime(end, zone)
    print_line(f"{count_text} from {start_text} to {end_text} ({zone})")
    if overdue_count:
        print_line(f"and {overdue_count:,} scheduled earlier, still pending")
    if entries:
        print_line()
        table = Table("DATE", ">START", "JOB", ">DURATION", "NOTES", by_day=True)
        table.print_rows(_iter_rows(forecaster, entries))


def _print_holds(
    forecaster: StoreForecaster, job_names: list[str], start: float, end: float
) -> None:
    """Print the holds that remove starts from the window, and the deadlines that they break."""
    start, get_holds = max(start, forecaster.now), forecaster.snapshot.get_holds
    upstream_names = forecaster.config.graph.get_upstream_closure(job_names)
    if not (holds := [hold for name in upstream_names for hold in get_holds(name, start, end)]):
        return
    time_formatter = TimeFormatter(forecaster.config.zone, forecaster.now)
    print_line()
    Table(*HOLD_TITLES).print_rows(build_hold_row(hold, time_formatter) for hold in holds)
    for risk in find_broken_deadlines(forecaster, {hold.event.job for hold in holds}):
        print_line(risk.format_sentence(time_formatter), "yellow")


def _iter_rows(forecaster: Forecaster, entries: list[Entry]) -> Iterator[Row]:
    zone, missing_history = forecaster.config.zone, MissingHistoryFinder(forecaster)
    needs_seconds = any((entry.firing or 0) % MINUTE for entry in entries)

    @lru_cache(maxsize=1)
    def build_time_cells(start: float, prefix: str) -> tuple[Cell, Cell]:
        local_datetime = datetime.fromtimestamp(start, zone)
        time_text = prefix + format_time_of_day(local_datetime, seconds=needs_seconds)
        return (format_date_cell(local_datetime.date()), ""), (time_text, "")

    def build_job_cells(entry: Entry) -> tuple[Cell, Cell, Cell]:
        style = STATE_STYLES.get(entry.state, "yellow" if entry.waiting_on else "")
        duration = entry.median_duration
        duration_text = "-" if duration is None else format_duration(duration)
        job_without_history = missing_history.find_upstream_without_history(entry)
        notes = "; ".join(filter(None, _iter_notes(forecaster, entry, job_without_history)))
        return (entry.job, style), (duration_text, "dim"), (notes, style)

    # Nearly all entries are plain firings, whose cells differ only in time, so cache them.
    cached_cells: dict[tuple[str, str], tuple[Cell, Cell, Cell]] = {}
    for entry in entries:
        if (
            entry.state != "expected"
            or entry.estimate
            or entry.params
            or entry.retry_of
            or entry.request
            or entry.queue_wait
        ):
            prefix = missing_history.format_uncertainty_prefix(entry)
            yield build_time_cells(entry.start, prefix) + build_job_cells(entry)
        else:
            if (cells := cached_cells.get(key := (entry.job, entry.duration_label))) is None:
                cells = cached_cells[key] = build_job_cells(entry)
            yield build_time_cells(entry.start, "") + cells


def _iter_notes(
    forecaster: Forecaster, entry: Entry, job_without_history: str | None
) -> Iterator[str]:
    if entry.state != "queued" or not entry.queue_wait:
        yield _STATE_NOTES.get(entry.state, "")
    yield format_queue_wait(entry)
    yield "retry" if entry.retry_of else "requested" if entry.request else ""
    if entry.waiting_on:
        verb = "blocked by" if entry.state == "blocked" else "needs a manual run of"
        yield f"{verb} {', '.join(entry.waiting_on)}"
    if entry.conditional:
        failure_upstreams = dict.fromkeys(
            requirement.edge.job
            for requirement in entry.requirements
            if requirement.edge.on == "failure"
        )
        yield f"conditional: only if {' and '.join(failure_upstreams) or 'an earlier job'} fails"
    if entry.via and entry.via == job_without_history:
        yield f"after {entry.via}, which has no history"
    else:
        yield f"after {entry.via}" if entry.via and entry.via not in entry.waiting_on else ""
        yield f"{job_without_history} has no history" if job_without_history else ""
    if entry.deadline and (deadline_verb := DEADLINE_VERBS.get(entry.deadline_state or "")):
        time_formatter = TimeFormatter(forecaster.config.zone, entry.start)
        text = f"{deadline_verb} {time_formatter.format_time(entry.deadline.timestamp())}"
        if entry.miss_probability and entry.state not in STUCK_STATES:
            text += f" ({format_miss_probability(entry.miss_probability)})"
        yield text
    yield format_usual_duration(entry) if entry.duration_label else ""
    yield format_params(entry.params)
    job_zone = forecaster.config.get_job(entry.job).zone
    if entry.via and entry.run_date != to_local_date(entry.start, job_zone):
        yield f"for {entry.run_date}"
