from math import inf

import pytest

from pyscheduler.schedule.model.estimates import (
    compute_overrun_threshold,
    estimate_duration_range,
    estimate_running_duration,
    estimate_running_duration_range,
)
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.schedule.model.runs import Run

SAMPLE_MINUTES = [20, 30, 30, 30, 40]  # the range is 30 ± 16


@pytest.mark.parametrize(
    ("elapsed", "duration"), [(0, 25), (10, 30), (25, 40), (30, 50), (50, 55), (200, 220)]
)
def test_running_duration_is_median_of_longer_samples(elapsed, duration):
    assert estimate_running_duration([10, 50, 20, 30], elapsed) == pytest.approx(duration)


def test_running_duration_without_history_is_elapsed_plus_ten_percent():
    assert estimate_running_duration([], 100) == pytest.approx(110)


def test_samples_are_ten_newest_successes_at_snapshot_time():
    runs = [Run("a", "success", 100 * n, 101 * n) for n in range(1, 14)]
    runs += [Run("a", state, 1250, 1260) for state in ("failed", "lost", "skipped")]
    assert MemorySnapshot(1305, runs).get_recent_durations("a") == [12, 11, 10, 9, 8, 7, 6, 5, 4, 3]


@pytest.mark.parametrize(
    ("durations", "expected"),
    [
        ([], (0, 0)),
        ([1, 2, 3, 90], (2.5, 2.5)),
        (SAMPLE_MINUTES, (14, 46)),
        ([1, 30, 30, 30, 30], (0, 30)),
    ],
)
def test_duration_range(durations, expected):
    assert estimate_duration_range(durations) == pytest.approx(expected)


def test_running_duration_range_is_at_least_elapsed():
    assert estimate_running_duration_range(SAMPLE_MINUTES, 35) == pytest.approx((35, 46))
    assert estimate_running_duration_range(SAMPLE_MINUTES, 100) == pytest.approx((100, 200))


@pytest.mark.parametrize(
    ("durations", "limit"),
    [([], inf), ([600], 900), ([600, 600, 900], 1080), ([600, 600, 9000], 1200), ([10], 70)],
)
def test_overrun_threshold(durations, limit):
    assert compute_overrun_threshold(durations) == limit
