"""The successes that estimates are fitted to: the latest, and a bounded sample of older ones."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from math import floor
from operator import itemgetter

from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import DAY, HOUR

type Sample = tuple[float, float]  # the start and the duration of a successful run

HISTORY_SIZE = 100
# Pairs of an interval and a lookback. Each start hour has three dates even across a weekend, and
# each day of the month has five.
_PROBE_SECONDS = ((HOUR, 5 * DAY), (DAY, 155 * DAY))
MAX_LOOKBACK_SECONDS = max(lookback + interval for interval, lookback in _PROBE_SECONDS)


def iter_samples(runs: Iterable[Run]) -> Iterator[Sample]:
    for run in runs:
        if run.is_duration_sample and run.finished is not None:
            yield run.started, run.finished - run.started


def list_probe_times(latest_samples: Sequence[Sample], first_start: float) -> list[int]:
    """Return the times before each of which one older success is sampled, newest first.

    `latest_samples` are the last `HISTORY_SIZE` successes, newest first.
    """
    if len(latest_samples) < HISTORY_SIZE:
        return []
    times: list[int] = []
    until = floor(latest_samples[-1][0])
    for interval, lookback in _PROBE_SECONDS:
        since = floor(max(latest_samples[0][0] - lookback, first_start))
        times += range(until - until % int(interval), since, -int(interval))
        until = min(until, since)
    return times


def select_history(samples: Sequence[Sample]) -> list[Sample]:
    """Return the history, newest first, from all of a job's `samples` in ascending order."""
    history = list(samples[: -HISTORY_SIZE - 1 : -1])
    if history:
        starts = itemgetter(0)
        times = list_probe_times(history, samples[0][0])
        indexes = dict.fromkeys([bisect_left(samples, time, key=starts) for time in times])
        history += [samples[index - 1] for index in indexes if index]
    return history
