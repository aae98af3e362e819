"""`pysched export`: the interface that another machine's `ssh` source reads."""

import click
import msgspec

from pyscheduler.cli import options
from pyscheduler.cli.output import write_stdout
from pyscheduler.config.loader import load_config_with_nodes
from pyscheduler.errors import PyschedError
from pyscheduler.reports.export import build_export_page
from pyscheduler.schedule.model.config import Config
from pyscheduler.sources.host.export_format import FORMAT_VERSION, ExportedLog
from pyscheduler.store.logs import read_log
from pyscheduler.store.snapshots.export_snapshot import ExportSnapshot
from pyscheduler.workspace.workspace import Workspace


@click.command("export")
@click.option(
    "--format", "format_version", type=int, default=FORMAT_VERSION, help="The reply's version."
)
@click.option("--since", type=float, default=0, help="Omit earlier runs. In Unix seconds.")
@click.option("--cursor", default="", help="Continue after the reply that had this cursor.")
@click.option(
    "--log", "run_id", type=click.IntRange(1, 2**62), help="Print this run's log instead."
)
@click.option("--offset", type=click.IntRange(0, 2**62), default=0, help="Where to start the log.")
@options.add_workspace_options
def export_command(
    format_version: int,
    since: float,
    cursor: str,
    run_id: int | None,
    offset: int,
    workspace: Workspace,
) -> None:
    """Print jobs and runs as JSON, for an `ssh` source.

    It writes nothing, and prints no job's command or environment.
    """
    if format_version != FORMAT_VERSION:
        raise PyschedError(
            f"this pysched exports format {FORMAT_VERSION}, not {format_version}; "
            "upgrade the older of the two machines"
        )
    reply: object
    if run_id:
        reply = _read_run_log(Workspace.from_config(Config(), workspace.store_path), run_id, offset)
    else:
        path = workspace.config_path
        config, job_nodes = load_config_with_nodes(path) if path else (Config(), {})
        with Workspace.from_config(config, workspace.store_path).open_forecaster() as forecaster:
            reply = build_export_page(forecaster, job_nodes, since, cursor)
    write_stdout(msgspec.json.encode(reply) + b"\n")


def _read_run_log(workspace: Workspace, run_id: int, offset: int) -> ExportedLog:
    with workspace.open_forecaster() as forecaster:
        runs = ExportSnapshot(forecaster.snapshot).get_own_runs(run_id, run_id, 0, 1)
    if not runs or not runs[0].log:
        raise PyschedError(f"run {run_id} has no log; `keep` may have removed it")
    return ExportedLog(FORMAT_VERSION, *read_log(workspace.store_path, runs[0].log, offset))
