"""Helpers that write a small project and run CLI commands in a pipe or a terminal."""

import json
from pathlib import Path

from click.testing import CliRunner

from pyscheduler.cli.main import pysched
from pyscheduler.workspace.workspace import Workspace
from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED

NIGHTLY_CONFIG = """\
timezone: Europe/Berlin
defaults: {external: true}
jobs:
  dump: {schedule: "15 2 * * *", tags: [db]}
  index: {depends_on: dump, tags: [db]}
  report: {depends_on: index}
"""


def write_project(config, *runs):
    """Write `config` to the working directory, import `runs` and return the `Workspace`.

    Each run is `job,start,finish,state[,exit_code]`, in the config's time zone.
    """
    Path("scheduler.yaml").write_text(config)
    if runs:
        rows = [run if run.count(",") == 4 else f"{run}," for run in runs]
        text = "\n".join(["job,started_at,finished_at,state,exit_code", *rows])
        assert run_cli("import", "runs", "-", input=text).exit_code == 0
    return Workspace()


def run_cli(*args, **options):
    return CliRunner().invoke(pysched, args, prog_name="pysched", catch_exceptions=False, **options)


def run_cli_lines(*args):
    """Run the command and return its stdout lines, with whitespace collapsed."""
    return [" ".join(line.split()) for line in run_cli(*args).stdout.splitlines()]


def run_cli_json(*args):
    return json.loads(run_cli(*args, "--json").stdout)


def run_cli_in_terminal(*args, until, **options):
    """Run the command in a pty until the text `until` appears; return `(lines, raw_bytes)`."""
    with PtyApp([*PYSCHED, *args], **options) as app:
        app.wait_for(until)
        return [line.rstrip() for line in app.screen.display], bytes(app.output)
