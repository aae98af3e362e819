"""Compatibility with a store written by the first release.

The files in `format-1/` never change: later releases must read all of their data, directly or
through a migration.
"""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pyscheduler.config import load_config
from pyscheduler.store.format_1 import FORMAT_1_STATEMENTS
from pyscheduler.store.logs import read_log
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli_lines
from tests.support.configs import parse_test_time
from tests.support.simulation import Simulation

FORMAT_1_DIRECTORY = Path(__file__).with_name("format-1")
NOW_OPTION = "--now", "2027-03-02T03:10"


@pytest.fixture(autouse=True)
def store_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1_DIRECTORY, tmp_path / "copy"))


def test_runs_and_logs_are_readable():
    assert run_cli_lines("runs", *NOW_OPTION)[3:] == [
        "2027-03-01 00:00:00 rotate success 1m",
        "2027-03-02 00:01:00 rotate success 1m",
        "2027-03-02 00:10:00 rotate timeout 2m",
        "2027-03-02 00:20:00 rotate killed 1m killed by ops",
        "2027-03-02 00:25:00 rotate lost 1m",
        "2027-03-02 01:00:00 dump failed 10m exit 3",
        "2027-03-02 01:15:00 dump failed 10m exit 3; attempt 2; scheduled 01:00",
        "2027-03-02 01:45:00 dump success 10m attempt 3; scheduled 01:00",
        "2027-03-02 01:55:00 index running 1h15m+ after dump",
        "2027-03-02 02:00:00 sync running 1h10m+ full=true region=eu",
        "2027-03-02 02:45:00 mail success 0s marked by ops; scheduled 02:30",
        "2027-03-02 03:00:00 sync skipped 0s "
        "the run before it was still going (overlap: skip); full=true region=eu",
    ]
    with Workspace().open_forecaster(parse_test_time("01:12")) as forecaster:
        log = forecaster.snapshot.find_latest_run("dump").log
    assert read_log("runs.db", log)[0] == b"no space left on device\n"


def test_events_requests_and_heartbeats_are_readable():
    with Workspace().open_forecaster(parse_test_time("03:10")) as forecaster:
        snapshot = forecaster.snapshot
        assert sorted((e.at, e.kind, e.job, e.who, e.note) for e in snapshot.get_all_events()) == [
            (parse_test_time("00:21"), "kill", "rotate", "ops", ""),
            (parse_test_time("01:40"), "ack", "dump", "ops", "disk is full"),
            (parse_test_time("01:45"), "hold", "mail", "ops", "relay is down"),
            (parse_test_time("01:45"), "run", "dump", "ops", "disk cleared"),
            (parse_test_time("02:40"), "release", "mail", "ops", ""),
            (parse_test_time("02:45"), "mark", "mail", "ops", ""),
            (parse_test_time("03:10"), "run", "mail", "ops", ""),
        ]
        assert [(h.start, h.end) for h in snapshot.get_holds("mail")] == [
            (parse_test_time("01:45"), parse_test_time("02:40"))
        ]
        assert [request.ref.firing for request in snapshot.get_open_requests("mail")] == [
            parse_test_time("02:30")
        ]
        heartbeat = snapshot.get_latest_heartbeat()
        assert (heartbeat.kind, heartbeat.at) == ("daemon", parse_test_time("03:10"))
        assert snapshot.get_first_seen("dump") == parse_test_time("00:30")
        assert snapshot.get_pruned_until("rotate") > 0


def test_runner_resumes_from_saved_state():
    simulation = Simulation(Path("runs.db").absolute(), load_config("scheduler.yaml"), "03:11")
    with closing(simulation):
        finish_query = "UPDATE runs SET state = 'success', finished_at = ? WHERE job = 'index'"
        simulation.connection.execute(finish_query, [parse_test_time("03:11")])
        simulation.run_until("03:20")
        assert sorted(spec["job"] for spec in simulation.launch_specs) == ["mail", "pack"]
        snapshot = simulation.build_forecaster().snapshot
        assert snapshot.get_first_seen("dump") == parse_test_time("00:30")
        assert simulation.format_runs("rotate")[-1] == "rotate 03:00"  # from the spool


def test_format_1_statements_are_unchanged():
    query = "SELECT sql FROM sqlite_schema ORDER BY name"
    with closing(sqlite3.connect("runs.db")) as saved, closing(sqlite3.connect(":memory:")) as new:
        for statement in FORMAT_1_STATEMENTS:
            new.execute(statement)
        assert saved.execute(query).fetchall() == new.execute(query).fetchall()
