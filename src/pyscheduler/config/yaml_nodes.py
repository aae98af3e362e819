"""Parse YAML into nodes with line numbers.

Every scalar stays a string, so the field type decides how to parse `no`, `08` and `18:30`.
"""

import re
from collections.abc import Iterator
from typing import Any

import yaml
from msgspec import Struct
from yaml.events import (
    AliasEvent,
    DocumentStartEvent,
    MappingEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceEndEvent,
    SequenceStartEvent,
)

from pyscheduler.config.errors import ConfigError, ConfigIssue
from pyscheduler.config.yaml_constants import MAX_BYTES as MAX_BYTES
from pyscheduler.config.yaml_constants import NULL_LITERALS

MAX_JOBS = 50_000
MAX_DEPTH = 64

_MAX_CHILDREN = 2 * MAX_JOBS  # each mapping entry has a key node and a value node
_MAX_REPAIRED_LINE_LENGTH = 500
_MAX_DEPTH_MESSAGE = f"nesting is over the limit of {MAX_DEPTH} levels"
_UNQUOTED_TAG_MESSAGE = "a value that starts with ! needs quotes"
_ALLOWED_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "int", "bool", "seq", "map")}

# `*` starts an alias and `@` is reserved, so the YAML parser fails at the first such schedule.
_UNQUOTED_SCHEDULE_PATTERN = re.compile(
    rb"(?i)([^#]*?\b(?:schedule|cron|on_calendar):[ \t]+| *- +)"
    rb"((?:@|\*(?![\w-]+[ \t\r]*(?:[,}\]#]|$)))[^\n\"]*?)(?=,\s|[ \t\r]*(?:[#}]|$))"
)


class Node(Struct, gc=False):
    file: str
    line: int
    value: str | list[Node] | dict[str, tuple[Node, Node]]  # mapping: name -> (key, value)
    is_quoted: bool = False
    has_anchor: bool = False

    @property
    def is_null(self) -> bool:
        return isinstance(self.value, str) and self.value in NULL_LITERALS and not self.is_quoted

    def build_issue(self, message: str) -> ConfigIssue:
        return ConfigIssue(self.file, self.line, message)


def parse_yaml(source: bytes, file: str, issues: list[ConfigIssue]) -> Node:
    """Parse the single YAML document in `source`. Raises `ConfigError` on a fatal error."""
    if len(source) > MAX_BYTES:
        raise ConfigError([ConfigIssue(file, 1, "the file is over the limit of 20 MB")])
    tree_issues: list[ConfigIssue] = []
    try:
        root = _NodeBuilder(file, len(source), tree_issues).build_tree(source)
    except UnicodeDecodeError:  # raised only by the %-escapes of a tag
        raise ConfigError([ConfigIssue(file, 1, _UNQUOTED_TAG_MESSAGE)]) from None
    except yaml.YAMLError as error:
        repaired = _quote_schedules(source, file, issues)
        if repaired == source:
            raise ConfigError([_build_syntax_issue(error, source, file)]) from None
        return parse_yaml(repaired, file, issues)
    issues.extend(tree_issues)
    return root


def _quote_schedules(source: bytes, file: str, issues: list[ConfigIssue]) -> bytes:
    """Report and quote each unquoted schedule, so that the rest of `source` can be validated."""
    lines = source.split(b"\n")
    for index, line in enumerate(lines):
        if len(line) > _MAX_REPAIRED_LINE_LENGTH:
            continue
        if match := _UNQUOTED_SCHEDULE_PATTERN.match(line):
            text = match[2].decode(errors="replace")
            message = f'a schedule that starts with {text[0]} needs quotes; write "{text}"'
            issues.append(ConfigIssue(file, index + 1, message))
            lines[index] = b'%s"%s"%s' % (match[1], match[2], line[match.end() :])
    return b"\n".join(lines)


def _build_syntax_issue(error: yaml.YAMLError, source: bytes, file: str) -> ConfigIssue:
    if isinstance(error, yaml.reader.ReaderError):
        line = source.count(b"\n", 0, error.position) + 1
        if error.reason.endswith("characters are not allowed") and error.character:
            return ConfigIssue(
                file, line, f"a control character, U+{error.character:04X}; remove it"
            )
        return ConfigIssue(file, line, f"this is not UTF-8 text ({error.reason}); save it as UTF-8")
    assert isinstance(error, yaml.MarkedYAMLError) and error.problem_mark
    mark, problem = error.problem_mark, error.problem or ""
    if error.context_mark and ("end of stream" in problem or "expected '" in problem):
        mark = error.context_mark  # the start of the unterminated quote, bracket or key
    lines = source.rstrip().splitlines() or [b""]
    line = min(mark.line + 1, len(lines))  # the mark may be past the last line
    text = lines[line - 1]
    if "nesting depth" in problem:  # the parser's lookahead can hit its own depth limit first
        return ConfigIssue(file, line, _MAX_DEPTH_MESSAGE)
    if b"\t" in text[: len(text) - len(text.lstrip())]:
        return ConfigIssue(file, line, "a tab is used to indent; use spaces")
    for line_number, earlier_line in enumerate(lines[:line], 1):
        # Typically pasted from a web page.
        if re.match(rb"(?: *|[^#:]*:| *-)\xc2\xa0", earlier_line):
            return ConfigIssue(
                file, line_number, "a no-break space (U+00A0); type a plain space instead"
            )
    fix = "check the indentation, and quote a value that contains ': ' or starts with punctuation"
    return ConfigIssue(file, line, f"not valid YAML ({problem}); {fix}")


class _PurePythonLoader(yaml.BaseLoader):
    """For a PyYAML built without libyaml. Like libyaml, it rejects an invalid Unicode escape."""

    def scan_flow_scalar(self, style: str) -> Any:
        loader: Any = super()
        mark = loader.get_mark()
        try:
            token = loader.scan_flow_scalar(style)
            token.value.encode()
        except ValueError, OverflowError:
            problem = "found invalid Unicode character escape code"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark) from None
        return token


class _NodeBuilder:
    """Build nodes from parser events, because PyYAML's composer has no recursion limit."""

    def __init__(self, file: str, size: int, issues: list[ConfigIssue]) -> None:
        self._file = file
        self._expanded_size = size
        self._issues = issues
        self._anchors: dict[str, tuple[Node, int]] = {}

    def build_tree(self, source: bytes) -> Node:
        file = self._file
        children: list[Node] = []
        parents: list[tuple[Any, list[Node], int]] = []
        events: Iterator[Any] = iter(
            getattr(yaml, "CBaseLoader", _PurePythonLoader)(source).get_event, None
        )
        for event in events:
            # `start_event` opened the node, and `start_size` is the expanded size at that point.
            event_type, start_event, start_size = type(event), event, self._expanded_size
            if event_type is ScalarEvent:
                node = Node(file, event.start_mark.line + 1, event.value, bool(event.style))
            elif event_type is MappingStartEvent or event_type is SequenceStartEvent:
                parents.append((event, children, start_size))
                children = []
                if len(parents) > MAX_DEPTH:
                    raise self._build_fatal_error(event, _MAX_DEPTH_MESSAGE)
                continue
            elif event_type is MappingEndEvent or event_type is SequenceEndEvent:
                value = self._build_mapping(children) if event_type is MappingEndEvent else children
                start_event, children, start_size = parents.pop()
                node = Node(file, start_event.start_mark.line + 1, value)
            elif event_type is AliasEvent:
                children.append(self._resolve_alias(event))
                continue
            elif event_type is DocumentStartEvent and children:
                raise self._build_fatal_error(
                    event, "a second YAML document starts here; remove the ---"
                )
            else:
                continue
            if start_event.anchor:
                node.has_anchor = True
                source_length = event.end_mark.index - start_event.start_mark.index
                alias_expansion = self._expanded_size - start_size
                self._anchors[start_event.anchor] = node, source_length + alias_expansion
            if start_event.tag and start_event.tag not in _ALLOWED_TAGS:
                # YAML would parse the `!` of `! grep -q x` as a tag, which inverts the command.
                self._issues.append(node.build_issue(_UNQUOTED_TAG_MESSAGE))
            children.append(node)
            if len(children) > _MAX_CHILDREN:
                raise self._build_fatal_error(
                    event, f"over the limit of {MAX_JOBS:,} jobs or other entries"
                )
        return children[0] if children else Node(file, 1, "")

    def _resolve_alias(self, event: Any) -> Node:
        if (name := event.anchor) not in self._anchors:
            raise self._build_fatal_error(
                event,
                f"no anchor &{name} is defined before this alias; define it, or quote the value",
            )
        node, size = self._anchors[name]
        self._expanded_size += size
        if self._expanded_size > MAX_BYTES:
            raise self._build_fatal_error(event, "aliases expand past the limit of 20 MB")
        return node

    def _build_mapping(self, children: list[Node]) -> dict[str, tuple[Node, Node]]:
        explicit_items: dict[str, tuple[Node, Node]] = {}
        merged_items: dict[str, tuple[Node, Node]] = {}
        for key, value in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                self._issues.append(
                    key.build_issue("a key must be text; quote a value with { or [")
                )
            elif key.value == "<<" and not key.is_quoted:
                for source in value.value if isinstance(value.value, list) else [value]:
                    if isinstance(source.value, dict):
                        for name, pair in source.value.items():
                            merged_items.setdefault(name, pair)
                    else:
                        self._issues.append(key.build_issue("<< takes mappings, as in <<: *name"))
            elif key.value in explicit_items:
                self._issues.append(build_duplicate_key_issue(key, explicit_items[key.value][0]))
            else:
                explicit_items[key.value] = key, value
        return merged_items | explicit_items if merged_items else explicit_items

    def _build_fatal_error(self, event: Any, message: str) -> ConfigError:
        return ConfigError([ConfigIssue(self._file, event.start_mark.line + 1, message)])


def build_duplicate_key_issue(key: Node, first_key: Node) -> ConfigIssue:
    is_same_file = first_key.file == key.file
    line = first_key.line
    location = f"on line {line}" if is_same_file else f"at {first_key.file}:{line}"
    return key.build_issue(
        f"duplicate {key.value!r}, first defined {location}; rename or remove one"
    )
