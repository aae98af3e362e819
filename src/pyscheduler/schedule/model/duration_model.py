"""Selection of the successes that are comparable to a run. docs/foresight.md gives the rules."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from math import exp
from statistics import median
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.schedule.model.calendar_classes import (
    MIN_CLASS_RATIO,
    CalendarPattern,
    find_calendar_pattern,
)
from pyscheduler.schedule.model.duration_history import HISTORY_SIZE, Sample
from pyscheduler.schedule.model.estimates import (
    MIN_SAMPLES_FOR_RANGE,
    SAMPLE_SIZE,
    compute_median_duration,
    compute_overrun_threshold,
)

_MIN_SHIFT_RATIO = 1.5
_MIN_SHIFT_RUNS = 3
_MIN_DURATION_SECONDS = 1.0  # ratios of shorter durations are rounding noise
_START_TOLERANCE_SECONDS = 5  # a run may be recorded just before the hour of its firing
_NOISE_QUANTILE = 0.98
_NOISE_RADIUS = 20  # in runs; a shorter burst of slow runs counts as noise
_NO_PATTERN = CalendarPattern()


class DurationEstimate(Struct, frozen=True, eq=False, gc=False):
    samples: Sequence[float]  # newest first, followed by any that were scaled
    median: float | None
    label: str = ""  # what makes the samples comparable, such as `on Sundays`


class DurationModel:
    """The estimates for the runs of one job with the same params."""

    def __init__(
        self,
        history: Sequence[Sample],
        zone: ZoneInfo | None,
        other_durations: Sequence[float] = (),
        params_label: str = "",
    ) -> None:
        """Fit `history`, which is newest first. With no `zone`, its start times are not used.

        `other_durations`, from runs with other params, give the range of a short history.
        """
        self._zone, self._other_durations, self._params_label = zone, other_durations, params_label
        self._durations = durations = [duration for _, duration in history]
        self._pattern = _NO_PATTERN
        self._classes: Sequence[tuple[str, ...]] = [()] * len(durations)
        self._levels = durations  # without the calendar effects
        self._shift_index: int | None = None
        self._estimates: dict[tuple[str, ...], DurationEstimate] = {}
        if zone and durations and max(durations) >= MIN_CLASS_RATIO * min(durations):
            self._fit_history(history)
        if not self._pattern:  # only the noise ratio reads further back
            del durations[HISTORY_SIZE:]
            self._classes = self._classes[:HISTORY_SIZE]
        self.is_constant = not self._pattern
        self.default_estimate = self._build_estimate((), 0)

    def get_estimate(self, start: float) -> DurationEstimate:
        if self.is_constant:
            return self.default_estimate
        labels, effect = self._pattern.classify_time(self._to_local_time(start))
        if labels not in self._estimates:
            self._estimates[labels] = self._build_estimate(labels, effect)
        return self._estimates[labels]

    def compute_overrun_threshold(self, start: float) -> float:
        estimate = self.get_estimate(start)
        noise_threshold = 1.2 * (estimate.median or 0) * self._noise_ratio
        return max(compute_overrun_threshold(estimate.samples), noise_threshold)

    def is_overrun(self, start: float, duration: float) -> bool:
        # Most runs are below the lower threshold, which is much cheaper.
        is_long = duration > compute_overrun_threshold(self.get_estimate(start).samples)
        return is_long and duration > self.compute_overrun_threshold(start)

    @cached_property
    def max_median(self) -> float:
        """An upper bound on the median of any estimate."""
        if self.is_constant:
            return self.default_estimate.median or 0
        pattern = self._pattern
        families = pattern.hour_effects, pattern.weekday_effects, pattern.month_effects
        max_effect = sum(max([0, *effects.values()]) for effects in families)
        return max(*self._durations, median(self._levels[:SAMPLE_SIZE]) * exp(max_effect))

    @cached_property
    def _noise_ratio(self) -> float:
        """A high quantile of each run's ratio to its neighbors; one outlier never sets it."""
        levels, radius = list(self._levels[:HISTORY_SIZE]), _NOISE_RADIUS
        if len(levels) < SAMPLE_SIZE or max(levels) < MIN_CLASS_RATIO * min(levels):
            return 0
        # A centered median follows a level shift, unless the shift is near the end.
        if index := find_level_shift(levels, radius):
            ratio = median(levels[:index]) / max(median(levels[index:][:SAMPLE_SIZE]), 1)
            levels[index:] = [level * ratio for level in levels[index:]]
        ratios = sorted(
            level / max(median(levels[max(index - radius, 0) : index + radius + 1]), 1)
            for index, level in enumerate(levels)
        )
        return ratios[int(_NOISE_QUANTILE * (len(ratios) - 1))]

    def _fit_history(self, history: Sequence[Sample]) -> None:
        local_times = [self._to_local_time(start) for start, _ in history]
        durations = [max(duration, _MIN_DURATION_SECONDS) for duration in self._durations]
        self._pattern = find_calendar_pattern(local_times, durations)
        if self._pattern:
            self._classes, effects = zip(
                *map(self._pattern.classify_time, local_times), strict=True
            )
            self._levels = [
                duration / exp(effect)
                for duration, effect in zip(self._durations, effects, strict=True)
            ]
        # With no pattern, an older shift cannot affect the samples.
        max_index = len(history) if self._pattern else SAMPLE_SIZE
        self._shift_index = find_level_shift(self._levels, max_index)

    def _build_estimate(self, labels: tuple[str, ...], effect: float) -> DurationEstimate:
        shift_index = self._shift_index
        indexes = [
            index for index, other in enumerate(self._classes[:shift_index]) if other == labels
        ]
        samples = [self._durations[index] for index in indexes]
        if labels:  # the class may have begun to differ only recently
            samples = samples[: find_level_shift(samples, SAMPLE_SIZE)]
        del samples[SAMPLE_SIZE:]
        label = " ".join(filter(None, (*labels, self._params_label)))
        if not label and shift_index and len(samples) < SAMPLE_SIZE:
            label = f"in the last {shift_index} runs"
        if not samples and self._durations:
            samples = [level * exp(effect) for level in self._levels[:shift_index][:SAMPLE_SIZE]]
        median_duration = compute_median_duration(samples)
        if median_duration and len(samples) < MIN_SAMPLES_FOR_RANGE:
            samples += self._scale_other_samples(indexes, median_duration)
        return DurationEstimate(samples[:SAMPLE_SIZE], median_duration, label)

    def _scale_other_samples(self, own_indexes: list[int], own_median: float) -> list[float]:
        """Return other successes of one level, scaled so that their median is `own_median`."""
        shift_index = self._shift_index or len(self._levels)
        since_shift = [
            level
            for index, level in enumerate(self._levels[:shift_index])
            if index not in own_indexes
        ]
        groups = since_shift, self._levels[shift_index:], self._other_durations
        others = max((group[:SAMPLE_SIZE] for group in groups), key=len)
        if not (other_median := compute_median_duration(others)):
            return []
        return [duration * own_median / other_median for duration in others]

    def _to_local_time(self, start: float) -> datetime:
        return datetime.fromtimestamp(start + _START_TOLERANCE_SECONDS, self._zone)


def find_level_shift(durations: Sequence[float], max_index: int) -> int | None:
    """Return the number of `durations`, newest first, since the last level shift; None if none."""
    for index in range(_MIN_SHIFT_RUNS, min(max_index, len(durations) - _MIN_SHIFT_RUNS + 1)):
        low, high = sorted(durations[index - 1 : index + 1])
        if high <= 1.2 * low or high < _MIN_DURATION_SECONDS:
            continue
        newer = durations[max(index - SAMPLE_SIZE, 0) : index]
        older = durations[index : index + SAMPLE_SIZE]
        if _is_level_shift(newer, older):
            return index
    return None


def _is_level_shift(newer: Sequence[float], older: Sequence[float]) -> bool:
    new_median, old_median = median(newer), median(older)
    if new_median < old_median:  # the reciprocals of a decrease are an increase
        newer, older = ([1 / max(value, 1e-3) for value in side] for side in (newer, older))
        new_median, old_median = median(newer), median(older)
    lowest, older_descending = min(newer), sorted(older, reverse=True)
    # One older outlier does not hide a shift that is far from all the other runs.
    has_one_outlier = len(older) == SAMPLE_SIZE and lowest > 2 * older_descending[1]
    min_gap = 1 if len(older) == SAMPLE_SIZE else _MIN_SHIFT_RATIO  # few runs separate by chance
    return (
        new_median >= _MIN_SHIFT_RATIO * old_median
        and (lowest > min_gap * older_descending[0] or has_one_outlier)
        and newer[-1] ** 2 > new_median * old_median > older[0] ** 2
    )
