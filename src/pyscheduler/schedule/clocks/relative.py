"""Clocks that count from a job's latest run: systemd's monotonic timers, and anacron."""

import calendar
from collections.abc import Iterable, Iterator
from copy import copy
from datetime import date, timedelta
from itertools import takewhile
from math import ceil, floor, inf, isfinite
from typing import ClassVar, NamedTuple, Self
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import descriptions
from pyscheduler.schedule.clocks.base import Clock
from pyscheduler.schedule.clocks.every import Every
from pyscheduler.schedule.params import Params
from pyscheduler.schedule.series import ExplicitSeries, Series, merge_series
from pyscheduler.schedule.timeutils.day_masks import to_day_number
from pyscheduler.schedule.timeutils.durations import DAY, MINUTE, parse_duration
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT
from pyscheduler.schedule.timeutils.literals import (
    DatetimeLike,
    DatetimeLiteral,
    format_time_of_day,
    parse_datetime_literal,
    parse_time_of_day,
)
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.schedule.timeutils.transitions import to_instant

_MONTHLY_FORECAST_YEARS = 10


class Anchor(NamedTuple):
    """The latest run of a job. `finish` is an estimate while it is in progress."""

    start: float = -inf
    finish: float = -inf
    median_duration: float = 0
    now: float = -inf
    next_start: float | None = None  # as the job's source reports it


class RelativeClock(Clock):
    """A clock whose firings are the start of the latest run, and those that follow from it.

    `next_elapse` is the next firing according to the job's scheduler. It applies until a run starts
    at or after it. The forecaster supplies the latest run through `with_anchor`.
    """

    config_key: ClassVar[str]

    period: str
    next_elapse: DatetimeLiteral | None
    _anchor = Anchor()

    def with_anchor(self, anchor: Anchor) -> Self:
        clock = copy(self)
        clock._freeze((self._key, anchor), _anchor=anchor)
        return clock

    def _build_unbounded_series(self, zone: ZoneInfo) -> Series:
        start = self._anchor.start
        elapse = self.next_elapse.get_first_instant(zone) if self.next_elapse else None
        if self._anchor.next_start is not None:
            elapse = floor(self._anchor.next_start)
        # systemd reports the elapse to the microsecond, and it is stored to the second.
        is_pending = elapse is not None and elapse > start + 1
        future = self._build_future_series(zone, elapse if is_pending else None)
        return merge_series([ExplicitSeries([floor(start)] if isfinite(start) else []), future])

    def _build_future_series(self, zone: ZoneInfo, next_elapse: int | None) -> Series:
        raise NotImplementedError


def has_relative_clock(clocks: Iterable[Clock]) -> bool:
    return any(isinstance(clock, RelativeClock) for clock in clocks)


class _MonotonicTimer(RelativeClock):
    counts_from_finish: ClassVar[bool]

    seconds: int

    def __init__(
        self,
        period: str,
        next_elapse: DatetimeLike | None = None,
        start: DatetimeLike | None = None,
        end: DatetimeLike | None = None,
        params: Params | None = None,
    ) -> None:
        if not (seconds := ceil(parse_duration(period))):
            raise InvalidValue(f"{period!r} is not an interval; write it like 15m")
        elapse = None if next_elapse is None else parse_datetime_literal(next_elapse)
        self._freeze_clock(
            (seconds, elapse),
            start,
            end,
            params,
            period=period,
            seconds=seconds,
            next_elapse=elapse,
        )

    def _build_future_series(self, zone: ZoneInfo, next_elapse: int | None) -> Series:
        start, finish, duration, *_ = self._anchor
        if self.counts_from_finish:
            first, step = finish + self.seconds, self.seconds + duration
        else:  # a unit that is still active starts again when it ends
            first, step = max(start + self.seconds, finish), max(self.seconds, duration)
        if next_elapse is not None:
            first = next_elapse
        if not isfinite(first):
            return ExplicitSeries([])
        return ExplicitSeries(range(floor(first), MAX_INSTANT, max(round(step), MINUTE)))

    def _describe_rule(self) -> str:
        period = descriptions.describe_period(self.seconds)
        return f"{period}, from the {'end' if self.counts_from_finish else 'start'} of the last run"


class OnUnitActive(_MonotonicTimer):
    """`OnUnitActiveSec=`: fires `period` after the latest run started."""

    canonical_name = "OnUnitActive"
    config_key = "on_unit_active"
    counts_from_finish = False


class OnUnitInactive(_MonotonicTimer):
    """`OnUnitInactiveSec=`: fires `period` after the latest run ended."""

    canonical_name = "OnUnitInactive"
    config_key = "on_unit_inactive"
    counts_from_finish = True


class Anacron(RelativeClock):
    """Fires at the time of day `at`, `period` after the date of the latest run.

    A job that has never run is due the next time that anacron starts.
    """

    canonical_name = "Anacron"
    config_key = "anacron"

    at: str
    _interval: Every

    def __init__(
        self,
        period: str,
        at: str = "00:00",
        next_elapse: DatetimeLike | None = None,
        start: DatetimeLike | None = None,
        end: DatetimeLike | None = None,
        params: Params | None = None,
    ) -> None:
        interval = Every(period)
        if interval.seconds % DAY or interval.months not in (0, 1, 12):
            raise InvalidValue(f"{period!r} is not an anacron period; use whole days, 1mo or 1y")
        at = format_time_of_day(parse_time_of_day(at))
        elapse = None if next_elapse is None else parse_datetime_literal(next_elapse)
        self._freeze_clock(
            (interval, at, elapse),
            start,
            end,
            params,
            period=period,
            at=at,
            next_elapse=elapse,
            _interval=interval,
        )

    def get_next_date(self, run_date: date) -> date:
        """Return the date on which the job is due after a run on `run_date`."""
        if not (months := self._interval.months):
            return run_date + timedelta(seconds=self._interval.seconds)
        # anacron waits for the length of the previous month or year, or of the current one.
        day = run_date + timedelta(28 if months == 1 else 365)
        while (day - run_date).days < min(_get_period_lengths(day, months)):
            day += timedelta(1)
        return day

    def _build_future_series(self, zone: ZoneInfo, next_elapse: int | None) -> Series:
        time_of_day, anchor = parse_time_of_day(self.at), self._anchor

        def get_firing(day: date) -> int:
            return to_instant(zone, to_day_number(day) * DAY + time_of_day)

        if next_elapse is not None and not isfinite(anchor.start):
            first = to_local_date(next_elapse, zone)
        elif isfinite(anchor.start):
            first = self.get_next_date(to_local_date(anchor.start, zone))
            if next_elapse is not None:
                first = max(first, to_local_date(next_elapse, zone))
        elif isfinite(anchor.now):
            today = to_local_date(anchor.now, zone)
            first = today + timedelta(get_firing(today) <= anchor.now)
        else:
            return ExplicitSeries([])
        if not self._interval.months:
            return Every(self.period, f"{first} {self.at}").build_series(zone)
        last_year = first.year + _MONTHLY_FORECAST_YEARS
        days = takewhile(lambda day: day.year <= last_year, self._iter_dates(first))
        return ExplicitSeries(list(map(get_firing, days)))

    def _iter_dates(self, day: date) -> Iterator[date]:
        while True:
            yield day
            day = self.get_next_date(day)

    @property
    def min_period_seconds(self) -> int:
        return self._interval.min_period_seconds

    def _describe_rule(self) -> str:
        if months := self._interval.months:
            period = "monthly" if months == 1 else "yearly"
        else:
            period = descriptions.describe_period(self._interval.seconds)
        return f"{period} at {self.at}, from the date of the last run"


def _get_period_lengths(day: date, months: int) -> tuple[int, int]:
    """Return the days in the month of `day` and in the previous one; years if `months` is 12."""
    if months == 12:
        return 365 + calendar.isleap(day.year), 365 + calendar.isleap(day.year - 1)
    return calendar.monthrange(day.year, day.month)[1], (day - timedelta(day.day)).day
