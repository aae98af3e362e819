"""Faults reported by users of other schedulers. Clock faults are tested with the clocks."""

import os
import signal
import subprocess
import time
from datetime import UTC, datetime, timedelta

import pytest

from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.system.processes import have_processes_exited
from tests.support.commands import run_cli_json, write_project
from tests.support.nightly_chain import (
    build_daily_run_rows,
    build_now_option,
    build_run_row,
    format_problems_at,
    get_problems_at,
    insert_operator_event,
    parse_local_time,
)
from tests.support.recording import build_exec_command, read_rows, run_wrapped_script, wait_until

EXTERNAL_CONFIG_HEADER = "defaults: {external: true}\njobs:\n"


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_timer_in_dst_gap_is_not_missed():
    job = "  timer: {schedule: {on_calendar: '02:00'}, timezone: America/New_York}"
    write_project(EXTERNAL_CONFIG_HEADER + job, "timer,2026-03-07 07:00,2026-03-07 07:05,success")
    assert [get_problems_at(f"2026-03-08 {hour:02}:10") for hour in range(24)] == [[]] * 24
    assert [problem.kind for problem in get_problems_at("2026-03-09 07:10")] == ["missed"]


def test_three_day_hold_of_minutely_job_is_one_interval_without_problems():
    workspace = write_project(
        EXTERNAL_CONFIG_HEADER + "  a: {schedule: '* * * * *'}",
        build_run_row("a", "00:00", "00:00"),
    )
    insert_operator_event("hold", "a", "00:00:30")
    insert_operator_event("release", "a", end := "2025-06-13 00:00:30")
    for time_text in ("00:10", "2025-06-12 12:00", end, "2025-06-13 00:01:10"):
        assert get_problems_at(time_text) == []
    with open_monitor(workspace, parse_local_time(end)) as monitor:
        [hold] = monitor.forecaster.snapshot.get_holds("a")
    assert hold.end - hold.start == 72 * 3600
    entries = run_cli_json("forecast", *build_now_option(end), "--from", "-3d", "--to", "+1m")
    # Cron does not know of the hold, so the latest firings may yet report a run.
    assert [(entry["expected_start"], entry["state"]) for entry in entries] == [
        ("2025-06-12T23:59:00Z", "due"),
        ("2025-06-13T00:00:00Z", "due"),
        ("2025-06-13T00:01:00Z", "expected"),
    ]


def test_next_start_is_forecast_after_long_hold_expires():
    workspace = write_project(
        EXTERNAL_CONFIG_HEADER + "  a: {schedule: '* * * * *', external: false, command: x}",
        build_run_row("a", "00:00", "00:00"),
    )
    insert_operator_event(
        "hold", "a", "00:00:30", until=(end := parse_local_time("2025-06-13 00:00"))
    )
    with open_monitor(workspace, parse_local_time("01:00")) as monitor:
        status = monitor.get_status("a")
        assert (status.condition, status.next_entry.start) == ("held", end)


@pytest.mark.parametrize(("until", "days"), [(None, [10]), ("2025-06-12 12:00", [10, 14, 15])])
def test_hold_does_not_release_all_followers_of_earlier_run_dates(until, days):
    jobs = "  a: {schedule: '0 1 * * *', external: false, command: x}\n"
    jobs += "  b: {depends_on: {job: a, run_date: -1}}\n"
    jobs += "  c: {depends_on: {job: b, run_date: -1}}"
    write_project(EXTERNAL_CONFIG_HEADER + jobs, *build_daily_run_rows("a", "01:00", "02:00"))
    insert_operator_event("hold", "a", "00:10", until=until and parse_local_time(until))
    entries = run_cli_json(
        "forecast", "--job", "b", "--from", "-1d", "--to", "+5d", *build_now_option("00:30")
    )
    assert [entry["run_date"] for entry in entries] == [f"2025-06-{day}" for day in days]
    entries = run_cli_json("forecast", "--job", "c", "--from", "-1d", *build_now_option("00:30"))
    assert len(entries) <= 2


def test_run_is_lost_when_wrapper_and_command_are_killed():
    workspace = write_project(EXTERNAL_CONFIG_HEADER + "  job: {}")
    store_path = workspace.store_path
    script = ("sh", "-c", "echo $$; exec sleep 60")
    with subprocess.Popen(
        build_exec_command(store_path, *script), stdout=subprocess.PIPE
    ) as wrapper:
        command_pid = int(wrapper.stdout.readline())
        [run] = wait_until(lambda: read_rows(store_path))
        wrapper.kill()
        os.kill(command_pid, signal.SIGKILL)
    wait_until(lambda: have_processes_exited(run["host"], run["processes"]))
    finishes = set()
    for offset_seconds in (1, 3600):
        with open_monitor(workspace, time.time() + offset_seconds) as monitor:
            assert [problem.kind for problem in monitor.get_problems()] == ["lost"]
            assert not monitor.forecaster.snapshot.get_recent_durations("job")
            finishes.add(monitor.get_status("job").last_run.finished)
    assert len(finishes) == 1
    run_wrapped_script(store_path, "true")
    assert run_cli_json("status")["status"] == "ok"


def test_grace_applies_to_start_time_not_duration():
    config = EXTERNAL_CONFIG_HEADER + "  a: {schedule: '0 5 * * *', grace: 10m}"
    write_project(config, *build_daily_run_rows("a", "05:00", "11:00"))
    assert [format_problems_at(time_text) for time_text in ("05:09", "05:10")] == [
        [],
        ["a is late, scheduled 05:00"],
    ]
    write_project(config, build_run_row("a", "05:00"))
    assert get_problems_at("10:00") == []


def test_overrunning_upstream_delays_follower_past_its_deadline():
    jobs = "  a: {schedule: '0 1 * * *'}\n  b: {depends_on: a, deadline: '03:30'}"
    runs = (
        *build_daily_run_rows("a", "01:00", "02:00"),
        *build_daily_run_rows("b", "02:00", "02:45"),
        build_run_row("a", "01:00"),
    )
    write_project(EXTERNAL_CONFIG_HEADER + jobs, *runs)
    entry, *_ = run_cli_json("forecast", *build_now_option("03:00"))
    assert (entry["job"], entry["via"], entry["deadline_state"]) == ("b", "a", "will_miss")
    now = datetime(2025, 6, 10, 3, tzinfo=UTC)
    assert datetime.fromisoformat(entry["expected_start"]) == now + timedelta(minutes=12)
    assert datetime.fromisoformat(entry["earliest_start"]) >= now
    assert format_problems_at("03:00") == [
        "b will miss 03:30: ends 03:57, waiting on a (running 2h, usually 1h)"
    ]
