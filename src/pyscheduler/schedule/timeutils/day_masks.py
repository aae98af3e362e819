"""Sets of days within one year, as bit masks: bit 0 is 1 January.

Expanding a year of any rule takes a few bitwise ANDs, so a search can skip decades quickly. A *day*
is a number of days since 1970-01-01, and a *wall time* is a number of seconds since midnight on
that date, both in local time.
"""

from collections.abc import Iterable, Iterator
from datetime import date
from functools import lru_cache
from itertools import pairwise

from pyscheduler.schedule.timeutils.durations import DAY

type DayMask = int

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def to_day_number(value: date) -> int:
    return value.toordinal() - _EPOCH_ORDINAL


def to_date(day: int) -> date:
    return date.fromordinal(day + _EPOCH_ORDINAL)


def get_weekday(day: int) -> int:
    """Return the weekday of `day`; Monday is 0."""
    return (day + 3) % 7


@lru_cache(maxsize=1024)
def get_year(day: int) -> int:
    return to_date(day).year


@lru_cache(maxsize=1024)
def get_year_range(year: int) -> range:
    return range(to_day_number(date(year, 1, 1)), to_day_number(date(year, 12, 31)) + 1)


@lru_cache(maxsize=1024)
def get_month_ranges(year: int) -> tuple[range, ...]:
    """Return the range of days of each month of `year`, January first."""
    starts = [to_day_number(date(year, month, 1)) for month in range(1, 13)]
    return tuple(range(*bounds) for bounds in pairwise([*starts, get_year_range(year).stop]))


def build_year_mask(year: int) -> DayMask:
    return (1 << len(get_year_range(year))) - 1


def build_range_mask(year: int, first: int, last: int) -> DayMask:
    """Return the mask of the days from `first` to `last`, inclusive, that are in `year`."""
    days = get_year_range(year)
    low, high = max(first, days.start) - days.start, min(last + 1, days.stop) - days.start
    return (1 << high) - (1 << low) if low < high else 0


def build_mask(year: int, days: Iterable[int]) -> DayMask:
    year_range = get_year_range(year)
    return sum({1 << (day - year_range.start) for day in days if day in year_range})


def build_interval_mask(year: int, day: int, step: int) -> DayMask:
    """Return the mask of the days that differ from `day` by a multiple of `step`."""
    days = get_year_range(year)
    first = (day - days.start) % step
    return _build_step_mask(step) << first & build_year_mask(year) if first < len(days) else 0


@lru_cache(maxsize=256)
def _build_step_mask(step: int) -> int:
    return sum(1 << index for index in range(0, 366, step))


def iter_days(year: int, days: DayMask) -> Iterator[int]:
    first = get_year_range(year).start
    return (first + start // DAY for start in get_midnight_offsets(days))


@lru_cache(maxsize=512)
def get_midnight_offsets(days: DayMask) -> tuple[int, ...]:
    """Return the seconds from the start of the year to the midnight of each day in `days`."""
    offsets = []
    while days:
        lowest_bit = days & -days
        offsets.append((lowest_bit.bit_length() - 1) * DAY)
        days ^= lowest_bit
    return tuple(offsets)


@lru_cache(maxsize=1024)
def build_weekday_mask(year: int, weekdays: frozenset[int]) -> DayMask:
    first = get_weekday(get_year_range(year).start)
    week = sum(1 << (weekday - first) % 7 for weekday in weekdays)
    return week * _build_step_mask(7) & build_year_mask(year)


@lru_cache(maxsize=1024)
def build_month_mask(year: int, months: frozenset[int]) -> DayMask:
    days = get_month_ranges(year)
    return sum(build_range_mask(year, days[month - 1][0], days[month - 1][-1]) for month in months)


@lru_cache(maxsize=1024)
def build_month_day_mask(year: int, numbers: frozenset[int]) -> DayMask:
    """Return the mask of the days of the month in `numbers`. Negative ones count from the end."""
    first = get_year_range(year).start
    return sum(
        _build_single_month_mask(len(month), numbers) << (month.start - first)
        for month in get_month_ranges(year)
    )


@lru_cache(maxsize=1024)
def _build_single_month_mask(day_count: int, numbers: frozenset[int]) -> int:
    return sum({1 << (n - 1 if n > 0 else day_count + n) for n in numbers if abs(n) <= day_count})


def build_nth_weekday_mask(year: int, weekday: int, nth: int) -> DayMask:
    """Return the mask of the `nth` `weekday` of each month; an `nth` of -1 is the last."""
    week = range(-7, 0) if nth < 0 else range(nth * 7 - 6, nth * 7 + 1)
    return build_weekday_mask(year, frozenset({weekday})) & build_month_day_mask(
        year, frozenset(week)
    )


def build_nearest_weekday_mask(year: int, number: int) -> DayMask:
    """Return the mask of the weekday (Monday to Friday) nearest to day `number` of each month.

    The result stays within the month. A `number` of -1 is the last day.
    """

    def find_nearest_weekday(month: range) -> int:
        target_day = month[-1 if number < 0 else min(number, len(month)) - 1]
        return min(
            (day for day in month if get_weekday(day) < 5), key=lambda day: abs(day - target_day)
        )

    return build_mask(year, map(find_nearest_weekday, get_month_ranges(year)))
