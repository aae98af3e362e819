"""Parsing of the `sources` section, and of the `--source` option."""

import re
from collections.abc import Iterable
from typing import Any

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.field_types import (
    BOOLEAN_TYPE,
    NONZERO_DURATION_TYPE,
    TEXT_TYPE,
    FieldType,
    Schema,
    build_record_type,
    get_mapping_items,
    list_of,
)
from pyscheduler.config.json_nodes import build_node
from pyscheduler.config.sections.source_types import SOURCE_TYPES, SourceType
from pyscheduler.config.yaml_nodes import Node
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.text import format_suggestion, join_words

_NAME_PATTERN = re.compile(r"\w[\w.@-]{0,62}", re.ASCII)  # also a safe file name
_COMMON_FIELDS: dict[str, FieldType[Any]] = {
    "history": NONZERO_DURATION_TYPE.with_description(
        "How far back the first sync reads. The default is 30d."
    ),
    "interval": NONZERO_DURATION_TYPE.with_description(
        "The time between syncs. The default is 30s."
    ),
    "include": list_of(TEXT_TYPE).with_description("Sync only the jobs that match these globs."),
    "exclude": list_of(TEXT_TYPE).with_description("Omit the jobs that match these globs."),
    "tags": list_of(TEXT_TYPE).with_description("Tags to add to every job of the source."),
    "actions": BOOLEAN_TYPE.with_description(
        "Send operator actions to the source. The default is false."
    ),
}


def _build_source_record_type(name: str, source_type: SourceType) -> FieldType[dict[str, Any]]:
    type_field = FieldType(TEXT_TYPE.convert, {"const": name})
    fields = {"type": type_field, **source_type.fields, **_COMMON_FIELDS}
    return build_record_type(fields, required=("type", *source_type.required))


def _get_listed_types() -> dict[str, SourceType]:
    return {
        name: source_type for name, source_type in SOURCE_TYPES.items() if source_type.is_listed
    }


def _check_type_name(type_name: str) -> None:
    if type_name not in SOURCE_TYPES:
        hint = format_suggestion(type_name, _get_listed_types())
        hint = hint or f"; use {join_words(_get_listed_types(), 'or')}"
        raise InvalidValue(f"unknown source type {type_name!r}{hint}")


def _read_source(name: str, node: Node, issues: list[ConfigIssue]) -> SourceConfig:
    items = {key.lower(): child for key, (_, child) in get_mapping_items(node).items()}
    if "type" not in items:
        raise InvalidValue(f"'type' is missing; use {join_words(_get_listed_types(), 'or')}")
    _check_type_name(type_name := TEXT_TYPE.convert(items["type"], issues).strip().lower())
    values = _build_source_record_type(type_name, SOURCE_TYPES[type_name]).convert(node, issues)
    if check_options := SOURCE_TYPES[type_name].check_options:
        check_options(values)
    options = {key: value for key, value in values.items() if value is not None and key != "type"}
    common_values = {key: options.pop(key) for key in _COMMON_FIELDS if key in options}
    return SourceConfig(name, type_name, options, **common_values)


def _read_sources(node: Node, issues: list[ConfigIssue]) -> dict[str, SourceConfig]:
    sources = {}
    for name, (key, child) in get_mapping_items(node).items():
        if not _NAME_PATTERN.fullmatch(name):
            message = f"source name {name!r} must be up to 63 letters, digits and . _ - @"
            issues.append(key.build_issue(message))
        try:
            sources[name] = _read_source(name, child, issues)
        except InvalidValue as error:
            issues.append(key.build_issue(f"source {name!r}: {error}"))
            sources[name] = SourceConfig(name, "")  # so that its jobs are not reported as well
    return sources


def _build_sources_schema() -> Schema:
    schemas = [_build_source_record_type(*item).schema for item in _get_listed_types().items()]
    return {
        "type": ["object", "null"],
        "additionalProperties": {"anyOf": schemas} if schemas else False,
    }


SOURCES_TYPE = FieldType(_read_sources, _build_sources_schema())


def parse_source_options(texts: Iterable[str]) -> dict[str, SourceConfig]:
    """Parse the values of `--source`, each `TYPE` or `TYPE:ARGUMENT`."""
    sources: dict[str, SourceConfig] = {}
    for text in dict.fromkeys(texts):
        try:
            source = _parse_source_option(text)
        except InvalidValue as error:
            # The argument is not quoted, because a URL may contain a password.
            raise InvalidValue(f"--source {text.partition(':')[0]}: {error}") from None
        if source.name in sources:
            raise InvalidValue(
                f"--source: two sources would be named {source.name!r}; name them in a config"
            )
        sources[source.name] = source
    return sources


def _parse_source_option(text: str) -> SourceConfig:
    type_name, _, argument = text.partition(":")
    _check_type_name(type_name)
    source_type, name, values = SOURCE_TYPES[type_name], type_name, {"type": type_name}
    key = source_type.argument_key
    if argument and not key:
        raise InvalidValue("takes no argument")
    if key in source_type.required and not argument:
        raise InvalidValue(f"the {key} is missing; write {type_name}:{str(key).upper()}")
    if argument and key:
        values[key] = argument
    if source_type.derive_options:
        values |= source_type.derive_options(argument)
    issues: list[ConfigIssue] = []
    _read_source(name, node := build_node(values, "--source"), issues)
    if issues:
        raise InvalidValue(issues[0].message)
    if argument:
        name = re.sub(r"[^\w.@-]+", "-", source_type.derive_name(argument), flags=re.ASCII)
        name = name.strip(".@-")[:63] or type_name
    return _read_source(name, node, issues)
