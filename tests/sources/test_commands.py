"""The commands that sync, read and act on a source."""

import subprocess
import time
from pathlib import Path

import pytest

from pyscheduler.runner.tick import run_tick
from pyscheduler.store.file_lock import FileLock
from tests.support.commands import run_cli, run_cli_json, run_cli_lines
from tests.support.recording import PYSCHED, read_rows, wait_until

FOLLOWER = "jobs: {publish: {command: 'true', depends_on: remote/dump}}"


def test_sync_reports_each_source_and_exits_1_if_one_failed(scheduler, project):
    scheduler.set_job("dump")
    scheduler.report_run("dump", "success", time.time() - 100)
    assert run_cli_lines("sync") == ["remote: 1 job, 1 new or changed run"]
    scheduler.update_state(error="connection refused")
    assert run_cli("sync", "--source-name", "remote").exit_code == 1
    (report,) = run_cli_json("sync")
    assert (report["ok"], report["error"], report["jobs"]) == (False, "connection refused", 1)
    assert "did you mean 'remote'" in run_cli("sync", "--source-name", "remot").stderr


def test_source_option_syncs_first_into_a_private_store(scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scheduler.set_job("dump")
    scheduler.report_run("dump", "failed", time.time() - 100)
    option = f"--source=file:{scheduler.path}"
    (job,) = run_cli_json("jobs", option)
    assert list(job) == [
        *("job", "source", "schedule", "state", "last_run", "last_success", "next_start")
    ]
    assert (job["job"], job["source"], job["state"]) == ("state/dump", "state", "failed")
    assert [problem["kind"] for problem in run_cli_json("status", option)["problems"]] == ["failed"]
    assert len(run_cli_json("runs", option)) == 1 and run_cli_json("forecast", option)
    (store,) = Path.home().rglob("runs.db")
    assert store.is_relative_to(Path.home() / ".cache") and store.stat().st_mode & 0o077 == 0


def test_logs_come_from_the_source_or_else_from_the_saved_tail(scheduler, project):
    scheduler.set_job("dump")
    scheduler.report_run("dump", "failed", time.time() - 100, output="a\nb\n", log_tail=b"b\n")
    project.sync_once()
    assert run_cli("logs", "remote/dump").stdout == "a\nb\n"
    for change in ({"logs": {}}, {"error": "connection refused"}):
        scheduler.update_state(**change)
        result = run_cli("logs", "remote/dump")
        assert result.stdout == "b\n" and "saved when the run was synced" in result.stderr


def test_daemon_starts_the_follower_of_a_synced_run(scheduler, project):
    project.write_config(scheduler.settings | {"interval": "1s"}, FOLLOWER)
    scheduler.set_job("dump", "manual")
    with subprocess.Popen([*PYSCHED, "daemon"], stdout=subprocess.DEVNULL) as daemon:
        try:
            wait_until(lambda: project.config.listing_versions, 60)
            wait_until(lambda: read_rows(project.store, table="sightings"), 60)
            scheduler.report_run("dump", "success", time.time(), 0.01)
            wait_until(lambda: ("publish", "success") in read_rows(project.store, "job, state"), 60)
        finally:
            daemon.kill()
    lock = FileLock(project.store, "remote.watch")
    wait_until(lambda: lock.acquire(blocking=False), 60)  # the syncing process has exited too
    lock.release()


def test_tick_starts_the_follower_of_what_it_syncs(scheduler, project):
    project.write_config(scheduler.settings, f"tick_every: 1m\n{FOLLOWER}")
    scheduler.set_job("dump", "manual")
    boundary = time.time() // 60 * 60
    run_tick(project.config, project.store, at=boundary - 600, clock=lambda: boundary - 600)
    scheduler.report_run("dump", "success", boundary - 20, 10)
    assert [run["job"] for run in run_cli_json("tick")["runs"]] == ["publish"]


@pytest.mark.parametrize(
    ("has_actions", "arguments", "answer", "expected_message"),
    [
        (False, ["run"], "y\n", "read-only"),
        (False, ["hold", "--yes"], "", "read-only"),
        (True, ["kill"], "y\n", "of type file, cannot kill"),
        (True, ["hold", "--for", "2h"], "y\n", "a pause has no expiry"),
        (True, ["release"], "y\n", "is not held"),
        (True, ["run"], "n\n", "cancelled"),
        (True, ["run"], "", "pass --yes"),
    ],
)
def test_refused_action_sends_nothing(
    scheduler, project, has_actions, arguments, answer, expected_message
):
    project.write_config(scheduler.settings | {"actions": has_actions})
    scheduler.set_job("dump")
    project.sync_once()
    result = run_cli(*arguments, "remote/dump", input=answer)
    assert result.exit_code == 2 and expected_message in result.stderr
    assert scheduler.read_state().performed_actions == []
    assert read_rows(project.store, table="events") == []


def test_confirmed_action_is_sent_and_recorded(scheduler, project):
    project.write_config(scheduler.settings | {"actions": True})
    scheduler.set_job("dump")
    project.sync_once()
    result = run_cli("mark", "remote/dump", "failed", "-m", "bad data", input="y\n")
    assert "On remote: mark the workflow dump failed? [y/N]" in result.stderr
    assert run_cli("hold", "remote/dump", "--yes").stdout == "sent hold\n"
    assert len(scheduler.read_state().performed_actions) == 2
    assert read_rows(project.store, "kind, note", "events") == [("mark", "bad data"), ("hold", "")]
    assert read_rows(project.store) == []
