"""`pysched metrics`: the text of `GET /metrics`."""

import click

from pyscheduler.cli import options
from pyscheduler.cli.output import write_stdout
from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.workspace.workspace import Workspace


@click.command("metrics", epilog=options.TIME_HELP)
@options.now_option
@options.add_workspace_options
def metrics_command(now: str | None, workspace: Workspace) -> None:
    """Print Prometheus metrics, for the node exporter's textfile collector."""
    from pyscheduler.reports.metrics import render_metrics

    with open_monitor(workspace, options.parse_now_option(now, workspace)) as monitor:
        write_stdout(render_metrics(monitor))
