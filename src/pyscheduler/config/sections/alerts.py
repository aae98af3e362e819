"""Parsing of `alerts` and `heartbeat_url`. No message quotes a URL, which holds secrets."""

import re
from pathlib import Path

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.field_types import (
    SHORT_DURATION_TYPE,
    TEXT_TYPE,
    TIMEOUT_TYPE,
    FieldType,
    build_enum_type,
    build_integer_type,
    build_record_type,
    build_scalar_type,
    build_union_type,
    get_mapping_items,
    list_of,
)
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.model.alerts import AlertChannel

_DESTINATION_KEYS = ("url", "url_env", "command")
_MAX_LOG_LINES = 200


def _parse_url(text: str) -> str:
    # Apprise checks the rest in `validate` and the runners; importing it would slow every command.
    if not re.fullmatch(r"[A-Za-z0-9]+://\S.*", text.strip()):
        raise InvalidValue("is not an Apprise URL, such as slack://TOKEN/CHANNEL")
    return text.strip()


def _parse_variable_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", text, re.ASCII):
        raise InvalidValue("must be the name of an environment variable, such as PAGER_URL")
    return text


def _parse_heartbeat_url(text: str) -> str:
    if not re.fullmatch(r"https?://[\w.:\[\]-]+([/?][!-~]*)?", text.strip(), re.ASCII | re.I):
        raise InvalidValue("must be an http or https URL in ASCII, with no user name or password")
    return text.strip()


_URL_TYPE = build_scalar_type(_parse_url, {"type": "string"})
_NAMES_TYPE = list_of(TEXT_TYPE)
_CHANNEL_TYPE = build_union_type(
    text=_URL_TYPE.map_value(lambda url: {"url": url}),
    mapping=build_record_type(
        {
            "url": _URL_TYPE.with_description("An Apprise URL."),
            "url_env": build_scalar_type(_parse_variable_name).with_description(
                "The environment variable that holds the Apprise URL."
            ),
            "command": build_union_type(text=TEXT_TYPE, sequence=_NAMES_TYPE).with_description(
                "A command that gets each event as JSON on stdin."
            ),
            "severity": build_enum_type(
                {"warning": "warning", "critical": "critical"}
            ).with_description("The lowest severity to send. Paging services default to critical."),
            "delay": SHORT_DURATION_TYPE.with_description(
                "How long a problem must last. The default is 2m for a warning, else none."
            ),
            "repeat": TIMEOUT_TYPE.with_null_value(None).with_description(
                "The interval between reminders. The default is no reminders."
            ),
            "tags": _NAMES_TYPE.with_description("Send problems of jobs with these tags."),
            "owners": _NAMES_TYPE.with_description("Send problems of jobs with these owners."),
            "jobs": _NAMES_TYPE.with_description("Send problems of these jobs, as names or globs."),
            "log_lines": build_integer_type(0, _MAX_LOG_LINES).with_description(
                "How many of the log's last lines to include. They may hold secrets."
            ),
        }
    ),
)


def _read_channel(name_node: Node, node: Node, issues: list[ConfigIssue]) -> AlertChannel | None:
    name, channel_issues = str(name_node.value), list[ConfigIssue]()
    values = _CHANNEL_TYPE.read_value(node, channel_issues) or {}
    if not channel_issues and sum(bool(values.get(key)) for key in _DESTINATION_KEYS) != 1:
        channel_issues.append(
            name_node.build_issue("needs exactly one of url, url_env and command")
        )
    if "://" in name:
        issues.append(name_node.build_issue("alerts: write a channel as `NAME: {url: URL}`"))
        return None
    for issue in channel_issues:
        # A typing error can turn a URL into a key, or into the value of another key.
        message = re.sub(r"'[^']*://[^']*'", "(a URL)", issue.message)
        issues.append(ConfigIssue(issue.file, issue.line, f"alert channel {name!r}: {message}"))
    directory = Path(name_node.file).absolute().parent
    return AlertChannel(name, **values, file=name_node.file, line=name_node.line, cwd=directory)


def _read_channels(node: Node, issues: list[ConfigIssue]) -> dict[str, AlertChannel]:
    if not (isinstance(node.value, dict) or node.is_null):
        raise InvalidValue("expected channels, each written as `NAME: {url: URL}`")
    channels = (_read_channel(*nodes, issues) for nodes in get_mapping_items(node).values())
    return {channel.name: channel for channel in channels if channel}


ALERTS_TYPE = FieldType(
    _read_channels, {"type": ["object", "null"], "additionalProperties": _CHANNEL_TYPE.schema}
)
HEARTBEAT_URL_TYPE = build_scalar_type(_parse_heartbeat_url, {"type": "string"})
