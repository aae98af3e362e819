"""`pysched demo`, in a real pty."""

import os
import signal
import sqlite3
import time
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.demo.simulator import DemoSimulator
from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.workspace.workspace import Workspace
from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED


def close_terminal(app):
    """Close the pty's master side, as sshd does on disconnect."""
    with open(os.devnull) as devnull:
        os.dup2(devnull.fileno(), app._fd)


@pytest.mark.parametrize(
    "terminate", [close_terminal, lambda app: app.process.send_signal(signal.SIGTERM)]
)
def test_demo_exits_with_terminal_and_removes_its_directory(tmp_path, terminate):
    with PtyApp([*PYSCHED, "demo"], env={"TMPDIR": str(tmp_path)}) as app:
        app.wait_for("export-ledger")
        assert os.listdir(tmp_path)
        terminate(app)
        app.process.wait(10)
    assert os.listdir(tmp_path) == os.listdir(os.environ["HOME"]) == []


@pytest.mark.parametrize("hour", [0, 1, 9, 22])
def test_demo_has_failure_and_deadline_risk_at_any_start_time(tmp_path, hour):
    zone = ZoneInfo("Europe/Berlin")
    now = datetime(2027, 1, 5, hour, 20, tzinfo=zone).timestamp()
    demo = DemoSimulator(tmp_path, now, zone)
    with open_monitor(Workspace(str(demo.config_path)), now) as monitor:
        problems = [(problem.root_job, problem.worst_kind) for problem in monitor.get_problems()]
    assert problems == [("export-ledger", "failed"), ("dump", "at_risk")]


def test_rerun_of_failed_job_unblocks_followers(tmp_path):
    with PtyApp([*PYSCHED, "demo"], env={"TMPDIR": str(tmp_path)}) as app:
        app.wait_for("blocks reconcile and invoices")
        app.send("!ry")
        app.wait_for("export-ledger has started")
        app.send("/reconcile\r")
        app.wait_for("▶   reconcile")
        app.send("xy")
        app.wait_for("reconcile was killed")
        app.send("q")
        app.read_until_quiet()
        app.process.wait(10)


def test_job_started_in_demo_outlives_terminal(tmp_path):
    with PtyApp([*PYSCHED, "demo"], env={"TMPDIR": str(tmp_path)}) as app:
        app.wait_for("blocks reconcile and invoices")
        [store] = tmp_path.glob("pysched-demo-*/shop/.pysched/runs.db")
        reader = sqlite3.connect(store)  # stays readable after the directory is removed
        app.send("/invoices\rry")
        app.wait_for("invoices has started")
        close_terminal(app)
        app.process.wait(10)
    with closing(reader):
        latest_state_query = "SELECT state FROM runs WHERE job = 'invoices' ORDER BY id DESC"
        assert reader.execute(latest_state_query).fetchall()[0] == ("running",)
        deadline = time.monotonic() + 30
        while os.listdir(tmp_path):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        assert reader.execute(latest_state_query).fetchall()[0] == ("success",)
