"""Detection of a steady change in a job's duration."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations, groupby
from math import sqrt
from statistics import median

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.schedule.model.duration_history import Sample
from pyscheduler.schedule.timeutils.durations import DAY, WEEK

_MIN_SPAN_SECONDS = 7 * DAY
_MIN_POINTS, _MAX_POINTS = 8, 24
_WINDOW_RATIO = 0.75  # of each window's span to that of the previous one
_MIN_KENDALL_TAU = 0.6
_MIN_Z_SCORE = 3.4  # strict, because every job is tested over several windows
_MIN_RELATIVE_CHANGE, _MIN_CHANGE_SECONDS = 0.15, 1
_MIN_HALF_SLOPE_RATIO = 0.5
_MIN_WEEKDAY_SAMPLES = 4
_MIN_WEEKDAY_FACTOR = 1.3  # a smaller difference between weekdays is noise


class Trend(Struct, frozen=True):
    """A line through the durations of the runs from `start` to `end`."""

    start: float
    end: float
    slope: float  # seconds of duration per second
    end_duration: float
    medians: list[float]  # of consecutive groups of runs
    weekday_factors: dict[int, float] = {}  # of the weekdays that differ from the line

    @property
    def start_duration(self) -> float:
        return self.compute_duration(self.start)

    def get_weekday_factor(self, instant: float) -> float:
        return self.weekday_factors.get(_get_weekday(instant), 1)

    def compute_duration(self, instant: float) -> float:
        return max(self.end_duration + self.slope * (instant - self.end), 0)


def fit_trend(samples: Sequence[Sample]) -> Trend | None:
    """Return the steadiest trend that lasts until the last of `samples`, which are oldest first.

    Noise, outliers, a weekly pattern, a single step and growth that has ended are no trend.
    """
    factors = _compute_weekday_factors(samples)
    samples = [(at, duration / factors.get(_get_weekday(at), 1)) for at, duration in samples]
    best_score, best_trend = 0.0, None
    while len(samples) >= _MIN_POINTS and (
        (span := samples[-1][0] - samples[0][0]) >= _MIN_SPAN_SECONDS
    ):
        points = _compute_group_medians(samples)
        if (score := _compute_z_score(points)) > best_score and (
            trend := _fit_steady_line(points, samples[0][0], samples[-1][0])
        ):
            best_score, best_trend = score, replace(trend, weekday_factors=factors)
        window_start = samples[-1][0] - span * _WINDOW_RATIO
        samples = [sample for sample in samples if sample[0] >= window_start]
    return best_trend


def _get_weekday(instant: float) -> int:
    return int(instant // DAY % 7)


def _compute_weekday_factors(samples: Sequence[Sample]) -> dict[int, float]:
    """Return the ratio of each weekday's durations to their week's median, where it is marked."""
    ratios: dict[int, list[float]] = defaultdict(list)
    for _, group in groupby(samples, key=lambda sample: sample[0] // WEEK):
        week_samples = list(group)
        if week_median := median([duration for _, duration in week_samples]):
            for start, duration in week_samples:
                ratios[_get_weekday(start)].append(duration / week_median)
    return {
        weekday: factor
        for weekday, values in ratios.items()
        if len(values) >= _MIN_WEEKDAY_SAMPLES
        and (factor := median(values))
        and max(factor, 1 / factor) >= _MIN_WEEKDAY_FACTOR
    }


def _compute_group_medians(samples: Sequence[Sample]) -> list[Sample]:
    count = min(len(samples), _MAX_POINTS)
    groups = (
        samples[index * len(samples) // count : (index + 1) * len(samples) // count]
        for index in range(count)
    )
    return [
        (median([start for start, _ in group]), median([duration for _, duration in group]))
        for group in groups
    ]


def _compute_z_score(points: Sequence[Sample]) -> float:
    """Return the Mann-Kendall score of `points`, or 0 if they are not clearly monotonic."""
    durations, count = [duration for _, duration in points], len(points)
    balance = abs(sum((b > a) - (b < a) for a, b in combinations(durations, 2)))
    score = balance / sqrt(count * (count - 1) * (2 * count + 5) / 18)
    tau = balance / (count * (count - 1) / 2)
    return score if score >= _MIN_Z_SCORE and tau >= _MIN_KENDALL_TAU else 0


def _fit_steady_line(points: Sequence[Sample], start: float, end: float) -> Trend | None:
    slope, middle = _compute_slope(points), len(points) // 2
    if not slope or any(
        _compute_slope(half) / slope < _MIN_HALF_SLOPE_RATIO
        for half in (points[:middle], points[middle:])
    ):
        return None
    end_duration = median([duration + slope * (end - at) for at, duration in points[middle:]])
    trend = Trend(start, end, slope, max(end_duration, 0), [duration for _, duration in points])
    low, high = sorted([trend.start_duration, trend.end_duration])
    return trend if high - low >= max(_MIN_RELATIVE_CHANGE * low, _MIN_CHANGE_SECONDS) else None


def _compute_slope(points: Sequence[Sample]) -> float:
    """Return the Theil-Sen slope: the median of the slopes between all pairs."""
    return median([(y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in combinations(points, 2)])
