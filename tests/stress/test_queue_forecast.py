"""Many seeds of `tests/runner/test_queue_accuracy.py`. Only `make stress` runs any."""

import pytest

from tests.support.random_queues import compare_forecast_with_runner
from tests.support.stress import SEEDS


@pytest.mark.parametrize("first_seed", range(100, 100 + len(SEEDS) // 20 * 100, 100))
def test_start_times_and_via_match_forecast(tmp_path, first_seed):
    totals = compare_forecast_with_runner(tmp_path, range(first_seed, first_seed + 100))
    assert min(totals.values()) >= 20, totals
