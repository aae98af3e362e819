"""The history that the store selects, and the caching of estimates."""

from contextlib import closing
from random import Random

import pytest

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from pyscheduler.store.read_connection import open_empty_store
from tests.support.configs import build_external_config
from tests.support.random_runs import build_store_snapshot

START = 1_800_000_000


@pytest.mark.parametrize("interval", [300, HOUR, DAY])
def test_store_selects_same_history_as_memory(interval):
    random = Random(1)
    starts = sorted(START + interval * random.randrange(4000) for _ in range(4000))
    runs = [
        Run("job", random.choice(["success", "failed"]), start, start + random.randint(1, 9000), id)
        for id, start in enumerate(starts, 1)
    ]
    now = starts[3900]
    with closing(open_empty_store("runs.db")) as reader:
        history = build_store_snapshot(reader, runs, now).read_duration_history("job")
    assert history == MemorySnapshot(now, runs).read_duration_history("job")
    assert 100 <= len(history) < 400


def test_estimates_are_cached_until_next_success():
    config = build_external_config("job: {schedule: manual}")
    states = ["success"] * 12 + ["failed", "success"]
    runs = [
        Run("job", state, START + day * DAY, START + day * DAY + 60, day + 1)
        for day, state in enumerate(states)
    ]
    with closing(open_empty_store("runs.db")) as reader:
        snapshot = build_store_snapshot(reader, runs, START + 20 * DAY)
        first, after_failure, after_success = (
            Forecaster(config, snapshot.rewind_to(START + day * DAY)).get_job_durations("job")
            for day in (11.5, 12.5, 13.5)
        )
    assert first is after_failure is not after_success
