"""`overlap` and `max_parallel` in the live forecast."""

from datetime import date

from pyscheduler.schedule.forecast import MemorySnapshot
from pyscheduler.schedule.forecast.queues.groups import get_queue_groups
from pyscheduler.schedule.forecast.queues.queue_forecaster import QueueForecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.events import Event
from tests.support.configs import (
    HOUR,
    build_run,
    format_entries,
    format_test_time,
    parse_test_time,
    run_forecast,
)
from tests.support.simulation import build_config

THREE_JOBS = """
    a: {schedule: "0 1 * * *", deadline: "02:30"}
    b: {schedule: "0 1 * * *", deadline: "02:30"}
    c: {schedule: "0 1 * * *", deadline: "02:30"}
"""
ONE_SLOT_CONFIG = build_config(THREE_JOBS, "max_parallel: 1")
ONE_HOUR_EACH = {"a": 60, "b": 60, "c": 60}


def summarize_entries(entries):
    return [(entry.job, format_test_time(entry.start), entry.queued_behind) for entry in entries]


def test_jobs_share_one_slot_in_config_order():
    entries = run_forecast(ONE_SLOT_CONFIG, now="1 20:00", **ONE_HOUR_EACH)
    assert summarize_entries(entries) == [
        ("a", "01:00", None),
        ("b", "02:00", "a"),
        ("c", "03:00", "b"),
    ]
    assert [entry.deadline_state for entry in entries] == ["on_track", "will_miss", "will_miss"]


def test_window_and_job_selection_do_not_change_queued_entry():
    options = {"now": "1 20:00", **ONE_HOUR_EACH}
    entries = run_forecast(ONE_SLOT_CONFIG, "02:30", "03:30", jobs=["c"], **options)
    assert summarize_entries(entries) == [("c", "03:00", "b")]
    assert run_forecast(ONE_SLOT_CONFIG, "00:30", "01:30", jobs=["c"], **options) == []


def test_queues_apply_only_within_48_hours_of_a_snapshot():
    distant = run_forecast(ONE_SLOT_CONFIG, "5 00:00", "6 00:00", now="00:00", **ONE_HOUR_EACH)
    static = run_forecast(ONE_SLOT_CONFIG, **ONE_HOUR_EACH)
    assert [entry.start - entry.firing for entry in distant + static] == [0] * 6


def test_overlap_wait_keeps_only_newest_firing_in_queue():
    config = build_config('poll: {schedule: "0 * * * *"}')
    entries = run_forecast(config, "00:30", "06:30", now="00:30", poll=150)
    assert [
        (format_test_time(entry.firing), format_test_time(entry.start)) for entry in entries
    ] == [
        ("01:00", "01:00"),
        ("03:00", "03:30"),
        ("05:00", "06:00"),
    ]


def test_overlap_skip_removes_entry_and_its_follower():
    config = build_config("""
        poll: {schedule: "0 1-3 * * *", overlap: skip}
        load: {depends_on: {job: poll, per: run}}
    """)
    entries = run_forecast(config, "00:30", "03:30", now="00:30", poll=90, load=1)
    assert format_entries(entries) == [
        "poll 01:00",
        "load 02:30 via poll",
        "poll 03:00",
        "load 04:30 via poll",
    ]


def test_run_of_removed_job_uses_slot():
    run = build_run("removed", "00:50", source="daemon", attempt=1, run_date=date(2027, 3, 2))
    first_seen = [(job, parse_test_time("00:00")) for job in "abc"]
    snapshot = MemorySnapshot(parse_test_time("01:10"), [run], first_seen=first_seen)
    durations = {job: [HOUR] for job in ("a", "b", "c", "removed")}
    forecaster = QueueForecaster(ONE_SLOT_CONFIG, snapshot, durations=durations)
    entries = find_entries_in_window(forecaster, snapshot.now, snapshot.now + 1, overdue=True)
    assert [entry.state for entry in entries] == ["queued"] * 3
    assert summarize_entries(entries) == [
        ("a", "01:50", "removed"),
        ("b", "02:50", "a"),
        ("c", "03:50", "b"),
    ]


def test_held_and_conditional_entries_use_no_slot():
    jobs = THREE_JOBS + "    alert: {depends_on: {job: b, on: failure}}"
    snapshot = MemorySnapshot(parse_test_time("00:30"), [], [Event("hold", "a", 0, "operator")])
    durations = {job: [HOUR] for job in ("a", "b", "c", "alert")}
    config = build_config(jobs, "max_parallel: 1")
    forecaster = QueueForecaster(config, snapshot, durations=durations)
    entries = find_entries_in_window(forecaster, snapshot.now, parse_test_time("12:00"))
    assert sorted(summarize_entries(entries)) == [
        ("alert", "02:00", None),
        ("b", "01:00", None),
        ("c", "02:00", "b"),
    ]


def test_external_jobs_have_no_queue():
    jobs = THREE_JOBS.replace("{", "{external: true, ")
    assert get_queue_groups(build_config(jobs, "max_parallel: 1")) == {}
