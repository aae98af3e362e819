"""`pysched jobs`: every job, with its state and its next start."""

from datetime import datetime

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import print_json_list, print_line
from pyscheduler.cli.table import Row, Table
from pyscheduler.cli.table_cells import STATE_STYLES
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.reports.jobs import JobReport, build_job_reports
from pyscheduler.workspace.workspace import Workspace


@click.command("jobs", epilog=options.TIME_HELP)
@options.json_option
@options.now_option
@options.add_source_options(sync_first=True)
def jobs_command(as_json: bool, now: str | None, workspace: Workspace) -> None:
    """List every job, with its state, last run and next start."""
    with open_monitor(workspace, options.parse_now_option(now, workspace)) as monitor:
        reports = build_job_reports(monitor)
    if as_json:
        print_json_list(reports)
    elif not reports:
        print_line("No jobs. `pysched jobs --source system` lists this machine's.")
    else:
        time_formatter = TimeFormatter(monitor.config.zone, monitor.now)
        print_line(f"Times are in {monitor.config.zone}")
        print_line()
        table = Table("JOB", "STATE", "LAST RUN", "LAST SUCCESS", "NEXT", "SCHEDULE")
        table.print_rows(_build_row(report, time_formatter) for report in reports)


def _build_row(report: JobReport, time_formatter: TimeFormatter) -> Row:
    def format_time(instant: datetime | None) -> str:
        return time_formatter.format_time(instant.timestamp()) if instant else "-"

    return (
        (report.job, ""),
        (report.state.replace("_", " "), STATE_STYLES.get(report.state, "")),
        (format_time(report.last_run), ""),
        (format_time(report.last_success), ""),
        (format_time(report.next_start), ""),
        (report.schedule, ""),
    )
