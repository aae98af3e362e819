"""Parsing of a job's `schedule` key."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, Literal
from zoneinfo import ZoneInfo

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.field_types import (
    TEXT_TYPE,
    FieldType,
    Schema,
    build_record_type,
    build_union_type,
    build_validated_text_type,
    get_mapping_items,
    get_value_node,
    list_of,
)
from pyscheduler.config.sections.clocks import (
    CLOCK_FIELDS,
    CLOCK_TYPE,
    ONE_CLOCK_KEY_SCHEMAS,
    build_clock,
    get_cron_clock,
)
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule import adjustments, filters, shorthand_filters
from pyscheduler.schedule.adjustments import Adjustment
from pyscheduler.schedule.calendars import Calendar
from pyscheduler.schedule.clocks import Clock
from pyscheduler.schedule.filters import Filter
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.text import format_suggestion

# Construction is deferred, because the time zone and calendar come from other keys or `defaults`.
type ScheduleFactory = Callable[
    [ZoneInfo, Calendar | None, list[ConfigIssue]], Schedule | Literal["manual"] | None
]


def _build_named_item_type[T: (Filter, Adjustment)](
    item_label: str, registry: Mapping[str, T | type[T]]
) -> FieldType[T]:
    """Return a type for a name (`is_weekday`) or a name with arguments (`{at_time: "07:00"}`)."""

    def convert_node(node: Node, issues: list[ConfigIssue]) -> T:
        if isinstance(node.value, str):
            raw_name, values = node.value, None
        elif len(get_mapping_items(node)) == 1:
            ((raw_name, (_, values)),) = get_mapping_items(node).items()
        else:
            raise InvalidValue(f"expected one {item_label}; give each its own item in the list")
        if (name := raw_name.strip().lower()) not in registry:
            hint = format_suggestion(name, registry) or f"; use one of {', '.join(registry)}"
            raise InvalidValue(f"unknown {item_label} {raw_name!r}{hint}")
        definition = registry[name]
        if not isinstance(definition, type):
            if values is not None and not values.is_null:
                raise InvalidValue(f"{name} takes no value; write just the name")
            return definition
        arguments = () if values is None else list_of(TEXT_TYPE).convert(values, issues)
        example = definition.example
        if not arguments or (len(arguments) != len(example) and example[-1] != "..."):
            example_text = example[0] if len(example) == 1 else f"[{', '.join(example)}]"
            expected = "two values" if len(example) == 2 and example[-1] != "..." else "a value"
            raise InvalidValue(f"{name} takes {expected}; write it like {{{name}: {example_text}}}")
        return definition(*arguments)

    argument_schemas = {
        name: _build_arguments_schema(registered.example)
        for name, registered in registry.items()
        if isinstance(registered, type)
    }
    mapping = {"type": "object", "properties": argument_schemas, "additionalProperties": False}
    single_key_schema: Schema = {"minProperties": 1, "maxProperties": 1}
    names = [name for name in registry if name not in argument_schemas]
    return FieldType(convert_node, {"anyOf": [{"enum": names}, mapping | single_key_schema]})


def _build_arguments_schema(example: Sequence[str]) -> Schema:
    text = {"type": "string", "examples": [example[0]]}
    array: Schema = {"type": "array", "items": text}
    if example[-1] == "...":
        return {"anyOf": [text, array | {"minItems": 1}]}
    array |= {"minItems": len(example), "maxItems": len(example)}
    return {"anyOf": [text, array]} if len(example) == 1 else array


_SHORTHAND_FILTERS: Mapping[str, Callable[[Sequence[str], Sequence[Clock], ZoneInfo], Filter]] = {
    "hours": shorthand_filters.build_hours_filter,
    "days": shorthand_filters.build_days_filter,
    "months": shorthand_filters.build_months_filter,
}


def _build_shorthand_filter_type(key: str, example: str) -> FieldType[tuple[str, ...] | None]:
    item_type = build_validated_text_type(
        lambda text: _SHORTHAND_FILTERS[key]([text], (), UTC_ZONE), example, "integer"
    )
    return list_of(item_type).map_value(tuple)


_CLOCK_LIST_TYPE = list_of(CLOCK_TYPE)
_FILTER_LIST_TYPE = list_of(_build_named_item_type("filter", filters.BY_NAME))
_SCHEDULE_RECORD_TYPE = build_record_type(
    {
        **CLOCK_FIELDS,
        "clocks": _CLOCK_LIST_TYPE.with_description(
            "Several clocks, each with its own start, end and params."
        ),
        "filters": _FILTER_LIST_TYPE.with_description("A firing must pass all of these."),
        "or_filters": _FILTER_LIST_TYPE.with_description(
            "A firing must pass at least one of these."
        ),
        "not_filters": _FILTER_LIST_TYPE.with_description("A firing must pass none of these."),
        "hours": _build_shorthand_filter_type("hours", "9-17").with_description(
            "Only in these hours, from 0 to 23."
        ),
        "days": _build_shorthand_filter_type("days", "mon").with_description(
            "Only on these weekdays, or days of the month."
        ),
        "months": _build_shorthand_filter_type("months", "jan").with_description(
            "Only in these months."
        ),
        "adjustments": list_of(
            _build_named_item_type("adjustment", adjustments.BY_NAME)
        ).with_description("Time shifts applied in order to each firing that passes the filters."),
    }
)


@lru_cache(maxsize=1024)
def _get_single_clock_schedule(clock: Clock, zone: ZoneInfo, calendar: Calendar | None) -> Schedule:
    """Return a cached `Schedule`, so that jobs with the same cron expression share one object."""
    return Schedule(clock, timezone=zone, calendar=calendar)


def _read_schedule_text(node: Node, issues: list[ConfigIssue]) -> ScheduleFactory:
    text = TEXT_TYPE.convert(node, issues)
    if node.is_null:  # `schedule: null` unsets a schedule from `defaults`
        return lambda *_: None
    if text.strip().lower() == "manual":
        return lambda *_: "manual"
    clock = get_cron_clock(text)
    return lambda zone, calendar, _: _get_single_clock_schedule(clock, zone, calendar)


def _read_schedule_list(node: Node, issues: list[ConfigIssue]) -> ScheduleFactory:
    if not node.value:
        raise InvalidValue("no clock is given; list one, or write `manual`")
    return _build_schedule_factory(_CLOCK_LIST_TYPE.convert(node, issues), {}, node)


def _read_schedule_mapping(node: Node, issues: list[ConfigIssue]) -> ScheduleFactory:
    fields = _SCHEDULE_RECORD_TYPE.convert(node, issues)
    if "clocks" not in fields:
        return _build_schedule_factory([build_clock(fields, node, issues)], fields, node)
    for name in fields.keys() & CLOCK_FIELDS.keys():
        message = f"{name} belongs to one clock; move it into an item of `clocks`"
        issues.append(get_value_node(node, name).build_issue(message))
    if (clocks := get_value_node(node, "clocks")).is_null or not clocks.value:
        issues.append(clocks.build_issue("clocks is empty; list one, or write `schedule: manual`"))
    return _build_schedule_factory(fields["clocks"] or (), fields, node)


def _build_schedule_factory(
    parsed_clocks: Sequence[Clock | None], fields: Mapping[str, Any], node: Node
) -> ScheduleFactory:
    """Return a factory that uses the valid parts, so that further issues are reported too."""
    clocks = [clock for clock in parsed_clocks if clock]

    def build_schedule(
        zone: ZoneInfo, calendar: Calendar | None, issues: list[ConfigIssue]
    ) -> Schedule | None:
        required_filters = list(fields.get("filters") or ())
        for key, build_filter in _SHORTHAND_FILTERS.items():
            if fields.get(key) is not None:
                try:
                    required_filters.append(build_filter(fields[key], clocks, zone))
                except InvalidValue as error:
                    issues.append(get_value_node(node, key).build_issue(str(error)))
        if not clocks:
            return None
        try:
            return Schedule(
                *clocks,
                timezone=zone,
                filters=required_filters,
                or_filters=fields.get("or_filters") or (),
                not_filters=fields.get("not_filters") or (),
                adjustments=fields.get("adjustments") or (),
                calendar=calendar,
            )
        except InvalidValue as error:
            issues.append(get_value_node(node, "adjustments").build_issue(str(error)))
            return None

    return build_schedule


SCHEDULE_TYPE: FieldType[ScheduleFactory] = build_union_type(
    text=FieldType(
        _read_schedule_text, {"type": ["string", "null"], "examples": ["15 2 * * *", "manual"]}
    ),
    mapping=FieldType(
        _read_schedule_mapping,
        {
            **_SCHEDULE_RECORD_TYPE.schema,
            "oneOf": [*ONE_CLOCK_KEY_SCHEMAS, {"required": ["clocks"]}],
        },
    ),
    sequence=FieldType(
        _read_schedule_list, {"type": "array", "items": CLOCK_TYPE.schema, "minItems": 1}
    ),
)
