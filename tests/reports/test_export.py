import json
import time

import pytest

from pyscheduler.config import load_config
from pyscheduler.config.synced_jobs import build_external_job
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from tests.support.commands import run_cli, write_project

CONFIG = """\
timezone: Europe/Berlin
tick_every: 15m
calendars: {work: {days: [mon, sat], holidays: DE-BY, except: 2027-03-06}}
defaults: {command: "backup --password hunter2", env: {KEY: hunter2}, grace: 7m}
jobs:
  dump:
    schedule: {every: 10m, hours: 9-17, params: {shard: 1, code: "007", label: "1", full: true}}
    calendar: work
  index: {depends_on: {job: dump, on: done}, deadline: "06:00", timezone: Asia/Tokyo}
"""


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def read_page(cursor=""):
    return json.loads(run_cli("export", "--cursor", cursor).stdout)


def test_exported_jobs_have_the_same_forecast_and_no_secret():
    write_project(CONFIG)
    assert "hunter2" not in run_cli("export").stdout
    jobs, issues = load_config("scheduler.yaml").jobs, []
    for exported_job in read_page()["jobs"]:
        job = build_external_job(exported_job["name"], exported_job["settings"], UTC_ZONE, issues)
        for field in ("schedule", "zone", "depends_on", "deadline", "grace"):
            assert getattr(job, field) == getattr(
                jobs.pop(job.name) if field == "grace" else jobs[job.name], field
            )
    assert (jobs, issues) == ({}, [])


def test_pages_go_from_newest_to_oldest_then_give_only_changes(monkeypatch):
    monkeypatch.setattr("pyscheduler.reports.export.PAGE_RUN_COUNT", 2)
    runs = [f"dump,2026-03-0{day} 01:00,2026-03-0{day} 02:00,success" for day in range(1, 6)]
    write_project(CONFIG, *runs)
    page, days = {"cursor": "", "has_more": True}, []
    while page["has_more"]:
        page = read_page(page["cursor"])
        days += [time.gmtime(run["started"]).tm_mday for run in page["runs"]]
    assert days == [5, 4, 3, 2, 1]
    run_cli("hold", "dump")
    page = read_page(page["cursor"])
    assert (page["runs"], [event["kind"] for event in page["events"]]) == ([], ["hold"])
    assert read_page(page["cursor"])["events"] == []


def test_replaced_store_is_exported_from_the_start():
    workspace = write_project(CONFIG, "dump,2026-03-01 01:00,2026-03-01 02:00,success")
    cursor = read_page()["cursor"]
    for path in workspace.store_path.parent.glob("runs.db*"):
        path.unlink() if path.is_file() else None
    write_project(CONFIG, "dump,2026-03-02 01:00,2026-03-02 02:00,failed")
    assert [run["state"] for run in read_page(cursor)["runs"]] == ["failed"]


def test_unknown_format_is_refused():
    result = run_cli("export", "--format", "2")
    assert (result.exit_code, "exports format 1, not 2" in result.stderr) == (2, True)
