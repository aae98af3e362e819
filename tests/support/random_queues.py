"""Random configs that queue, run through the real planner and compared with their forecast."""

import json
from collections import Counter
from random import Random

from pyscheduler.schedule.forecast.queues.queue_forecaster import QueueForecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.entries import EntryRef, get_entry_key
from tests.support.configs import DAY, HOUR, MINUTE, REFERENCE_TIME, load_config_text
from tests.support.simulation import Simulation

_SCHEDULES = [
    "0 1 * * *",
    "0 1 * * *",
    "0 */6 * * *",
    "30 1,2,3 * * *",
    "0 22 * * *",
    {
        "clocks": [
            {"cron": "0 1,13 * * *", "params": {"region": "eu"}},
            {"cron": "0 1 * * *", "params": {"region": "us"}},
        ]
    },
]
_DURATIONS_SECONDS = [1, 10 * MINUTE, HOUR, HOUR, 2 * HOUR + 7, 7 * HOUR]


def generate_scenario(seed):
    """Return a random `(config_text, durations)`."""
    random, jobs = Random(seed), {}
    for index in range(random.randint(3, 6)):
        job = {"command": "x", "overlap": random.choice(["wait", "wait", "skip", "allow"])}
        upstreams = random.sample(list(jobs), min(index, random.choice([0, 1, 1, 2, 2])))
        if not upstreams or random.random() < 0.15:
            job["schedule"] = random.choice(_SCHEDULES)
            job["timezone"] = random.choice(["UTC", "UTC", "UTC", "Asia/Tokyo"])
        per_values = ["date"] if "schedule" in job else ["date", "run", "run"]
        job["depends_on"] = [
            {
                "job": name,
                "per": random.choice(per_values),
                "on": random.choice(["success", "done"]),
            }
            for name in upstreams
        ]
        job["trigger"] = random.choice(["all", "any"])
        jobs[f"j{index}"] = job
    settings = {"jobs": {name: jobs[name] for name in random.sample(list(jobs), len(jobs))}}
    if max_parallel := random.choice([None, 1, 2, 3]):
        settings["max_parallel"] = max_parallel
    if random.random() < 0.2:
        settings["tick_every"] = "2h"
    return json.dumps(settings), {name: random.choice(_DURATIONS_SECONDS) for name in jobs}


def compare_forecast_with_runner(directory, seeds):
    """Assert that each start and `via` is as forecast. Return the counts of the cases covered."""
    totals = Counter()
    for seed in seeds:
        config_text, durations = generate_scenario(seed)
        config = load_config_text(config_text)
        start = REFERENCE_TIME + Random(seed).randrange(DAY)
        end = start + 2 * DAY
        simulation = Simulation(directory / f"{seed}.db", config, REFERENCE_TIME - DAY + 1)
        simulation.durations = durations
        snapshot = simulation.run_until(start).build_forecaster().snapshot
        samples = {name: [duration] for name, duration in durations.items()}
        entries = find_entries_in_window(
            QueueForecaster(config, snapshot, durations=samples), start, end
        )
        entries = [
            entry for entry in entries if start < entry.start <= end and not entry.waiting_on
        ]
        runs = simulation.run_until(end).read_runs()
        simulation.close()
        jobs_by_run_id = {run.id: run.job for run in runs}
        actual = [
            (
                get_entry_key(EntryRef(run.job, run.run_date, run.scheduled_for, run.params or {})),
                (run.started, jobs_by_run_id.get(run.via_run)),
            )
            for run in runs
            if run.started > start and run.state != "skipped"
        ]
        expected = {get_entry_key(entry.ref): (entry.start, entry.via) for entry in entries}
        assert dict(actual) == expected, (seed, config_text)
        assert len(actual) == len(entries), (seed, config_text)
        totals["skipped"] += sum(run.started > start and run.state == "skipped" for run in runs)
        for entry in entries:
            totals["per run"] += entry.job in config.graph.per_run_edges
            job = config.jobs[entry.job]
            totals["trigger any"] += job.trigger == "any" and len(job.depends_on) > 1
            totals["behind own job"] += entry.queued_behind == entry.job
            totals["behind other job"] += entry.queued_behind not in (None, entry.job)
    return totals
