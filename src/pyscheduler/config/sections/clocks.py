"""Parsing of the config keys that define one clock."""

import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.field_types import (
    BOOLEAN_TYPE,
    TEXT_TYPE,
    FieldType,
    build_enum_type,
    build_record_type,
    build_scalar_type,
    build_union_type,
    build_validated_text_type,
    dict_of,
    get_value_node,
    list_of,
)
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import (
    Anacron,
    Clock,
    Cron,
    Dates,
    Every,
    OnCalendar,
    OnUnitActive,
    OnUnitInactive,
    RRule,
)
from pyscheduler.schedule.clocks.base import EndBeforeStartError
from pyscheduler.schedule.clocks.cron_dialects import DIALECTS
from pyscheduler.schedule.clocks.rrule_parser import parse_recurrence
from pyscheduler.schedule.params import ParamValue
from pyscheduler.schedule.timeutils.literals import parse_datetime_literal, parse_time_of_day
from pyscheduler.text import join_words

_CLOCK_CLASSES: Mapping[str, Callable[..., Clock]] = {
    "cron": Cron,
    "every": Every,
    "rrule": RRule,
    "dates": Dates,
    "on_calendar": OnCalendar,
    "on_unit_active": OnUnitActive,
    "on_unit_inactive": OnUnitInactive,
    "anacron": Anacron,
}
# The keys that only some clocks have.
_CLOCK_KEYS_BY_OPTION = {
    "day_or": ("cron",),
    "dialect": ("cron",),
    "at": ("anacron",),
    "next_elapse": ("on_unit_active", "on_unit_inactive", "anacron"),
}


def _read_param(node: Node, issues: list[ConfigIssue]) -> ParamValue:
    """Parse a param value. Convert a number only if it round-trips, unlike `007` and `1.10`."""
    if isinstance(node.value, list):
        return [_read_nested_param(child, issues) for child in node.value]
    if isinstance(node.value, dict):
        return {key: _read_nested_param(child, issues) for key, (_, child) in node.value.items()}
    text = TEXT_TYPE.convert(node, issues)
    if node.is_quoted:
        return text
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]+)?", text):
        number = float(text) if "." in text else int(text)
        if str(number) == text:
            return number
    return text


def _read_nested_param(node: Node, issues: list[ConfigIssue]) -> ParamValue:
    return None if node.is_null else _read_param(node, issues)


get_cron_clock = lru_cache(maxsize=1024)(Cron)


def _validate_cron(expression: str) -> None:
    """Check the syntax. Whether the dialect allows `~` or `?` is checked once it is known."""
    get_cron_clock(expression.replace("?", "*"), dialect="cronie" if "~" in expression else None)


_DATETIME_TYPE = build_scalar_type(
    parse_datetime_literal, {"type": "string", "examples": ["2027-03-05 08:00", "2027-03-05"]}
)

CLOCK_FIELDS: Mapping[str, FieldType[Any]] = {
    "cron": build_validated_text_type(_validate_cron, "15 2 * * *").with_description(
        "Five cron fields, or a macro such as @daily."
    ),
    "every": build_validated_text_type(Every, "90m").with_description(
        "An interval such as 90m, 2d, 4mo or hourly."
    ),
    "rrule": build_validated_text_type(
        parse_recurrence, "FREQ=MONTHLY;BYDAY=-1FR"
    ).with_description("An iCalendar rule."),
    "dates": list_of(_DATETIME_TYPE).with_description("The times to fire at."),
    "on_calendar": build_validated_text_type(OnCalendar, "Mon..Fri 02:15").with_description(
        "A systemd calendar expression."
    ),
    "on_unit_active": build_validated_text_type(OnUnitActive, "15m").with_description(
        "The time from the start of an external job's last run, as in OnUnitActiveSec=."
    ),
    "on_unit_inactive": build_validated_text_type(OnUnitInactive, "15m").with_description(
        "The time from the end of an external job's last run, as in OnUnitInactiveSec=."
    ),
    "anacron": build_validated_text_type(Anacron, "7d").with_description(
        "The period from the date of an external job's last run: days, 1mo or 1y."
    ),
    "at": build_validated_text_type(parse_time_of_day, "07:35").with_description(
        "The time of day at which anacron starts the job."
    ),
    "next_elapse": _DATETIME_TYPE.with_description(
        "The next firing of a clock that counts from the last run, until that firing has a run."
    ),
    "day_or": BOOLEAN_TYPE.with_description(
        "If false, both day fields of a cron expression must match."
    ),
    "dialect": build_enum_type({name: name for name in DIALECTS}).with_description(
        "The cron implementation whose semantics apply."
    ),
    "start": _DATETIME_TYPE.with_description(
        "The earliest firing, and the anchor of an interval or rrule."
    ),
    "end": _DATETIME_TYPE.with_description("The latest firing. A date alone includes that day."),
    "params": dict_of(FieldType(_read_param, {})).with_description(
        "Parameters passed to each run of this clock."
    ),
}


def build_clock(fields: Mapping[str, Any], node: Node, issues: list[ConfigIssue]) -> Clock | None:
    """Build the clock that `fields` defines, or append to `issues` and return None."""
    clock_keys = [name for name in fields if name in _CLOCK_CLASSES]
    if not clock_keys:
        if len(fields) == len(node.value):  # otherwise a misspelled key is the likely cause
            issues.append(
                node.build_issue(f"no clock is given; add {join_words(_CLOCK_CLASSES, 'or')}")
            )
        return None
    if len(clock_keys) > 1:
        message = f"{join_words(clock_keys)} are different clocks; list each under `clocks:`"
        issues.append(get_value_node(node, clock_keys[1]).build_issue(message))
        return None
    (clock_key,) = clock_keys
    options = {name: fields[name] for name in fields if name in CLOCK_FIELDS and name != clock_key}
    for name, allowed_keys in _CLOCK_KEYS_BY_OPTION.items():
        if clock_key not in allowed_keys and name in options:
            message = (
                f"{name} applies only to {join_words(allowed_keys)}, not to {clock_key}; remove it"
            )
            issues.append(get_value_node(node, name).build_issue(message))
            del options[name]
    if fields[clock_key] is None or None in options.values():
        return None
    if clock_key == "dates" and not fields[clock_key] and get_value_node(node, clock_key).value:
        return None  # every date was invalid and is already reported
    try:
        return _CLOCK_CLASSES[clock_key](fields[clock_key], **options)
    except InvalidValue as error:
        error_key = "end" if isinstance(error, EndBeforeStartError) else clock_key
        issues.append(get_value_node(node, error_key).build_issue(str(error)))
        return None


_CLOCK_RECORD_TYPE = build_record_type(CLOCK_FIELDS)
ONE_CLOCK_KEY_SCHEMAS = [{"required": [name]} for name in _CLOCK_CLASSES]

CLOCK_TYPE: FieldType[Clock | None] = build_union_type(
    text=build_scalar_type(get_cron_clock, {"type": "string"}),
    mapping=FieldType(
        lambda node, issues: build_clock(_CLOCK_RECORD_TYPE.convert(node, issues), node, issues),
        {**_CLOCK_RECORD_TYPE.schema, "oneOf": ONE_CLOCK_KEY_SCHEMAS},
    ),
)
