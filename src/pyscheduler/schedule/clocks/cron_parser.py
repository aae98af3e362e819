"""Parse the five fields of a cron expression into sets of numbers.

Fields are parsed and cached per term, because thousands of expressions share a few dozen terms.
croniter expands the terms that cron implementations disagree on: wrapping ranges, and steps without
an end. It is slow to import, so it is loaded only for those terms.
"""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.schedule.timeutils.literals import MONTHS, WEEKDAYS, find_name_index, is_number
from pyscheduler.text import format_suggestion

_MACROS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


class Field(NamedTuple):
    position: int
    name: str
    low: int
    high: int
    allowed_text: str
    names: tuple[str, ...] = ()


MINUTE_FIELD = Field(0, "minute", 0, 59, "0-59")
HOUR_FIELD = Field(1, "hour", 0, 23, "0-23")
DAY_FIELD = Field(2, "day of the month", 1, 31, "1-31, L or 15W")
MONTH_FIELD = Field(3, "month", 1, 12, "1-12 or jan-dec", MONTHS)
WEEKDAY_FIELD = Field(4, "weekday", 0, 7, "0-7, sun-sat, 2#3 or 5L", (WEEKDAYS[-1], *WEEKDAYS[:-1]))
FIELDS = (MINUTE_FIELD, HOUR_FIELD, DAY_FIELD, MONTH_FIELD, WEEKDAY_FIELD)


class MonthDays(NamedTuple):
    """In both sets, -1 is the last day of the month."""

    numbers: frozenset[int]
    nearest_weekday_to: frozenset[int]


class Weekdays(NamedTuple):
    """Monday is 0. `nth` holds `(weekday, ordinal in the month)`, where -1 is the last."""

    numbers: frozenset[int]
    nth: frozenset[tuple[int, int]]


def split_fields(expression: str) -> list[str]:
    """Return the five fields of `expression` in lower case."""
    fields = expression.lower().split()
    if len(fields) == 5:
        return fields
    if len(fields) == 1 and fields[0] in _MACROS:
        return _MACROS[fields[0]].split()
    if fields == ["@reboot"]:
        raise InvalidValue("@reboot has no times to forecast; use `schedule: manual`")
    if fields and fields[0].startswith("@"):
        hint = format_suggestion(expression, _MACROS) or f"; use one of {', '.join(_MACROS)}"
        raise InvalidValue(f"unknown cron shorthand {expression!r}{hint}")
    if len(fields) in (6, 7):
        raise InvalidValue(
            f"{expression!r} has {len(fields)} fields, and tools disagree on whether a sixth is "
            "seconds or the year; write five fields: minute hour day month weekday"
        )
    raise InvalidValue(
        f"{expression!r} is not a cron expression; write five fields (minute hour day month "
        'weekday) like "15 2 * * *", or an interval like {every: 90m}'
    )


def resolve_random_ranges(fields: Sequence[str]) -> tuple[list[str], int]:
    """Replace each of cronie's `A~B` terms with `A`. Also return the largest delay, in seconds."""
    resolved_fields: list[str] = []
    delay_seconds = 0
    for text, field, unit in zip(fields, FIELDS, (MINUTE, HOUR, DAY, 0, DAY), strict=True):
        terms, max_width = [], 0
        for term in text.split(","):
            if match := re.fullmatch(r"(\w*)~(\w*)", term):
                first = _parse_number(match[1] or str(field.low), term, field)
                last = _parse_number(match[2] or str(field.high), term, field)
                if first > last:
                    raise InvalidValue(f"the random range {term} is reversed; swap its ends")
                term, max_width = str(first), max(max_width, last - first)
            terms.append(term)
        # A delay can stand for the range only if it moves a single firing.
        if max_width and not (unit and all(map(is_number, resolved_fields[:2]))):
            raise InvalidValue(
                f"{text!r} picks a random {field.name} with several firings, which cannot be "
                "forecast; write a number"
            )
        resolved_fields.append(",".join(terms))
        delay_seconds += max_width * unit
    return resolved_fields, delay_seconds


@lru_cache(maxsize=2048)
def parse_numbers(text: str, field: Field) -> frozenset[int]:
    return frozenset().union(*(_expand_term(term, field) for term in text.split(",")))


@lru_cache(maxsize=1024)
def parse_month_days(text: str) -> MonthDays:
    plain_days: set[int] = set()
    nearest_weekday_days = set()
    for term in ["*"] if text == "?" else text.split(","):
        if term == "l":
            plain_days.add(-1)
        elif term == "lw":
            nearest_weekday_days.add(-1)
        elif match := re.fullmatch(r"([0-9]+)w|w([0-9]+)", term):
            nearest_weekday_days.add(_parse_number(match[1] or match[2], term, DAY_FIELD))
        else:
            plain_days |= _expand_term(re.sub(r"-l\b", "-31", term), DAY_FIELD)
    return MonthDays(frozenset(plain_days), frozenset(nearest_weekday_days))


@lru_cache(maxsize=1024)
def parse_weekdays(text: str, steps_reach_sunday: bool) -> Weekdays:
    plain_days, nth = set(), set()
    for term in ["*"] if text == "?" else text.split(","):
        ordinal = 0
        if match := re.fullmatch(r"(.+)#([1-5])", term):
            term, ordinal = match[1], int(match[2])
        elif match := re.fullmatch(r"l([0-7])|([0-7]|[a-z]{3})#?l", term):
            term, ordinal = match[1] or match[2], -1
        elif steps_reach_sunday:
            term = re.sub(r"^(\w+)/", r"\1-7/", term)
        for number in _expand_term(term, WEEKDAY_FIELD):
            if ordinal:
                nth.add(((number - 1) % 7, ordinal))
            else:
                plain_days.add((number - 1) % 7)
    return Weekdays(frozenset(plain_days), frozenset(nth))


@lru_cache(maxsize=2048)
def _expand_term(term: str, field: Field) -> frozenset[int]:
    if re.fullmatch(r"[hr](\(.*\))?(/.*)?", term):
        raise InvalidValue(
            f"{term.upper()!r} selects a random {field.name}, which cannot be forecast; "
            "write a number, and spread the load with `jitter`"
        )
    match = re.fullmatch(r"(?:\*|(\w+)(?:-(\w+))?)(/0{0,8}[1-9][0-9]{0,8})?", term)
    if not match:
        raise _build_term_error(term, field)
    bounds = [_parse_number(word, term, field) for word in match.group(1, 2) if word]
    step = match[3] or ""
    if len(bounds) == 1 and not step:
        return frozenset(bounds)
    first, last = (bounds[0], bounds[-1]) if bounds else (field.low, field.high)
    # Expanded here because croniter reads 5-5 as the whole field, and weekday 7 as 0 in a step.
    if len(bounds) != 1 and first <= last:
        return frozenset(range(first, last + 1, int(step[1:] or 1)))
    if field is WEEKDAY_FIELD and bounds == [7, 0]:
        return frozenset(bounds)

    from croniter import croniter

    fields = ["*"] * 5
    fields[field.position] = "-".join(map(str, bounds)) + step
    values = croniter.expand(" ".join(fields))[0][field.position]
    return _expand_term("*", field) if "*" in values else frozenset(map(int, values))


def _parse_number(word: str, term: str, field: Field) -> int:
    if is_number(word) and field.low <= int(word) <= field.high:
        return int(word)
    if (index := find_name_index(word, field.names)) is None:
        raise _build_term_error(term, field)
    return field.low + index


def _build_term_error(term: str, field: Field) -> InvalidValue:
    return InvalidValue(
        f"{term!r} is not valid as the cron {field.name}; use {field.allowed_text}, "
        "or *, a list (1,5), a range (1-5) or a step (*/5)"
    )
