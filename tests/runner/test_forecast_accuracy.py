"""Random configs, simulated through the real planner and compared with their earlier forecast."""

import json
import re
from random import Random

import pytest

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from tests.support.configs import (
    DAY,
    HOUR,
    MINUTE,
    REFERENCE_TIME,
    build_random_config,
    load_config_text,
)
from tests.support.simulation import Simulation
from tests.support.stress import SEEDS

WARM_UP_SECONDS, SIMULATED_SECONDS = 6 * DAY, 3 * DAY


def generate_scenario(seed, top_level_yaml):
    """Return a random `(config, durations)` in which no run queues or fails."""
    random = Random(seed)
    jobs = {}
    for name, text in re.findall(r"  (\w+): (.*)", build_random_config(random, False).config_text):
        jobs[name] = json.loads(text) | {"external": False, "overlap": "allow"}
    durations = {
        name: random.choice([1, 10 * MINUTE, HOUR, 5 * HOUR + 7, 11 * HOUR]) for name in jobs
    }
    return load_config_text(f"{top_level_yaml}\njobs: {json.dumps(jobs)}"), durations


def build_entry_key(job, run_date, firing, params):
    return job, run_date, firing, tuple((params or {}).items())


def forecast_and_simulate(store, config, durations):
    simulation = Simulation(store, config, REFERENCE_TIME - WARM_UP_SECONDS + 1)
    simulation.durations = durations
    start, end = REFERENCE_TIME + 1, REFERENCE_TIME + SIMULATED_SECONDS + 1
    simulation.run_until(start)
    duration_samples = {name: [duration] for name, duration in durations.items()}
    forecaster = Forecaster(
        config, simulation.build_forecaster().snapshot, durations=duration_samples
    )
    forecast = {
        build_entry_key(entry.job, entry.run_date, entry.firing, entry.params): (
            entry.start,
            entry.via,
        )
        for entry in find_entries_in_window(forecaster, start, end)
        if start < entry.start <= end and not (entry.waiting_on or entry.conditional)
    }
    runs = simulation.run_until(end).read_runs()
    simulation.close()
    jobs_by_run_id = {run.id: run.job for run in runs}
    simulated_runs = [run for run in runs if run.started > start and run.state != "skipped"]
    actual = {
        build_entry_key(run.job, run.run_date, run.scheduled_for, run.params): (
            run.started,
            jobs_by_run_id.get(run.via_run),
        )
        for run in simulated_runs
    }
    assert len(actual) == len(simulated_runs)
    return forecast, actual


@pytest.mark.parametrize("top_level_yaml", ["", "tick_every: 6h"])
def test_start_times_and_via_match_forecast(tmp_path, top_level_yaml):
    run_count = follower_run_count = 0
    for seed in range(max(50, len(SEEDS))):
        scenario = generate_scenario(seed, top_level_yaml)
        forecast, actual = forecast_and_simulate(tmp_path / f"{seed}.db", *scenario)
        assert actual == forecast, seed
        run_count += len(actual)
        follower_run_count += sum(via is not None for _, via in actual.values())
    assert run_count > 300 and follower_run_count > 60


@pytest.mark.parametrize(
    "cleanup", ['schedule: "0 1 * * *", depends_on: [%s]', "depends_on: [check, %s]"]
)
def test_done_follower_of_failure_handler_starts_when_it_is_dropped(create_simulation, cleanup):
    jobs = """
    check: {schedule: "0 1 * * *"}
    dump: {schedule: "0 1 * * *"}
    repair: {depends_on: {job: dump, on: failure}}
    cleanup: {catch_up: none, %s}
    """ % (cleanup % "{job: repair, on: done}")
    simulation = create_simulation(jobs, dump=90).run_until("3 00:30")
    assert simulation.format_runs("cleanup")[0].startswith("cleanup 02:30")
    assert simulation.read_runs("cleanup")[0].state == "success"
    now = simulation.now
    (entry,) = find_entries_in_window(simulation.build_forecaster(), now, now + DAY, ["cleanup"])
    assert (entry.start, entry.conditional) == (now + 2 * HOUR, False)
