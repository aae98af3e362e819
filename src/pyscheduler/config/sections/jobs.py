"""Parsing of the config keys of a job."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.field_types import (
    BOOLEAN_TYPE,
    PATH_TYPE,
    SHORT_DURATION_TYPE,
    TEXT_TYPE,
    TIMEOUT_TYPE,
    TIMEZONE_TYPE,
    FieldType,
    build_enum_type,
    build_integer_type,
    build_record_type,
    build_scalar_type,
    build_union_type,
    dict_of,
    get_mapping_items,
    list_of,
)
from pyscheduler.config.sections.calendars import CALENDAR_NAME_TYPE, Calendars, find_calendar
from pyscheduler.config.sections.kubernetes import KUBERNETES_TYPE
from pyscheduler.config.sections.schedules import SCHEDULE_TYPE
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.clocks import Cron
from pyscheduler.schedule.clocks.relative import has_relative_clock
from pyscheduler.schedule.model.jobs import Deadline, Dependency, Job, Retries
from pyscheduler.schedule.schedule import Schedule
from pyscheduler.schedule.timeutils.durations import parse_short_duration
from pyscheduler.schedule.timeutils.literals import parse_time_of_day

type Settings = dict[str, Any]

_MAX_RUN_DATE_OFFSET = 366


def _parse_run_date_offset(text: str) -> int:
    if not re.fullmatch(r"0+|-[0-9]{1,3}", text.strip()) or int(text) < -_MAX_RUN_DATE_OFFSET:
        raise InvalidValue(
            f"{text!r} is not from -{_MAX_RUN_DATE_OFFSET} to 0; "
            "-1 is the upstream's previous run date"
        )
    return int(text)


def _parse_deadline(text: str) -> Deadline:
    try:
        if ":" in text or text.strip().lower().endswith(("am", "pm")):
            return Deadline(parse_time_of_day(text), is_time_of_day=True)
        if seconds := parse_short_duration(text):
            return Deadline(seconds)
    except InvalidValue:
        pass
    raise InvalidValue(
        f"{text!r} is not a deadline; write a time like 06:00, or a duration like 2h"
    )


def _parse_backoff(text: str) -> float:
    if not re.fullmatch(r"[0-9]{1,3}(\.[0-9]{1,6})?", text.strip()) or float(text) < 1:
        raise InvalidValue(f"{text!r} is not a factor from 1 to 999; 2 doubles each delay")
    return float(text)


def _read_env(node: Node, issues: list[ConfigIssue]) -> dict[str, str]:
    for name, (key, _) in get_mapping_items(node).items():
        if not name or "=" in name or "\0" in name:
            issues.append(
                key.build_issue(f"env: {name!r} is not a valid variable name; write NAME: value")
            )
    return _TEXT_DICT_TYPE.convert(node, issues)


_DEADLINE_TYPE = build_scalar_type(_parse_deadline).with_null_value(None)
_TEXT_DICT_TYPE = dict_of(TEXT_TYPE)
_OPTIONAL_TEXT_TYPE = TEXT_TYPE.with_null_value("")
_DEPENDENCY_TYPE = build_union_type(
    text=TEXT_TYPE.map_value(Dependency),
    mapping=build_record_type(
        {
            "job": TEXT_TYPE.with_description("The upstream's name."),
            "on": build_enum_type({word: word for word in ("success", "failure", "done")}),
            "run_date": build_scalar_type(
                _parse_run_date_offset,
                {"type": ["integer", "string"], "minimum": -_MAX_RUN_DATE_OFFSET, "maximum": 0},
            ).with_description("0 is the same date, and -1 the upstream's previous run date."),
            "per": build_enum_type({word: word for word in ("date", "run")}).with_description(
                "Whether a follower runs once per run date, the default, or once per upstream run."
            ),
        },
        required=("job",),
    ).map_value(lambda fields: Dependency(**fields)),
)

_RETRY_COUNT_TYPE = build_integer_type(0, 1000)
_RETRIES_TYPE = build_union_type(
    text=_RETRY_COUNT_TYPE.map_value(Retries),
    mapping=build_record_type(
        {
            "count": _RETRY_COUNT_TYPE.with_description(
                "The maximum number of retries of a failed run."
            ),
            "delay": SHORT_DURATION_TYPE.with_description(
                "The delay before the first retry. The default is none."
            ),
            "backoff": build_scalar_type(
                _parse_backoff, {"type": ["number", "string"], "minimum": 1}
            ).with_description(
                "The factor by which each retry multiplies the delay. The default is 1."
            ),
        },
        required=("count",),
    ).map_value(lambda fields: Retries(**fields)),
)

JOB_TYPE = build_record_type(
    {
        "command": build_union_type(
            text=_OPTIONAL_TEXT_TYPE, sequence=list_of(TEXT_TYPE)
        ).with_description("A string for `sh -c`, or a list that needs no shell."),
        "cwd": PATH_TYPE.with_description(
            "The command's working directory, relative to this file."
        ),
        "env": FieldType(_read_env, _TEXT_DICT_TYPE.schema).with_description(
            "Environment variables for the command."
        ),
        "kubernetes": KUBERNETES_TYPE.with_description("Run the job as a Kubernetes Job."),
        "schedule": SCHEDULE_TYPE.with_description("When the job fires, or `manual`."),
        "depends_on": list_of(_DEPENDENCY_TYPE.with_node()).with_description(
            "The upstream jobs that this job waits for."
        ),
        "trigger": build_enum_type({word: word for word in ("all", "any")}).with_description(
            "Whether the job waits for all of its upstreams, the default, or for the first."
        ),
        "timezone": TIMEZONE_TYPE.with_description(
            "The time zone of this job's schedule and run dates."
        ),
        "calendar": CALENDAR_NAME_TYPE.with_description(
            "A name from `calendars`. The job fires only on its days."
        ),
        "enabled": BOOLEAN_TYPE.with_description("A disabled job has no forecast."),
        "external": BOOLEAN_TYPE.with_description(
            "Another scheduler starts the job, and pysched only monitors it."
        ),
        "monitor": BOOLEAN_TYPE.with_description(
            "If false, the job is shown but raises no problem. The default is true."
        ),
        "timeout": TIMEOUT_TYPE.with_null_value(None).with_description(
            "A run that exceeds this duration is terminated."
        ),
        "success_exit_codes": list_of(build_integer_type(0, 255))
        .map_value(tuple)
        .with_description("The exit statuses besides 0 that are a success."),
        "retries": _RETRIES_TYPE.with_description("A count, or `{count, delay, backoff}`."),
        "overlap": build_enum_type(
            {word: word for word in ("wait", "skip", "allow")}
        ).with_description(
            "What a run does while another run of the job is in progress. The default is wait."
        ),
        "catch_up": build_enum_type(
            {word: word for word in ("latest", "none", "all")}
        ).with_description("Which missed firings run after downtime. The default is latest."),
        "grace": SHORT_DURATION_TYPE.with_description(
            "How long a start may be overdue before it is late. The default is 2m."
        ),
        "jitter": SHORT_DURATION_TYPE.with_description(
            "The maximum random delay that its scheduler adds."
        ),
        "deadline": _DEADLINE_TYPE.with_description(
            "When a run must finish: a time of day, or a duration from the first firing."
        ),
        "description": _OPTIONAL_TEXT_TYPE,
        "owner": _OPTIONAL_TEXT_TYPE,
        "tags": list_of(TEXT_TYPE),
        "fingerprint": _OPTIONAL_TEXT_TYPE.with_description(
            "Written by `import`, to recognize the job's crontab line."
        ),
    }
)


def merge_defaults(defaults: Settings, settings: Settings) -> Settings:
    merged = defaults | settings
    if defaults.get("env") and settings.get("env"):
        merged["env"] = defaults["env"] | settings["env"]
    return merged


def _apply_clock_settings(name_node: Node, fields: Settings, issues: list[ConfigIssue]) -> None:
    """Check that the job's clocks suit it, and raise its jitter to cover their `~` ranges."""
    clocks = fields["schedule"].clocks
    if not fields.get("external") and has_relative_clock(clocks):
        message = f"job {name_node.value!r} counts from its last run, which needs `external: true`"
        issues.append(name_node.build_issue(f"{message}; otherwise use `every`"))
    for clock in clocks:
        if isinstance(clock, Cron) and clock.random_delay_seconds:
            fields["jitter"] = max(fields.get("jitter", 0), clock.random_delay_seconds)


def _iter_per_run_issues(
    dependencies: Iterable[tuple[Dependency | None, Node]], *, has_schedule: bool
) -> Iterator[ConfigIssue]:
    for dependency, node in dependencies:
        if dependency and dependency.per == "run" and (has_schedule or dependency.run_date):
            key = "schedule" if has_schedule else "run_date"
            yield node.build_issue(
                f"depends_on: `per: run` takes the firing and run date of {dependency.job!r}, "
                f"so it cannot be combined with `{key}`; remove one of them"
            )


def build_job(
    name_node: Node,
    settings: Settings,
    zone: ZoneInfo,
    calendars: Calendars,
    config_directory: Path,
    issues: list[ConfigIssue],
) -> Job:
    name = str(name_node.value)
    if not name.strip():
        issues.append(name_node.build_issue("a job has no name; give it one"))
    if "\0" in name:
        issues.append(name_node.build_issue("a job's name contains a NUL character; remove it"))
    # None marks an invalid value that is already reported.
    target = settings.get("kubernetes", ())
    needs_command = settings.get("external", False) is False and target == ()
    if needs_command and settings.get("command", "") in ("", ()):
        fix = "add one, or `external: true` if something else starts it"
        issues.append(name_node.build_issue(f"job {name!r} has no command; {fix}"))

    fields = {field: value for field, value in settings.items() if value is not None}
    zone = fields.pop("timezone", zone)
    fields.setdefault("cwd", config_directory)
    if not fields.get("command"):
        fields["command"] = None
    fields["kubernetes"] = target[0] if target and not fields.get("external") else None
    calendar = None
    if "calendar" in fields:
        calendar_name, node = fields.pop("calendar")
        calendar = find_calendar(calendar_name, node, calendars, issues)
    if "schedule" in fields:
        fields["schedule"] = fields["schedule"](zone, calendar, issues)
        if isinstance(fields["schedule"], Schedule):
            _apply_clock_settings(name_node, fields, issues)
    if "depends_on" in fields:
        issues += _iter_per_run_issues(fields["depends_on"], has_schedule="schedule" in fields)
        fields["depends_on"] = tuple(
            dict.fromkeys(dependency for dependency, _ in fields["depends_on"] if dependency)
        )
    return Job(name, zone=zone, location=f"{name_node.file}:{name_node.line}", **fields)
