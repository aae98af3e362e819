"""`pysched stats`: a job's success rate, percentiles and trend."""

import click

from pyscheduler.analysis.insights.job_history import DEFAULT_HISTORY_SECONDS, METRICS, JobHistory
from pyscheduler.analysis.insights.trend_projection import (
    NO_TREND_MESSAGE,
    TrendProjection,
    find_trend_projection,
)
from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_json_list, print_line
from pyscheduler.cli.table import Table, print_wrapped
from pyscheduler.errors import PyschedError
from pyscheduler.formatting.metrics import METRIC_FORMATS
from pyscheduler.formatting.times import TimeFormatter, format_full_datetime
from pyscheduler.reports.job_stats import (
    SLOWING_JOB_COLUMNS,
    build_stats_report,
    format_slowing_job,
    list_summary_phrases,
)
from pyscheduler.workspace.name_lookup import list_job_names, validate_job_names
from pyscheduler.workspace.workspace import Workspace


@click.command("stats", epilog=options.TIME_HELP)
@click.argument("job", required=False, shell_complete=options.complete_jobs)
@click.option("--from", "since", metavar="TIME", help="Only runs from then. Default: -365d.")
@options.json_option
@options.now_option
@options.add_source_options(sync_first=True)
def stats_command(
    job: str | None, since: str | None, as_json: bool, now: str | None, workspace: Workspace
) -> None:
    """Show a job's success rate, durations and trend.

    With no JOB, list the jobs that are getting slower, and when each first breaks a deadline.
    """
    job_names = list_job_names(workspace) if job is None else [job]
    validate_job_names([] if job is None else job_names, workspace)
    zone = workspace.config.zone
    with workspace.open_forecaster(options.parse_now_option(now, workspace)) as forecaster:
        default_start = forecaster.now - DEFAULT_HISTORY_SECONDS
        start, _ = options.parse_window(since, None, forecaster, default_start, 0)
        if start > forecaster.now:
            start_text = format_full_datetime(start, zone)
            raise PyschedError(f"--from is {start_text} ({zone}), which is in the future")
        if job is None:
            _print_slowing_jobs(forecaster, job_names, start, as_json)
            return
        history = JobHistory(forecaster.snapshot, job, zone, start)
        projection = find_trend_projection(forecaster, job, start)
    time_formatter = TimeFormatter(zone, forecaster.now)
    if as_json:
        print_json(build_stats_report(job, history, projection, time_formatter))
    else:
        _print_history(job, history, projection, time_formatter)


def _print_history(
    job: str, history: JobHistory, projection: TrendProjection | None, time_formatter: TimeFormatter
) -> None:
    print_wrapped(f"{job}: {', '.join(list_summary_phrases(history, time_formatter))}", "bold")
    rows = [
        [
            (METRIC_FORMATS[metric].label, ""),
            *((METRIC_FORMATS[metric].format_value(value), "") for value in percentiles),
            ("", ""),
        ]
        for metric in METRICS
        if (percentiles := history.get_percentiles(metric))
    ]
    if not rows:
        return
    print_line()
    Table("", ">p50", ">p95", "").print_rows(rows)
    print_line()
    print_wrapped(projection.format_change(time_formatter) if projection else NO_TREND_MESSAGE)
    if projection and (sentence := projection.format_breach(time_formatter)):
        print_wrapped(sentence, "yellow" if projection.breach_at else "")


def _print_slowing_jobs(
    forecaster: StoreForecaster, job_names: list[str], start: float, as_json: bool
) -> None:
    zone = forecaster.config.zone
    time_formatter = TimeFormatter(zone, forecaster.now)
    all_projections = (find_trend_projection(forecaster, name, start) for name in job_names)
    projections = [
        projection for projection in all_projections if projection and projection.is_slowing
    ]
    projections.sort(key=lambda projection: projection.sort_key)
    if as_json:
        print_json_list(
            build_stats_report(
                projection.job,
                JobHistory(forecaster.snapshot, projection.job, zone, start),
                projection,
                time_formatter,
            )
            for projection in projections
        )
    elif projections:
        Table(*SLOWING_JOB_COLUMNS).print_rows(
            [(text, "") for text in format_slowing_job(projection, time_formatter)]
            for projection in projections
        )
    else:
        print_line("No job is getting steadily slower.")
