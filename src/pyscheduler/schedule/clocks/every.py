"""The interval clock."""

import re
from datetime import timedelta
from functools import partial
from math import gcd, lcm
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import descriptions
from pyscheduler.schedule.clocks.base import (
    DEFAULT_ANCHOR,
    MONTH,
    YEAR,
    Clock,
    build_frequency_error,
)
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.series import (
    BoundedSeries,
    DaySpans,
    ExplicitSeries,
    Series,
    has_time_in_spans,
)
from pyscheduler.schedule.timeutils import day_masks
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import (
    DAY,
    MINUTE,
    WEEK,
    parse_duration,
    reject_ambiguous_unit,
)
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT
from pyscheduler.schedule.timeutils.literals import (
    WEEKDAYS,
    DatetimeLike,
    DatetimeLiteral,
    format_time_of_day,
)
from pyscheduler.schedule.timeutils.transitions import split_by_offset
from pyscheduler.schedule.wall_clock_series import WallClockSeries, YearExpansion
from pyscheduler.text import join_with_spaces

_PERIOD_ALIASES = {
    word: period
    for period, words in {
        "1m": "minute minutely",
        "1h": "hour hourly",
        "1d": "day daily",
        "1w": "week weekly",
        "2w": "fortnight fortnightly",
        "1mo": "month monthly",
        "3mo": "quarter quarterly",
        "1y": "year yearly annually",
    }.items()
    for word in words.split()
}
_YEARS_AND_MONTHS_PATTERN = (
    r"(?:([0-9]{1,4}) *(?:y|yrs?|years?),? *)?(?:([0-9]{1,4}) *(?:mos?|months?))?"
)


class Every(Clock):
    """A fixed interval, counted from `start` or, by default, from midnight on 2019-01-01.

    A `period` under 24 hours is elapsed time; 24 hours or more is wall time.
    """

    canonical_name = "Every"

    seconds: int  # exactly one of `seconds` and `months` is non-zero
    months: int

    def __init__(
        self,
        period: str | timedelta,
        start: DatetimeLike | None = None,
        end: DatetimeLike | None = None,
        params: Params | None = None,
    ) -> None:
        seconds, months = _parse_period(period)
        self._freeze_clock((seconds, months), start, end, params, seconds=seconds, months=months)

    @property
    def anchor(self) -> DatetimeLiteral:
        return self.start or DEFAULT_ANCHOR

    @property
    def min_period_seconds(self) -> int:
        return self.seconds or (YEAR if self.months >= 12 else MONTH)

    def _build_unbounded_series(self, zone: ZoneInfo) -> Series:
        first = self.anchor.get_first_instant(zone)
        if 0 < self.seconds < DAY:
            return _ElapsedTimeSeries(first, self.seconds)
        expand_year = self._expand_by_months if self.months else self._expand_by_seconds
        series = WallClockSeries(partial(expand_year, self.anchor.get_first_wall_time(zone)), zone)
        return BoundedSeries(series, first, MAX_INSTANT)

    def _expand_by_seconds(self, anchor: int, year: int) -> YearExpansion:
        # The same time of day recurs after this many seconds.
        cycle_seconds = lcm(self.seconds, DAY)
        days = day_masks.get_year_range(year)
        first = days.start * DAY + (anchor - days.start * DAY) % self.seconds
        cycle_days = cycle_seconds // DAY
        return [
            (day_masks.build_interval_mask(year, wall_time // DAY, cycle_days), (wall_time % DAY,))
            for wall_time in range(first, min(first + cycle_seconds, days.stop * DAY), self.seconds)
        ]

    def _expand_by_months(self, anchor: int, year: int) -> YearExpansion:
        first = day_masks.to_date(anchor // DAY)
        months_since_anchor = (year - first.year) * 12 - (first.month - 1)
        firing_days = (
            days[min(first.day, len(days)) - 1]
            for count, days in enumerate(day_masks.get_month_ranges(year), months_since_anchor)
            if count % self.months == 0
        )
        return [(day_masks.build_mask(year, firing_days), (anchor % DAY,))]

    def _describe_rule(self) -> str:
        day, time = divmod(self.anchor.wall_time, DAY)
        date, (years, months) = day_masks.to_date(day), divmod(self.months, 12)
        if months:
            period = descriptions.describe_interval(self.months, "month")
        elif years:
            period = descriptions.describe_interval(years, "year")
        else:
            period = descriptions.describe_period(self.seconds)
        # If the anchor has an offset, its day and time depend on the schedule's zone, unknown here.
        if self.seconds % DAY or self.anchor.offset is not None:
            return period
        if months:
            suffix = " or last day" if date.day > 28 else ""
            days = f"on the {descriptions.format_ordinal(date.day)}{suffix}"
        elif years:
            days = descriptions.describe_days([date.day], months=[date.month])
        else:
            days = "" if self.seconds % WEEK else f"on {WEEKDAYS[date.weekday()]}"
        period = "daily" if self.seconds == DAY else period
        return join_with_spaces(period, days, f"at {format_time_of_day(time)}")


class _ElapsedTimeSeries(ExplicitSeries):
    __slots__ = ("_first", "_step")

    def __init__(self, first: int, step: int) -> None:
        super().__init__(range(first, MAX_INSTANT, step))
        self._first, self._step = first, step

    def _count_until(self, instant: int) -> int:
        return max(0, (min(instant, MAX_INSTANT - 1) - self._first) // self._step + 1)

    def get_candidate_days(self, zone: ZoneInfo, year: int, spans: DaySpans) -> DayMask:
        days, grid_seconds = day_masks.get_year_range(year), gcd(self._step, DAY)
        candidate_days = 0
        start, end = (days[0] - 1) * DAY, (days[-1] + 2) * DAY
        for after, until, offset in split_by_offset(zone, start, end):
            times = range((self._first + offset) % grid_seconds, DAY, grid_seconds)
            if has_time_in_spans(times, spans):
                first_day, last_day = (after + offset) // DAY, (until + offset) // DAY
                candidate_days |= day_masks.build_range_mask(year, first_day, last_day)
        return candidate_days


def _parse_period(period: str | timedelta) -> tuple[int, int]:
    """Return `period` as `(seconds, months)`."""
    if isinstance(period, timedelta):
        seconds = period.total_seconds()
    else:
        reject_ambiguous_unit(str(period), accepts_months=True)
        text = str(period).strip().lower()
        text = _PERIOD_ALIASES.get(text, text)
        match = re.fullmatch(_YEARS_AND_MONTHS_PATTERN, text)
        if match and (months := int(match[1] or 0) * 12 + int(match[2] or 0)):
            if months > 1200:
                raise InvalidValue(f"{period!r} is over the limit of 100 years")
            return 0, months
        try:
            seconds = 1 if text in ("second", "secondly") else round(parse_duration(text), 6)
        except InvalidValue:
            raise InvalidValue(
                f"{period!r} is not an interval from a minute to 100 years; write it like "
                "90m, 2d, 1w, 4mo or 1y, or hourly, daily, weekly, monthly or yearly"
            ) from None
    if seconds < MINUTE:
        raise build_frequency_error(f"every {period}", "use 1m or more")
    if seconds % 1:
        raise InvalidValue(f"every {period} is not a whole number of seconds; round it")
    return int(seconds), 0
