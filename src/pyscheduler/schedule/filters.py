"""Filters select a subset of a clock's times, by wall time in the schedule's zone.

To add one, subclass `DayFilter`, `TimeFilter` or `Filter`, and register it in `BY_NAME`.
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import time
from typing import ClassVar
from zoneinfo import ZoneInfo

from pyscheduler.schedule import descriptions
from pyscheduler.schedule.frozen_value import FrozenValue
from pyscheduler.schedule.series import WHOLE_DAY, DaySpans
from pyscheduler.schedule.timeutils import day_masks, literals
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.schedule.timeutils.literals import (
    MONTHS,
    DatetimeLike,
    DatetimeLiteral,
    format_time_of_day,
)

type AllowedIntervals = Sequence[tuple[DayMask, DaySpans]]
"""The times that pass in one year: disjoint day masks, each with its spans of the day."""


class Filter(FrozenValue):
    example: ClassVar[tuple[str, ...]] = ()  # example arguments; a final `...` allows any number

    def get_allowed_intervals(self, year: int, zone: ZoneInfo) -> AllowedIntervals:
        raise NotImplementedError


class DayFilter(Filter):
    """A filter that passes whole days."""

    def build_day_mask(self, year: int) -> DayMask:
        raise NotImplementedError

    def get_allowed_intervals(self, year: int, zone: ZoneInfo) -> AllowedIntervals:
        return ((self.build_day_mask(year), WHOLE_DAY),)


class TimeFilter(Filter):
    """A filter that passes the same `spans` on every day."""

    spans: DaySpans

    def get_allowed_intervals(self, year: int, zone: ZoneInfo) -> AllowedIntervals:
        return ((day_masks.build_year_mask(year), self.spans),)


class BetweenDatetimes(Filter):
    """From `first` to `last`. A date-only `last` includes that whole day."""

    canonical_name = "BetweenDatetimes"

    example: ClassVar[tuple[str, ...]] = ("2027-03-05 08:00", "2027-03-12 18:00")
    first: DatetimeLiteral
    last: DatetimeLiteral

    def __init__(self, first: DatetimeLike, last: DatetimeLike) -> None:
        bounds = literals.parse_datetime_literal(first), literals.parse_datetime_literal(last)
        self._freeze(bounds, first=bounds[0], last=bounds[1])

    def get_allowed_intervals(self, year: int, zone: ZoneInfo) -> AllowedIntervals:
        first, last = self.first.get_first_wall_time(zone), self.last.get_last_wall_time(zone)
        if first > last:
            return ()
        (first_day, first_second), (last_day, last_second) = divmod(first, DAY), divmod(last, DAY)
        if first_day == last_day:
            return ((day_masks.build_mask(year, [first_day]), ((first_second, last_second),)),)
        return (
            (day_masks.build_mask(year, [first_day]), ((first_second, DAY - 1),)),
            (day_masks.build_range_mask(year, first_day + 1, last_day - 1), WHOLE_DAY),
            (day_masks.build_mask(year, [last_day]), ((0, last_second),)),
        )

    def describe(self) -> str:
        if self.first == self.last:
            return f"on {self.first}"
        return f"from {self.first} to {self.last}"


class OnDatetime(BetweenDatetimes):
    canonical_name = "OnDatetime"
    example = ("2027-03-05 08:00",)

    def __init__(self, value: DatetimeLike) -> None:
        super().__init__(value, value)


class BetweenTimes(TimeFilter):
    """From `first` to `last` each day, wrapping at midnight if `last` is before `first`."""

    canonical_name = "BetweenTimes"

    example: ClassVar[tuple[str, ...]] = ("09:00", "17:00")
    first: int
    last: int

    def __init__(self, first: str | time, last: str | time) -> None:
        first_second = literals.parse_time_of_day(first)
        last_second = DAY - 1 if last == "24:00" else literals.parse_time_of_day(last)
        spans = (
            ((first_second, last_second),)
            if first_second <= last_second
            else ((0, last_second), (first_second, DAY - 1))
        )
        self._freeze((first_second, last_second), first=first_second, last=last_second, spans=spans)

    def describe(self) -> str:
        if self.first == self.last:
            return f"at {format_time_of_day(self.first)}"
        return f"from {format_time_of_day(self.first)} to {format_time_of_day(self.last)}"


class AtTime(BetweenTimes):
    canonical_name = "AtTime"
    example = ("07:00",)

    def __init__(self, value: str | time) -> None:
        super().__init__(value, value)


class BetweenDates(DayFilter):
    """From `first` to `last` (`12-24`) each year, wrapping at year end if `last` is earlier."""

    canonical_name = "BetweenDates"

    example: ClassVar[tuple[str, ...]] = ("12-24", "01-01")
    first: tuple[int, int]
    last: tuple[int, int]

    def __init__(self, first: str, last: str) -> None:
        bounds = literals.parse_month_day(first), literals.parse_month_day(last)
        self._freeze(bounds, first=bounds[0], last=bounds[1])

    def build_day_mask(self, year: int) -> DayMask:
        months, days = day_masks.get_month_ranges(year), day_masks.get_year_range(year)
        # In a non-leap year, 02-29 means 1 March as `first` and 28 February as `last`.
        first_day = months[self.first[0] - 1].start + self.first[1] - 1
        last_day = months[self.last[0] - 1][: self.last[1]][-1]
        from_first = day_masks.build_range_mask(year, first_day, days[-1])
        until_last = day_masks.build_range_mask(year, days[0], last_day)
        return from_first & until_last if self.first <= self.last else from_first | until_last

    def describe(self) -> str:
        first, last = (f"{day} {MONTHS[month - 1]}" for month, day in (self.first, self.last))
        return f"on {first}" if first == last else f"from {first} to {last}"


class OnDate(BetweenDates):
    canonical_name = "OnDate"
    example = ("03-15",)

    def __init__(self, value: str) -> None:
        super().__init__(value, value)


class IsDayOfWeek(DayFilter):
    """On any of the weekdays in `names`."""

    canonical_name = "IsDayOfWeek"

    example = ("mon", "...")
    weekdays: frozenset[int]

    def __init__(self, *names: str) -> None:
        weekdays = literals.parse_value_set(names, literals.parse_weekday, range(7), "weekday")
        self._freeze(weekdays, weekdays=weekdays)

    def build_day_mask(self, year: int) -> DayMask:
        return day_masks.build_weekday_mask(year, self.weekdays)

    def describe(self) -> str:
        return descriptions.describe_weekdays(self.weekdays)


class IsDayOfMonth(DayFilter):
    """On any of the days of the month in `numbers`; -1 is the last."""

    canonical_name = "IsDayOfMonth"

    numbers: frozenset[int]

    def __init__(self, numbers: Iterable[int]) -> None:
        numbers = frozenset(numbers)
        self._freeze(numbers, numbers=numbers)

    def build_day_mask(self, year: int) -> DayMask:
        return day_masks.build_month_day_mask(year, self.numbers)

    def describe(self) -> str:
        return descriptions.describe_days(self.numbers) or "on any day"


is_weekday = IsDayOfWeek("mon-fri")
is_weekend = IsDayOfWeek("sat", "sun")
is_month_start = IsDayOfMonth([1])
is_month_end = IsDayOfMonth([-1])

# Config name -> filter instance, or the class that builds one from its arguments.
BY_NAME: Mapping[str, Filter | type[Filter]] = {
    "on_datetime": OnDatetime,
    "on_date": OnDate,
    "at_time": AtTime,
    "between_datetimes": BetweenDatetimes,
    "between_times": BetweenTimes,
    "between_dates": BetweenDates,
    "is_weekday": is_weekday,
    "is_weekend": is_weekend,
    "is_month_start": is_month_start,
    "is_month_end": is_month_end,
    "is_day_of_week": IsDayOfWeek,
}
