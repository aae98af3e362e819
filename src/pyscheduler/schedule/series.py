"""Series of instants. A clock builds one; bounds, filters and adjustments each wrap it."""

from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from functools import reduce
from itertools import chain
from operator import or_
from zoneinfo import ZoneInfo

from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import DAY

type DaySpans = tuple[tuple[int, int], ...]
"""Spans of a day as `(first, last)` seconds since midnight: inclusive, ascending and disjoint."""

WHOLE_DAY: DaySpans = ((0, DAY - 1),)

MAX_SEARCH_YEARS = 200
MAX_SEARCH_SECONDS = MAX_SEARCH_YEARS * 366 * DAY


class Series(ABC):
    __slots__ = ()

    @abstractmethod
    def list_between(self, after: int, until: int) -> list[int]:
        """Return the distinct instants in `(after, until]`, ascending."""

    @abstractmethod
    def find_first_after(self, instant: int) -> int | None: ...

    @abstractmethod
    def find_last_until(self, instant: int) -> int | None: ...

    def get_candidate_days(self, zone: ZoneInfo, year: int, spans: DaySpans) -> DayMask:
        """Return a superset of the days of `year` that have an instant in `spans`, in `zone`.

        A smaller mask makes filtering faster.
        """
        return day_masks.build_year_mask(year)


def has_time_in_spans(times: Sequence[int], spans: DaySpans) -> bool:
    return any(bisect_left(times, first) < bisect_right(times, last) for first, last in spans)


class ExplicitSeries(Series):
    __slots__ = ("_instants",)

    def __init__(self, instants: Sequence[int]) -> None:
        """`instants` must be ascending, and may be a `range`."""
        self._instants = instants

    def list_between(self, after: int, until: int) -> list[int]:
        return list(self._instants[self._count_until(after) : self._count_until(until)])

    def find_first_after(self, instant: int) -> int | None:
        index = self._count_until(instant)
        return self._instants[index] if index < len(self._instants) else None

    def find_last_until(self, instant: int) -> int | None:
        count = self._count_until(instant)
        return self._instants[count - 1] if count else None

    def _count_until(self, instant: int) -> int:
        return bisect_right(self._instants, instant)


class BoundedSeries(Series):
    """The instants of `inner` from `first` to `last`, inclusive."""

    __slots__ = ("_first", "_inner", "_last")

    def __init__(self, inner: Series, first: int, last: int) -> None:
        self._inner, self._first, self._last = inner, first, last

    def list_between(self, after: int, until: int) -> list[int]:
        after, until = max(after, self._first - 1), min(until, self._last)
        return self._inner.list_between(after, until) if after < until else []

    def find_first_after(self, instant: int) -> int | None:
        if instant >= self._last:
            return None
        candidate = self._inner.find_first_after(max(instant, self._first - 1))
        return None if candidate is None or candidate > self._last else candidate

    def find_last_until(self, instant: int) -> int | None:
        if instant < self._first:
            return None
        candidate = self._inner.find_last_until(min(instant, self._last))
        return None if candidate is None or candidate < self._first else candidate

    def get_candidate_days(self, zone: ZoneInfo, year: int, spans: DaySpans) -> DayMask:
        first_day, last_day = self._first // DAY - 1, self._last // DAY + 1
        bounded_days = day_masks.build_range_mask(year, first_day, last_day)
        return bounded_days and bounded_days & self._inner.get_candidate_days(zone, year, spans)


class MergedSeries(Series):
    __slots__ = ("_parts",)

    def __init__(self, parts: Sequence[Series]) -> None:
        self._parts = parts

    def list_between(self, after: int, until: int) -> list[int]:
        instants = chain.from_iterable(part.list_between(after, until) for part in self._parts)
        return sorted(set(instants))

    def find_first_after(self, instant: int) -> int | None:
        candidates = (part.find_first_after(instant) for part in self._parts)
        return min((candidate for candidate in candidates if candidate is not None), default=None)

    def find_last_until(self, instant: int) -> int | None:
        candidates = (part.find_last_until(instant) for part in self._parts)
        return max((candidate for candidate in candidates if candidate is not None), default=None)

    def get_candidate_days(self, zone: ZoneInfo, year: int, spans: DaySpans) -> DayMask:
        return reduce(or_, (part.get_candidate_days(zone, year, spans) for part in self._parts))


def merge_series(parts: Sequence[Series]) -> Series:
    return parts[0] if len(parts) == 1 else MergedSeries(parts)
