"""`hold`, `release`, `ack` and `kill` on several jobs, and scheduled holds."""

import pytest

from tests.support.commands import run_cli, run_cli_json, run_cli_lines, write_project

JOBS = """\
defaults: {command: "true"}
jobs:
  db-dump: {schedule: "0 2 * * *", tags: [db]}
  db-vacuum: {schedule: "0 3 * * *", tags: [db]}
  report: {depends_on: db-dump, deadline: "06:00"}
"""
WINDOW = "--from", "tomorrow 01:00", "--for", "4h"


@pytest.fixture(autouse=True)
def project(temporary_cwd):
    return write_project(JOBS)


def read_holds():
    return [(hold["job"], hold["scheduled"]) for hold in run_cli_json("status")["holds"]]


def read_window_states():
    entries = run_cli_json("forecast", "--from", "tomorrow 01:00", "--to", "tomorrow 04:00")
    return {entry["job"]: entry["state"] for entry in entries}


def test_scheduled_hold_is_forecast_listed_and_cancelled():
    result = run_cli_json("hold", "--tag", "db", *WINDOW)
    assert [item["job"] for item in result["jobs"]] == ["db-dump", "db-vacuum"]
    [sentence] = result["broken_deadlines"]
    assert "report" in sentence and "db-dump" in sentence
    assert read_holds() == [("db-dump", True), ("db-vacuum", True)]
    assert read_window_states() == {}
    assert sentence in run_cli_lines("forecast", "--to", "tomorrow 04:00")
    assert run_cli_lines("release", "*")[0] == "the scheduled hold of db-dump is cancelled"
    assert read_holds() == [] and read_window_states()["db-dump"] == "expected"


def test_release_leaves_a_scheduled_hold_within_the_one_in_force():
    run_cli("hold", "db-dump", *WINDOW)
    run_cli("hold", "db-*")
    assert run_cli_lines("release", "db-dump")[0].endswith("its scheduled hold remains")
    assert read_holds() == [("db-vacuum", False), ("db-dump", True)]
    run_cli("hold", "db-dump", "--for", "1m")
    run_cli("release", "--scheduled", "--tag", "db")
    assert read_holds() == [("db-dump", False), ("db-vacuum", False)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("hold", "name a job"),
        ("hold db-dump repot", "did you mean 'report'"),
        ("hold web-*", "no job matches 'web-*'"),
        ("hold report --tag db", "and has the tag db"),
        ("hold report --from -1h", "which has passed"),
        ("hold report --from +2h --to +1h", "is not after the start"),
        ("kill --tag db", "db-vacuum is not running"),
        ("ack db-*", "none of the selected jobs has a problem"),
    ],
)
def test_rejected_selection_changes_nothing(arguments, message):
    result = run_cli(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr and read_holds() == []
