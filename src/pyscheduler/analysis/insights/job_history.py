"""A job's outcomes by day, and the percentiles of its durations and resource usage."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date
from functools import cached_property
from itertools import accumulate
from math import inf, nextafter
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.schedule.forecast.run_dates import ONE_DAY
from pyscheduler.schedule.model.states import FAILURE_STATES, RunState
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date
from pyscheduler.store.snapshots.history_queries import (
    Measurement,
    count_runs,
    count_unsuccessful_runs,
    read_measurements,
    read_unfinished_runs,
)
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot

DEFAULT_HISTORY_SECONDS = 365 * DAY

type Metric = Literal["duration", "cpu_seconds", "peak_memory"]

METRICS: tuple[Metric, ...] = ("duration", "cpu_seconds", "peak_memory")


class Percentiles(NamedTuple):
    p50: float
    p95: float


class JobHistory:
    """The runs of `job` that started from `start` until the snapshot's time.

    Counts are exact. With more than `max_samples` runs, `measurements` is a sample of every day.
    """

    def __init__(
        self,
        snapshot: StoreSnapshot,
        job: str,
        zone: ZoneInfo,
        start: float,
        max_samples: float = inf,
    ) -> None:
        first_run = snapshot.find_earliest_run(job, nextafter(start, -inf))
        self.start, self.end = first_run.started if first_run else snapshot.now, snapshot.now
        self.states_by_day: dict[date, Counter[RunState]] = {}
        self.measurements: list[Measurement] = []
        self._weights: list[float] = []  # the number of runs that each measurement represents
        self._percentiles: dict[Metric, Percentiles | None] = {}
        bounds = dict(_iter_day_bounds(self.start, nextafter(self.end, inf), zone))
        counts = {day: count_runs(snapshot, job, *bounds[day]) for day in bounds}
        counts = {day: count for day, count in counts.items() if count}
        self.run_count = sum(counts.values())
        self.is_sampled = self.run_count > max_samples
        # A lost run is still unfinished in the store, so only the snapshot knows its state.
        open_runs = read_unfinished_runs(snapshot, job)
        for day, count in counts.items():
            day_start, day_end = bounds[day]
            states = Counter(count_unsuccessful_runs(snapshot, job, day_start, day_end))
            states.update(run.state for run in open_runs if day_start <= run.started < day_end)
            states["success"] = count - states.total()
            self.states_by_day[day] = states
            fraction = min(max_samples / len(counts) / count, 1) if self.is_sampled else 1
            measurements = read_measurements(snapshot, job, day_start, day_end, fraction)
            self.measurements += measurements
            self._weights += [1 / fraction] * len(measurements)

    @cached_property
    def success_count(self) -> int:
        return sum(states["success"] for states in self.states_by_day.values())

    @cached_property
    def failure_count(self) -> int:
        return sum(map(count_failures, self.states_by_day.values()))

    @property
    def success_rate(self) -> float | None:
        """The fraction of the runs with a known outcome that succeeded."""
        outcome_count = self.success_count + self.failure_count
        return self.success_count / outcome_count if outcome_count else None

    def get_percentiles(self, metric: Metric) -> Percentiles | None:
        if metric not in self._percentiles:
            index = Measurement._fields.index(metric)
            pairs = sorted(
                (value, weight)
                for measurement, weight in zip(self.measurements, self._weights, strict=True)
                if (value := measurement[index]) is not None
            )
            self._percentiles[metric] = _compute_percentiles(pairs) if pairs else None
        return self._percentiles[metric]


def count_failures(states: Counter[RunState]) -> int:
    return sum(count for state, count in states.items() if state in FAILURE_STATES)


def _iter_day_bounds(
    start: float, end: float, zone: ZoneInfo
) -> Iterator[tuple[date, tuple[float, float]]]:
    day = to_local_date(start, zone)
    while start < end:
        midnight = get_midnight(day + ONE_DAY, zone)
        yield day, (start, min(midnight, end))
        start, day = max(midnight, start), day + ONE_DAY


def _compute_percentiles(pairs: Sequence[tuple[float, float]]) -> Percentiles:
    """Interpolate linearly between the sorted `(value, weight)` `pairs`."""
    ranks = list(accumulate((weight for _, weight in pairs[:-1]), initial=0.0))

    def compute_percentile(fraction: float) -> float:
        rank = fraction * ranks[-1]
        if not (index := bisect_left(ranks, rank)):
            return pairs[0][0]
        (low, weight), (high, _) = pairs[index - 1 : index + 1]
        return low + (high - low) * (rank - ranks[index - 1]) / weight

    return Percentiles(compute_percentile(0.5), compute_percentile(0.95))
