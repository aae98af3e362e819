"""`status` is OK only if each due entry has a run, a skip, a hold or an acknowledgement."""

import os
import subprocess
import sys
from datetime import date
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import create_autospec

import pytest

from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.tables.job_definitions import insert_job_definitions
from pyscheduler.store.tables.runs import insert_run
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.workspace.workspace import Workspace
from tests.support.commands import run_cli, run_cli_json, write_project
from tests.support.nightly_chain import (
    CHAIN_CONFIG,
    SUCCESSFUL_RUN_ROWS,
    build_daily_run_rows,
    build_now_option,
    build_run_row,
    format_problems_at,
    get_problems_at,
    insert_operator_event,
    parse_local_time,
    write_chain_project,
)

EXTERNAL = "timezone: UTC\ndefaults: {external: true}\njobs:\n"
REGIONS = (
    "  a: {schedule: {clocks: [{cron: '0 1 * * *', params: {r: eu}}, "
    "{cron: '0 2 * * *', params: {r: us}}]}}\n"
)


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_kinds_at(time_text):
    return [(problem.kind, problem.severity) for problem in get_problems_at(time_text)]


def write_config(text, modified_at):
    Path("scheduler.yaml").write_text(text)
    os.utime("scheduler.yaml", (instant := parse_local_time(modified_at), instant))


def insert_runner_run(state, start, day=10, firing=None, **fields):
    started, scheduled_for = parse_local_time(start), firing and parse_local_time(firing)
    fields = {"attempt": 1, "source": "daemon", "scheduled_for": scheduled_for} | fields
    with open_for_writing(Workspace().store_path) as connection:
        run = Run("a", state, started, started + 10, run_date=date(2025, 6, day), **fields)
        insert_run(connection, run)


def format_note(time_text):
    return run_cli("status", "--since", "12h", *build_now_option(time_text)).stdout


def test_success_with_other_params_does_not_end_failure():
    rows = [build_run_row("a", "01:00", "01:05", "failed"), build_run_row("a", "02:00", "02:05")]
    write_project(EXTERNAL + REGIONS, *rows, "a,2025-06-11 01:00,2025-06-11 01:05,success")
    assert format_problems_at("03:00") == ["a r=eu failed at 01:05"]
    assert "recovered" not in format_note("03:00")
    assert get_problems_at("2025-06-11 01:06") == []
    assert "succeeded at 01:05" in format_note("2025-06-11 01:06")


def test_operator_run_without_params_does_not_end_failure_with_params():
    write_project("jobs:\n  a: {command: x, schedule: {cron: '0 1 1 1 *', params: {r: eu}}}")
    insert_runner_run("failed", "01:00", firing="01:00", params={"r": "eu"})
    insert_runner_run("success", "02:00", source="run")
    assert format_problems_at("03:00") == ["a r=eu failed at 01:00"]


def test_run_with_other_params_does_not_hide_missed_firing():
    rows = [*build_daily_run_rows("a", "01:00", "01:05"), build_run_row("a", "02:00", "02:05")]
    write_project(EXTERNAL + REGIONS, *rows)
    assert format_problems_at("03:00") == ["a r=eu missed its 01:00 start"]


@pytest.mark.parametrize("failure_day", [10, 20])
def test_backfill_does_not_end_failure_of_later_date(failure_day):
    write_project("jobs:\n  a: {command: x}")
    insert_runner_run("failed", "01:00", failure_day)
    for day in range(1, 10):
        insert_runner_run("success", f"02:0{day}", day)
    insert_runner_run("success", "04:00", failure_day)
    assert [get_kinds_at("03:00"), get_kinds_at("04:01")] == [[("failed", "critical")], []]


def test_pending_retry_does_not_end_earlier_failure():
    write_project("jobs:\n  a: {command: x, retries: {count: 1, delay: 1h}}")
    insert_runner_run("failed", "01:00", 9, retry_delay=3600)
    assert get_problems_at("01:30") == []
    insert_runner_run("failed", "02:00", 9, attempt=2)
    insert_runner_run("failed", "03:00", retry_delay=3600)
    assert format_problems_at("03:30") == ["a failed at 02:00"]


def test_failure_ends_with_its_job_or_clock():
    write_project(EXTERNAL + REGIONS)
    insert_runner_run("failed", "01:00", firing="01:00", params={"r": "eu"})
    assert len(get_problems_at("01:30")) == 1
    for old, new in (("r: eu", "r: asia"), ("{schedule", "{enabled: false, schedule")):
        write_config(EXTERNAL + REGIONS.replace(old, new).replace("0 1 ", "0 5 "), "01:20")
        assert get_problems_at("01:30") == []


def test_failure_with_one_off_params_ends_at_next_success():
    write_project("jobs:\n  a: {command: x}")
    insert_runner_run("failed", "01:00", params={"dry": True}, source="run")
    insert_runner_run("success", "02:00", 9)
    assert [len(get_problems_at(time_text)) for time_text in ("01:30", "02:01")] == [1, 0]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("external: true", [("no_data", "warning")]),
        ("command: x", [("silent", "critical")]),
        ("external: true, monitor: false", []),
        ("command: x, monitor: false", []),
        ("command: x, enabled: false", []),
    ],
)
@pytest.mark.parametrize("cron", ["0 1 * * *", "* * * * *"])
def test_known_job_is_problem_once_late(keys, expected, cron):
    config = f"timezone: UTC\njobs:\n  a: {{schedule: '{cron}', {keys}}}"
    write_project(config, build_run_row("other", "00:00", "00:01"))
    write_config(config, "00:59:30")
    assert get_kinds_at("01:01:59") == []
    assert get_kinds_at("01:02") == get_kinds_at("2025-07-10 12:00") == expected


def test_jobs_with_no_runner_are_one_problem():
    config = "jobs:\n" + "".join(f"  {n}: {{command: x, schedule: '0 1 * * *'}}\n" for n in "ab")
    write_project(config, build_run_row("other", "00:00", "00:01"))
    write_config(config, "00:30")
    assert format_problems_at("02:00") == [
        "no daemon or tick is starting jobs; the first was due at 01:00; delays a and b"
    ]


def test_exec_records_known_jobs_and_schedule_changes():
    def run_exec():
        subprocess.run([sys.executable, "-m", "pyscheduler", "exec", "c", "--", "true"], check=True)

    jobs = "  a: {schedule: '0 1 * * *'}\n  b: {schedule: '0 3 * * *'}\n"
    write_project(EXTERNAL + jobs, build_run_row("b", "03:00", "03:01"))
    write_config(EXTERNAL + jobs, "00:00")
    run_exec()
    write_config(EXTERNAL + jobs.replace("0 3", "0 9"), "12:00")  # b was never due at 09:00
    expected = ["a has never reported a run; the first was due at 01:00"]
    assert format_problems_at("13:00") == expected
    run_exec()
    write_config(EXTERNAL + jobs.replace("0 3", "0 9"), "2025-06-11 12:00")
    assert format_problems_at("13:00") == expected
    assert format_problems_at("2025-06-11 13:00")[0] == "b missed its 09:00 start"


@pytest.mark.parametrize("upstream", ["dump", "index"])
@pytest.mark.parametrize("action", ["held", "disabled"])
def test_deadline_stands_behind_suspended_upstream(upstream, action):
    config = CHAIN_CONFIG
    if upstream == "dump":  # a hold does not stop an external job's scheduler
        config = config.replace("external: true", "command: x")
    if action == "disabled":
        config = config.replace(f"{upstream}: {{", f"{upstream}: {{enabled: false, ")
    rows = [build_run_row("dump", "01:00", "02:00")] if upstream == "index" else []
    write_project(config, *SUCCESSFUL_RUN_ROWS, *rows)
    if action == "held":
        insert_operator_event("hold", upstream, "2025-06-09 12:00")
    for time_text, state in (("00:30", "at_risk"), ("03:20", "will_miss"), ("04:00", "breached")):
        [problem] = get_problems_at(time_text)
        assert (problem.root_job, problem.cause.kind, problem.kind) == (upstream, action, state)
    insert_operator_event("hold", "report", "00:00")
    assert get_problems_at("04:00") == []


def test_status_lists_every_hold():
    write_chain_project()
    insert_operator_event("hold", "report", "00:10", note="audit")
    text = run_cli("status", *build_now_option("00:30")).stdout
    assert "report 00:10 by ops, until released: audit" in " ".join(text.split())
    [hold] = run_cli_json("status", *build_now_option("00:30"))["holds"]
    assert (hold["job"], hold["until"], hold["note"]) == ("report", None, "audit")


def test_acknowledged_overrun_returns_when_deadline_will_be_missed():
    write_chain_project(build_run_row("dump", "01:00"))
    assert get_kinds_at("02:32") == [("overrunning", "warning")]
    insert_operator_event("ack", "dump", "02:32")
    assert [get_kinds_at("02:33"), get_kinds_at("03:00")] == [[], [("overrunning", "critical")]]


def test_acknowledged_late_start_returns_when_missed():
    write_project(
        EXTERNAL + "  a: {schedule: '0 1 * * *'}", *build_daily_run_rows("a", "01:00", "01:05")
    )
    insert_operator_event("ack", "a", "01:10")
    assert [get_kinds_at("02:00"), get_kinds_at("02:03")] == [[], [("missed", "critical")]]


@pytest.mark.parametrize("state", ["failed", None])
def test_ack_covers_repeats_for_one_day(state):
    starts = [f"2025-06-{day} {hour:02}:00" for day in (10, 11) for hour in range(24)]
    rows = [build_run_row("a", start, start, state) for start in starts] if state else []
    write_project(
        EXTERNAL + "  a: {schedule: '0 * * * *'}",
        *build_daily_run_rows("a", "23:00", "23:01"),
        *rows,
    )
    insert_operator_event("ack", "a", "03:30")
    times = "03:29", "03:31", "09:10", "2025-06-11 02:30", "2025-06-11 03:31"
    assert [len(get_problems_at(time_text)) for time_text in times] == [1, 0, 0, 0, 1]


def test_ack_does_not_cover_overlapping_run_that_fails_later():
    rows = [
        build_run_row("a", *times, "failed") for times in (("01:00", "04:00"), ("02:00", "02:05"))
    ]
    write_project(EXTERNAL + "  a: {}", *rows)
    insert_operator_event("ack", "a", "03:00")
    assert format_problems_at("04:01") == ["a failed at 04:00"]


def test_failure_after_recovery_is_not_acknowledged():
    states = {"01:00": "failed", "02:00": "success", "03:00": "failed"}
    rows = [build_run_row("a", start, start, state) for start, state in states.items()]
    write_project(EXTERNAL + "  a: {schedule: '0 * * * *'}", *rows)
    insert_operator_event("ack", "a", "01:10")
    assert get_kinds_at("03:01") == [("failed", "critical")]


def test_run_that_displaces_firings_overruns_without_history():
    write_project("jobs:\n  a: {command: x, schedule: '* * * * *'}", build_run_row("a", "01:00"))
    assert [get_kinds_at(time_text) for time_text in ("01:02:59", "01:03:01", "02:00:01")] == [
        [],
        [("overrunning", "warning")],
        [("overrunning", "critical")],
    ]
    insert_operator_event("ack", "a", "02:10")
    assert [len(get_problems_at(f"2025-06-11 {time}")) for time in ("02:00", "02:11")] == [0, 1]


def test_run_known_to_outlast_three_firings_does_not_overrun():
    rows = [*build_daily_run_rows("a", "01:00", "01:10"), build_run_row("a", "01:00")]
    write_project("jobs:\n  a: {command: x, schedule: '* * * * *'}", *rows)
    assert get_problems_at("01:12") == []


def test_overrun_is_critical_after_one_day_or_external_timeout():
    rows = [*build_daily_run_rows("a", "01:00", "01:10"), build_run_row("a", "01:00")]
    write_project(EXTERNAL + "  a: {}\n  b: {timeout: 2h}", *rows, build_run_row("b", "01:00"))
    assert get_kinds_at("02:59") == [("overrunning", "warning")]
    assert format_problems_at("03:01")[0] == "b is overrunning: running 2h1m, past its 2h timeout"
    assert get_kinds_at("2025-06-11 01:01") == [("overrunning", "critical")] * 2


def test_job_that_waits_one_day_for_slot_is_late():
    workspace = write_project(
        "max_parallel: 1\njobs:\n  a: {command: x}\n  b: {command: x, schedule: '0 * * * *'}"
    )
    with open_for_writing(workspace.store_path) as connection:
        started = parse_local_time("00:30")
        insert_run(
            connection,
            Run("a", "running", started, run_date=date(2025, 6, 10), attempt=1, source="run"),
        )
        insert_job_definitions(connection, [("b", started, "")])
    assert get_problems_at("2025-06-11 00:59") == []
    assert format_problems_at("2025-06-11 01:01") == [
        "b has been waiting for a slot since Tue 01:00"
    ]


def test_handover_reads_each_failure_few_times(monkeypatch):
    starts = [f"{hour:02}:{minute:02}" for hour in range(5) for minute in range(60)]
    write_project(EXTERNAL + "  a: {}", *(build_run_row("a", at, at, "failed") for at in starts))
    build_run = create_autospec(StoreSnapshot._build_run, side_effect=StoreSnapshot._build_run)
    monkeypatch.setattr(StoreSnapshot, "_build_run", build_run)
    assert "a failed at 04:59" in format_note("05:00")
    assert build_run.call_count < 4 * len(starts)


def test_dead_daemon_is_silent_until_two_consecutive_ticks():
    workspace = write_project("jobs:\n  a: {command: x, schedule: '0 0 1 1 *'}")

    def write_runner_heartbeat(kind, time_text, interval):
        with open_for_writing(workspace.store_path) as connection:
            write_heartbeat(connection, kind, at := parse_local_time(time_text), at + interval)

    write_runner_heartbeat("daemon", "00:10", 30)
    for time_text in ("01:00", "01:01"):
        write_runner_heartbeat("tick", time_text, 3600)
    assert "the daemon" in format_problems_at("01:30")[0]
    write_runner_heartbeat("tick", "02:00", 3600)
    assert get_problems_at("02:01") == []
    write_runner_heartbeat("daemon", "09:00", 30)
    assert [len(get_problems_at(time_text)) for time_text in ("08:59", "09:01")] == [1, 0]


@pytest.mark.parametrize("rerun_start", ["01:50", "03:00"])  # within and after the match window
def test_missed_deadline_is_attributed_to_rerun_upstream(rerun_start):
    hour = int(rerun_start[:2]) + 1
    end = f"0{hour}:{rerun_start[3:]}"
    write_project(
        CHAIN_CONFIG.replace("03:30", "03:00"),
        *SUCCESSFUL_RUN_ROWS,
        build_run_row("dump", "01:00", "01:45", "killed"),
        build_run_row("dump", rerun_start, end),
        build_run_row("index", end, f"0{hour + 1}:00" if hour == 2 else "04:10"),
        build_run_row("report", *(("03:00", "03:30") if hour == 2 else ("04:10", "04:40"))),
    )
    assert f"after dump (was killed at 01:45 and was rerun at {rerun_start})" in format_note(
        "06:00"
    )


@pytest.mark.parametrize(("previous", "last_day"), [("06-09", "06-17"), ("05-31", "06-30")])
def test_job_in_no_config_stops_alarming(previous, last_day):
    rows = [f"old,2025-{previous} 01:00,2025-{previous} 01:00,success"]
    write_project(EXTERNAL + "  a: {}", *rows, build_run_row("old", "01:00", "01:05", "failed"))
    counts = [len(get_problems_at(f"2025-{last_day} {time}")) for time in ("01:00", "01:10")]
    assert counts == [1, 0]


def test_imported_running_row_is_lost_once_later_run_is_recorded():
    rows = [*build_daily_run_rows("a", "01:00", "01:05"), build_run_row("a", "01:00")]
    write_project(EXTERNAL + "  a: {}", *rows, build_run_row("a", "05:00", "05:05"))
    assert [get_kinds_at("04:00"), get_kinds_at("05:06")] == [[("overrunning", "warning")], []]
    runs = run_cli_json("runs", "--from", "2025-06-10", *build_now_option("06:00"))
    assert sorted(run["state"] for run in runs) == ["lost", "success"]


def test_calendar_is_problem_ninety_days_before_its_data_ends(monkeypatch):
    from holidays.countries.iceland import Iceland

    monkeypatch.setattr(Iceland, "end_year", 2061)
    config = (
        "calendars: {is: {holidays: IS}}\ndefaults: {command: x, calendar: is}\njobs:\n"
        "  a: {schedule: {dates: [2070-01-06]}}\n  b: {schedule: {dates: [2070-01-07]}}"
    )
    write_project(config, build_run_row("a", "01:00", "01:05"))
    assert get_problems_at("2061-10-02 23:00") == []
    assert format_problems_at("2061-10-03 01:00") == [
        "calendar is: the holiday data of IS ends with 2061 (upgrade the holidays package); "
        "affects a and b"
    ]
    assert "IS ended with 2061" in run_cli("validate", "--now", "2063-01-01").output


def test_disk_with_under_one_day_of_space_is_problem(monkeypatch):
    rows = [*build_daily_run_rows("a", "01:00", "01:05"), build_run_row("a", "01:00", "01:05")]
    workspace = write_project(EXTERNAL + "  a: {}", *rows)
    log_path = Path(f"{workspace.store_path}-logs/2025-06-10/010000-a.log")
    log_path.parent.mkdir(parents=True)
    log_path.write_bytes(os.urandom(2**21))
    for free_mebibytes, expected in ((3, []), (1, [("disk_space", "warning")])):
        usage = SimpleNamespace(f_bavail=free_mebibytes, f_frsize=2**20, f_blocks=100)
        monkeypatch.setattr(os, "statvfs", lambda _, usage=usage: usage)
        assert get_kinds_at("02:00") == expected


@pytest.mark.parametrize("options", [(), ("--since", "12h"), ("--no-such-option",)])
def test_error_prints_unknown_on_stdout(options):
    Path("scheduler.yaml").write_text("jobs: [")
    result = run_cli("status", *options)
    assert (result.exit_code, result.stdout[:9], result.stdout.count("\n")) == (3, "UNKNOWN: ", 1)
    assert run_cli_json("status", *options)["status"] == "unknown"
