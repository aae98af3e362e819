"""`pysched why`: why a job ran when it did, or why it did not."""

from math import inf

import click

from pyscheduler.analysis.insights.critical_path import format_slack
from pyscheduler.cli import options
from pyscheduler.cli.output import print_json, print_line
from pyscheduler.cli.table import Table, print_wrapped
from pyscheduler.cli.table_cells import STATE_STYLES
from pyscheduler.formatting.times import TimeFormatter
from pyscheduler.reports.why.critical_path import UpstreamReport
from pyscheduler.reports.why.query import explain_job
from pyscheduler.schedule.timeutils.expressions import parse_time_expression
from pyscheduler.workspace.name_lookup import validate_job_names
from pyscheduler.workspace.workspace import Workspace


@click.command("why", epilog=options.TIME_HELP)
@click.argument("job", shell_complete=options.complete_jobs)
@click.option("--at", metavar="TIME", help="The time or the day to explain. Default: now.")
@options.json_option
@options.now_option
@options.add_workspace_options
def why_command(
    job: str, at: str | None, as_json: bool, now: str | None, workspace: Workspace
) -> None:
    """Explain why a job ran when it did, or why it did not.

    With no --at, it explains the run that is active or overdue, or else the last one, and then
    the next. A table shows the upstreams and their slack; * marks the critical path.
    """
    validate_job_names([job], workspace)
    zone = workspace.config.zone
    with workspace.open_forecaster(options.parse_now_option(now, workspace)) as forecaster:
        instant = None if at is None else parse_time_expression(at, forecaster.now, zone)
        result = explain_job(forecaster, job, instant)
    if as_json:
        print_json(result)
        return
    for answer in result.answers:
        print_wrapped(answer.summary, STATE_STYLES.get(answer.state or "", "bold"))
        for reason in answer.reasons:
            print_wrapped(reason.text, "yellow" if reason.kind == "zone" else "", indent="  ")
        if len(answer.upstreams) > 1:
            _print_upstreams(answer.upstreams, TimeFormatter(zone, forecaster.now))
        print_line()
    print_line(f"Times are in {zone}", "dim")


def _print_upstreams(upstreams: list[UpstreamReport], time_formatter: TimeFormatter) -> None:
    print_line()
    Table("", "UPSTREAM", "STATE", "START", "END", ">SLACK", "WAITS FOR").print_rows(
        [
            ("*" if upstream.critical else "", "bold"),
            (upstream.job, "bold" if upstream.critical else ""),
            (upstream.state, STATE_STYLES.get(upstream.state, "")),
            (time_formatter.format_time(upstream.start.timestamp()), ""),
            (time_formatter.format_time(upstream.finish.timestamp()), ""),
            (format_slack(inf if upstream.slack is None else upstream.slack), ""),
            (", ".join(upstream.parents), ""),
        ]
        for upstream in upstreams
    )
