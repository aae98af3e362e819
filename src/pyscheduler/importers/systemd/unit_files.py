"""Load systemd unit files and drop-ins, following systemd.unit(5) and systemd.syntax(7)."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import NamedTuple

from pyscheduler.errors import InvalidValue
from pyscheduler.importers.files import read_file
from pyscheduler.importers.results import ImportDiagnostic
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE, WEEK

SYSTEM_UNIT_DIRECTORIES = (
    "/etc/systemd/system",
    "/run/systemd/transient",
    "/run/systemd/system",
    "/run/systemd/generator",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
)
USER_UNIT_DIRECTORIES = (
    "~/.config/systemd/user",
    "/etc/systemd/user",
    "~/.local/share/systemd/user",
    "/usr/local/lib/systemd/user",
    "/usr/lib/systemd/user",
)
# Case-sensitive: M is a month, m a minute.
_SPAN_UNIT_SECONDS = {
    name: seconds
    for seconds, names in {
        1e-6: "us usec µs μs",
        1e-3: "ms msec",
        1: "s sec second seconds",
        MINUTE: "m min minute minutes",
        HOUR: "h hr hour hours",
        DAY: "d day days",
        WEEK: "w week weeks",
        365.25 * DAY / 12: "M month months",
        365.25 * DAY: "y year years",
    }.items()
    for name in names.split()
}
_SPAN_PART = re.compile(r"(\+?[0-9]{1,15}(?:\.[0-9]+)?|\.[0-9]+)(?![.+0-9]) *([^\W\d]*) *")


class UnitSetting(NamedTuple):
    section: str
    key: str
    value: str
    file: str
    line: int

    def build_diagnostic(self, reason: str) -> ImportDiagnostic:
        return ImportDiagnostic(self.file, self.line, reason)


@dataclass
class Unit:
    name: str
    path: Path
    settings: list[UnitSetting] = field(default_factory=list)
    ignored: list[ImportDiagnostic] = field(default_factory=list)
    is_masked: bool = False

    def get_settings(self, section: str, *keys: str) -> list[UnitSetting]:
        """Return the settings of `keys` in `section` as one list, which an empty value resets."""
        matching_settings: list[UnitSetting] = []
        for setting in self.settings:
            if setting.section == section and setting.key in keys:
                matching_settings.append(setting)
                if not setting.value:
                    matching_settings.clear()
        return matching_settings

    def get_value(self, section: str, key: str) -> str:
        settings = self.get_settings(section, key)
        return settings[-1].value if settings else ""

    def is_flag_set(self, section: str, key: str) -> bool:
        value = self.get_value(section, key).lower()
        return value not in ("", "0", "no", "n", "false", "f", "off")

    def expand_specifiers(self, text: str) -> str:
        """Return `text` with the specifiers that derive from the unit name expanded."""
        stem = self.name.rpartition(".")[0]
        prefix, _, instance = stem.partition("@")
        specifiers = {"n": self.name, "N": stem, "p": prefix, "i": instance, "%": "%"}
        specifiers["j"] = prefix.rpartition("-")[2]
        specifiers |= {letter.upper(): _unescape_name(specifiers[letter]) for letter in "pij"}
        return re.sub(r"%(.)", lambda match: specifiers.get(match[1], match[0]), text)


def _unescape_name(text: str) -> str:
    return re.sub(r"\\x([0-9a-f]{2})", lambda code: chr(int(code[1], 16)), text.replace("-", "/"))


def get_template_name(name: str) -> str:
    """Return `a@.timer` for the instance name `a@b.timer`, and any other `name` unchanged."""
    return re.sub(r"@.*(?=\.\w+$)", "@", name)


def build_search_path(directories: Sequence[Path]) -> list[Path]:
    """Return the unit search path, highest priority first.

    If `directories` includes one of systemd's standard directories, the others are added too.
    """
    directories_by_real_path = {
        os.path.realpath(directory): directory for directory in reversed(directories)
    }
    path = list(reversed(directories_by_real_path.values()))
    for names in (SYSTEM_UNIT_DIRECTORIES, USER_UNIT_DIRECTORIES):
        standard_directories = {os.path.realpath(os.path.expanduser(name)): None for name in names}
        if standard_directories.keys() & directories_by_real_path.keys():
            path = [
                directory
                for directory in path
                if os.path.realpath(directory) not in standard_directories
            ]
            path += map(Path, standard_directories)
    return path


def load_unit(name: str, directories: Sequence[Path]) -> Unit | None:
    names = dict.fromkeys((name, get_template_name(name)))
    files = (directory / file_name for file_name in names for directory in directories)
    if not (path := next((file for file in files if file.exists()), None)):
        return None
    unit = Unit(name, path)
    text = read_file(path)
    unit.is_masked = not text  # includes a symlink to /dev/null
    _parse_unit_text(text, str(path), unit)
    for drop_in in _list_drop_ins(name, directories):
        _parse_unit_text(read_file(drop_in), str(drop_in), unit)
    return unit


def _list_drop_ins(name: str, directories: Sequence[Path]) -> list[Path]:
    """Return the drop-ins of the unit `name` in file name order.

    Of two drop-ins with the same file name, the more specific one takes precedence.
    """
    stem, _, unit_type = name.rpartition(".")
    dash_offsets = [dash.end() for dash in re.finditer("-", stem.partition("@")[0])]
    unit_names = [
        name,
        get_template_name(name),
        *(f"{stem[:end]}.{unit_type}" for end in reversed(dash_offsets)),
    ]
    drop_in_directories = [
        directory / f"{unit_name}.d" for directory in directories for unit_name in unit_names
    ]
    drop_in_directories += [directory / f"{unit_type}.d" for directory in directories]
    files = {
        file.name: file
        for drop_in_directory in reversed(drop_in_directories)
        for file in drop_in_directory.glob("[!.]*.conf")
    }
    return [files[name] for name in sorted(files) if files[name].exists()]


def _parse_unit_text(text: str, file: str, unit: Unit) -> None:
    section = ""
    for line_number, line in _iter_logical_lines(text):
        key, equals, value = line.partition("=")
        if line.startswith("[") and line.endswith("]"):
            section = line[1:-1]
        elif not equals:
            unit.ignored.append(
                ImportDiagnostic(file, line_number, "expected Key=value or [Section]")
            )
        else:
            unit.settings.append(
                UnitSetting(section, key.strip(), value.strip(), file, line_number)
            )


def _iter_logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield `(line_number, line)`, joining backslash continuations, even across comments."""
    parts: list[str] = []
    start_line = 0
    for line_number, line in enumerate([*re.split(r"\r\n|\n|\r", text), ""], 1):
        if line.lstrip().startswith(("#", ";")):
            continue
        start_line = start_line if parts else line_number
        if (len(line) - len(line.rstrip("\\"))) % 2:
            parts.append(line[:-1])
            continue
        if logical_line := " ".join([*parts, line]).strip():
            yield start_line, logical_line
        parts = []


def parse_time_span(text: str) -> float:
    """Return the seconds in a systemd.time(7) time span, such as `90`, `1h 30min` or `2d`."""
    if text == "infinity":
        return inf
    seconds, position = 0.0, 0
    while (part := _SPAN_PART.match(text, position)) and (part[2] or "s") in _SPAN_UNIT_SECONDS:
        seconds += float(part[1]) * _SPAN_UNIT_SECONDS[part[2] or "s"]
        position = part.end()
    if not text or position < len(text):
        raise InvalidValue(f"{text!r} is not a time span; write it like 90, 15min or 1h 30min")
    return seconds
