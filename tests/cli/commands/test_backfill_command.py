"""`backfill` with no daemon, and the options that select runs."""

from pathlib import Path

import pytest

from tests.support.commands import run_cli, run_cli_json, run_cli_lines, write_project
from tests.support.recording import wait_until

JOBS = """\
defaults: {command: 'echo "$PYSCHED_JOB $PYSCHED_RUN_DATE$PYSCHED_PARAM_MODE" >> starts'}
jobs:
  dump: {schedule: {dates: [2026-03-02T02:00, 2026-03-03T02:00, 2026-03-05T02:00]}, tags: [db]}
  index: {depends_on: dump}
  cron: {schedule: "0 2 * * *", external: true}
"""
DATES = "--from", "2026-03-01", "--to", "2026-03-04"


@pytest.fixture(autouse=True)
def project(temporary_cwd):
    return write_project(
        JOBS,
        "dump,2026-03-02T02:00,2026-03-02T02:01,success",
        "dump,2026-03-03T02:00,2026-03-03T02:01,failed",
        "cron,2026-03-03T02:00,2026-03-03T02:01,failed",
    )


def read_starts():
    return Path("starts").read_text().splitlines() if Path("starts").exists() else []


def test_wait_runs_each_date_with_its_followers():
    report = run_cli_json("backfill", "dump", *DATES, "--downstream", "--wait")
    assert (report["state"], report["succeeded"], report["total"]) == ("finished", 2, 2)
    assert read_starts() == [f"{job} 2026-03-0{day}" for day in "23" for job in ("dump", "index")]
    assert run_cli_lines("backfill", "dump")[0].startswith("dump: 2 of 2 done; finished")
    assert run_cli_json("backfill") == []


def test_status_lists_a_waiting_backfill_until_it_is_cancelled():
    run_cli("hold", "dump")
    assert run_cli_json("backfill", "dump", *DATES)["state"] == "waiting"
    assert "dump 0 of 2 done; waiting: dump is held" in run_cli_lines("status")
    assert run_cli_json("backfill", "dump", "--cancel")["state"] == "cancelled"
    assert "BACKFILL PROGRESS" not in run_cli_lines("status") and read_starts() == []


def test_dry_run_lists_the_firings_and_records_nothing():
    plan = run_cli_json("backfill", "dump", *DATES, "--only-failed", "--dry-run")
    assert [firing["run_date"] for firing in plan["firings"]] == ["2026-03-03"]
    assert "has had no backfill" in run_cli("backfill", "dump").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("backfill dmup --cancel", "did you mean 'dump'"),
        ("backfill dump --cancel", "has no backfill in progress"),
        ("backfill dump --from -7d", "needs both --from and --to"),
        ("backfill dump --from today --to -7d", "is before the first"),
        ("backfill dump --from 8000-01-01 --to 8000-01-02", "is in the future"),
        ("backfill dump --from -99999999999d --to today", "is not a date"),
        ("backfill cron --from -7d --to today", "is external"),
        ("run dump --param mode", "is not NAME=VALUE"),
        ("runs --tag bd", "unknown tag 'bd'"),
        ("logs dump --at 2026-03-04", "no recorded run on 2026-03-04"),
        ("logs dump --at 2026-03-03", "at Tue 3 Mar 2026 02:00:00 (UTC) has no log"),
        ("jobs -c a.yaml -c b.yaml", "may be given only once"),
    ],
)
def test_bad_input_exits_2(arguments, message):
    result = run_cli(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr


@pytest.mark.parametrize("job", ["dump", "index"])
def test_run_passes_params(job):
    assert run_cli("run", job, "--date", "2026-03-02", "--param", "mode==full").exit_code == 0
    wait_until(lambda: f"{job} 2026-03-02=full" in read_starts())
    assert "mode==full" in run_cli_lines("runs", "--job", job)[-1]


def test_runs_filters_by_state_and_tag():
    assert len(run_cli_json("runs", "--state", "failed")) == 2
    runs = run_cli_json("runs", "--state", "failed", "--tag", "db")
    assert [(run["job"], run["state"]) for run in runs] == [("dump", "failed")]
