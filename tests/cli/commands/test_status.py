import json
from pathlib import Path

import pytest

from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli, run_cli_in_terminal, run_cli_json, run_cli_lines
from tests.support.nightly_chain import (
    build_daily_run_rows,
    build_now_option,
    build_run_row,
    insert_operator_event,
    parse_local_time,
    write_chain_project,
)

MANAGED_JOB = '  own: {schedule: "0 1 * * *", external: false, command: "true"}\n'
SUMMARY_AT_0300 = "report will miss 03:30: ends 03:52, waiting on dump (running 2h, usually 1h)"


def test_first_line_names_job_deadline_finish_and_cause():
    write_chain_project(build_run_row("dump", "01:00"))
    assert run_cli("status", *build_now_option("03:00")).exit_code == 2
    assert run_cli_lines("status", *build_now_option("03:00")) == [
        f"CRITICAL: {SUMMARY_AT_0300}",
        "dump is overrunning: running 2h, usually 1h; delays index and report",
        "1 problem, 3 jobs, 1 running at Tue 10 Jun 2025 03:00 (Europe/Berlin)",
        "",
        "RUNNING FOR NOTES",
        "dump 2h overrunning: usually 1h",
        "",
        "NEXT START NOTES",
        "index ~03:12 after dump",
        "report ~03:22 after index",
        "dump Wed 01:00",
    ]


def test_json():
    write_chain_project(build_run_row("dump", "01:00"))
    status = run_cli_json("status", *build_now_option("03:00"))
    assert (status["status"], status["now"]) == ("critical", "2025-06-10T01:00:00Z")
    deadline = {"job": "report", "deadline": "2025-06-10T01:30:00Z", "state": "will_miss"}
    deadline["miss_probability"] = 0.98
    assert status["problems"] == [
        {
            "job": "dump",
            "kind": "overrunning",
            "cause": "dump is overrunning: running 2h, usually 1h",
            "affects": ["index", "report"],
            "severity": "critical",
            "summary": SUMMARY_AT_0300,
            "deadlines": [deadline | {"expected_finish": "2025-06-10T01:52:00Z"}],
            "act_by": "2025-06-09T23:50:00Z",
        }
    ]
    [dump] = status["running"]
    assert (dump["expected_finish"], dump["overrunning"]) == ("2025-06-10T01:12:00Z", True)
    assert status["upcoming"][:2] == run_cli_json("forecast", *build_now_option("03:00"))[:2]


@pytest.mark.parametrize(
    ("clock", "code", "first_line"),
    [
        ("00:30", 0, "OK: no problems"),
        ("01:10", 1, "WARNING: dump is late, scheduled 01:00; delays index and report"),
        ("02:05", 2, "CRITICAL: report will miss 03:30: ends 03:45 at best, blocked by dump"),
    ],
)
def test_exit_status_follows_monitoring_convention(clock, code, first_line):
    write_chain_project()
    assert run_cli("status", *build_now_option(clock)).stdout.startswith(first_line)
    for extra_args in ([], ["--json"], ["--since", "1h"]):
        assert run_cli("status", *build_now_option(clock), *extra_args).exit_code == code


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["--store", "elsewhere.db"], "UNKNOWN: no runs have been recorded in"),
        (["--store", "scheduler.yaml"], "scheduler.yaml"),
        (["-c", "absent.yaml"], "cannot be read"),
        (["--now", "soon"], "'soon' is not a time"),
        (["--since", "+1h"], "in the future"),
        (["--sinse", "1h"], "No such option"),
    ],
)
def test_errors_exit_with_unknown_status(args, expected_message):
    write_chain_project()
    result = run_cli("status", *args)
    assert result.exit_code == 3 and expected_message in result.output
    assert not Path("elsewhere.db").exists()


def test_help_exits_0():
    assert run_cli("status", "--help").exit_code == 0


def test_many_problems_fit_one_screen_and_all_lists_them():
    failed_runs = [build_run_row(f"job{n}", "01:00", "01:01", "failed") for n in range(30)]
    active_runs = [build_run_row(f"busy{n}", "02:00") for n in range(30)]
    write_chain_project(build_run_row("dump", "01:00"), *failed_runs, *active_runs)
    screen, _ = run_cli_in_terminal(
        "status", *build_now_option("03:00"), cols=80, rows=24, until="Wed 01:00"
    )
    assert screen[0].startswith("CRITICAL: report will miss") and not screen[-1]
    assert "and 25 more; --all lists them" in screen
    full_output = run_cli("status", *build_now_option("03:00"), "--all").stdout
    assert full_output.count(" failed at ") == full_output.count("busy") == 30


def test_handover_note():
    extra_jobs = """\
  sync: {schedule: "0 2 * * *"}
  mail: {schedule: "0 2 * * *"}
  vacuum: {schedule: "0 12 * * *"}
  ledger: {schedule: "0 2 * * *", deadline: 20m}
"""
    write_chain_project(
        build_run_row("dump", "01:00"),
        build_run_row("sync", "02:00", "02:01", "failed", 3),
        build_run_row("sync", "02:20", "02:21"),
        build_run_row("mail", "02:00", "02:01", "failed", 1),
        *build_daily_run_rows("ledger", "02:00", "02:05"),
        build_run_row("ledger", "02:00", "02:25"),
        extra_jobs=extra_jobs,
    )
    insert_operator_event("ack", "mail", "02:30", note="the relay is down")
    insert_operator_event("hold", "vacuum", "02:40", note="disk swap\x1b[2J")
    note = run_cli("status", "--since", "12h", *build_now_option("03:00")).stdout
    assert note.splitlines() == [
        "Handover: Mon 9 Jun 15:00 to Tue 10 Jun 03:00 (Europe/Berlin)",
        "",
        "Open problems",
        "- dump is overrunning: running 2h, usually 1h; delays index and report",
        "",
        "Acknowledged",
        "- mail failed at 02:01, exit 1. Acknowledged by ops at 02:30: the relay is down",
        "",
        "On hold",
        "- vacuum, held by ops since 02:40 until released: disk swap",
        "",
        "Failed and recovered",
        "- sync failed at 02:01, exit 3; succeeded at 02:21",
        "",
        "Deadlines missed",
        "- ledger missed 02:20: ended 02:25 (took 25m, usually 5m)",
        "",
        "Operator actions",
        "- 02:30 ops acknowledged mail: the relay is down",
        "- 02:40 ops held vacuum: disk swap",
        "",
        "Upcoming deadlines",
        f"- {SUMMARY_AT_0300}",
        "- ledger is on track for Wed 02:20: ends ~Wed 02:05",
    ]
    as_json = run_cli(
        "status", "--since", "yesterday 15:00", "--json", *build_now_option("03:00")
    ).stdout
    assert json.loads(as_json)["note"] == note


def write_daemon_heartbeats(*intervals):
    with open_for_writing(Workspace().store_path) as connection:
        for index, (start, end, stopped) in enumerate(intervals):
            for now in range(round(parse_local_time(start)), round(parse_local_time(end)) + 1, 15):
                write_heartbeat(connection, "daemon", now, now + 15, str(index), stopped=False)
            write_heartbeat(connection, "daemon", now, now + 15, str(index), stopped=stopped)


def test_past_outage_appears_in_note_and_explains_late_start():
    write_chain_project(build_run_row("own", "01:20", "01:21"), extra_jobs=MANAGED_JOB)
    write_daemon_heartbeats(
        ("00:50", "00:55", False), ("01:20", "01:40", False), ("01:25", "01:30", True)
    )
    note = run_cli("status", "--since", "12h", *build_now_option("01:35")).stdout
    assert "\nRunner outages\n- from 00:55 to 01:20\n\n" in note
    assert (
        "Runner outages"
        not in run_cli("status", "--since", "10m", *build_now_option("01:35")).stdout
    )
    assert (
        "No runner was active from 00:55 to 01:20."
        in run_cli("why", "own", *build_now_option("01:35")).stdout
    )


def test_stopped_daemon_is_reported_immediately():
    write_chain_project(extra_jobs=MANAGED_JOB)
    write_daemon_heartbeats(("00:30", "00:40", True))
    assert "the daemon was stopped at 00:40" in run_cli_lines(
        "status", *build_now_option("00:40:05")
    )


def test_note_counts_skips_and_does_not_count_mark_as_failure():
    runs = [("01:00", "01:05", "failed"), ("01:06", "01:06", "failed"), ("01:10", "01:12")]
    skips = [build_run_row("index", clock, clock, "skipped") for clock in ("01:01", "01:07")]
    write_chain_project(*(build_run_row("dump", *run) for run in runs), *skips)
    with open_for_writing(Workspace().store_path) as connection:
        connection.execute(
            "UPDATE runs SET source = 'mark' WHERE started_at = ?", [parse_local_time("01:06")]
        )
    note = run_cli("status", "--since", "1h", *build_now_option("01:13")).stdout
    assert "- dump failed at 01:05; succeeded at 01:12\n" in note
    assert "Skipped\n- index, 2 runs, 01:01 to 01:07\n" in note


def test_all_lists_every_next_start():
    write_chain_project(extra_jobs=MANAGED_JOB)
    lines = run_cli_lines("status", "--all", *build_now_option("00:30"))
    assert len(lines[lines.index("NEXT START NOTES") + 1 :]) == 4
