"""`pysched tui`."""

import gc
import os
import sys
from contextlib import ExitStack
from pathlib import Path

import click

from pyscheduler.cli.options import (
    Handler,
    add_source_options,
    complete_jobs,
    now_option,
    parse_now_option,
)
from pyscheduler.workspace.name_lookup import validate_job_names
from pyscheduler.workspace.workspace import Workspace


def add_appearance_options(handler: Handler) -> Handler:
    theme = click.option(
        "--theme",
        metavar="NAME|FILE",
        help="dark, light, high-contrast, colour-blind, terminal, or your own YAML file.",
    )
    ascii_only = click.option("--ascii", "ascii_only", is_flag=True, help="Draw in ASCII.")
    return theme(ascii_only(handler))


@click.command("tui")
@click.option("--job", metavar="NAME", shell_complete=complete_jobs, help="Start on this job.")
@click.option(
    "--crontab",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    help="Show this crontab's jobs, with no config.",
)
@now_option
@add_appearance_options
@click.option("--read-only", is_flag=True, help="Disable the action keys.")
@add_source_options(sync_first=False)
def tui_command(
    job: str | None,
    crontab: Path | None,
    now: str | None,
    theme: str | None,
    ascii_only: bool,
    read_only: bool,
    workspace: Workspace,
) -> None:
    """Open the timeline: what ran, what runs next, and why."""
    gc.disable()  # re-enabled once the app is running; start-up allocates but leaves no garbage
    from pyscheduler.monitoring.live_monitor import LiveMonitor
    from pyscheduler.tui.main import run_timeline
    from pyscheduler.workspace.background_sync import sync_continuously

    workspace = _select_workspace(workspace, crontab)
    validate_job_names([job] if job else [], workspace)
    live_monitor = LiveMonitor(workspace, parse_now_option(now, workspace))
    with ExitStack() as stack:
        if _may_write_store(workspace.store_path):
            stack.enter_context(sync_continuously(workspace, lambda: live_monitor.monitor.config))
            live_monitor.expect_sync()
        exit_status = run_timeline(
            live_monitor, job=job or "", theme=theme, ascii_only=ascii_only, read_only=read_only
        )
    sys.exit(exit_status)


def _may_write_store(path: Path) -> bool:
    """Return whether this user may write to the store at `path`, or create it."""
    return os.access(next(filter(os.path.exists, [path, *path.parents])), os.W_OK)


def _select_workspace(workspace: Workspace, crontab: Path | None) -> Workspace:
    """Return the workspace to show. With no config and no `--store`, read this machine."""
    params = click.get_current_context().params
    for option, value in (("--config", params["config"]), ("--source", params["source_options"])):
        if crontab and value:
            raise click.UsageError(f"--crontab and {option} are mutually exclusive")
    if not crontab and (workspace.config_path or params["store"] or params["source_options"]):
        return workspace
    if crontab:
        from pyscheduler.workspace.crontab import CrontabFileWorkspace

        return CrontabFileWorkspace(crontab, params["store"])
    from pyscheduler.workspace.source_workspace import LocalSystemWorkspace

    return LocalSystemWorkspace()
