"""Adjustments shift the firings that pass the filters.

To add one that shifts by whole days, subclass `DayAdjustment` and register it in `BY_NAME`.
"""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from datetime import timedelta
from functools import lru_cache
from typing import ClassVar
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import descriptions
from pyscheduler.schedule.calendars import Calendar
from pyscheduler.schedule.frozen_value import FrozenValue
from pyscheduler.schedule.series import Series
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.durations import DAY, parse_duration
from pyscheduler.schedule.timeutils.transitions import (
    MAX_OFFSET_CHANGE_SECONDS,
    find_fixed_offset_span,
    find_transitions,
    to_instant,
    to_wall_time,
)

MONDAY_TO_FRIDAY = Calendar()
MAX_ADJUSTMENT_SECONDS = 36_600 * DAY

# Adjustments can reorder firings by at most one day plus the UTC offset changes.
_MAX_REORDERING_SECONDS = DAY + 2 * MAX_OFFSET_CHANGE_SECONDS


class Adjustment(FrozenValue):
    example: ClassVar[tuple[str, ...]] = ()  # example arguments
    uses_calendar = False

    def adjust_instant(self, instant: int, zone: ZoneInfo, calendar: Calendar) -> int:
        raise NotImplementedError

    def compute_source_bounds(
        self, after: int, until: int, zone: ZoneInfo, calendar: Calendar
    ) -> tuple[int, int]:
        """Return bounds on the unadjusted instants that can be adjusted into `(after, until]`.

        An instant up to the first bound stays at or before `after`. An instant past the second
        bound is adjusted past `until`.
        """
        raise NotImplementedError


class Add(Adjustment):
    """Shift by `duration`, which may be negative. A day or more is added in wall time."""

    canonical_name = "Add"

    example = ("30m",)
    seconds: int

    def __init__(self, duration: str | timedelta) -> None:
        if isinstance(duration, timedelta):
            seconds = duration.total_seconds()
        else:
            text = str(duration).strip()
            sign = -1 if text.startswith("-") else 1
            seconds = sign * parse_duration(text[1:] if text.startswith(("+", "-")) else text)
        if round(seconds, 6) % 1:
            raise InvalidValue(f"add {duration} is not a whole number of seconds; round it")
        self._freeze(round(seconds), seconds=round(seconds))

    def adjust_instant(self, instant: int, zone: ZoneInfo, calendar: Calendar) -> int:
        if abs(self.seconds) < DAY:
            return instant + self.seconds
        return to_instant(zone, to_wall_time(zone, instant) + self.seconds)

    def compute_source_bounds(
        self, after: int, until: int, zone: ZoneInfo, calendar: Calendar
    ) -> tuple[int, int]:
        if abs(self.seconds) < DAY:
            return after - self.seconds, until - self.seconds
        first, last = _to_wall_bounds(zone, after, until)
        return _to_instant_bounds(zone, first - self.seconds, last - self.seconds)

    def describe(self) -> str:
        if not self.seconds:
            return ""
        direction = "earlier" if self.seconds < 0 else "later"
        return f"moved {descriptions.describe_duration(abs(self.seconds))} {direction}"


class DayAdjustment(Adjustment):
    """Shift to another day at the same wall time. `get_target_day` must be non-decreasing."""

    def __init__(self) -> None:
        self._freeze(self.canonical_name)

    def get_target_day(self, day: int, calendar: Calendar) -> int:
        raise NotImplementedError

    def adjust_instant(self, instant: int, zone: ZoneInfo, calendar: Calendar) -> int:
        day, time = divmod(to_wall_time(zone, instant), DAY)
        target_day = self.get_target_day(day, calendar)
        return instant if target_day == day else to_instant(zone, target_day * DAY + time)

    def compute_source_bounds(
        self, after: int, until: int, zone: ZoneInfo, calendar: Calendar
    ) -> tuple[int, int]:
        def find_first_source_midnight(target_day: int) -> int:
            day = target_day
            while self.get_target_day(day, calendar) < target_day:
                day += 1
            while self.get_target_day(day - 1, calendar) >= target_day:
                day -= 1
            return day * DAY

        first, last = _to_wall_bounds(zone, after, until)
        return _to_instant_bounds(
            zone,
            find_first_source_midnight((first + 1) // DAY) - 1,
            find_first_source_midnight(last // DAY + 1) - 1,
        )


class _NextWeekday(DayAdjustment):
    canonical_name = "_NextWeekday"

    def get_target_day(self, day: int, calendar: Calendar) -> int:
        return _find_business_day(day, 1, MONDAY_TO_FRIDAY)

    def describe(self) -> str:
        return "moved to Monday if on a weekend"


class _NextBusinessDay(DayAdjustment):
    canonical_name = "_NextBusinessDay"
    uses_calendar = True

    def get_target_day(self, day: int, calendar: Calendar) -> int:
        return _find_business_day(day, 1, calendar)

    def describe(self) -> str:
        return "or the next business day"


class _PreviousBusinessDay(DayAdjustment):
    canonical_name = "_PreviousBusinessDay"
    uses_calendar = True

    def get_target_day(self, day: int, calendar: Calendar) -> int:
        return _find_business_day(day, -1, calendar)

    def describe(self) -> str:
        return "or the previous business day"


class _LastBusinessDayOfMonth(DayAdjustment):
    canonical_name = "_LastBusinessDayOfMonth"
    uses_calendar = True

    def get_target_day(self, day: int, calendar: Calendar) -> int:
        current_date = day_masks.to_date(day)
        month = day_masks.get_month_ranges(current_date.year)[current_date.month - 1]
        return _find_business_day(month[-1], -1, calendar)

    def describe(self) -> str:
        return "moved to the month's last business day"


next_weekday = _NextWeekday()
next_business_day = _NextBusinessDay()
previous_business_day = _PreviousBusinessDay()
last_business_day_of_month = _LastBusinessDayOfMonth()

# Config name -> adjustment instance, or the class that builds one from its argument.
BY_NAME: Mapping[str, Adjustment | type[Adjustment]] = {
    "add": Add,
    "next_weekday": next_weekday,
    "next_business_day": next_business_day,
    "previous_business_day": previous_business_day,
    "last_business_day_of_month": last_business_day_of_month,
}


@lru_cache(maxsize=4096)
def _find_business_day(day: int, step: int, calendar: Calendar) -> int:
    while not calendar.is_business_day(day):
        day += step
    return day


def _compute_transition_margin(zone: ZoneInfo, instant: int) -> int:
    """Return the seconds by which wall order and instant order can differ near `instant`."""
    nearby_transitions = find_transitions(zone, instant - 2 * DAY, instant + 2 * DAY)
    return sum(transition.end_instant - transition.instant for transition in nearby_transitions)


def _to_wall_bounds(zone: ZoneInfo, after: int, until: int) -> tuple[int, int]:
    first = to_wall_time(zone, after) - _compute_transition_margin(zone, after)
    last = to_wall_time(zone, until) + _compute_transition_margin(zone, until)
    return first, last


def _to_instant_bounds(zone: ZoneInfo, first_wall: int, last_wall: int) -> tuple[int, int]:
    after, until = to_instant(zone, first_wall), to_instant(zone, last_wall)
    after -= _compute_transition_margin(zone, after)
    until += _compute_transition_margin(zone, until)
    return after, until


class AdjustedSeries(Series):
    """The instants of `inner` with one adjustment applied."""

    __slots__ = ("_adjustment", "_calendar", "_inner", "_zone")

    def __init__(
        self, inner: Series, adjustment: Adjustment, calendar: Calendar | None, zone: ZoneInfo
    ) -> None:
        self._inner, self._adjustment, self._zone = inner, adjustment, zone
        self._calendar = calendar or MONDAY_TO_FRIDAY

    def list_between(self, after: int, until: int) -> list[int]:
        source_instants = self._inner.list_between(*self._compute_source_bounds(after, until))
        adjusted = self._adjust_instants(source_instants)
        return sorted({instant for instant in adjusted if after < instant <= until})

    def find_first_after(self, instant: int) -> int | None:
        after, until = self._compute_source_bounds(instant, instant)
        source_instants = self._inner.list_between(after, until)
        if (outside_instant := self._inner.find_first_after(until)) is not None:
            source_instants = [*source_instants, outside_instant]
        adjusted = self._adjust_instants(source_instants)
        candidate = min((time for time in adjusted if time > instant), default=None)
        if candidate is None:
            return None
        after = max(instant, candidate - _MAX_REORDERING_SECONDS)
        return self.list_between(after, candidate)[0]

    def find_last_until(self, instant: int) -> int | None:
        after, until = self._compute_source_bounds(instant, instant)
        source_instants = self._inner.list_between(after, until)
        if (outside_instant := self._inner.find_last_until(after)) is not None:
            source_instants = [outside_instant, *source_instants]
        adjusted = self._adjust_instants(source_instants)
        candidate = max((time for time in adjusted if time <= instant), default=None)
        if candidate is None:
            return None
        until = min(instant, candidate + _MAX_REORDERING_SECONDS)
        return self.list_between(candidate - 1, until)[-1]

    def _compute_source_bounds(self, after: int, until: int) -> tuple[int, int]:
        return self._adjustment.compute_source_bounds(after, until, self._zone, self._calendar)

    def _adjust_instants(self, instants: Sequence[int]) -> list[int]:
        """Return the adjusted value of each of `instants`, which must be ascending."""
        adjusted: list[int] = []
        while (start_index := len(adjusted)) < len(instants):
            instant = instants[start_index]
            shift = self._adjustment.adjust_instant(instant, self._zone, self._calendar) - instant
            last = self._find_last_with_same_shift(instant, shift)
            end_index = bisect_right(instants, last, start_index)
            adjusted += [time + shift for time in instants[start_index:end_index]]
        return adjusted

    def _find_last_with_same_shift(self, instant: int, shift: int) -> int:
        """Return the last instant that is also adjusted by `shift`.

        The shift is constant until the end of the day, or until a transition at the source or the
        target.
        """
        source_span = find_fixed_offset_span(self._zone, instant)
        target_span = find_fixed_offset_span(self._zone, instant + shift)
        if not source_span or not target_span:
            return instant
        (_, source_end, offset), (_, target_end, _) = source_span, target_span
        day_end = instant + DAY - 1 - (instant + offset) % DAY
        return min(source_end, target_end - shift, day_end)
