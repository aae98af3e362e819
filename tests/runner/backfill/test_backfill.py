"""Backfills under the real dispatcher, with a simulated clock. Today is Tuesday 2027-03-02."""

from datetime import date, timedelta
from itertools import pairwise

import pytest

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.errors import PyschedError
from pyscheduler.reports.backfill import find_backfill_report
from pyscheduler.runner.backfill.selection import BackfillSpec, select_firings
from pyscheduler.runner.backfill_actions import cancel_backfill, create_backfill
from tests.support.configs import MINUTE, parse_test_time
from tests.support.monitored_simulation import MonitoredSimulation

TODAY = date(2027, 3, 2)
DUMP = 'dump: {schedule: "0 2 * * *"}'
CHAIN = f"{DUMP}\nindex: {{depends_on: dump}}"


def start_backfill(simulation, day_count, job="dump", **options):
    """Backfill the `day_count` dates before today."""
    spec = BackfillSpec(job, TODAY - timedelta(day_count), TODAY - timedelta(1), **options)
    refs = select_firings(simulation.build_forecaster(), spec)
    create_backfill(simulation.config, simulation.store, spec, refs, now=simulation.now)
    return refs


def read_report(simulation, job="dump"):
    forecaster = StoreForecaster(simulation.config, simulation.build_forecaster().snapshot)
    return find_backfill_report(forecaster, job)


def list_runs(simulation, *jobs):
    """Return `(job, days before today)` for each run."""
    return [(run.job, (TODAY - run.run_date).days) for run in simulation.read_runs(*jobs)]


def test_each_firing_runs_once_and_in_order_across_restarts(create_simulation):
    simulation = create_simulation(DUMP, "03:00")
    start_backfill(simulation, 100)
    for end in ("03:10:30", "03:40", "04:20:10"):
        simulation.run_until(end).simulate_outage_until(simulation.now + 5 * MINUTE)
    report = read_report(simulation.run_until("04:30"))
    assert report.state == "running" and report.succeeded + report.pending + 1 == 100
    simulation.run_until("06:00")
    assert list_runs(simulation) == [("dump", age) for age in range(100, 0, -1)]
    runs = simulation.read_runs()
    assert all(first.finished <= second.started for first, second in pairwise(runs))
    assert report.expected_end.timestamp() == pytest.approx(runs[-1].finished, abs=5 * MINUTE)
    assert read_report(simulation).state == "finished"


def test_days_off_are_skipped_and_each_firing_of_a_date_runs(create_simulation):
    jobs = 'dump: {schedule: "0 2,14 * * 1-5"}\nindex: {depends_on: dump}'
    simulation = create_simulation(jobs, "03:00")
    assert [ref.run_date.day for ref in start_backfill(simulation, 4)] == [26, 26, 1, 1]
    assert [ref.run_date.day for ref in start_backfill(simulation, 4, "index")] == [26, 1]


@pytest.mark.parametrize("downstream", [False, True])
def test_followers_that_have_run_repeat_only_with_downstream(create_simulation, downstream):
    simulation = create_simulation(CHAIN, "03:00")
    start_backfill(simulation, 2)
    simulation.run_until("04:00")
    start_backfill(simulation, 3, downstream=downstream)
    simulation.run_until("05:00")
    assert list_runs(simulation)[:4] == [("dump", 2), ("index", 2), ("dump", 1), ("index", 1)]
    expected_ages = [2, 1, 3, 2, 1] if downstream else [2, 1, 3]
    assert [age for _, age in list_runs(simulation, "index")] == expected_ages


def test_failure_does_not_stop_it_and_only_failed_repeats_it(create_simulation):
    simulation = create_simulation(CHAIN, "03:00")
    start_backfill(simulation, 3)
    simulation.run_until("03:02:30").failing_jobs.add("dump")
    simulation.run_until("03:10").failing_jobs.clear()
    report = read_report(simulation)
    assert (report.succeeded, report.unsuccessful_dates) == (2, [TODAY - timedelta(1)])
    assert not simulation.build_forecaster().snapshot.get_open_requests("index")
    start_backfill(simulation, 3, only_failed=True)
    assert list_runs(simulation.run_until("04:00"))[5:] == [("dump", 1), ("index", 1)]


def test_date_with_failed_upstream_is_blocked(create_simulation):
    simulation = create_simulation(CHAIN, "03:00")
    simulation.failing_jobs.add("dump")
    start_backfill(simulation, 1)
    start_backfill(simulation.run_until("03:10"), 2, "index")
    assert list_runs(simulation.run_until("04:00"), "index") == [("index", 2)]
    assert read_report(simulation, "index").blocked == 1


def test_parallel_limits_the_runs_in_progress_with_their_retries(create_simulation):
    jobs = 'dump: {schedule: "0 2 * * *", retries: {count: 1, delay: 1m}}'
    simulation = create_simulation(jobs, "03:00")
    simulation.failing_jobs.add("dump")
    start_backfill(simulation, 5, parallel=3)
    simulation.run_until("04:00")
    start = parse_test_time("03:00")
    minutes = [(run.started - start) / MINUTE for run in simulation.read_runs()]
    assert minutes == [0, 0, 0, 2, 2, 2, 3, 3, 5, 5]


@pytest.mark.parametrize(
    ("live_job", "jobs", "top_level_yaml"),
    [
        ("dump", DUMP, ""),
        (
            "other",
            'dump: {schedule: "0 22 * * *"}\nother: {schedule: "0 2 * * *"}',
            "max_parallel: 1",
        ),
    ],
)
def test_scheduled_run_starts_on_time(create_simulation, live_job, jobs, top_level_yaml):
    simulation = create_simulation(jobs, "01:00", top_level_yaml, dump=25)
    start_backfill(simulation, 5)
    assert read_report(simulation.run_until("01:55")).wait_reason == "scheduled runs go first"
    runs = simulation.run_until("06:00").read_runs()
    live_runs = [(run.job, run.started) for run in runs if run.run_date == TODAY]
    assert live_runs == [(live_job, parse_test_time("02:00"))] and len(runs) == 6


def test_scheduled_run_is_not_skipped_if_a_backfill_run_overruns(create_simulation):
    simulation = create_simulation('dump: {schedule: "0 2 * * *", overlap: skip}', "01:50", dump=25)
    start_backfill(simulation, 2)
    assert list_runs(simulation.run_until("04:00")) == [("dump", 2), ("dump", 0), ("dump", 1)]
    assert {run.state for run in simulation.read_runs()} == {"success"}


def test_hold_pauses_it_and_cancel_ends_it(create_simulation):
    simulation = create_simulation(DUMP, "03:00")
    start_backfill(simulation, 30)
    with pytest.raises(PyschedError, match="has a backfill in progress"):
        start_backfill(simulation, 3)
    simulation.run_until("03:01:30").perform_action("hold", "dump", seconds=3600)
    assert read_report(simulation.run_until("04:00")).wait_reason == "dump is held"
    simulation.run_until("04:02")
    cancel_backfill(simulation.config, simulation.store, "dump", now=simulation.now)
    report = read_report(simulation.run_until("06:00"))
    assert (report.state, report.succeeded, report.pending) == ("cancelled", 3, 27)
    assert len(simulation.read_runs()) == 3


def test_cancel_lets_a_started_firing_finish_with_its_followers(create_simulation):
    simulation = create_simulation(CHAIN, "03:00")
    start_backfill(simulation, 5)
    simulation.restart_dispatcher(only_jobs=["dump", "index"], backfill_id=1).run_until("03:00:30")
    cancel_backfill(simulation.config, simulation.store, "dump", now=simulation.now)
    assert list_runs(simulation.run_until("04:00")) == [("dump", 5), ("index", 5)]
    assert read_report(simulation).succeeded == 1


@pytest.mark.parametrize("has_failed_today", [False, True])
def test_old_deadlines_raise_no_problem_and_todays_failure_stays(tmp_path, has_failed_today):
    jobs = {
        "dump": {"schedule": "0 2 * * *", "deadline": "03:00"},
        "index": {"depends_on": "dump", "deadline": "04:00"},
    }
    simulation = MonitoredSimulation(tmp_path, {"jobs": jobs}, parse_test_time("01:00"))
    simulation.failing_jobs = {"dump"} if has_failed_today else set()
    simulation.run_until(parse_test_time("09:00")).failing_jobs.clear()
    expected = [(problem.kind, problem.root_job) for problem in simulation.poll_problems()]
    assert bool(expected) == has_failed_today
    start_backfill(simulation, 4, downstream=True)
    for _ in range(20):
        problems = simulation.run_until(simulation.now + 30).poll_problems()
        assert [(problem.kind, problem.root_job) for problem in problems] == expected
    assert read_report(simulation).succeeded == 4
    simulation.close()
