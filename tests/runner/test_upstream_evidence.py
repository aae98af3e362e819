"""No job starts without a recorded outcome of its upstream."""

from datetime import date

import pytest

from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.entries import EntryRef
from tests.support.configs import DAY, HOUR, format_entries, parse_test_time
from tests.support.simulation import build_config

# The simulations start on Tuesday 2 March, unless `now` is Monday 1 March.
WEEKLY_JOBS = """
backup: {schedule: "0 1 * * mon"}
purge: {schedule: "0 3 * * *", depends_on: backup}
"""


def format_forecast(simulation, seconds):
    forecaster, now = simulation.build_forecaster(), simulation.now
    return format_entries(find_entries_in_window(forecaster, now, now + seconds))


class TestUnrecordedUpstream:
    def test_job_is_skipped_on_first_date_only(self, create_simulation):
        simulation = create_simulation(WEEKLY_JOBS.replace("mon", "*"), now="02:00")
        assert format_forecast(simulation.run_until(0), 2 * HOUR) == []
        assert simulation.run_until("3 04:00").format_runs() == [
            "purge 03:00, skipped",
            "backup 3 01:00",
            "purge 3 03:00",
        ]
        assert simulation.read_runs()[0].reason == "backup has no recorded run for 2027-03-02"

    def test_job_is_blocked_after_first_date_until_upstream_is_marked(self, create_simulation):
        simulation = create_simulation(WEEKLY_JOBS).run_until("04:00")
        assert format_forecast(simulation, DAY) == ["purge 3 03:00, blocked, waiting on backup"]
        assert simulation.run_until("3 04:00").format_runs() == ["purge 03:00, skipped"]
        simulation.perform_action("mark", "backup", "success", run_date=date(2027, 3, 1))
        assert simulation.run_until("3 05:00").format_runs("purge")[1:] == [
            "purge 3 04:00 for 3 03:00"
        ]

    def test_follower_is_skipped_and_then_blocked(self, create_simulation):
        jobs = WEEKLY_JOBS.replace(", depends_on: backup", "") + "x: {depends_on: [purge, backup]}"
        simulation = create_simulation(jobs).run_until("3 04:00")
        assert simulation.format_runs("x") == ["x 03:00, skipped"]
        entry = simulation.build_forecaster().find_entry(EntryRef("x", date(2027, 3, 3)))
        assert (entry.state, entry.waiting_on) == ("blocked", ("backup",))

    def test_stateless_tick_assumes_success(self, create_simulation):
        simulation = create_simulation(WEEKLY_JOBS, now="03:00", top_level_yaml="tick_every: 1h")
        simulation.restart_dispatcher(tick=simulation.now, is_stateless=True)
        assert simulation.run_until("03:05").format_runs() == ["purge 03:00"]

    @pytest.mark.parametrize("schedule", ["0 1 * * tue", "30 1 * * *"])
    def test_run_under_former_schedule_counts(self, create_simulation, schedule):
        jobs = WEEKLY_JOBS.replace("mon", "mon" if "tue" in schedule else "*")
        simulation = create_simulation(jobs, now="1 00:00").run_until("3 02:00")
        simulation.restart_dispatcher(build_config(WEEKLY_JOBS.replace("0 1 * * mon", schedule)))
        assert simulation.run_until("3 04:00").format_runs("purge")[-1] == "purge 3 03:00"


class TestUpstreamNotDue:
    def test_failure_blocks_later_dates_until_rerun(self, create_simulation):
        simulation = create_simulation(WEEKLY_JOBS, now="1 00:00")
        simulation.failing_jobs = {"backup"}
        assert simulation.run_until("04:00").format_runs("purge") == []
        simulation.failing_jobs = set()
        simulation.perform_action("run", "backup")
        assert simulation.run_until("05:00").format_runs("purge")[-1].endswith(" for 03:00")

    def test_unfinished_run_delays_later_date_as_forecast(self, create_simulation):
        jobs = WEEKLY_JOBS.replace("0 3 * * *", "0 3 * * tue")
        simulation = create_simulation(jobs, now=parse_test_time("1 00:00") - 7 * DAY, backup=1800)
        assert format_forecast(simulation.run_until("06:00"), 2 * HOUR) == [
            "purge 07:00 via backup"
        ]
        assert simulation.run_until("08:00").format_runs("purge")[-1] == "purge 07:00 for 03:00"

    def test_on_failure_is_released_only_on_date_of_failure(self, create_simulation):
        jobs = WEEKLY_JOBS.replace("on: backup", "on: {job: backup, on: failure}")
        simulation = create_simulation(jobs, now="1 00:00")
        simulation.failing_jobs = {"backup"}
        assert simulation.run_until("4 00:00").format_runs("purge") == ["purge 1 03:00"]


def test_on_failure_loop_is_not_released_without_earlier_run(create_simulation):
    jobs = 'a: {schedule: "0 1 * * *", depends_on: {job: a, run_date: -1, on: failure}}'
    assert create_simulation(jobs).run_until("4 00:00").format_runs() == []


class TestUpstreamWithoutEntry:
    JOBS = """
    dump: {schedule: "0 1 * * *"}
    backup: {depends_on: dump}
    purge: {schedule: "0 3 * * *", depends_on: backup}
    """

    def test_follower_of_disabled_job_blocks_until_manual_run(self, create_simulation):
        simulation = create_simulation(self.JOBS).run_until("04:00")
        disabled_jobs = self.JOBS.replace("dump: {", "dump: {enabled: false, ")
        simulation.restart_dispatcher(build_config(disabled_jobs)).run_until("3 04:00")
        assert "purge 3 03:00, blocked, waiting on dump" in format_entries(
            find_entries_in_window(
                simulation.build_forecaster(), simulation.now - DAY, simulation.now
            )
        )
        simulation.perform_action("run", "dump")
        assert simulation.run_until("3 05:00").format_runs("purge") == [
            "purge 03:00",
            "purge 3 04:02 for 3 03:00",
        ]

    def test_follower_of_held_earlier_date_does_not_release_job(self, create_simulation):
        simulation = create_simulation(
            self.JOBS.replace("on: dump", "on: {job: dump, run_date: -1}")
        )
        simulation.run_until("04:00").perform_action("hold", "dump")
        assert simulation.run_until("5 04:00").format_runs("purge")[-1] == "purge 3 03:00"


class TestRunDateOrder:
    def test_external_follower_runs_are_found_around_backfill(self, create_simulation):
        jobs = 'export: {schedule: "0 1 * * *"}\nload: {external: true, depends_on: export}'
        simulation = create_simulation(jobs).run_until("02:00")
        simulation.record_external_run("load", "01:05", "01:10")
        backfill_date = date(2027, 2, 20)
        simulation.perform_action("run", "export", run_date=backfill_date)
        simulation.run_until("03:00").record_external_run("load", "02:05", "02:10")
        forecaster = simulation.build_forecaster()
        refs = EntryRef("load", date(2027, 3, 2)), EntryRef("load", backfill_date)
        assert [forecaster.find_entry(ref).run.started for ref in refs] == [
            parse_test_time("01:05"),
            parse_test_time("02:05"),
        ]

    def test_date_added_by_manual_run_is_forecast_at_next_tick(self, create_simulation):
        jobs = """
        export: {schedule: "0 1 * * mon,fri"}
        archive: {depends_on: {job: export, run_date: -1}}
        """
        simulation = create_simulation(jobs, now="1 01:00", top_level_yaml="tick_every: 1h")
        simulation.run_tick("1 01:00").simulate_outage_until("09:10")
        simulation.perform_action("mark", "export", "success", run_date=date(2027, 3, 2))
        assert format_forecast(simulation, HOUR) == ["archive 10:00 via export"]
        assert simulation.run_tick("10:00").format_runs("archive")[-1] == "archive 10:00"


def test_distant_window_computes_only_nearby_entries(create_simulation):
    jobs = """
    a: {schedule: "0 * * * *", retries: {count: 1, delay: 1d}}
    b: {schedule: "30 * * * *", depends_on: [a, {job: b, run_date: -1}]}
    c: {depends_on: [b, {job: c, run_date: -1}]}
    """
    simulation = create_simulation(jobs, b=600).run_until("01:40")
    simulation.failing_jobs = {"a"}
    simulation.run_until("02:10").perform_action("mark", "c", "success", run_date=date(2027, 2, 1))
    forecaster, start = simulation.build_forecaster(), simulation.now + 3000 * DAY
    assert len(find_entries_in_window(forecaster, start, start + DAY)) >= 48
    assert len(forecaster._entries) < 500
