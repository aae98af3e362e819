"""Selection of comparable runs: calendar classes, level shifts and the overrun threshold."""

from datetime import datetime
from random import Random
from statistics import median
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.schedule.model.duration_history import select_history
from pyscheduler.schedule.model.duration_model import DurationModel
from pyscheduler.schedule.model.estimates import estimate_duration_range
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from tests.support.histories import FIRST_START, PATTERNS, add_noise, list_expected_samples

NOISE_GENERATORS = {
    "normal": lambda random: random.gauss(1, 0.1),
    "lognormal": lambda random: random.lognormvariate(0, 0.4),
    "outliers": lambda random: random.gauss(1, 0.1) * (4 if random.random() < 0.05 else 1),
}


def fit_model(samples, zone=UTC_ZONE):
    return DurationModel(select_history(samples), zone)


def build_daily_samples(durations):
    return [(FIRST_START + day * DAY, duration) for day, duration in enumerate(durations)]


@pytest.mark.parametrize("pattern", PATTERNS)
def test_estimates_follow_calendar_pattern(pattern):
    for seed in range(4):
        start = FIRST_START + 83 * seed * DAY
        model = fit_model(add_noise(list_expected_samples(pattern, start, 130), seed))
        for time, duration in list_expected_samples(pattern, start + 130 * DAY, 32):
            assert model.get_estimate(time).median == pytest.approx(duration, rel=0.25)


def test_class_uses_its_own_last_ten_successes():
    samples = add_noise(list_expected_samples("sunday", FIRST_START, 100), 1)
    estimate = fit_model(samples).get_estimate(FIRST_START + 100 * DAY)
    sundays = [duration for _, duration in samples[2::7]]
    assert (estimate.median, estimate.label) == (median(sundays[-10:]), "on Sundays")


def test_class_with_three_members_has_scaled_range():
    samples = add_noise(list_expected_samples("sunday", FIRST_START, 21), 1)
    estimate = fit_model(samples).get_estimate(FIRST_START + 23 * DAY)
    assert estimate.median == median(duration for _, duration in samples[2::7])
    low, high = estimate_duration_range(estimate.samples)
    assert 0.6 < low / estimate.median < 0.95 < 1.05 < high / estimate.median < 1.4


def test_classes_are_in_job_time_zone():
    zone = ZoneInfo("America/New_York")
    samples = add_noise(list_expected_samples("sunday", FIRST_START, 100), 1)
    sunday_in_utc = FIRST_START + 100 * DAY
    assert datetime.fromtimestamp(sunday_in_utc, zone).weekday() == 5
    assert fit_model(samples, zone).get_estimate(sunday_in_utc).label == "on Saturdays"


@pytest.mark.parametrize("noise", NOISE_GENERATORS)
def test_history_without_pattern_gets_median_of_last_ten(noise):
    plain_count = 0
    for random in map(Random, range(500)):
        count = random.randrange(12, 150)
        durations = [1800 * NOISE_GENERATORS[noise](random) for _ in range(count)]
        estimate = fit_model(build_daily_samples(durations)).get_estimate(FIRST_START + count * DAY)
        plain_count += estimate.median == median(durations[-10:])
    assert plain_count >= 485


@pytest.mark.parametrize("factor", [3, 1 / 3])
def test_fourth_run_after_level_shift_is_estimated(factor):
    samples = build_daily_samples([1800] * 40 + [1800 * factor] * 3)
    estimates = [fit_model(add_noise(samples, seed)).default_estimate for seed in range(100)]
    assert sum(abs(item.median / (1800 * factor) - 1) < 0.2 for item in estimates) >= 95
    assert estimates[0].label == "in the last 3 runs"


def test_level_shift_scales_class_with_no_run_since():
    samples = list_expected_samples("sunday", FIRST_START, 99)
    samples[-4:] = [(start, 3 * duration) for start, duration in samples[-4:]]
    estimate = fit_model(add_noise(samples, 1)).get_estimate(FIRST_START + 100 * DAY)
    assert estimate.median == pytest.approx(1800 * 8 * 3, rel=0.25)


@pytest.mark.parametrize(
    ("durations", "threshold"),
    [
        ([600] * 100, 900),
        ([600] * 50 + [6000] + [600] * 49, 900),
        (([1800] + [600] * 12) * 7, 2160),
        ([200] * 88 + [600] * 12, 900),
    ],
    ids=["steady", "one_outlier", "noisy", "level_shift"],
)
def test_only_noise_raises_overrun_threshold(durations, threshold):
    model = fit_model(build_daily_samples(durations))
    assert model.compute_overrun_threshold(FIRST_START + 100 * DAY) == pytest.approx(threshold)


def test_zero_durations_are_accepted():
    for random in map(Random, range(50)):
        durations = [random.choice([0, 0, 0.01, 5]) for _ in range(random.randrange(1, 40))]
        model = fit_model(build_daily_samples(durations))
        assert model.compute_overrun_threshold(FIRST_START) >= 60
