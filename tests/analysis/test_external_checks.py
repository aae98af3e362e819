"""The status of jobs that cron or systemd starts."""

from datetime import UTC, datetime

import pytest

from pyscheduler.runner import actions
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from tests.support.commands import run_cli_json, run_cli_lines, write_project
from tests.support.recording import build_record

HEADER = "timezone: UTC\ndefaults: {external: true}\njobs:\n"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_timestamp(text):
    return datetime.fromisoformat(f"2027-03-{text}").replace(tzinfo=UTC).timestamp()


def format_run(job, start, finish):
    return f"{job},2027-03-{start},2027-03-{finish},success"


def record_skips(workspace, job, *starts):
    with open_for_writing(workspace.store_path) as connection, write_transaction(connection):
        for start in map(get_timestamp, starts):
            times = {"started_at": start, "finished_at": start + 0.1}
            result = {"state": "skipped", "exit_code": 1, "reason": "its guard was false"}
            save_record(connection, build_record(str(start), job=job, **times, **result))


def get_status_line(now):
    return run_cli_lines("status", "--now", f"2027-03-{now}")[0]


def list_starts(job, now):
    entries = run_cli_json("forecast", "--now", f"2027-03-{now}", "--to", "+12h", "--job", job)
    return [entry["expected_start"][11:16] for entry in entries]


def test_job_that_only_skips_for_three_firings_and_a_day_is_a_warning():
    config = HEADER + '  a: {schedule: "0 */12 * * *"}\n  b: {schedule: manual}\n'
    workspace = write_project(config, format_run("a", "01 00:00", "01 00:01"))
    for job in "ab":  # b has never succeeded
        record_skips(workspace, job, "01 12:00", "02 00:00", "02 12:00")
    assert get_status_line("02 11:00") == "OK: no problems"
    assert get_status_line("02 13:00") == (
        "WARNING: a has skipped every run since Mon 12:00: its guard was false"
    )


@pytest.mark.parametrize(
    "jobs",
    [
        '  a: {schedule: "0 2 * * *", deadline: "03:00"}\n',
        '  a: {schedule: "0 2 * * *"}\n  b: {depends_on: a, deadline: "03:00"}\n',
    ],
)
def test_declined_run_waives_no_deadline(jobs):
    runs = [format_run("a", "01 02:00", "01 02:01"), format_run("b", "01 02:01", "01 02:02")]
    record_skips(write_project(HEADER + jobs, *runs), "a", "02 02:00")
    status_line = get_status_line("02 03:30")
    assert status_line.startswith("CRITICAL")
    assert "skipped at 02:00: its guard was false" in status_line


def test_upstream_does_not_move_start_and_is_a_warning():
    jobs = '  a: {schedule: "15 2 * * *"}\n  b: {schedule: "0 3 * * *", depends_on: a}\n'
    runs = [format_run("a", "01 02:15", "01 03:40"), format_run("b", "01 03:00", "01 03:10")]
    write_project(HEADER + jobs, *runs)
    assert list_starts("b", "02 01:00") == ["03:00"]
    assert get_status_line("02 01:00") == "WARNING: b starts at 03:00, before a ends at ~03:40"


def test_hold_in_pysched_keeps_starts_and_waives_missing_runs():
    config = HEADER + '  a: {schedule: "0 2 * * *"}\n'
    workspace = write_project(config, format_run("a", "01 02:00", "01 02:01"))
    actions.hold(workspace.config, workspace.store_path, "a", now=get_timestamp("01 12:00"))
    assert list_starts("a", "02 01:00") == ["02:00"]
    assert get_status_line("02 02:30").startswith("OK")


@pytest.mark.parametrize(
    ("clock", "status"), [("on_calendar: hourly", "OK"), ('cron: "@hourly"', "CRITICAL")]
)
def test_only_timer_firing_during_own_run_is_not_missed(clock, status):
    write_project(
        HEADER + f"  a: {{schedule: {{{clock}}}}}\n", format_run("a", "01 00:00", "01 02:30")
    )
    assert get_status_line("01 03:01").startswith(status)


@pytest.mark.parametrize(
    ("now", "status"), [("01 02:05", "OK"), ("01 04:30", "OK"), ("01 08:30", "CRITICAL")]
)
def test_firing_is_not_missed_within_its_random_delay(now, status):
    runs = [format_run("a", "01 00:10", "01 00:11"), format_run("a", "01 03:30", "01 03:31")]
    write_project(HEADER + "  a: {schedule: {on_calendar: hourly}, jitter: 3h}\n", *runs)
    assert get_status_line(now).startswith(status)
