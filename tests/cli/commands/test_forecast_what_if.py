import pytest

from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli, run_cli_json, run_cli_lines
from tests.support.nightly_chain import build_now_option, build_run_row, write_chain_project


def test_forecast_marks_deadline_not_on_track():
    write_chain_project(build_run_row("dump", "01:00"))
    assert run_cli_lines("forecast", "--job", "report", *build_now_option("03:00"))[3:] == [
        "2025-06-10 ~03:22 report 30m after index; will miss 03:30 (>95% risk)",
        "2025-06-11 ~02:10 report 30m after index",
    ]


def test_slip_shows_changes_and_missed_deadlines_without_writing():
    write_chain_project(extra_jobs="  other: {schedule: '0 2 * * *'}\n")
    before = Workspace().store_path.read_bytes()
    assert run_cli_lines("forecast", "--slip", "dump=1h", *build_now_option("00:00")) == [
        "If dump ends 1h later (Europe/Berlin)",
        "",
        "JOB START END SHIFT NOTES",
        "dump 01:00 ~03:00 +1h",
        "index ~03:00 ~03:10 +1h was ~02:00",
        "report ~03:10 ~03:40 +1h was ~02:10; will miss 03:30",
        "",
        "1 deadline affected",
        "report will miss 03:30: ends 03:40, waiting on dump (would take 2h, usually 1h)",
    ]
    assert Workspace().store_path.read_bytes() == before


def test_slip_within_slack_misses_no_deadline():
    write_chain_project()
    assert run_cli_lines(
        "forecast", "--slip", "dump=40m", "--job", "report", *build_now_option("00:00")
    )[3:] == [
        "report ~02:50 ~03:20 +40m was ~02:10; still meets 03:30",
        "",
        "No deadlines are affected.",
    ]


def test_slip_reports_already_missed_deadline_as_worse():
    write_chain_project(build_run_row("dump", "01:00"))
    assert (
        "ends 04:02"
        in run_cli_lines("forecast", "--slip", "index=10m", *build_now_option("03:00"))[-1]
    )


def test_json_lists_all_entries_and_only_current_run_slips():
    write_chain_project(build_run_row("dump", "01:00"))
    slips = ("--slip", "dump=30m", "--slip", "index=25m")
    entries = run_cli_json("forecast", *slips, *build_now_option("01:30"))
    assert [(e["job"], e["expected_start"][8:16], e["moved_by"]) for e in entries] == [
        ("index", "10T00:30", 1800),
        ("report", "10T01:05", 3300),
        ("dump", "10T23:00", 0),
        ("index", "11T00:00", 0),
        ("report", "11T00:10", 0),
    ]
    report = entries[1]
    assert (report["deadline_state_before"], report["deadline_state"]) == ("on_track", "will_miss")


@pytest.mark.parametrize("clock", ["00:00", "01:30"])
def test_failure_blocks_success_followers_and_starts_failure_followers(clock):
    extra_jobs = "  undo: {depends_on: {job: dump, on: failure}}\n"
    write_chain_project(build_run_row("dump", "01:00"), extra_jobs=extra_jobs)
    assert sorted(run_cli_lines("forecast", "--fail", "dump", *build_now_option(clock))[3:7]) == [
        "dump 01:00 ~02:00 fails",
        "index - - blocked by dump",
        "report - - blocked by dump; will miss 03:30",
        "undo ~02:00 ~02:00 now runs",
    ]
    [index, *_] = run_cli_json(
        "forecast", "--fail", "dump", "--job", "index", *build_now_option(clock)
    )
    assert (index["state"], index["waiting_on"]) == ("blocked", ["dump"])


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["--slip", "dump"], "must be JOB=DURATION, such as dump=40m"),
        (["--slip", "dump=40"], "'40' is not a duration"),
        (["--slip", "dunp=4m"], "did you mean 'dump'?"),
        (["--fail", "gate"], "gate is not running and has no upcoming run"),
    ],
)
def test_invalid_arguments_exit_2(args, expected_message):
    write_chain_project(extra_jobs="  gate: {}\n")
    result = run_cli("forecast", *args)
    assert (result.exit_code, result.stdout) == (2, "") and expected_message in result.stderr
