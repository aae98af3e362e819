"""The shorthand filters `hours`, `days` and `months`, rejected on clocks where they mislead."""

from collections.abc import Iterable
from datetime import date
from math import gcd
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import descriptions
from pyscheduler.schedule.clocks import Clock, Every
from pyscheduler.schedule.clocks.base import YEAR
from pyscheduler.schedule.filters import DayFilter, Filter, IsDayOfMonth, IsDayOfWeek, TimeFilter
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, WEEK
from pyscheduler.schedule.timeutils.literals import is_number, parse_month, parse_value_set
from pyscheduler.schedule.timeutils.transitions import find_transitions
from pyscheduler.text import join_words

type ShorthandValues = str | int | Iterable[str | int]

# Far enough in the future that only a zone's current rule applies.
_REFERENCE_YEAR_START = day_masks.to_day_number(date(2035, 1, 1)) * DAY


class InHours(TimeFilter):
    canonical_name = "InHours"
    hours: frozenset[int]

    def __init__(self, hours: frozenset[int]) -> None:
        sequences = descriptions.group_consecutive(hours)
        spans = tuple((sequence[0] * HOUR, (sequence[-1] + 1) * HOUR - 1) for sequence in sequences)
        self._freeze(hours, hours=hours, spans=spans)

    def describe(self) -> str:
        return descriptions.describe_hours(self.hours)


class InMonths(DayFilter):
    canonical_name = "InMonths"
    months: frozenset[int]

    def __init__(self, months: frozenset[int]) -> None:
        self._freeze(months, months=months)

    def build_day_mask(self, year: int) -> DayMask:
        return day_masks.build_month_mask(year, self.months)

    def describe(self) -> str:
        return descriptions.describe_in_months(self.months) or "in any month"


def build_hours_filter(hours: ShorthandValues, clocks: Iterable[Clock], zone: ZoneInfo) -> Filter:
    selected_hours = parse_value_set(_to_iterable(hours), _parse_hour, range(24), "hour")
    for clock in clocks:
        _check_clock_period("hours", clock, DAY, "day", "hourly")
        if isinstance(clock, Every):
            _check_hour_drift(selected_hours, clock, zone)
    return InHours(selected_hours)


def build_days_filter(days: ShorthandValues, clocks: Iterable[Clock], zone: ZoneInfo) -> Filter:
    terms = [term.strip() for value in _to_iterable(days) for term in str(value).split(",")]
    numeric_flags = [term.lstrip("-")[:1].isdigit() for term in terms]
    if any(numeric_flags) and not all(numeric_flags):
        raise InvalidValue(
            f"days ({', '.join(terms)}) mixes weekdays with days of the month; use one kind, "
            "and to require both, add a filter such as {is_day_of_week: fri}"
        )
    day_filter: Filter
    if any(numeric_flags):
        day_filter = IsDayOfMonth(parse_value_set(terms, _parse_month_day, range(1, 32), "day"))
    else:
        day_filter = IsDayOfWeek(*terms)
    for clock in clocks:
        _check_clock_period("days", clock, WEEK, "week", "daily")
    return day_filter


def build_months_filter(months: ShorthandValues, clocks: Iterable[Clock], zone: ZoneInfo) -> Filter:
    selected_months = parse_value_set(_to_iterable(months), parse_month, range(1, 13), "month")
    for clock in clocks:
        _check_clock_period("months", clock, YEAR, "year", "monthly")
    return InMonths(selected_months)


def _to_iterable(values: ShorthandValues) -> Iterable[str | int]:
    return [values] if isinstance(values, str | int) else values


def _parse_hour(text: str) -> int:
    if not is_number(text) or int(text) > 23:
        raise InvalidValue(f"{text!r} is not an hour; use 0 to 23")
    return int(text)


def _parse_month_day(text: str) -> int:
    if not is_number(text) or not 1 <= int(text) <= 31:
        raise InvalidValue(
            f"{text!r} is not a day of the month; use 1 to 31, or the filter is_month_end"
        )
    return int(text)


def _check_clock_period(
    key: str, clock: Clock, limit_seconds: int, period: str, suggested_period: str
) -> None:
    if clock.min_period_seconds >= limit_seconds:
        raise InvalidValue(
            f"{key} is finer than its clock, which fires at most once a {period} "
            f"({clock.describe()}); {key} only drops firings and cannot add or move them, "
            f"so use `every: {suggested_period}` with it, or remove it"
        )


def _check_hour_drift(hours: frozenset[int], clock: Every, zone: ZoneInfo) -> None:
    grid_seconds = gcd(clock.seconds, DAY)
    reference_year = _REFERENCE_YEAR_START, _REFERENCE_YEAR_START + YEAR
    if grid_seconds <= HOUR or not find_transitions(zone, *reference_year):
        return
    phase = clock.anchor.get_first_wall_time(zone) % grid_seconds
    times = [time for time in range(phase, DAY, grid_seconds) if time // HOUR in hours]
    hours_by_minute: dict[int, list[str]] = {}
    for time in times or [hour * HOUR + phase % HOUR for hour in sorted(hours)]:
        hours_by_minute.setdefault(time // MINUTE % 60, []).append(str(time // HOUR))
    cron_suggestions = (
        f'cron: "{minute} {",".join(minute_hours)} * * *"'
        for minute, minute_hours in hours_by_minute.items()
    )
    period = descriptions.describe_period(clock.seconds)
    raise InvalidValue(
        f"{period} follows elapsed time, so daylight saving time in {zone.key} shifts it off "
        f"the selected hours for half the year; use {join_words(cron_suggestions)}"
    )
