"""Parsing of the top-level `calendars` key and of a job's `calendar` key."""

from collections.abc import Mapping
from typing import Any

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.field_types import (
    TEXT_TYPE,
    FieldType,
    build_record_type,
    build_scalar_type,
    build_validated_text_type,
    get_mapping_items,
    list_of,
)
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.schedule.calendars import Calendar, parse_day, parse_holidays
from pyscheduler.schedule.filters import IsDayOfWeek
from pyscheduler.text import format_suggestion

type Calendars = Mapping[str, Calendar | None]  # None: invalid, and already reported

_CALENDAR_TYPE = build_record_type(
    {
        "days": list_of(build_validated_text_type(IsDayOfWeek, "mon-fri")).with_description(
            "The business days. The default is Monday to Friday."
        ),
        "holidays": list_of(build_scalar_type(parse_holidays, {"type": "string"})).with_description(
            "A country (US), a region (DE-BY) or an exchange (NYSE)."
        ),
        "except": list_of(build_scalar_type(parse_day, {"type": "string"})).with_description(
            "Additional dates to exclude."
        ),
    }
)


def _read_calendars(node: Node, issues: list[ConfigIssue]) -> Calendars:
    def read_calendar(name: str, child: Node) -> Calendar | None:
        def build_calendar(fields: dict[str, Any]) -> Calendar:
            days = fields.get("days", "mon-fri")
            return Calendar(days, fields.get("holidays", ()), fields.get("except", ()), name)

        return _CALENDAR_TYPE.map_value(build_calendar).read_value(child, issues, name)

    return {
        name: read_calendar(name, child) for name, (_, child) in get_mapping_items(node).items()
    }


CALENDARS_TYPE = FieldType(
    _read_calendars, {"type": "object", "additionalProperties": _CALENDAR_TYPE.schema}
)
CALENDAR_NAME_TYPE = TEXT_TYPE.with_node()


def find_calendar(
    name: str, node: Node, calendars: Calendars, issues: list[ConfigIssue]
) -> Calendar | None:
    if node.is_null:  # `calendar: null` unsets a calendar from `defaults`
        return None
    if name not in calendars:
        hint = format_suggestion(name, calendars) or (
            f"; define it at the top of the file, like calendars: {{{name}: {{holidays: US}}}}"
        )
        issues.append(node.build_issue(f"calendar: unknown calendar {name!r}{hint}"))
    return calendars.get(name)


def check_calendar_has_schedule(
    job_settings: Mapping[str, Any], settings: Mapping[str, Any], issues: list[ConfigIssue]
) -> None:
    """Report a `calendar` on a follower, which has no schedule for it to filter.

    A calendar inherited from `defaults` is not reported.
    """
    if job_settings.get("calendar") and settings.get("depends_on") and "schedule" not in settings:
        _, node = job_settings["calendar"]
        if not node.is_null:
            fix = "put it on the upstream, or give this job a schedule too"
            issues.append(
                node.build_issue(f"calendar: applies only to a job with a schedule; {fix}")
            )
