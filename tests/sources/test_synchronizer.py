"""What the synchronizer stores, whatever the source."""

import threading
from contextlib import closing
from datetime import date

import pytest

from pyscheduler.config.sections import source_types
from pyscheduler.schedule.model.events import Event
from pyscheduler.sources import registry
from pyscheduler.sources.sync_loop import SyncLoop, compute_sync_delay
from pyscheduler.store.file_lock import FileLock
from pyscheduler.store.tables.runs import count_runs_in_progress
from pyscheduler.store.write_connection import open_for_writing
from tests.support.commands import run_cli, run_cli_json
from tests.support.file_source import FileScheduler
from tests.support.recording import read_rows, wait_until
from tests.support.timeline import TuiFixture, parse_test_time

NOW = parse_test_time("20 12:00")
START = parse_test_time("20 02:00")


@pytest.fixture
def unprefixed_settings(scheduler, monkeypatch):
    """The settings of a source that reads `scheduler` under the type `system`."""
    monkeypatch.setitem(source_types.SOURCE_TYPES, "system", source_types.SOURCE_TYPES["file"])
    monkeypatch.setitem(registry.SOURCE_CLASSES, "system", registry.SOURCE_CLASSES["file"])
    return scheduler.settings | {"type": "system"}


def test_later_report_replaces_any_column_of_a_run(scheduler, project):
    scheduler.set_job("dump")
    scheduler.report_run("dump", "failed", START, external_id="1", exit_code=3, attempt=1)
    project.sync_once(NOW)
    scheduler.report_run("dump", "running", START + 500, None, external_id="1", attempt=2)
    assert project.sync_once(NOW).changed_run_count == 1
    columns = "id, state, started_at, finished_at, exit_code, attempt"
    assert read_rows(project.store, columns) == [(1, "running", START + 500, None, None, 2)]
    with open_for_writing(project.store) as connection:
        assert count_runs_in_progress(connection) == 0  # it takes no `max_parallel` slot


def test_run_with_a_firing_is_dated_in_the_zone_of_its_job(scheduler, project):
    scheduler.set_job("dump", settings={"timezone": "America/Los_Angeles"})
    scheduler.report_run("dump", "success", START, scheduled_for=START)
    project.sync_once(NOW)
    assert read_rows(project.store, "run_date") == [(date(2026, 10, 19).isoformat(),)]


def test_run_that_ends_before_its_start_is_stored(scheduler, project):
    scheduler.report_run("dump", "success", START, -5)
    scheduler.report_run("dump", "unknown", START + 60, 0)
    scheduler.report_run("dump", "unknown", START + 120, None)
    project.sync_once(NOW)
    with project.workspace.open_forecaster(NOW) as forecaster:
        runs = forecaster.snapshot.get_runs("remote/dump", 0, NOW)
    assert [run.has_unknown_end for run in runs] == [False, False, True]


def test_run_that_is_wrapped_and_logged_is_one_run(scheduler, project, unprefixed_settings):
    project.write_config(unprefixed_settings)
    scheduler.set_job("dump")
    scheduler.report_run("dump", "running", START, None)
    scheduler.report_run("dump", "unknown", START - 86400)
    project.sync_once(NOW)
    TuiFixture(project.config_path.parent).insert_run("dump", START + 0.4, 1)
    scheduler.report_run("dump", "unknown", START)
    project.sync_once(NOW)
    assert project.read_states("dump") == ["unknown", "success"]


def test_unprefixed_source_cannot_take_the_name_of_our_job(scheduler, project, unprefixed_settings):
    project.write_config(unprefixed_settings, "jobs: {dump: {command: ./dump}}")
    scheduler.set_job("dump")
    scheduler.report_run("dump", "failed", START)
    (warning,) = project.sync_once(NOW).status.warnings
    assert "dump" in warning
    assert project.config.jobs["dump"].command == "./dump" and project.read_states("dump") == []


def test_imported_job_follows_the_schedule_of_its_source(scheduler, project, unprefixed_settings):
    jobs = 'jobs: {dump: {external: true, schedule: "0 1 * * *", deadline: "06:00"}}'
    project.write_config(unprefixed_settings, jobs)
    scheduler.set_job("dump", "0 3 * * *")
    project.sync_once(NOW)
    job = project.config.jobs["dump"]
    assert job.deadline and job.clock_schedule.first_after(NOW) == parse_test_time("21 03:00")


def test_local_hold_does_not_hide_the_firings_of_cron(scheduler, project, unprefixed_settings):
    project.write_config(unprefixed_settings)
    scheduler.set_job("dump")
    project.sync_once()
    assert run_cli("hold", "dump").exit_code == 0
    assert [entry["job"] for entry in run_cli_json("forecast", "--to", "+24h")] == ["dump"]


def test_stopped_timer_has_no_firings_to_miss(scheduler, project, unprefixed_settings):
    project.write_config(unprefixed_settings)
    scheduler.report_run("dump", "success", START)
    for hours, reason in ((0, None), (1, "inactive"), (24, "inactive"), (25, None)):
        scheduler.set_job("dump", hold_reason=reason)
        project.sync_once(now := NOW + 3600 * hours)
        assert project.get_problems(now) == []


def test_pause_at_the_source_is_one_hold(scheduler, project):
    for offset, reason in enumerate([None, "paused", "paused", None]):
        scheduler.set_job("dump", hold_reason=reason)
        project.sync_once(NOW + 30 * offset)
    events = read_rows(project.store, "kind, at, who", "events")
    assert events == [("hold", NOW, "remote"), ("release", NOW + 90, "remote")]


def test_reported_event_is_stored_once(scheduler, project):
    scheduler.update_state(events=[Event("hold", "dump", START, "ops\x1b[2J")])
    project.sync_once(NOW)
    project.sync_once(NOW)
    assert read_rows(project.store, "job, who", "events") == [("remote/dump", "ops")]


def test_remote_text_stays_text(scheduler, project):
    name = "../a'; DROP TABLE runs; --$(id)"
    scheduler.set_job(f"{name}\x1b[31m", settings={"command": "true", "external": False})
    scheduler.report_run(f"{name}\x1b[31m", "failed", START, reason="one\ntwo\x1b]0;title\x07")
    project.sync_once(NOW)
    job = project.config.jobs[f"remote/{name}"]
    assert (job.external, job.command) == (True, None)
    assert read_rows(project.store, "job, reason") == [(job.name, "one two")]


def test_password_reaches_neither_the_error_nor_the_store(scheduler, project, monkeypatch):
    monkeypatch.setenv("REMOTE_PASSWORD", "correct-horse")
    project.write_config(scheduler.settings | {"password_env": "REMOTE_PASSWORD"})
    scheduler.update_state(error="401 for viewer:{password}")
    assert project.sync_once(NOW).status.error == "401 for viewer:[redacted]"
    files = [path for path in project.store.parent.rglob("*") if path.is_file()]
    assert not any(b"correct-horse" in path.read_bytes() for path in files)


def test_malformed_reply_is_an_outage(scheduler, project):
    scheduler.path.write_text("<html>")
    assert project.sync_once(NOW).status.error.startswith("unexpected DecodeError")


def test_retries_back_off_to_a_limit():
    assert [compute_sync_delay(30, count) for count in range(7)] == [30, 30, 60, 120, 240, 300, 300]
    assert compute_sync_delay(3600, 5000) == 3600


def test_hanging_source_does_not_delay_another(scheduler, project, tmp_path):
    (hanging := FileScheduler(tmp_path / "hanging.json")).update_state(is_hanging=True)
    scheduler.set_job("dump")
    project.config_path.write_text(f"sources: {{a: {hanging.settings}, b: {scheduler.settings}}}")
    with closing(SyncLoop(project.store, print)) as loop:
        loop.set_config(project.config)
        wait_until(lambda: "b/dump" in project.config.jobs)
    hanging.update_state(is_hanging=False)


def test_loop_takes_over_when_the_other_syncer_stops(scheduler, project):
    scheduler.set_job("dump")
    project.write_config(scheduler.settings | {"interval": "1s"})
    (lock := FileLock(project.store, "remote.watch")).acquire(blocking=True)
    with closing(SyncLoop(project.store, print)) as loop:
        loop.set_config(project.config)
        assert not FileLock(project.store, "remote.watch").acquire(blocking=False)
        threading.Event().wait(0.2)
        assert not project.config.jobs
        lock.release()
        wait_until(lambda: project.config.jobs)
