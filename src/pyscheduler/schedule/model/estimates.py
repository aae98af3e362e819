"""Duration estimates from a job's most recent successful runs."""

from collections.abc import Sequence
from math import inf
from statistics import median

from pyscheduler.schedule.timeutils.durations import MINUTE

SAMPLE_SIZE = 10
MIN_SAMPLES_FOR_RANGE = 5


def compute_median_duration(durations: Sequence[float]) -> float | None:
    return median(durations) if durations else None


def estimate_running_duration(durations: Sequence[float], elapsed: float) -> float:
    """Return the expected total duration of a run that has been running for `elapsed` seconds."""
    longer_durations = [duration for duration in durations if duration > elapsed]
    return median(longer_durations) if longer_durations else 1.1 * elapsed


def find_running_estimate_expiry(durations: Sequence[float], elapsed: float) -> float:
    """Return the elapsed seconds at which `estimate_running_duration` next changes."""
    return min((duration for duration in durations if duration > elapsed), default=elapsed)


def estimate_duration_range(durations: Sequence[float]) -> tuple[float, float]:
    """Return the `(low, high)` interval that contains about 80% of runs.

    With fewer than `MIN_SAMPLES_FOR_RANGE` durations, both bounds are the median.
    """
    median_duration = compute_median_duration(durations) or 0
    if len(durations) < MIN_SAMPLES_FOR_RANGE:
        return median_duration, median_duration
    widening_factor = 0.5 + 5.5 / len(durations)  # a small sample underestimates the extremes
    low = median_duration - widening_factor * (median_duration - min(durations))
    return max(0, low), median_duration + widening_factor * (max(durations) - median_duration)


def estimate_running_duration_range(
    durations: Sequence[float], elapsed: float
) -> tuple[float, float]:
    low, high = estimate_duration_range(durations)
    expected = estimate_running_duration(durations, elapsed)
    if all(duration <= elapsed for duration in durations):
        high = max(high, 2 * elapsed)  # the samples no longer bound the duration
    return min(max(low, elapsed), expected), max(high, expected)


def compute_overrun_threshold(durations: Sequence[float]) -> float:
    """Return the elapsed seconds after which a run is overrunning; inf with no `durations`."""
    if (median_duration := compute_median_duration(durations)) is None:
        return inf
    return max(
        min(2 * median_duration, max(1.5 * median_duration, 1.2 * max(durations))),
        median_duration + MINUTE,
    )
