"""`pysched windows`: the periods in which no job of a set is expected to run."""

import click

from pyscheduler.analysis.insights.idle_windows import (
    DEFAULT_HORIZON_SECONDS,
    MAX_HORIZON_SECONDS,
    BusyPeriods,
    IdleWindow,
    parse_window_length,
)
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json_list, print_line
from pyscheduler.cli.table import Table, print_wrapped
from pyscheduler.errors import InvalidValue, PyschedError
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.reports.forecast import list_tag_names, select_jobs
from pyscheduler.schedule.timeutils.durations import format_duration
from pyscheduler.schedule.timeutils.timezones import to_utc_datetime
from pyscheduler.text import format_count, format_name_list
from pyscheduler.workspace.name_lookup import validate_names
from pyscheduler.workspace.workspace import Workspace


@click.command("windows", epilog=options.TIME_HELP)
@click.option("--length", metavar="DURATION", required=True, help="At least this long, such as 2h.")
@click.option("--to", "until", metavar="TIME", help="Search until this time. Default: +24h.")
@options.jobs_option
@options.tags_option
@options.json_option
@options.now_option
@options.add_source_options(sync_first=True)
def windows_command(
    length: str,
    until: str | None,
    jobs: tuple[str, ...],
    tags: tuple[str, ...],
    as_json: bool,
    now: str | None,
    workspace: Workspace,
) -> None:
    """List the idle windows of a set of jobs, earliest first.

    If no gap is long enough, list the windows that overlap the fewest jobs.
    """
    try:
        length_seconds = parse_window_length(length)
    except InvalidValue as error:
        raise click.BadParameter(str(error), param_hint="--length") from None
    options.require_jobs(workspace)
    config = workspace.config
    validate_names("job", jobs, config.jobs)
    validate_names("tag", tags, list_tag_names(config))
    if not (job_names := select_jobs(config, jobs, tags)) and jobs:
        raise PyschedError(f"no job of --job has the tag {format_name_list(tags)}")
    with workspace.open_forecaster(options.parse_now_option(now, workspace)) as forecaster:
        start, end = options.parse_window(
            None, until, forecaster, forecaster.now, DEFAULT_HORIZON_SECONDS
        )
        if end - start > MAX_HORIZON_SECONDS:
            raise PyschedError(f"--to {until} is over {format_duration(MAX_HORIZON_SECONDS)} away")
        busy_periods = BusyPeriods(start, end)
        for job_name in job_names:
            busy_periods.add_job(forecaster, job_name)
    if not (windows := busy_periods.find_windows(length_seconds)):
        raise PyschedError(
            f"--length {length} does not fit in the next {format_duration(end - start)}; "
            "pass a later --to"
        )
    if as_json:
        print_json_list(
            {
                "start": to_utc_datetime(window.start),
                "end": to_utc_datetime(window.end),
                "conflicts": window.conflicts,
            }
            for window in windows
        )
        return
    if conflicts := windows[0].conflicts:
        print_wrapped(
            f"No gap of {format_duration(length_seconds)}. "
            f"Each of these overlaps {format_count(len(conflicts), 'job')}.",
            "yellow",
        )
    print_line(f"Times are in {config.zone}")
    print_line()
    _print_table(windows, TimeFormatter(config.zone, start))


def _print_table(windows: list[IdleWindow], time_formatter: TimeFormatter) -> None:
    Table("START", "END", ">DURATION", "CONFLICTS").print_rows(
        [
            (time_formatter.format_day_and_time(window.start), ""),
            (time_formatter.format_day_and_time(window.end), ""),
            (format_duration(window.end - window.start), ""),
            (", ".join(window.conflicts) or "none", "yellow" if window.conflicts else "dim"),
        ]
        for window in windows
    )
