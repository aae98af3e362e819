"""Random configs under failures, outages, edits and actions: the forecast and the planner agree."""

import json
import re
from collections import defaultdict
from contextlib import suppress
from datetime import timedelta
from itertools import accumulate, pairwise
from random import Random

import pytest

from pyscheduler.errors import PyschedError
from pyscheduler.runner import request_runner
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.timeutils.timezones import to_local_date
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

START = REFERENCE_TIME - 3 * DAY + 1


def iter_chaos_steps(store, seed, max_parallel):
    random, jobs = Random(seed), {}
    for name, text in re.findall(r"  (\w+): (.*)", build_random_config(random, False).config_text):
        jobs[name] = json.loads(text) | {
            "external": random.random() < 0.1,
            "overlap": random.choice(["wait", "skip", "allow"]),
            "catch_up": random.choice(["latest", "none", "all"]),
            "retries": {"count": random.choice([0, 0, 2]), "delay": "20m"},
        }
    settings = {"max_parallel": max_parallel} | random.choice([{}, {}, {"tick_every": "1h"}])
    config = load_config_text(json.dumps({"jobs": jobs, **settings}))
    simulation = Simulation(store, config, START).run_until(0)
    simulation.durations = {name: random.choice([1, 10 * MINUTE, HOUR, 4 * HOUR]) for name in jobs}
    for _ in range(25):
        job, step_end = random.choice(list(jobs)), simulation.now + random.uniform(1, 10 * HOUR)
        simulation.failing_jobs = {name for name in jobs if random.random() < 0.15}
        today = to_local_date(simulation.now, config.jobs[job].zone)
        run_date = random.choice([None, today, today - timedelta(random.randint(1, 5))])
        with suppress(PyschedError):
            match random.randrange(8):
                case 0:
                    simulation.simulate_outage_until(step_end + random.choice([0, DAY]))
                case 1:
                    simulation.perform_action("hold", job, seconds=random.uniform(1, 20 * HOUR))
                case 2:
                    simulation.perform_action(
                        "run", job, run_date=run_date, downstream=random.random() < 0.5
                    )
                case 3:
                    simulation.perform_action(
                        "mark", job, random.choice(["success", "failed"]), run_date=run_date
                    )
                case 4:
                    jobs[job] |= generate_edit(random, jobs)
                    config = load_config_text(json.dumps({"jobs": jobs, **settings}))
                    simulation.restart_dispatcher(config)
        yield simulation.run_until(step_end)
    simulation.close()


def generate_edit(random, jobs):
    """Return one scheduling key, with the value that a random job has."""
    other_job = random.choice(list(jobs.values()))
    key = random.choice([key for key in ("schedule", "depends_on", "timezone") if key in other_job])
    return random.choice([{key: other_job[key]}, {"enabled": random.random() < 0.7}])


def compute_peak_concurrency(runs):
    """Return the largest number of `runs` that were in progress at the same time."""
    # At equal times a finish sorts before a start, so zero-duration runs do not count.
    changes = [(run.started, 1) for run in runs]
    changes += [(run.finished, -1) for run in runs if run.finished is not None]
    return max(accumulate((change for _, change in sorted(changes)), initial=0))


def assert_invariants(simulation):
    forecaster, config = simulation.build_forecaster(), simulation.config
    entries = find_entries_in_window(forecaster, START, simulation.now, overdue=True)
    entries = [entry for entry in entries if not config.jobs[entry.job].external]
    assert [entry for entry in entries if entry.state in ("due", "late", "missed")] == []
    attempts_by_entry = defaultdict(list)
    for run in simulation.read_runs():
        attempts_by_entry[run.job, run.run_date, run.scheduled_for, str(run.params)].append(run)
        assert run.state != "skipped" or run.reason
    for runs in attempts_by_entry.values():
        assert [run.attempt for run in runs] == list(range(1, len(runs) + 1))
        for previous_run, run in pairwise(runs):
            assert run.source == "mark" or run.request or previous_run.retry_at <= run.started
    if config.max_parallel:
        assert compute_peak_concurrency(simulation.read_runs()) <= config.max_parallel
    for name, job in config.jobs.items():
        if job.overlap != "allow":
            assert compute_peak_concurrency(simulation.read_runs(name)) <= 1, name


@pytest.mark.parametrize("seed", range(max(20, len(SEEDS))))
def test_no_duplicate_runs_and_no_released_entry_left_unstarted(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(request_runner, "ensure_request_started", lambda *_: False)
    max_parallel = (None, 1, None, 2)[seed % 4]
    for simulation in iter_chaos_steps(tmp_path / "runs.db", seed, max_parallel):
        assert_invariants(simulation)
