"""The clock of a systemd timer."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import descriptions
from pyscheduler.schedule.clocks.base import MONTH, YEAR, Clock, build_frequency_error
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.series import Series
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, WEEK
from pyscheduler.schedule.timeutils.literals import DatetimeLike
from pyscheduler.schedule.timeutils.timezones import parse_zone
from pyscheduler.schedule.wall_clock_series import TransitionPolicy, WallClockSeries, YearExpansion
from pyscheduler.text import join_with_spaces

_ALL_YEARS = frozenset(range(1970, 2200))  # the range that systemd supports
_MAX_DAYS_FROM_END = 28

# Spellings that systemd accepts and the oncalendar package rejects.
_SYNONYMS = {
    "anually": "yearly",
    **dict.fromkeys(("biannually", "bi-annually", "semi-annually"), "semiannually"),
}


class _CalendarEvent(NamedTuple):
    weekdays: frozenset[int]
    years: frozenset[int]
    months: frozenset[int]
    days: frozenset[int]
    hours: frozenset[int]
    minutes: frozenset[int]
    second: int
    zone: ZoneInfo | None


class OnCalendar(Clock):
    """An `OnCalendar=` expression. A trailing zone overrides the schedule's zone.

    As in systemd, a wall time skipped by a transition does not fire.
    """

    canonical_name = "OnCalendar"

    expression: str
    _event: _CalendarEvent

    def __init__(
        self,
        expression: str,
        start: DatetimeLike | None = None,
        end: DatetimeLike | None = None,
        params: Params | None = None,
    ) -> None:
        event = _parse_event(expression)
        self._freeze_clock(event, start, end, params, expression=expression, _event=event)

    def _build_unbounded_series(self, zone: ZoneInfo) -> Series:
        return WallClockSeries(self._expand_year, self._event.zone or zone, TransitionPolicy.DROP)

    def _expand_year(self, year: int) -> YearExpansion:
        event = self._event
        if year not in event.years:
            return ()
        days = (
            day_masks.build_weekday_mask(year, event.weekdays)
            & day_masks.build_month_mask(year, event.months)
            & day_masks.build_month_day_mask(year, event.days)
        )
        return ((days, _compute_times_of_day(event.hours, event.minutes, event.second)),)

    @property
    def min_period_seconds(self) -> int:
        event = self._event
        if len(event.hours) > 1 or len(event.minutes) > 1:
            return 0
        if len(event.days) == 1:
            return YEAR if len(event.months) == 1 else MONTH
        return WEEK if len(event.weekdays) == 1 else DAY

    def _describe_rule(self) -> str:
        event = self._event
        times = descriptions.describe_times_of_day(event.hours, event.minutes, event.second)
        days = descriptions.describe_days(event.days, event.weekdays, event.months)
        years = f"in {descriptions.format_ranges(event.years)}" if event.years != _ALL_YEARS else ""
        text = descriptions.join_times_and_days(times, join_with_spaces(days, years))
        return join_with_spaces(text, f"({event.zone.key})" if event.zone else "")


@lru_cache(maxsize=1024)
def _compute_times_of_day(
    hours: frozenset[int], minutes: frozenset[int], second: int
) -> Sequence[int]:
    return sorted(hour * HOUR + minute * MINUTE + second for hour in hours for minute in minutes)


def _expand_stepped_range(range_match: re.Match[str]) -> str:
    """Return a stepped range as a comma-separated list.

    oncalendar extends 5..5/10 to the end of the field, and steps ~1..6/2 from the wrong end.
    """
    first, last, step = map(int, range_match.groups())
    return ",".join(map(str, range(first, last + 1, step))) or range_match[0]


def _iter_out_of_range_steps(text: str) -> Iterator[str]:
    """Yield the terms whose first step leaves the field's range, such as the minutes 0/60.

    systemd rejects the whole expression for one such term.
    """
    for word in text.split():
        fields = re.split("[-~:]", word)
        limits = (23, 59, 59) if ":" in word else (max(_ALL_YEARS), 12, 31)[-len(fields) :]
        for field_number, (field, limit) in enumerate(zip(fields, limits, strict=False), 1):
            counts_from_end = "~" in word and field_number == len(fields)
            for match in re.finditer(r"(?<![^,])([0-9]+)/([0-9]+)", field):
                first, step = int(match[1]), int(match[2])
                if first - step < 1 if counts_from_end else first + step > limit:
                    yield match[0]


@lru_cache(maxsize=1024)
def _parse_event(expression: str) -> _CalendarEvent:
    from oncalendar import BaseIterator, OnCalendarError

    words, zone = expression.split(), None
    if len(words) > 1 and words[-1][0].isalpha():
        zone = parse_zone(words.pop())
    text = " ".join(words).lower()
    if match := re.fullmatch(r"@([0-9]{1,10})", text):
        text, zone = f"{datetime.fromtimestamp(int(match[1]), UTC):%F %T}", parse_zone("UTC")
    text = re.sub(r"(:[0-9]+:[0-9]+)\.[0-9]+$", r"\1", text)  # firings are whole seconds
    if last_days := re.search(r"~(\S+)", text):
        bounds = re.findall(r"(?<![/0-9])[0-9]{1,9}", last_days[1])
        if not all(1 <= int(bound) <= _MAX_DAYS_FROM_END for bound in bounds):
            raise InvalidValue(
                f"systemd rejects {expression!r}: ~ counts back 1 to {_MAX_DAYS_FROM_END} days"
            )
    text = re.sub(
        r"\b([0-9]{1,4})\.\.([0-9]{1,4})/0*([1-9][0-9]{0,3})\b", _expand_stepped_range, text
    )
    try:
        parsed = BaseIterator(_SYNONYMS.get(text, text), datetime.min)
    except (OnCalendarError, ValueError, RecursionError) as error:
        reason = str(error).lower() if isinstance(error, OnCalendarError) else "invalid value"
        raise InvalidValue(
            f"{expression!r} is not a systemd calendar expression ({reason}); "
            'write it like "Mon..Fri *-*-* 02:15" or daily'
        ) from None
    if invalid_step := next(_iter_out_of_range_steps(text), None):
        raise InvalidValue(
            f"systemd rejects {expression!r}: {invalid_step} steps past the end of its field; "
            f"write {invalid_step.partition('/')[0]}, or step a larger field"
        )
    if len(parsed.seconds) > 1:
        raise build_frequency_error(repr(expression), "give one value for the seconds")
    return _CalendarEvent(
        frozenset(parsed.weekdays),
        _ALL_YEARS if parsed.years == _ALL_YEARS else frozenset(parsed.years),
        frozenset(parsed.months),
        frozenset(parsed.days) - {0},
        frozenset(parsed.hours),
        frozenset(parsed.minutes),
        min(parsed.seconds),
        zone,
    )
