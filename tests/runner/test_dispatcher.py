"""The planner's rules, tested through the real dispatcher and store on a simulated clock."""

from datetime import date

import pytest

from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.planning.job_evaluation import MAX_BACKLOG
from pyscheduler.store.pruning import prune_run_batch
from tests.support.configs import DAY, HOUR, format_entries, parse_test_time
from tests.support.simulation import build_config

NIGHTLY_JOBS = """
dump: {schedule: "15 2 * * *"}
index: {depends_on: dump}
"""
REGION_CLOCKS = '[{cron: "0 * * * *", params: {to: eu}}, {cron: "0 * * * *", params: {to: us}}]'


def format_ghosts(simulation, hours=1):
    now = simulation.now
    return format_entries(
        find_entries_in_window(simulation.build_forecaster(), now, now + hours * HOUR, overdue=True)
    )


class TestFollowers:
    CONDITIONS = f"""{NIGHTLY_JOBS}
alarm: {{depends_on: {{job: dump, on: failure}}}}
tidy: {{depends_on: {{job: dump, on: done}}}}
"""

    def test_on_success(self, create_simulation):
        assert create_simulation(self.CONDITIONS).run_until("03:00").format_runs() == [
            "dump 02:15",
            "index 02:16",
            "tidy 02:16",
        ]

    def test_on_failure(self, create_simulation):
        simulation = create_simulation(self.CONDITIONS)
        simulation.failing_jobs = {"dump"}
        assert simulation.run_until("03:00").format_runs() == [
            "dump 02:15, failed",
            "alarm 02:16",
            "tidy 02:16",
        ]
        assert format_ghosts(simulation) == ["index 02:16 via dump, blocked, waiting on dump"]

    def test_failed_run_date_blocks_next_date_until_rerun(self, create_simulation):
        simulation = create_simulation(
            'a: {schedule: "0 1 * * *", depends_on: {job: a, run_date: -1}}'
        )
        simulation.failing_jobs = {"a"}
        simulation.run_until("3 05:00").failing_jobs = set()
        simulation.perform_action("run", "a", run_date=date(2027, 3, 2))
        assert simulation.run_until("3 06:00").format_runs() == [
            "a 01:00, failed",
            "a 3 05:00 for 01:00",
            "a 3 05:01 for 3 01:00",
        ]

    def test_external_job_is_not_started_but_its_follower_is(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace('*"}', '*", external: true}')
        ).run_until("02:20")
        assert simulation.format_runs() == []
        simulation.record_external_run("dump", "02:15", "02:20")
        assert simulation.run_until("03:00").format_runs() == ["dump 02:15", "index 02:20"]

    def test_external_job_without_result_blocks_follower(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace('*"}', '*", external: true}')
        ).run_until("03:00")
        assert simulation.format_runs() == []
        assert "index 02:15 via dump, blocked, waiting on dump" in format_ghosts(simulation)

    def test_late_recorded_result_releases_follower(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace('*"}', '*", external: true}')
        ).run_until("09:00")
        simulation.record_external_run("dump", "02:15", "02:20")
        assert simulation.run_until("09:05").format_runs("index") == ["index 09:00"]

    def test_imported_run_does_not_release_follower(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace('*"}', '*", external: true}')
        ).run_until("02:20")
        simulation.record_external_run("dump", "02:15", "02:20")
        simulation.connection.execute("UPDATE runs SET source = 'import'")
        assert simulation.run_until("03:00").format_runs("index") == []

    def test_follower_waits_for_manual_upstream(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace("dump}", "[dump, sign]}") + "sign: {}"
        ).run_until("09:00")
        simulation.perform_action("run", "sign")
        assert simulation.run_until("10:00").format_runs() == [
            "dump 02:15",
            "sign 09:00",
            "index 09:01",
        ]


class TestPastEntriesDoNotStart:
    def simulate_90_days(self, simulate, jobs):
        return simulate(jobs, now=parse_test_time("00:00:30") - 90 * DAY).run_until("12:00")

    def reconfigure_and_format_new_runs(self, simulation, jobs):
        previous_run_count = len(simulation.read_runs())
        simulation.dispatcher.set_config(config := build_config(jobs))
        simulation.config = config
        assert simulation.run_until("23:00").format_runs()[previous_run_count:] == []
        return simulation.run_until("3 03:00").format_runs()[previous_run_count:]

    @pytest.mark.parametrize("catch_up", ["latest", "all"])
    def test_follower_added_after_90_days_of_history(self, create_simulation, catch_up):
        simulation = self.simulate_90_days(create_simulation, 'dump: {schedule: "15 2 * * *"}')
        assert len(simulation.read_runs()) == 91
        jobs = NIGHTLY_JOBS.replace("dump}", f"dump, catch_up: {catch_up}}}")
        assert self.reconfigure_and_format_new_runs(simulation, jobs) == [
            "dump 3 02:15",
            "index 3 02:16",
        ]

    @pytest.mark.parametrize("key", ["enabled: false", "external: true"])
    @pytest.mark.parametrize("job", ["dump", "index"])
    def test_job_enabled_or_no_longer_external(self, create_simulation, job, key):
        jobs = NIGHTLY_JOBS.replace(": {", ": {catch_up: all, ")
        simulation = self.simulate_90_days(
            create_simulation, jobs.replace(f"{job}: {{", f"{job}: {{{key}, ")
        )
        assert self.reconfigure_and_format_new_runs(simulation, jobs) == [
            "dump 3 02:15",
            "index 3 02:16",
        ]

    def test_changed_schedule(self, create_simulation):
        simulation = self.simulate_90_days(create_simulation, NIGHTLY_JOBS)
        assert self.reconfigure_and_format_new_runs(
            simulation, NIGHTLY_JOBS.replace("15 2", "30 2")
        ) == [
            "dump 3 02:30",
            "index 3 02:31",
        ]

    def test_job_removed_and_added_again(self, create_simulation):
        simulation = create_simulation(NIGHTLY_JOBS, now="1 00:00").run_until("1 12:00")
        simulation.dispatcher.set_config(build_config("other: {}"))
        assert self.reconfigure_and_format_new_runs(
            simulation.run_until("12:00"), NIGHTLY_JOBS
        ) == ["dump 3 02:15", "index 3 02:16"]

    def test_pruned_history(self, create_simulation):
        simulation = self.simulate_90_days(
            create_simulation, NIGHTLY_JOBS.replace(": {", ": {catch_up: all, ")
        )
        while prune_run_batch(simulation.connection, simulation.store, simulation.now - DAY):
            pass
        assert len(simulation.read_runs("dump")) == len(simulation.read_runs("index")) == 10
        simulation.connection.execute("DELETE FROM agendas")
        assert len(simulation.restart_dispatcher().run_until("23:00").read_runs()) == 20
        past_entries = find_entries_in_window(
            simulation.build_forecaster(), simulation.now - 90 * DAY, simulation.now
        )
        assert {entry.state for entry in past_entries} == {"assumed"}

    def test_failure_survives_pruning_and_does_not_release_follower(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace("dump}", 'dump, schedule: "0 3 * * *"}') + "x: {}"
        )
        simulation.failing_jobs = {"dump"}
        simulation.run_until("12:00").perform_action("run", "x")
        prune_run_batch(
            simulation.run_until("12:05").connection, simulation.store, parse_test_time("02:30")
        )
        assert simulation.restart_dispatcher().run_until("13:00").format_runs() == [
            "dump 02:15, failed",
            "x 12:00",
        ]


class TestRetries:
    JOBS = """
    dump: {schedule: "15 2 * * *", retries: {count: 2, delay: 5m, backoff: 2}}
    index: {depends_on: dump}
    alarm: {depends_on: {job: dump, on: failure}}
    """

    def test_retries_back_off_and_followers_wait_for_last_attempt(self, create_simulation):
        simulation = create_simulation(self.JOBS)
        simulation.failing_jobs = {"dump"}
        assert format_ghosts(simulation.run_until("02:17")) == [
            "dump 02:21",
            "index 02:21 via dump",
            "alarm 02:21 via dump",
        ]
        assert simulation.run_until("04:00").format_runs() == [
            "dump 02:15, failed",
            "dump 02:21 for 02:15, failed",
            "dump 02:32 for 02:15, failed",
            "alarm 02:33",
        ]
        assert [
            launch_spec["env"]["PYSCHED_ATTEMPT"] for launch_spec in simulation.launch_specs
        ] == list("1231")

    def test_successful_retry_after_restart_releases_followers(self, create_simulation):
        simulation = create_simulation(self.JOBS)
        simulation.failing_jobs = {"dump"}
        simulation.run_until("02:15:30").failing_jobs = set()
        assert simulation.simulate_outage_until("09:00").run_until("10:00").format_runs() == [
            "dump 02:15, failed",
            "dump 09:00 for 02:15",
            "index 09:01",
        ]

    def test_manual_run_resets_retry_count(self, create_simulation):
        simulation = create_simulation("a: {retries: 1}")
        simulation.failing_jobs = {"a"}
        for _ in range(2):
            simulation.perform_action("run", "a")
            simulation.run_until(simulation.now + HOUR)
        assert [run.attempt for run in simulation.read_runs()] == [1, 2, 3, 4]

    def test_mark_cancels_retries(self, create_simulation):
        simulation = create_simulation(self.JOBS)
        simulation.failing_jobs = {"dump"}
        simulation.run_until("02:17").perform_action("mark", "dump", "failed")
        assert simulation.run_until("04:00").format_runs()[1:] == [
            "dump 02:17 for 02:15, failed",
            "alarm 02:17",
        ]


class TestOverlap:
    def simulate_hourly_job(self, simulate, keys, schedule='"0 * * * *"', minutes=150):
        return simulate(f"a: {{schedule: {schedule}, {keys}}}", a=minutes)

    def test_wait_queues_only_newest_firing(self, create_simulation):
        simulation = self.simulate_hourly_job(create_simulation, "overlap: wait").run_until("02:10")
        assert format_ghosts(simulation, 0) == ["a 02:00, queued"]
        assert simulation.run_until("03:45").format_runs() == [
            "a 01:00",
            "a 03:00 for 02:00, skipped",
            "a 03:30 for 03:00, running",
        ]
        assert "newer firing" in simulation.read_runs()[1].reason

    def test_skip_records_overlapping_firings_as_skipped(self, create_simulation):
        assert self.simulate_hourly_job(create_simulation, "overlap: skip").run_until(
            "04:00"
        ).format_runs() == [
            "a 01:00",
            "a 02:00, skipped",
            "a 03:00, skipped",
            "a 04:00, running",
        ]

    def test_skip_is_not_recorded_before_scheduled_time(self, create_simulation):
        runs = (
            self.simulate_hourly_job(create_simulation, "overlap: skip")
            .run_until("04:00")
            .read_runs()
        )
        assert all(run.started >= run.scheduled_for for run in runs)

    def test_allow_runs_concurrently(self, create_simulation):
        run_lines = (
            self.simulate_hourly_job(create_simulation, "overlap: allow")
            .run_until("02:00")
            .format_runs()
        )
        assert run_lines == ["a 01:00, running", "a 02:00, running"]

    @pytest.mark.parametrize("overlap", ["wait", "skip"])
    def test_simultaneous_params_run_sequentially(self, create_simulation, overlap):
        simulation = self.simulate_hourly_job(
            create_simulation, f"overlap: {overlap}", REGION_CLOCKS, 10
        ).run_until("01:30")
        assert simulation.format_runs() == ["a 01:00 eu", "a 01:10 for 01:00 us"]
        assert [
            launch_spec["env"]["PYSCHED_PARAM_TO"] for launch_spec in simulation.launch_specs
        ] == ["eu", "us"]

    def test_follower_of_skipped_run_is_skipped_until_upstream_reruns(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace('*"}', '*", catch_up: none}')
        ).run_until("01:00")
        simulation.simulate_outage_until("09:00").run_until("09:01")
        assert [run.reason for run in simulation.read_runs("index")] == ["dump was skipped"]
        simulation.perform_action("run", "dump")
        assert simulation.run_until("10:00").format_runs()[2:] == [
            "dump 09:01 for 02:15",
            "index 09:02",
        ]

    def test_imported_running_run_does_not_count_as_overlap(self, create_simulation):
        simulation = self.simulate_hourly_job(create_simulation, "overlap: wait", minutes=1)
        columns = "job, state, started_at, source"
        simulation.connection.execute(
            f"INSERT INTO runs ({columns}) VALUES ('a', 'running', 0, 'import')"
        )
        assert simulation.run_until("01:30").format_runs()[1:] == ["a 01:00"]

    def test_max_parallel_starts_longest_waiting_job_first(self, create_simulation):
        jobs = "".join(
            f'{n}: {{schedule: "{m} 1 * * *"}}\n' for n, m in zip("dcba", "3210", strict=True)
        )
        simulation = create_simulation(
            jobs, top_level_yaml="max_parallel: 2", a=10, b=20, c=20
        ).run_until("01:08")
        assert format_ghosts(simulation, 0) == ["c 01:02, queued", "d 01:03, queued"]
        assert simulation.run_until("02:00").format_runs() == [
            "a 01:00",
            "b 01:01",
            "c 01:10 for 01:02",
            "d 01:21 for 01:03",
        ]


class TestCatchUp:
    def simulate_downtime(self, simulate, policy, schedule='"0 * * * *"', restart_at="03:30"):
        simulation = simulate(f"a: {{schedule: {schedule}, catch_up: {policy}}}").run_until(
            "00:00:40"
        )
        return simulation.simulate_outage_until(restart_at)

    @pytest.mark.parametrize(
        ("policy", "expected_runs"),
        [
            ("latest", ["a 03:30 for 03:00"]),
            ("none", []),
            ("all", ["a 03:30 for 01:00", "a 03:31 for 02:00", "a 03:32 for 03:00"]),
        ],
    )
    def test_each_firing_runs_or_is_skipped_with_reason(
        self, create_simulation, policy, expected_runs
    ):
        simulation = self.simulate_downtime(create_simulation, policy).run_until("03:50")
        assert [line for line in simulation.format_runs() if "skipped" not in line] == expected_runs
        assert sorted(run.scheduled_for for run in simulation.read_runs()) == [
            parse_test_time(f"0{hour}:00") for hour in (1, 2, 3)
        ]
        assert all(policy in run.reason for run in simulation.read_runs() if run.state == "skipped")

    def test_latest_runs_once_per_params(self, create_simulation):
        run_lines = (
            self.simulate_downtime(create_simulation, "latest", REGION_CLOCKS)
            .run_until("03:50")
            .format_runs()
        )
        assert run_lines[4:] == ["a 03:30 for 03:00 eu", "a 03:31 for 03:00 us"]

    def test_long_backlog_is_summarized_in_one_skip(self, create_simulation):
        runs = (
            self.simulate_downtime(create_simulation, "latest", '"* * * * *"', "5 00:00:10")
            .run_until(0)
            .read_runs()
        )
        assert len(runs) == MAX_BACKLOG + 1 and runs[-1].scheduled_for == parse_test_time("5 00:00")
        assert f"the {3 * 1440 - MAX_BACKLOG - 1:,} firings before it" in runs[0].reason

    def test_all_runs_entire_backlog(self, create_simulation):
        simulation = self.simulate_downtime(create_simulation, "all", '"* * * * *"', "03:40:10")
        simulation.durations["a"] = 0.01
        firings = [run.scheduled_for for run in simulation.run_until("03:40:50").read_runs()]
        assert firings == list(
            range(int(parse_test_time("00:01")), int(parse_test_time("03:41")), 60)
        )

    @pytest.mark.parametrize(
        ("policy", "days"), [("latest", [4]), ("none", []), ("all", [2, 3, 4])]
    )
    def test_policy_applies_to_followers(self, create_simulation, policy, days):
        jobs = NIGHTLY_JOBS.replace('*"}', '*", external: true}')
        simulation = create_simulation(
            jobs.replace("dump}", f"dump, catch_up: {policy}}}")
        ).run_until("01:00")
        for day in (2, 3, 4):
            simulation.record_external_run("dump", f"{day} 02:15", f"{day} 02:20")
        runs = simulation.simulate_outage_until("4 09:00").run_until("4 10:00").read_runs("index")
        assert [run.run_date.day for run in runs if run.state == "success"] == days
        assert len(runs) == 3

    def test_firings_during_hold_are_not_caught_up(self, create_simulation):
        simulation = self.simulate_downtime(create_simulation, "all", restart_at="00:30")
        simulation.perform_action("hold", "a", seconds=2 * HOUR)
        assert simulation.simulate_outage_until("03:30").run_until("03:50").format_runs() == [
            "a 03:30 for 03:00"
        ]


class TestClockChanges:
    def test_backward_jump_repeats_no_run(self, create_simulation):
        simulation = create_simulation(NIGHTLY_JOBS).run_until("02:30")
        simulation.now = parse_test_time("01:30")
        assert simulation.run_until("3 02:30").format_runs() == [
            "dump 02:15",
            "index 02:16",
            "dump 3 02:15",
            "index 3 02:16",
        ]

    @pytest.mark.parametrize("days", [3, 365])
    def test_dispatch_continues_after_forward_and_backward_jump(self, create_simulation, days):
        simulation = create_simulation(NIGHTLY_JOBS).run_until("01:00")
        simulation.now += days * DAY
        simulation.run_until(simulation.now + HOUR).now = parse_test_time("01:30")
        assert simulation.run_until("03:00").format_runs()[2:] == ["dump 02:15", "index 02:16"]

    def test_job_registered_in_future_runs_after_clock_correction(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS, now=parse_test_time("01:00") + 365 * DAY
        ).run_until(0)
        simulation.now = parse_test_time("01:00")
        assert simulation.run_until("03:00").format_runs() == ["dump 02:15", "index 02:16"]

    def test_repeated_dst_hour_fires_once_with_minutely_tick(self, create_simulation):
        top_level_yaml, start = (
            "timezone: Europe/London\ntick_every: 1m",
            1824940800,
        )  # 31 October, 00:00Z
        simulation = create_simulation(
            'a: {schedule: "30 1 * * *"}', now=start, top_level_yaml=top_level_yaml, a=0.1
        )
        for minute in range(150):
            simulation.run_tick(start + 60 * minute + 1, duration_seconds=10)
        assert [run.started for run in simulation.read_runs()] == [start + 30 * 60 + 1]


class TestHolds:
    def test_72_hour_hold_of_minutely_job_leaves_no_backlog(self, create_simulation):
        simulation = create_simulation('a: {schedule: "* * * * *"}', a=0.1).run_until("00:01:30")
        simulation.perform_action("hold", "a")
        assert format_ghosts(simulation.run_until("00:30:30")) == []
        result = (
            simulation.simulate_outage_until("5 00:01:30")
            .run_until(0)
            .perform_action("release", "a")
        )
        assert result.sentence == "a is released; 4,320 runs were skipped"
        assert simulation.run_until("5 00:02:30").format_runs() == ["a 00:01", "a 5 00:02"]
        assert (
            find_entries_in_window(
                simulation.build_forecaster(), parse_test_time("00:00:30"), simulation.now
            )
            == []
        )

    def test_held_follower_is_forecast_and_started_at_hold_expiry(self, create_simulation):
        simulation = create_simulation(
            NIGHTLY_JOBS.replace("dump}", "dump, catch_up: none}")
        ).run_until("02:00")
        simulation.perform_action("hold", "index", seconds=3 * HOUR)
        assert format_ghosts(simulation.run_until("04:30")) == ["index 05:00 via dump, paused"]
        assert simulation.run_until("06:00").format_runs() == ["dump 02:15", "index 05:00"]

    def test_held_follower_stays_in_forecast_until_release(self, create_simulation):
        simulation = create_simulation(NIGHTLY_JOBS).run_until("02:00")
        simulation.perform_action("hold", "index")
        assert format_ghosts(simulation.run_until("22:00")) == ["index 02:16 via dump, paused"]
        simulation.perform_action("release", "index")
        assert simulation.run_until("23:00").format_runs() == ["dump 02:15", "index 22:00"]

    def test_follower_of_held_firing_does_not_run(self, create_simulation):
        simulation = create_simulation(NIGHTLY_JOBS).run_until("02:00")
        simulation.perform_action("hold", "dump", seconds=HOUR)
        assert format_ghosts(simulation, 25) == ["dump 3 02:15", "index 3 02:15 via dump"]
        assert simulation.run_until("23:00").format_runs() == []


class TestTicks:
    def test_forecast_has_one_entry_per_run_at_tick_boundary(self, create_simulation):
        simulation = create_simulation(
            'a: {schedule: "*/20 1 * * *"}\nb: {depends_on: a}', top_level_yaml="tick_every: 1h"
        )
        assert format_ghosts(simulation, 3) == ["a 01:00", "a 02:00", "b 02:00 via a"]
        for called_at in ("01:00", "01:01", "01:59", "02:10"):
            simulation.run_tick(called_at, duration_seconds=60)
        assert simulation.format_runs() == ["a 01:00 for 01:20", "a 01:59 for 01:40", "b 02:00"]

    def test_run_from_early_tick_replaces_ghost(self, create_simulation):
        simulation = create_simulation(
            'a: {schedule: "0 2 * * *"}', top_level_yaml="tick_every: 1h"
        ).run_tick("01:30")
        assert (simulation.format_runs(), format_ghosts(simulation)) == (["a 01:30 for 02:00"], [])

    def test_missed_tick_is_caught_up(self, create_simulation):
        simulation = (
            create_simulation(NIGHTLY_JOBS, top_level_yaml="tick_every: 15m")
            .run_tick("02:00")
            .run_tick("02:45")
        )
        assert simulation.format_runs() == ["dump 02:45 for 02:15", "index 02:46"]

    def test_follower_of_external_job_starts_at_next_tick(self, create_simulation):
        jobs = NIGHTLY_JOBS.replace('*"}', '*", external: true}').replace(
            "p}", "p, catch_up: none}"
        )
        simulation = create_simulation(jobs, top_level_yaml="tick_every: 15m").run_tick("02:15")
        simulation.record_external_run("dump", "02:15", "02:19")
        assert format_ghosts(simulation) == ["index 02:30 via dump"]
        assert simulation.run_tick("02:30").format_runs("index") == ["index 02:30"]

    def test_migrated_external_job_does_not_repeat_cron_run(self, create_simulation):
        jobs, top_level_yaml = 'a: {schedule: "10 2 * * *", external: true}', "tick_every: 15m"
        simulation = create_simulation(jobs, top_level_yaml=top_level_yaml).run_tick("02:00")
        simulation.config = build_config(jobs.replace("true", "false"), top_level_yaml)
        assert simulation.run_tick("02:15:01").format_runs() == []
