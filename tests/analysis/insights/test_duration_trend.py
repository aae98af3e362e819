from random import Random

import pytest

from pyscheduler.analysis.insights.duration_trend import fit_trend
from pyscheduler.schedule.timeutils.durations import DAY


def build_samples(compute_duration, seed, day_count=92, noise=0.1):
    random = Random(seed)
    return [
        (day * DAY, compute_duration(day) * random.lognormvariate(0, noise))
        for day in range(day_count)
    ]


@pytest.mark.parametrize(
    ("compute_duration", "day_count", "expected_slope"),
    [
        (lambda day: 1080 + 40 * day, 92, 40),
        (lambda day: 1080 + 40 * max(day - 273, 0), 365, 40),
        (lambda day: 4680 - 40 * day, 92, -40),
        (lambda day: (1080 + 40 * day) * (3 if day % 7 < 2 else 1), 92, 40),
    ],
    ids=["linear", "after a flat period", "falling", "with a weekly pattern"],
)
def test_steady_change_is_found(compute_duration, day_count, expected_slope):
    for seed in range(20):
        trend = fit_trend(build_samples(compute_duration, seed, day_count))
        assert trend.slope * DAY == pytest.approx(expected_slope, rel=0.3)


@pytest.mark.parametrize(
    "compute_duration",
    [
        lambda day: 1000,
        lambda day: 4000 if day % 7 == 0 else 1000,
        lambda day: 1000 if day < 46 else 3000,
        lambda day: 1000 if day < 80 else 3000,
        lambda day: 1000 + 50 * min(day, 40),
        lambda day: 0.1 + day / 1000,
    ],
    ids=["noise", "weekly", "step", "recent step", "growth that ended", "under a second"],
)
def test_other_changes_are_no_trend(compute_duration):
    assert [seed for seed in range(30) if fit_trend(build_samples(compute_duration, seed))] == []


def test_few_runs_are_no_trend():
    assert fit_trend([]) is None
    assert fit_trend(build_samples(lambda day: 100 + 100 * day, 0, day_count=7)) is None
