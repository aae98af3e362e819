"""Queues on the timeline, in the monitor and in the commands."""

from contextlib import closing

from pyscheduler.analysis.what_if_impact import compute_impact, get_current_or_next_ref
from pyscheduler.config import load_config
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.store.read_connection import open_for_reading
from tests.support.timeline import TuiFixture, parse_test_time

CONFIG = """
    max_parallel: 1
    defaults: {command: x}
    jobs:
      dump: {schedule: "0 1 * * *"}
      report: {schedule: "0 1 * * *", deadline: "%s"}
"""


def build_fixture(directory, deadline, padding_job_count=0):
    padding = "".join(f"      idle{index}: {{}}\n" for index in range(padding_job_count))
    fixture = TuiFixture(directory, CONFIG % deadline + padding, now="20 00:10")
    fixture.insert_run("dump", "19 01:00", 60)
    fixture.insert_run("report", "19 02:00", 60)
    return fixture


async def test_via_key_drills_into_run_ahead_in_queue(tmp_path):
    async with build_fixture(tmp_path, "02:30").open_screen() as screen:
        assert "queued behind dump until ~02:00" in " ".join(screen.text.split())
        await screen.press_keys("down")
        assert "report · 20 Oct · expected ~02:00" in screen.text
        await screen.press_keys("v")
        assert "dump · 20 Oct · expected 01:00" in screen.text


def test_large_config_is_simulated_after_first_statuses(tmp_path):
    fixture = build_fixture(tmp_path, "02:30", padding_job_count=120)
    monitor = JobMonitor(load_config(fixture.config))
    with closing(open_for_reading(fixture.store)) as reader:
        monitor.refresh(reader, fixture.now, has_changed=True)
        with monitor.open_transaction():
            assert monitor.get_status("report").next_entry.queued_behind is None
            while monitor.run_background_step():
                pass
            assert monitor.get_status("report").next_entry.start == parse_test_time("20 02:00")
            assert monitor.get_problem_counts() == {"will_miss": 1}


def test_what_if_delays_unrelated_job_through_queue(tmp_path):
    fixture = build_fixture(tmp_path, "03:30")
    monitor = JobMonitor(load_config(fixture.config))
    with closing(open_for_reading(fixture.store)) as reader:
        monitor.refresh(reader, fixture.now, has_changed=True)
        with monitor.open_transaction():
            ref = get_current_or_next_ref(monitor.forecaster, "dump")
            monitor.set_what_if(WhatIf(ref, slip=3600))
            changes = compute_impact(monitor.forecaster).changes
            assert [(change.after.job, change.delay) for change in changes] == [
                ("dump", 3600),
                ("report", 3600),
            ]
            assert monitor.get_status("report").condition == "will_miss"
            monitor.set_what_if(None)
            assert monitor.get_status("report").condition == "success"


async def test_late_per_run_follower_is_reported(tmp_path):
    config = """
        defaults: {external: true}
        jobs:
          extract: {schedule: "0 * * * *"}
          load: {depends_on: {job: extract, per: run}}
    """
    fixture = TuiFixture(tmp_path, config, now="20 02:20")
    fixture.insert_run("extract", "20 01:00", 10)
    fixture.insert_run("load", "20 01:10", 5)
    fixture.insert_run("extract", "20 02:00", 10)
    async with fixture.open_screen() as screen:
        assert "load is late, scheduled 02:10" in screen.text
