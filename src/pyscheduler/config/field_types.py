"""Field types. Each pairs a node parser with its JSON Schema, so that the two stay consistent."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from msgspec import Struct

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.yaml_nodes import Node, build_duplicate_key_issue
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.timeutils.durations import parse_duration, parse_short_duration
from pyscheduler.schedule.timeutils.timezones import parse_zone
from pyscheduler.text import format_suggestion

type Schema = dict[str, Any]

_SCALAR_JSON_TYPES = ["string", "number", "boolean", "null"]
_NULL_SCHEMA = {"type": "null"}


class FieldType[T](Struct, frozen=True):
    """A parser for one config value, and its JSON Schema.

    `convert` raises `InvalidValue` for an error in the node itself, and appends errors in child
    nodes to its list of issues.
    """

    convert: Callable[[Node, list[ConfigIssue]], T]
    schema: Schema

    def read_value(self, node: Node, issues: list[ConfigIssue], key: str = "") -> T | None:
        """Return the parsed value, or append to `issues` and return None."""
        try:
            return self.convert(node, issues)
        except InvalidValue as error:
            issues.append(node.build_issue(f"{key}: {error}" if key else str(error)))
            return None

    def with_description(self, description: str) -> FieldType[T]:
        return FieldType(self.convert, {**self.schema, "description": description})

    def with_null_value[U](self, null_value: U) -> FieldType[T | U]:
        """Return a field type that parses an empty value, `~` and `null` as `null_value`."""
        return FieldType(
            lambda node, issues: null_value if node.is_null else self.convert(node, issues),
            {"anyOf": [self.schema, _NULL_SCHEMA]},
        )

    def map_value[U](self, transform: Callable[[T], U]) -> FieldType[U | None]:
        """Return a field type that applies `transform` to a valid value, and else gives None."""

        def convert_node(node: Node, issues: list[ConfigIssue]) -> U | None:
            previous_issue_count = len(issues)
            value = self.convert(node, issues)
            return transform(value) if len(issues) == previous_issue_count else None

        return FieldType(convert_node, self.schema)

    def with_node(self) -> FieldType[tuple[T, Node]]:
        """Return a field type that gives `(value, node)`, for validation after parsing."""
        return FieldType(lambda node, issues: (self.convert(node, issues), node), self.schema)


def _read_text(node: Node, _: list[ConfigIssue]) -> str:
    if not isinstance(text := node.value, str):
        actual = "a list" if isinstance(text, list) else "a mapping"
        raise InvalidValue(f"expected one value, found {actual}; quote it if it is text")
    if "\0" in text:
        raise InvalidValue("contains a NUL character; remove it")
    return text


def _read_path(node: Node, issues: list[ConfigIssue]) -> Path:
    """Resolve a path against the directory of `node.file`, which may not be the job's file."""
    return Path(node.file).absolute().parent / os.path.expanduser(_read_text(node, issues))


def build_scalar_type[T](parse: Callable[[str], T], schema: Schema | None = None) -> FieldType[T]:
    return FieldType(
        lambda node, issues: parse(_read_text(node, issues)), schema or TEXT_TYPE.schema
    )


def build_validated_text_type(
    validate: Callable[[str], object], example: str, *extra_json_types: str
) -> FieldType[str]:
    """Return a field type that calls `validate` on the text and returns the text unchanged.

    Validating here gives an error its line number; the value is built after its sibling keys are
    read.
    """

    def parse_text(text: str) -> str:
        validate(text)
        return text

    return build_scalar_type(
        parse_text, {"type": ["string", *extra_json_types], "examples": [example]}
    )


def build_enum_type[T](choices: Mapping[str, T], schema: Schema | None = None) -> FieldType[T]:
    def parse_choice(text: str) -> T:
        if (word := text.strip().lower()) not in choices:
            hint = format_suggestion(word, choices) or f"; use one of {', '.join(choices)}"
            raise InvalidValue(f"{text!r} is not a valid choice{hint}")
        return choices[word]

    # Editors autocomplete from the enum. JSON Schema patterns have no case-insensitive flag.
    case_insensitive_pattern = "|".join(
        "".join(f"[{c}{c.upper()}]" for c in word) for word in choices
    )
    case_insensitive_schema = {"type": "string", "pattern": f"^({case_insensitive_pattern})$"}
    return build_scalar_type(
        parse_choice, {"anyOf": [schema or {"enum": list(choices)}, case_insensitive_schema]}
    )


def build_integer_type(minimum: int, maximum: int) -> FieldType[int]:
    def parse_integer(text: str) -> int:
        digits = text.strip()
        is_number = digits.isascii() and digits.isdecimal() and len(digits) < 10
        if not (is_number and minimum <= int(digits) <= maximum):
            raise InvalidValue(f"{text!r} is not an integer from {minimum} to {maximum:,}")
        return int(digits)

    return build_scalar_type(
        parse_integer, {"type": ["integer", "string"], "minimum": minimum, "maximum": maximum}
    )


def _reject_zero(seconds: float) -> float:
    if not seconds:
        raise InvalidValue("cannot be zero; for no limit, omit the key or set it to null")
    return seconds


def list_of[T](item_type: FieldType[T]) -> FieldType[tuple[T, ...]]:
    """Return a list type. A single value is parsed as a list of one item."""

    def convert_node(node: Node, issues: list[ConfigIssue]) -> tuple[T, ...]:
        if not isinstance(node.value, list):
            return () if node.is_null else (item_type.convert(node, issues),)
        values = [item_type.read_value(child, issues) for child in node.value]
        return tuple([value for value in values if value is not None])

    return FieldType(
        convert_node,
        {"anyOf": [item_type.schema, {"type": ["array", "null"], "items": item_type.schema}]},
    )


def build_union_type(
    *,
    text: FieldType[Any],
    mapping: FieldType[Any] | None = None,
    sequence: FieldType[Any] | None = None,
) -> FieldType[Any]:
    """Return a field type that dispatches on the node type: scalar, mapping or sequence."""
    field_types = {str: text, dict: mapping, list: sequence}
    return FieldType(
        lambda node, issues: (field_types[type(node.value)] or text).convert(node, issues),
        {"anyOf": [field_type.schema for field_type in field_types.values() if field_type]},
    )


def get_mapping_items(node: Node) -> Mapping[str, tuple[Node, Node]]:
    if isinstance(node.value, dict):
        return node.value
    if node.is_null:
        return {}
    actual = "a list" if isinstance(node.value, list) else repr(node.value[:40])
    raise InvalidValue(f"expected `key: value` lines, found {actual}")


def get_value_node(mapping: Node, key: str) -> Node:
    """Return the value node of `key`, which a record type has already read from `mapping`."""
    assert isinstance(mapping.value, dict)
    return next(child for name, (_, child) in mapping.value.items() if name.lower() == key)


def dict_of[T](value_type: FieldType[T]) -> FieldType[dict[str, T]]:
    """Return a mapping type with arbitrary keys and values of `value_type`."""

    def convert_node(node: Node, issues: list[ConfigIssue]) -> dict[str, T]:
        parsed_values = {
            name: value_type.read_value(child, issues, name)
            for name, (_, child) in get_mapping_items(node).items()
        }
        return {name: result for name, result in parsed_values.items() if result is not None}

    return FieldType(
        convert_node, {"type": ["object", "null"], "additionalProperties": value_type.schema}
    )


def build_record_type(
    fields: Mapping[str, FieldType[Any]],
    required: tuple[str, ...] = (),
    *,
    allow_templates: bool = False,
) -> FieldType[dict[str, Any]]:
    """Return a mapping type with the case-insensitive keys of `fields`.

    A key with an invalid value maps to None. With `allow_templates`, a key that starts with `x-` or
    defines an anchor is ignored.
    """

    def convert_node(node: Node, issues: list[ConfigIssue]) -> dict[str, Any]:
        values: dict[str, Any] = {}
        keys: dict[str, Node] = {}
        for raw_name, (key, child) in get_mapping_items(node).items():
            name = raw_name.lower()
            if name in keys:
                issues.append(build_duplicate_key_issue(key, keys[name]))
            elif name in fields:
                keys[name] = key
                values[name] = fields[name].read_value(child, issues, name)
            elif not (allow_templates and _is_template(name, key, child)):
                template_hint = ", and any that starts with x-" if allow_templates else ""
                hint = format_suggestion(name, fields)
                hint = hint or f"; valid keys are {', '.join(fields)}{template_hint}"
                issues.append(key.build_issue(f"unknown key {raw_name!r}{hint}"))
        for name in required:
            if name not in values:
                issues.append(node.build_issue(f"{name!r} is missing; add it"))
        return values

    schema: Schema = {
        "type": "object" if required else ["object", "null"],
        "properties": {name: field_type.schema for name, field_type in fields.items()},
        "additionalProperties": False,
    }
    if required:
        schema["required"] = list(required)
    if allow_templates:
        schema["patternProperties"] = {"^[xX]-": True}
        # A schema cannot see anchors.
        schema["additionalProperties"] = {"type": ["object", "array"]}
    return FieldType(convert_node, schema)


def _is_template(name: str, key: Node, value: Node) -> bool:
    """Return whether the key is a template. An alias has its anchor's node, on an earlier line."""
    return name.startswith("x-") or (value.has_anchor and value.line >= key.line)


TEXT_TYPE = FieldType(_read_text, {"type": _SCALAR_JSON_TYPES})
PATH_TYPE = FieldType(_read_path, TEXT_TYPE.schema)
BOOLEAN_TYPE = build_enum_type(
    {"true": True, "false": False, "yes": True, "no": False, "on": True, "off": False},
    {"type": "boolean"},
)
DURATION_TYPE = build_scalar_type(
    parse_duration, {"type": ["string", "integer"], "examples": ["90s", "1h30m"]}
)
NONZERO_DURATION_TYPE = build_scalar_type(
    lambda text: _reject_zero(parse_duration(text)), DURATION_TYPE.schema
)
SHORT_DURATION_TYPE = build_scalar_type(parse_short_duration, DURATION_TYPE.schema)
TIMEOUT_TYPE = build_scalar_type(
    lambda text: _reject_zero(parse_short_duration(text)), DURATION_TYPE.schema
)
TIMEZONE_TYPE = build_scalar_type(
    parse_zone, {"type": "string", "examples": ["UTC", "Europe/Berlin"]}
)
