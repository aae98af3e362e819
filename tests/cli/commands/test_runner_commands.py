"""End-to-end tests of `tick`, `daemon` and the operator commands."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.commands import run_cli, run_cli_json, run_cli_lines, write_project
from tests.support.recording import PYSCHED, wait_until

JOBS = """\
tick_every: 1h
jobs:
  dump: {schedule: "15 2 * * *", command: "echo dumping; test ! -e broken", retries: 1}
  index: {depends_on: dump, command: [echo, indexed]}
  report: {schedule: "0 5 * * *", depends_on: index, command: "true"}
"""
NOW_0200_ARGS = "--now", "2026-03-02T02:00Z"


@pytest.fixture(autouse=True)
def project(temporary_cwd):
    return write_project(JOBS)


def read_run_states():
    return [f"{run['job']} {run['state']}" for run in run_cli_json("runs")]


def test_tick_runs_followers_and_is_idempotent():
    report = run_cli_json("tick", *NOW_0200_ARGS)
    assert (report["tick"], report["due"]) == ("2026-03-02T02:00:00Z", ["dump"])
    assert report["next"] == {"dump": "2026-03-03T02:00:00Z", "report": "2026-03-02T05:00:00Z"}
    assert [(run["job"], run["via"]) for run in report["runs"]] == [
        ("dump", None),
        ("index", "dump"),
    ]
    assert report["runs"] == run_cli_json("runs")
    assert run_cli_json("tick", *NOW_0200_ARGS)["runs"] == []
    assert run_cli_json("tick", "--now", "2026-03-02T05:00Z")["due"] == ["report"]


def test_failure_exits_1_and_rerun_unblocks_follower(tmp_path):
    (tmp_path / "broken").touch()
    result = run_cli("tick", *NOW_0200_ARGS)
    assert result.exit_code == 1 and "0 succeeded, 1 failed, 0 skipped in " in result.stdout
    (tmp_path / "broken").unlink()
    lines = run_cli_lines("run", "dump", "--date", "2026-03-02")
    assert lines[0] == "dump has started for 2026-03-02"
    wait_until(lambda: read_run_states()[2:4] == ["dump success", "index success"])
    wait_until(lambda: "running" not in " ".join(read_run_states()))


def test_dry_run_lists_followers_and_writes_nothing():
    lines = run_cli_lines("tick", "--dry-run", *NOW_0200_ARGS)
    assert "2 would start, 0 would be skipped" in lines and os.listdir() == ["scheduler.yaml"]
    run_cli("tick", "--now", "2026-03-02T01:00Z")
    assert run_cli_json("tick", "--dry-run", *NOW_0200_ARGS)["due"] == ["dump"]
    assert read_run_states() == []


@pytest.mark.parametrize("year", [2026, 2126])
def test_no_store_assumes_earlier_upstreams_succeeded(year):
    result = run_cli("tick", "--no-store", "--json", "--now", f"{year}-03-02T02:00Z")
    assert [run["job"] for run in json.loads(result.stdout)["runs"]] == ["dump", "index"]
    assert "--- index, attempt 1\nindexed\n" in result.stderr
    later = run_cli_json("tick", "--no-store", "--now", f"{year}-03-02T05:00Z")
    assert [(run["job"], run["state"]) for run in later["runs"]] == [("report", "success")]
    assert os.listdir() == ["scheduler.yaml"]


def test_call_far_from_boundary_suggests_tick_offset():
    assert "`tick_offset: 30m`" in run_cli("tick", "--dry-run", "--now", "2026-03-02T02:30Z").stderr
    write_project(f"tick_offset: 30m\n{JOBS}")
    result = run_cli("tick", "--dry-run", "--now", "2026-03-02T02:30Z")
    assert result.stderr == "" and "2 would start" in result.stdout


def test_tick_prunes_runs_and_logs_but_keeps_ten_successes(tmp_path):
    config = 'tick_every: 1m\njobs: {a: {schedule: "* * * * *", command: ls}}'
    for minute in range(12):
        write_project(f"keep: {'0.001s' if minute == 11 else ''}\n{config}")
        run_cli("tick", "--now", f"2026-03-02T02:{minute:02}Z")
    assert [run["scheduled_for"][14:16] for run in run_cli_json("runs")] == [
        f"{minute:02}" for minute in range(2, 12)
    ]
    assert len(list(tmp_path.glob(".pysched/runs.db-logs/*/*"))) == 10
    assert run_cli_json("tick", "--now", "2026-03-02T02:00Z")["runs"] == []


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("tick --now +1d", "--now is in the future"),
        ("tick --every 7m", "is not a tick"),
        ("run dmup", "did you mean 'dump'"),
        ("run dump --date soon", "is not a date"),
        ("hold dump --for 0", "duration must be positive, not 0s"),
        ("hold dump --for ever", "is not a duration"),
        ("kill dump", "is not running"),
        ("daemon --store scheduler.yaml", "is not a store"),
    ],
)
def test_rejected_commands_exit_2(args, message):
    result = subprocess.run([*PYSCHED, *args.split()], capture_output=True, text=True, timeout=30)
    assert result.returncode == 2 and message in result.stderr


def test_hold_release_mark_and_ack(project):
    lines = run_cli_lines("hold", "dump", "--for", "2h", "-m", "disk swap")
    assert lines == ["dump is held for 2h"]
    assert run_cli_lines("release", "dump") == ["dump is released"]
    lines = run_cli_lines("mark", "dump", "success", "--date", "2026-03-02")
    assert lines[0].endswith("2026-03-02")
    assert run_cli_lines("ack", "dump")[0].startswith("dump is acknowledged")
    with project.open_forecaster() as forecaster:
        events = forecaster.snapshot.get_all_events()
    assert [event.kind for event in events] == ["hold", "release", "mark", "ack"]
    assert events[0].note == "disk swap" and read_run_states() == ["dump success"]


def test_daemon_runs_request_logs_it_and_stops_on_sigterm(project):
    with subprocess.Popen([*PYSCHED, "daemon"], stdout=subprocess.PIPE, text=True) as daemon:
        try:
            assert "running 3 jobs" in daemon.stdout.readline()

            def read_heartbeat():
                with project.open_forecaster() as forecaster:
                    return forecaster.snapshot.get_latest_heartbeat()

            wait_until(read_heartbeat)
            run_cli("run", "index")
            assert "index: started" in daemon.stdout.readline()
            assert "index: success after" in daemon.stdout.readline()
        finally:
            daemon.send_signal(signal.SIGTERM)
        assert daemon.wait(10) == 0 and read_heartbeat().stopped
