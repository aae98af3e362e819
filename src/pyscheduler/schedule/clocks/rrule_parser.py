"""Parse and validate an iCalendar rule (RFC 5545)."""

import re
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks.base import build_frequency_error
from pyscheduler.schedule.timeutils.literals import (
    DatetimeLiteral,
    is_number,
    parse_datetime_literal,
)
from pyscheduler.schedule.timeutils.timezones import parse_zone
from pyscheduler.text import format_suggestion

FREQUENCIES = ("YEARLY", "MONTHLY", "WEEKLY", "DAILY", "HOURLY", "MINUTELY", "SECONDLY")
_WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")

# The minimum and maximum value of each part that is a list of numbers.
_NUMBER_LIST_BOUNDS = {
    "BYSECOND": (0, 59),
    "BYMINUTE": (0, 59),
    "BYHOUR": (0, 23),
    "BYMONTHDAY": (-31, 31),
    "BYYEARDAY": (-366, 366),
    "BYWEEKNO": (-53, 53),
    "BYMONTH": (1, 12),
    "BYSETPOS": (-366, 366),
    "BYEASTER": (-80, 249),
}
_PARTS = ("FREQ", "INTERVAL", "COUNT", "UNTIL", "WKST", "BYDAY", *_NUMBER_LIST_BOUNDS)


class Rule(NamedTuple):
    """An RRULE line. `byday` holds `(weekday, nth)`, where an `nth` of 0 means every occurrence."""

    freq: str
    interval: int = 1
    max_occurrences: int | None = None
    until: DatetimeLiteral | None = None
    wkst: int = 0
    byday: tuple[tuple[int, int], ...] = ()
    bysecond: tuple[int, ...] = ()
    byminute: tuple[int, ...] = ()
    byhour: tuple[int, ...] = ()
    bymonthday: tuple[int, ...] = ()
    byyearday: tuple[int, ...] = ()
    byweekno: tuple[int, ...] = ()
    bymonth: tuple[int, ...] = ()
    bysetpos: tuple[int, ...] = ()
    byeaster: tuple[int, ...] = ()


class Recurrence(NamedTuple):
    """A rule with its DTSTART, RDATE and EXDATE lines. `zone` is the zone of DTSTART, if any."""

    rule: Rule
    dtstart: DatetimeLiteral | None
    zone: ZoneInfo | None
    rdates: tuple[DatetimeLiteral, ...]
    exdates: tuple[DatetimeLiteral, ...]


def parse_recurrence(text: str) -> Recurrence:
    rules: list[Rule] = []
    literals: dict[str, list[DatetimeLiteral]] = {"DTSTART": [], "RDATE": [], "EXDATE": []}
    zone = None
    for line in re.sub(r"\s*([;,=])\s*", r"\1", _normalize_calendar_text(text)).split():
        head, _, value = line.rpartition(":")
        name, *options = head.split(";")
        name = name.upper() or "RRULE"
        if name == "RRULE":
            rules.append(_parse_rule(value.upper()))
        elif name in literals:
            zone_names = [
                item[5:].strip('"') for item in options if item.upper().startswith("TZID=")
            ]
            line_zone = parse_zone(zone_names[0]) if zone_names else None
            line_literals = [_parse_ical_datetime(item, name) for item in value.split(",")]
            if name == "DTSTART":
                zone = line_zone or (None if line_literals[0].offset is None else parse_zone("UTC"))
            elif line_zone:
                line_literals = [item.with_zone_offset(line_zone) for item in line_literals]
            literals[name] += line_literals
        else:
            raise InvalidValue(
                f"unsupported rrule property {name!r}; use DTSTART, RRULE, RDATE and EXDATE, "
                "and not_filters for other exclusions"
            )
    if len(rules) != 1 or len(literals["DTSTART"]) > 1:
        raise InvalidValue(
            f"the rrule has {len(rules)} RRULE and {len(literals['DTSTART'])} DTSTART lines; "
            "write one rule, like FREQ=WEEKLY;BYDAY=FR, and at most one DTSTART, "
            "and use a separate clock for each additional rule"
        )
    dtstart = next(iter(literals["DTSTART"]), None)
    return Recurrence(rules[0], dtstart, zone, tuple(literals["RDATE"]), tuple(literals["EXDATE"]))


def _normalize_calendar_text(text: str) -> str:
    """Return the recurrence lines of `text` as a calendar exports it, unfolded, with IANA zones."""
    # A line that starts with a property's name is only indented, and continues nothing.
    text = re.sub(
        r"\r?\n[ \t](?!\s*(?:(?:DTSTART|RRULE|RDATE|EXDATE|EXRULE)[:;]|FREQ=))",
        "",
        text.removeprefix("\ufeff"),
        flags=re.IGNORECASE,
    )
    if events := re.findall(r"(?is)BEGIN:VEVENT(.*?)END:VEVENT", text):
        pattern = r"(?im)^[ \t]*(?:DTSTART|RRULE|RDATE|EXDATE|EXRULE)[:;].*"
        text = "\n".join(re.findall(pattern, "\n".join(events)))
    return re.sub(r"""(?i)TZID=(?:"([^"]*)"|([^:;"]*))""", _convert_zone_parameter, text)


def _convert_zone_parameter(match: re.Match[str]) -> str:
    name = (match[1] or match[2] or "").strip()
    if " " in name or name.startswith("UTC"):
        from tzlocal.windows_tz import win_tz

        name = name if name == "UTC" else win_tz.get(name, name)
    return f"TZID={parse_zone(name).key}"


def _parse_rule(text: str) -> Rule:
    parts: dict[str, str] = {}
    for part in filter(None, text.split(";")):
        name, _, value = part.partition("=")
        name = "BYDAY" if name == "BYWEEKDAY" else name
        if name not in _PARTS:
            hint = format_suggestion(name, _PARTS) or "; write it like FREQ=MONTHLY;BYDAY=-1FR"
            raise InvalidValue(f"unknown rrule part {name!r}{hint}")
        if name in parts:
            raise InvalidValue(f"the rrule has {name} twice; keep one, with commas between values")
        parts[name] = value
    if (freq := parts.get("FREQ")) not in FREQUENCIES:
        raise InvalidValue(f"the rrule needs FREQ, as one of {', '.join(FREQUENCIES[:-1])}")
    rule = Rule(
        freq,
        _parse_positive_int("INTERVAL", parts.get("INTERVAL", "1")),
        _parse_positive_int("COUNT", parts["COUNT"]) if "COUNT" in parts else None,
        _parse_ical_datetime(parts["UNTIL"], "UNTIL") if "UNTIL" in parts else None,
        _parse_weekday("WKST", parts.get("WKST", "MO"))[0],
        tuple(sorted({_parse_weekday("BYDAY", day) for day in parts["BYDAY"].split(",")}))
        if "BYDAY" in parts
        else (),
        *(
            _parse_numbers(name, parts[name]) if name in parts else ()
            for name in _NUMBER_LIST_BOUNDS
        ),
    )
    if freq == "SECONDLY":
        if rule.interval < 60 and len(rule.bysecond) != 1:
            raise build_frequency_error("FREQ=SECONDLY", "use FREQ=MINUTELY")
    elif len(rule.bysecond) > 1:
        raise build_frequency_error(f"BYSECOND={parts['BYSECOND']}", "give it one value")
    return rule


def _parse_positive_int(name: str, text: str) -> int:
    if not is_number(text) or not int(text):
        raise InvalidValue(f"{name}={text} is not valid; use a whole number from 1 to 999999999")
    return int(text)


def _parse_numbers(name: str, text: str) -> tuple[int, ...]:
    low, high = _NUMBER_LIST_BOUNDS[name]
    is_zero_allowed = low == 0 or name == "BYEASTER"
    if re.fullmatch(r"[-+]?[0-9]{1,3}(,[-+]?[0-9]{1,3})*", text):
        numbers = sorted(set(map(int, text.split(","))))
        if low <= numbers[0] and numbers[-1] <= high and (is_zero_allowed or 0 not in numbers):
            return tuple(numbers)
    zero_note = "" if is_zero_allowed or low > 0 else ", but not 0"
    raise InvalidValue(f"{name}={text} is not valid; use numbers from {low} to {high}{zero_note}")


def _parse_weekday(name: str, text: str) -> tuple[int, int]:
    match = re.fullmatch(rf"([-+]?(?:[1-4]?[1-9]|[1-5]0|5[1-3]))?({'|'.join(_WEEKDAYS)})", text)
    if not match:
        raise InvalidValue(f"{text!r} is not valid in {name}; use MO to SU, 2TU or -1FR")
    return _WEEKDAYS.index(match[2]), int(match[1] or 0)


def _parse_ical_datetime(text: str, name: str) -> DatetimeLiteral:
    match = re.fullmatch(r"(\d{4})(\d\d)(\d\d)(?:T(\d\d)(\d\d)(\d\d)(Z?))?", text.upper())
    if not match:
        raise InvalidValue(f"{text!r} is not valid as {name}; write it like 20270305T080000")
    time_text = f" {match[4]}:{match[5]}:{match[6]}{match[7]}" if match[4] else ""
    return parse_datetime_literal(f"{match[1]}-{match[2]}-{match[3]}{time_text}")
