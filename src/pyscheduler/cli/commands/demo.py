"""`pysched demo`."""

import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import click

from pyscheduler.cli.commands.tui import add_appearance_options
from pyscheduler.config.local_timezone import get_local_timezone
from pyscheduler.workspace.workspace import Workspace


@click.command("demo")
@add_appearance_options
def demo_command(theme: str | None, ascii_only: bool) -> None:
    """Open the timeline on example jobs. Its files are deleted on exit."""
    from pyscheduler.demo.cleanup import remove_demo_directory
    from pyscheduler.demo.simulator import DemoSimulator, get_demo_config_path
    from pyscheduler.monitoring.live_monitor import LiveMonitor
    from pyscheduler.tui.main import run_timeline

    with ExitStack() as stack:
        directory = Path(tempfile.mkdtemp(prefix="pysched-demo-"))
        stack.callback(remove_demo_directory, directory, get_demo_config_path(directory))
        demo = DemoSimulator(directory, time.time(), get_local_timezone())
        stack.enter_context(demo.run_in_background())
        exit_status = run_timeline(
            LiveMonitor(Workspace(str(demo.config_path), str(demo.store_path))),
            theme=theme,
            ascii_only=ascii_only,
            persist_theme=False,
            clean_up=stack.close,
        )
    sys.exit(exit_status)
