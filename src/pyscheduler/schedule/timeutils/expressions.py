"""Parse the time and date expressions of command-line options."""

import re
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.durations import parse_duration, reject_ambiguous_unit
from pyscheduler.schedule.timeutils.limits import MAX_INPUT_INSTANT, MIN_INPUT_INSTANT
from pyscheduler.schedule.timeutils.timezones import to_local_date

_DAY_OFFSETS = {"yesterday": -1, "today": 0, "tomorrow": 1}
_DAYS_AGO_PATTERN = re.compile(r"-([0-9]+)d|([0-9]+)d ago")
_DAY_AND_TIME_PATTERN = re.compile(
    r"(yesterday|today|tomorrow|[0-9]{4}-[0-9]{2}-[0-9]{2})? *"
    r"(?:([0-9]{1,2}):([0-9]{2})(?::([0-9]{2}))?)?"
)


def parse_time_expression(text: str, now: float, zone: ZoneInfo) -> float:
    """Return the instant of `text`: ISO 8601, `18:30`, `tomorrow 06:00`, `+6h`, `2d ago`, `now`."""
    reject_ambiguous_unit(text)
    try:
        instant = _evaluate_expression(" ".join(text.lower().split()), now, zone)
    except ValueError, OverflowError:
        examples = "18:30, tomorrow 06:00, +6h, -2d or 2027-03-01T09:00"
        raise InvalidValue(f"{text!r} is not a time; write it like {examples}") from None
    if not MIN_INPUT_INSTANT <= instant <= MAX_INPUT_INSTANT:
        raise InvalidValue(f"{text!r} is outside the years 1900 to 8999")
    return instant


def is_whole_day(text: str) -> bool:
    """Return whether the time expression `text` names a day with no time, such as `yesterday`."""
    match = _DAY_AND_TIME_PATTERN.fullmatch(text.strip().lower())
    return bool(match and match[1] and not match[2])


def parse_date(text: str, now: float, zone: ZoneInfo) -> date:
    """Return the date of `text`, such as `2027-03-01`, `today`, `yesterday` or `-7d`."""
    word = text.strip().lower()
    try:
        match = _DAYS_AGO_PATTERN.fullmatch(word)
        offset = -int(match[1] or match[2]) if match else _DAY_OFFSETS.get(word)
        today = to_local_date(now, zone)
        day = date.fromisoformat(word) if offset is None else today + timedelta(offset)
    except ValueError, OverflowError:
        raise InvalidValue(f"{text!r} is not a date; write it like 2027-03-01 or today") from None
    if not 1900 <= day.year < 9000:
        raise InvalidValue(f"{text!r} is outside the years 1900 to 8999")
    return day


def _evaluate_expression(expression: str, now: float, zone: ZoneInfo) -> float:
    if expression == "now":
        return now
    if expression.startswith(("+", "in ")):
        return now + parse_duration(expression.removeprefix("+").removeprefix("in "))
    if expression.startswith("-") or expression.endswith(" ago"):
        return now - parse_duration(expression.removeprefix("-").removesuffix(" ago"))
    if expression and (match := _DAY_AND_TIME_PATTERN.fullmatch(expression)):
        name, *time_parts = match.groups()
        if name and name not in _DAY_OFFSETS:
            day = date.fromisoformat(name)
        else:
            day = to_local_date(now, zone) + timedelta(_DAY_OFFSETS.get(name, 0))
        hour, minute, second = (int(part or 0) for part in time_parts)
        return datetime.combine(day, time(hour, minute, second), zone).timestamp()
    parsed_datetime = datetime.fromisoformat(expression.upper())
    return parsed_datetime.replace(tzinfo=parsed_datetime.tzinfo or zone).timestamp()
