"""Parse the dates, times of day, weekday names and month names in a schedule."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.day_masks import to_date, to_day_number
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.schedule.timeutils.limits import MAX_INSTANT, MIN_INSTANT
from pyscheduler.schedule.timeutils.transitions import to_instant, to_wall_time
from pyscheduler.text import format_suggestion

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)

_TIME_PATTERN = r"([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2})(?:\.0+)?)?|(?= ?[ap]m))(?: ?([ap])m)?"
_DATETIME_PATTERN = (
    r"([0-9]{4})[-/.]([0-9]{1,2})[-/.]([0-9]{1,2})"
    r"(?:(?:t|,? +)(?P<time>[0-9][0-9:.]*(?: ?[ap]m)?)"
    r" *(?:(?P<utc>z|utc)|(?P<sign>[-+])(?P<hours>[01][0-9]):?(?P<minutes>[0-5][0-9])?)?)?"
)


class DatetimeLiteral(NamedTuple):
    """A date with an optional time. If `offset` is None, it is in the schedule's zone."""

    wall_time: int
    offset: int | None = None
    is_date_only: bool = False

    def get_first_instant(self, zone: ZoneInfo) -> int:
        wall_time = min(max(self.wall_time, MIN_INSTANT), MAX_INSTANT)
        return to_instant(zone, wall_time) if self.offset is None else wall_time - self.offset

    def get_last_instant(self, zone: ZoneInfo) -> int:
        if self.is_date_only:
            return DatetimeLiteral(self.wall_time + DAY).get_first_instant(zone) - 1
        return self.get_first_instant(zone)

    def get_first_wall_time(self, zone: ZoneInfo) -> int:
        if self.offset is None:
            return min(max(self.wall_time, MIN_INSTANT), MAX_INSTANT)
        return to_wall_time(zone, self.get_first_instant(zone))

    def get_last_wall_time(self, zone: ZoneInfo) -> int:
        return self.get_first_wall_time(zone) + (DAY - 1 if self.is_date_only else 0)

    def with_zone_offset(self, zone: ZoneInfo) -> DatetimeLiteral:
        """Return this literal with its offset in `zone`, unless `offset` is already set."""
        if self.offset is not None:
            return self
        return self._replace(offset=self.get_first_wall_time(zone) - self.get_first_instant(zone))

    def __str__(self) -> str:
        day = to_date(self.wall_time // DAY).isoformat()
        if self.is_date_only:
            return day
        suffix = "" if self.offset is None else f" {timezone(timedelta(seconds=self.offset))}"
        return f"{day} {format_time_of_day(self.wall_time % DAY)}{suffix}"


type DatetimeLike = str | date | datetime | DatetimeLiteral


def parse_datetime_literal(value: DatetimeLike) -> DatetimeLiteral:
    match value:
        case DatetimeLiteral():
            return value
        case datetime():
            offset = value.utcoffset()
            wall_time = int(value.replace(tzinfo=UTC, microsecond=0).timestamp())
            return DatetimeLiteral(
                wall_time, None if offset is None else int(offset.total_seconds())
            )
        case date():
            return DatetimeLiteral(to_day_number(value) * DAY, is_date_only=True)
    match = re.fullmatch(_DATETIME_PATTERN, str(value).strip().lower())
    if not match:
        raise InvalidValue(
            f"{value!r} is not a date; write the year first, like 2027-03-05 or 2027-03-05 08:00"
        )
    try:
        midnight = to_day_number(date(*map(int, match.group(1, 2, 3)))) * DAY
    except ValueError:
        raise InvalidValue(f"there is no such date as {value!r}; write year-month-day") from None
    if not match["time"]:
        return DatetimeLiteral(midnight, is_date_only=True)
    wall_time = midnight + parse_time_of_day(match["time"])
    if match["sign"]:
        offset_seconds = int(match["hours"]) * HOUR + int(match["minutes"] or 0) * MINUTE
        sign = 1 if match["sign"] == "+" else -1
        return DatetimeLiteral(wall_time, sign * offset_seconds)
    return DatetimeLiteral(wall_time, 0 if match["utc"] else None)


def parse_time_of_day(value: str | time) -> int:
    """Return the seconds since midnight in `value`, such as `18:30`, `9:05:30` or `6pm`."""
    if isinstance(value, time):
        return value.hour * HOUR + value.minute * MINUTE + value.second
    if match := re.fullmatch(_TIME_PATTERN, str(value).strip().lower()):
        hour, minute, second = (int(part or 0) for part in match.group(1, 2, 3))
        if hour in (range(1, 13) if match[4] else range(24)) and minute < 60 and second < 60:
            if match[4]:
                hour = hour % 12 + (12 if match[4] == "p" else 0)
            return hour * HOUR + minute * MINUTE + second
    raise InvalidValue(f"{value!r} is not a time of day; write it like 18:30, from 00:00 to 23:59")


def format_time_of_day(second: int) -> str:
    text = f"{second // HOUR:02}:{second // MINUTE % 60:02}"
    return f"{text}:{second % 60:02}" if second % 60 else text


def parse_month_day(value: str) -> tuple[int, int]:
    """Return `(month, day)` from `value`, such as `03-15`, `15 March` or `Mar 15`."""
    month = day = 0
    match re.split(r"[-/ ]+", str(value).strip()):
        case [first, second] if is_number(first) and is_number(second):
            month, day = int(first), int(second)
        case [name, number] if is_number(number):
            month, day = _parse_month_name_or_zero(name), int(number)
        case [number, name] if is_number(number):
            month, day = _parse_month_name_or_zero(name), int(number)
    try:
        date(2000, month, day)  # a leap year
    except ValueError:
        raise InvalidValue(
            f"{value!r} is not a day of the year; write the month first, like 03-15"
        ) from None
    return month, day


def _parse_month_name_or_zero(name: str) -> int:
    index = find_name_index(name, MONTHS)
    return 0 if index is None else index + 1


def is_number(text: str) -> bool:
    return text.isascii() and text.isdigit() and len(text) < 10


def find_name_index(word: str, names: tuple[str, ...]) -> int | None:
    """Return the index in `names` of the name with the prefix `word` (three letters or more)."""
    word = word.strip().capitalize()
    indexes = (index for index, name in enumerate(names) if name.startswith(word))
    return next(indexes, None) if len(word) >= 3 else None


def parse_weekday(value: str | int) -> int:
    """Return the weekday named by `value`; Monday is 0.

    Numbers are rejected, because cron, Python and ISO 8601 number weekdays differently.
    """
    if (index := find_name_index(str(value), WEEKDAYS)) is None:
        hint = format_suggestion(str(value), (name.lower() for name in WEEKDAYS))
        raise InvalidValue(f"{value!r} is not a weekday{hint or '; use a name from mon to sun'}")
    return index


def parse_month(value: str | int) -> int:
    text = str(value).strip()
    month = int(text) if is_number(text) else _parse_month_name_or_zero(text)
    if not 1 <= month <= 12:
        raise InvalidValue(f"{value!r} is not a month; use 1 to 12, or a name from jan to dec")
    return month


def parse_value_set(
    values: Iterable[str | int], parse_value: Callable[[str], int], cycle: range, noun: str
) -> frozenset[int]:
    """Parse single `values` and ranges such as `mon-fri` or `22-6`, which wrap around `cycle`."""
    numbers: set[int] = set()
    for value in values:
        for term in str(value).split(","):
            bounds = re.fullmatch(r"(\w+) *(?:-|\.\.) *(\w+)", term.strip())
            first, last = map(parse_value, bounds.groups() if bounds else (term.strip(),) * 2)
            is_ascending = first <= last
            numbers.update(
                n for n in cycle if (first <= n <= last if is_ascending else not last < n < first)
            )
    if not numbers:
        raise InvalidValue(f"no {noun} is listed; name at least one, or omit the key")
    return frozenset(numbers)
