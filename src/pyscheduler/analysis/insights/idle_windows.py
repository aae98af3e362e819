"""The periods in which none, or the fewest, of a set of jobs are expected to run."""

from collections.abc import Iterator
from itertools import accumulate, pairwise
from math import ceil, floor, inf

from msgspec import Struct

from pyscheduler.analysis.store_forecaster import StoreForecaster
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.states import PENDING_STATES
from pyscheduler.schedule.timeutils.durations import (
    DAY,
    HOUR,
    MINUTE,
    format_duration,
    parse_duration,
)

DEFAULT_HORIZON_SECONDS = DAY
MAX_HORIZON_SECONDS = 31 * DAY

_EARLY_START_MARGIN_SECONDS = 6 * HOUR  # a dependent may start before its expected time


class IdleWindow(Struct, frozen=True):
    start: float
    end: float
    conflicts: list[str]  # the jobs that may be running in it


class BusyPeriods:
    """The whole minutes from `start` to `end` in which each added job may be running."""

    def __init__(self, start: float, end: float) -> None:
        self.start = ceil(start / MINUTE) * MINUTE
        self.minute_count = max(floor((end - self.start) / MINUTE), 0)
        self.masks: dict[str, int] = {}  # bit `n` is the minute `n` after `start`

    @property
    def end(self) -> float:
        return self.start + self.minute_count * MINUTE

    def add_job(self, forecaster: StoreForecaster, job_name: str) -> None:
        """Add the job's runs in progress and its forecast, each with its whole range."""
        now, mask = forecaster.now, 0
        running = forecaster.snapshot.get_runs_in_progress(job_name, now)
        end = self.end
        if forecaster.config.get_job(job_name).depends_on:
            end += _EARLY_START_MARGIN_SECONDS
        entries = find_entries_in_window(forecaster, now, end, [job_name], overdue=True)
        for entry in [*map(forecaster.build_run_entry, running), *entries]:
            if _is_expected_to_run(forecaster, entry):
                time_range = forecaster.analyzer.get_time_range(entry)
                mask |= self.build_mask(time_range.earliest_start, time_range.latest_finish)
        self.masks[job_name] = mask

    def build_mask(self, start: float, end: float) -> int:
        """Return the bits of the minutes that overlap `[start, end)`; at least that of `start`."""
        first = floor((start - self.start) / MINUTE)
        stop = min(max(ceil((end - self.start) / MINUTE), first + 1), self.minute_count)
        return max((1 << max(stop, 0)) - (1 << max(first, 0)), 0)

    def list_conflicts(self, start: float, end: float) -> list[str]:
        window_mask = self.build_mask(start, end)
        return [job_name for job_name, mask in self.masks.items() if mask & window_mask]

    def find_windows(self, length_seconds: float) -> list[IdleWindow]:
        """Return the whole gaps of at least `length_seconds`, earliest first.

        If there is none, return the periods that overlap the fewest jobs.
        """
        length = ceil(length_seconds / MINUTE)
        if (start_count := self.minute_count - length + 1) <= 0:
            return []
        # For each start, the change in the number of jobs that a window from there overlaps.
        changes = {0: 0, start_count: 0}
        for mask in self.masks.values():
            blocked_starts = _spread_down(mask, length) & ((1 << start_count) - 1)
            for number, minute in enumerate(_iter_bits(blocked_starts ^ (blocked_starts << 1))):
                changes[minute] = changes.get(minute, 0) + (-1 if number % 2 else 1)
        minutes = sorted(changes)
        counts = list(accumulate(changes[minute] for minute in minutes[:-1]))
        min_count, free_from, windows = min(counts), 0, []
        for (first, stop), count in zip(pairwise(minutes), counts, strict=True):
            if count == min_count and (first := max(first, free_from)) < stop:
                free_from = stop - 1 + length
                start, end = self.start + first * MINUTE, self.start + free_from * MINUTE
                windows.append(IdleWindow(start, end, self.list_conflicts(start, end)))
        return windows


def parse_window_length(text: str) -> float:
    if not 0 < (seconds := parse_duration(text)) <= MAX_HORIZON_SECONDS:
        raise InvalidValue(f"{text!r} is not from 1s to {format_duration(MAX_HORIZON_SECONDS)}")
    return seconds


def _is_expected_to_run(forecaster: StoreForecaster, entry: Entry) -> bool:
    if entry.state == "paused":
        hold = forecaster.snapshot.find_hold_at(entry.job, forecaster.now)
        return not hold or hold.end < inf
    return entry.state == "running" or (entry.state in PENDING_STATES and not entry.conditional)


def _spread_down(mask: int, length: int) -> int:
    """Return the bits `n` for which `mask` has a bit in `[n, n + length)`."""
    covered = 1
    while covered < length:
        mask |= mask >> (shift := min(covered, length - covered))
        covered += shift
    return mask


def _iter_bits(mask: int) -> Iterator[int]:
    while mask:
        lowest_bit = mask & -mask
        yield lowest_bit.bit_length() - 1
        mask ^= lowest_bit
