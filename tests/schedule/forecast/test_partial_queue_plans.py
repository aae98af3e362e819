"""A queue simulation that stops early gives the same entries as one of the whole horizon."""

from random import Random

from pyscheduler.schedule.forecast import MemorySnapshot
from pyscheduler.schedule.forecast.queues.queue_forecaster import QueueForecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from tests.support.configs import DAY, HOUR, REFERENCE_TIME, load_config_text
from tests.support.random_queues import generate_scenario


def test_entries_do_not_depend_on_simulated_span():
    partial_wait_count = 0
    for seed in range(40):
        config_text, durations = generate_scenario(seed)
        config, now = load_config_text(config_text), REFERENCE_TIME + Random(seed).randrange(HOUR)
        samples = {name: [duration] for name, duration in durations.items()}
        lazy, eager = (
            QueueForecaster(config, MemorySnapshot(now), durations=samples) for _ in range(2)
        )
        for job_name in config.jobs:
            eager.get_queue_waits(job_name)
        for end in (now + HOUR, now + 3 * HOUR):
            fresh = QueueForecaster(config, MemorySnapshot(now), durations=samples)
            expected = find_entries_in_window(eager, now, end)
            assert find_entries_in_window(fresh, now, end) == expected, (seed, config_text)
        for entry in find_entries_in_window(eager, now, now + 2 * DAY):
            assert lazy.find_entry(entry.ref) == entry, (seed, config_text)
            partial_wait_count += bool(entry.queue_wait and lazy._partial_plans)
    assert partial_wait_count >= 10
