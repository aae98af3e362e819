"""The syntax and the firings of robfig/cron 3, the library of Kubernetes' CronJob controller."""

import re
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks.cron_parser import FIELDS, WEEKDAY_FIELD, Field, parse_numbers
from pyscheduler.schedule.series import DaySpans, Series
from pyscheduler.schedule.timeutils.day_masks import DayMask
from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.schedule.timeutils.transitions import find_transitions, get_utc_offset
from pyscheduler.schedule.wall_clock_series import TransitionPolicy, WallClockSeries, YearExpansion

_VALUE = r"([0-9]+|[a-z]{3})"
_TERM_PATTERN = re.compile(rf"(?:[*?]|{_VALUE}(?:-{_VALUE})?)(/[0-9]+)?")
_MAX_DRIFT_SECONDS = 366 * DAY


def resolve_fields(fields: Sequence[str]) -> list[str]:
    """Return `fields` in the syntax that every dialect reads alike."""
    return [_resolve_field(text, field) for text, field in zip(fields, FIELDS, strict=True)]


@lru_cache(maxsize=2048)
def _resolve_field(text: str, field: Field) -> str:
    return ",".join(_resolve_term(term, field) for term in text.split(",") if term)


def _resolve_term(term: str, field: Field) -> str:
    high = field.high - (field is WEEKDAY_FIELD)  # Sunday is only 0
    if match := _TERM_PATTERN.fullmatch(term):
        step = "" if match[3] is None or match[3].lstrip("/0") == "1" else match[3]
        if not match[1]:
            return f"*{step}"  # `*/1` is as unrestricted as `*`
        end = match[2] or (str(high) if match[3] else match[1])
        (first,), (last,) = parse_numbers(match[1], field), parse_numbers(end, field)
        if first <= last <= high:
            return f"{first}-{last}{step}"
    raise InvalidValue(
        f"Kubernetes does not accept {term!r} as the cron {field.name}; use {field.low}-{high}, "
        "*, a list (1,5), an ascending range (1-5) or a step (*/5)"
    )


@lru_cache(maxsize=64)
def has_partial_hour_shift(zone: ZoneInfo) -> bool:
    """Return whether daylight saving time moves `zone` by part of an hour, as on Lord Howe."""
    offsets = [zone.utcoffset(datetime(2025, month, 1)) or timedelta() for month in (1, 7)]
    return bool((offsets[0] - offsets[1]) % timedelta(hours=1))


class PartialHourShiftSeries(Series):
    """The library searches a matching day in steps of an hour.

    After a shift of 30 minutes it enters the next matching hour at half past, and misses the
    firings before that.
    """

    __slots__ = ("_inner", "_wall_times", "_zone")

    def __init__(self, expand_year: Callable[[int], YearExpansion], zone: ZoneInfo) -> None:
        self._zone = zone
        self._wall_times = WallClockSeries(expand_year, UTC_ZONE)
        self._inner = WallClockSeries(expand_year, zone, TransitionPolicy.FOLLOW)

    def list_between(self, after: int, until: int) -> list[int]:
        spans = self._list_missed_spans(after, until)
        instants = self._inner.list_between(after, until)
        return [instant for instant in instants if all(instant not in span for span in spans)]

    def find_first_after(self, instant: int) -> int | None:
        candidate = self._inner.find_first_after(instant)
        while candidate is not None and not self.list_between(candidate - 1, candidate):
            candidate = self._inner.find_first_after(candidate)
        return candidate

    def find_last_until(self, instant: int) -> int | None:
        candidate = self._inner.find_last_until(instant)
        while candidate is not None and not self.list_between(candidate - 1, candidate):
            candidate = self._inner.find_last_until(candidate - 1)
        return candidate

    def get_candidate_days(self, zone: ZoneInfo, year: int, spans: DaySpans) -> DayMask:
        return self._inner.get_candidate_days(zone, year, spans)

    def _list_missed_spans(self, after: int, until: int) -> list[range]:
        spans = []
        transitions = find_transitions(self._zone, after - _MAX_DRIFT_SECONDS, until)
        for at, old_offset, new_offset in transitions:
            wall_time = at - 1 + old_offset
            is_stepping = self._has_firing(wall_time, DAY) and not self._has_firing(wall_time, HOUR)
            if is_stepping and (first := self._inner.find_first_after(at - 1)) is not None:
                hour_start = first - (first + get_utc_offset(self._zone, first)) % HOUR
                spans.append(range(hour_start, hour_start + (new_offset - old_offset) % HOUR))
        return spans

    def _has_firing(self, wall_time: int, period_seconds: int) -> bool:
        """Return whether the day or the hour that contains `wall_time` matches."""
        start = wall_time - wall_time % period_seconds
        return bool(self._wall_times.list_between(start - 1, start + period_seconds - 1))
