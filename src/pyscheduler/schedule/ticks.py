"""Tick boundaries. An instant belongs to the nearest boundary; a tie goes to the later one."""

import re
from bisect import bisect_left, bisect_right
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from math import floor
from zoneinfo import ZoneInfo

from msgspec import Struct

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.series import Series
from pyscheduler.schedule.timeutils.durations import (
    DAY,
    HOUR,
    MINUTE,
    WEEK,
    format_duration,
    parse_duration,
    reject_ambiguous_unit,
)
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT, MIN_INSTANT
from pyscheduler.schedule.timeutils.timezones import get_midnight, to_local_date

MONTH = 30 * DAY  # sentinel for a calendar month
PERIODS = (*(n for n in range(MINUTE, DAY + 1, MINUTE) if DAY % n == 0), WEEK, MONTH)

_PERIOD_ALIASES = {
    "minutely": MINUTE,
    "hourly": HOUR,
    "daily": DAY,
    "weekly": WEEK,
    "monthly": MONTH,
}


def parse_period(text: str) -> int:
    reject_ambiguous_unit(text, accepts_months=True)
    word = text.strip().lower()
    if word in _PERIOD_ALIASES:
        return _PERIOD_ALIASES[word]
    if re.fullmatch(r"1 *(mo|month)", word):
        return MONTH
    seconds = 0 if re.fullmatch(r"[0-9]+ *(mo|months?|y|years?)", word) else parse_duration(text)
    if seconds not in PERIODS or seconds == MONTH:
        raise InvalidValue(
            f"{text!r} is not a tick interval; use whole minutes that divide a day "
            "(5m, 15m, 1h, 6h), or 1d, 1w or 1mo"
        )
    return int(seconds)


def format_period(period: int) -> str:
    """Format `period` in the syntax of `parse_period`."""
    if name := {MONTH: "1mo", WEEK: "1w", DAY: "1d"}.get(period):
        return name
    return f"{period // MINUTE}m" if period % HOUR else f"{period // HOUR}h"


class Ticks(Struct, frozen=True):
    period: int
    zone: ZoneInfo
    offset: int = 0

    def __post_init__(self) -> None:
        if self.offset >= (28 * DAY if self.period == MONTH else self.period):
            raise InvalidValue(
                f"tick_offset must be shorter than the tick interval "
                f"({format_period(self.period)}), but is {format_duration(self.offset)}"
            )

    def get_nearest_boundary(self, instant: float) -> int:
        before, after = self._get_enclosing_boundaries(instant)
        return before if instant - before < after - instant else after

    def get_previous_boundary(self, instant: float) -> int:
        """Return the last boundary at or before `instant`."""
        return self._get_enclosing_boundaries(instant)[0]

    def get_next_boundary(self, instant: float) -> int:
        return self._get_enclosing_boundaries(instant)[1]

    def get_cutoff(self, instant: float) -> int:
        """Return the last second that belongs to a boundary at or before `instant`."""
        return (sum(self._get_enclosing_boundaries(instant)) - 1) // 2

    def _get_enclosing_boundaries(self, instant: float) -> tuple[int, int]:
        instant = min(max(instant, MIN_INSTANT), MAX_INSTANT)
        day = to_local_date(instant, self.zone)
        if self.period <= DAY and (origin := _find_fixed_offset_midnight(day, self.zone)):
            before = floor(instant) - (floor(instant) - origin - self.offset) % self.period
            return before, before + self.period
        boundaries = _compute_boundaries(self, day)
        index = bisect_right(boundaries, instant)
        return boundaries[index - 1], boundaries[index]


@lru_cache(maxsize=4096)
def _find_fixed_offset_midnight(day: date, zone: ZoneInfo) -> int | None:
    first, last = (get_midnight(day + timedelta(step), zone) for step in (-2, 3))
    return get_midnight(day, zone) if last - first == 5 * DAY else None


@lru_cache(maxsize=256)
def _compute_boundaries(ticks: Ticks, day: date) -> list[int]:
    """Return the boundaries in `day`, and enough on either side to enclose it."""
    if ticks.period == MONTH:
        months = (divmod(day.year * 12 + day.month - 1 + step, 12) for step in range(-1, 3))
        days = [date(year, month + 1, 1) for year, month in months]
    elif ticks.period == WEEK:
        days = [day + timedelta(7 * step - day.weekday()) for step in range(-1, 3)]
    else:
        days = [day + timedelta(step) for step in range(-2, 3)]
    return sorted(set().union(*(_compute_boundaries_from_day(ticks, origin) for origin in days)))


def _compute_boundaries_from_day(ticks: Ticks, day: date) -> list[int]:
    """Return the boundaries counted from `day` in wall time, which the tick's caller also uses."""
    zone, period = ticks.zone, ticks.period
    seconds = range(ticks.offset, ticks.offset + DAY, period)
    wall_times = [
        datetime.combine(day, time(), zone) + timedelta(seconds=offset) for offset in seconds
    ]
    first_pass = [int(wall_time.timestamp()) for wall_time in wall_times]
    if period > HOUR:
        return first_pass
    # A tick of an hour or less is called in both occurrences of a repeated hour.
    second_pass = (int(wall_time.replace(fold=1).timestamp()) for wall_time in wall_times)
    pairs = zip(first_pass, second_pass, strict=True)
    return first_pass + [second for first, second in pairs if second > first]


class LastPerTickSeries(Series):
    """The last instant of `inner` in each tick: several firings in one tick produce one run."""

    __slots__ = ("_inner", "_ticks")

    def __init__(self, inner: Series, ticks: Ticks) -> None:
        self._inner, self._ticks = inner, ticks

    def list_between(self, after: int, until: int) -> list[int]:
        times, index, last_instants = self._inner.list_between(after, until), 0, []
        while index < len(times):
            index = bisect_left(times, self._get_tick_end(times[index]) + 1, index + 1)
            last_instants.append(times[index - 1])
        if last_instants and self._get_last_in_tick(last_instants[-1]) > until:
            last_instants.pop()
        return last_instants

    def find_first_after(self, instant: int) -> int | None:
        candidate = self._inner.find_first_after(instant)
        return None if candidate is None else self._get_last_in_tick(candidate)

    def find_last_until(self, instant: int) -> int | None:
        candidate = self._inner.find_last_until(instant)
        if candidate is None or self._get_last_in_tick(candidate) == candidate:
            return candidate
        boundary = self._ticks.get_nearest_boundary(candidate)
        return self._inner.find_last_until(self._ticks.get_cutoff(boundary - 1))

    def _get_tick_end(self, instant: int) -> int:
        return self._ticks.get_cutoff(self._ticks.get_nearest_boundary(instant))

    def _get_last_in_tick(self, instant: int) -> int:
        return self._inner.find_last_until(self._get_tick_end(instant)) or instant
