"""Update a config by editing its text, which preserves comments and manual changes."""

import os
import re
import shutil
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from zoneinfo import ZoneInfo

import yaml
from msgspec import structs
from yaml import MappingNode, Node, ScalarNode

from pyscheduler.config import ConfigError, load_config
from pyscheduler.errors import PyschedError
from pyscheduler.importers.config_writer import (
    YamlValue,
    build_timing_keys,
    format_inline_yaml,
    format_job,
)
from pyscheduler.importers.results import ImportedJob, ImportResult
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job

_IMPORTED_CLOCK_KEYS = {
    *("cron", "dialect", "on_calendar", "on_unit_active", "on_unit_inactive"),
    *("anacron", "at", "next_elapse"),
}


@dataclass
class UpdateResult:
    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    fingerprinted: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class ManualEditRequiredError(Exception):
    """The YAML for a key has a form that cannot be edited safely."""


def update_config(config: Config, import_result: ImportResult, zone: ZoneInfo) -> UpdateResult:
    """Add new jobs to the config file and update the timing keys of existing ones; remove none."""
    assert config.path
    try:
        document = _ConfigDocument(config.path.read_bytes().decode())
    except OSError, UnicodeError, yaml.YAMLError:
        raise PyschedError(f"{config.path} cannot be updated: it is not UTF-8 YAML") from None
    update_result, new_jobs = UpdateResult(), []
    for imported_job in import_result.jobs:
        if job := config.jobs.get(imported_job.name):
            _update_job(document, job, imported_job, zone, update_result)
        else:
            job_zone = imported_job.zone or (None if zone == config.zone else zone)
            new_jobs.append(replace(imported_job, zone=job_zone))
            update_result.added.append(imported_job.name)
    names = {imported_job.name for imported_job in import_result.jobs}
    update_result.notes += (
        f"{job.location}: {name} is not in these files; if it was removed, delete or disable it"
        for name, job in config.jobs.items()
        if name not in names and job.external and job.enabled and import_result.tags & set(job.tags)
    )
    try:
        document.add_jobs(new_jobs)
    except ManualEditRequiredError:
        raise PyschedError(f"{config.path} needs a `jobs:` mapping with one job per line") from None
    if update_result.added or update_result.changed or update_result.fingerprinted:
        try:
            _save_config(config, document.apply_edits(), update_result)
        except OSError as error:
            raise PyschedError(f"{config.path} cannot be written: {error.strerror}") from None
    return update_result


def _update_job(
    document: _ConfigDocument,
    job: Job,
    imported_job: ImportedJob,
    zone: ZoneInfo,
    update_result: UpdateResult,
) -> None:
    def add_note(text: str) -> None:
        update_result.notes.append(f"{job.location}: {job.name} {text}")

    if not job.external:
        add_note(f"is not external, but {imported_job.location} also starts it; it may run twice")
        return
    if not imported_job.zone and job.zone != zone:
        add_note(f"keeps its time zone {job.zone}; {imported_job.location} specifies none")
    is_current = {
        # A job that was manually changed to a follower stays a follower.
        "schedule": imported_job.has_same_clocks(job) or job.is_follower,
        "timezone": job.zone == imported_job.zone,
        "jitter": job.jitter == imported_job.jitter,
        "grace": job.grace >= (imported_job.grace or 0),
        "success_exit_codes": set(job.success_exit_codes)
        >= set(imported_job.success_exit_codes or ()),
    }
    if job.fingerprint and imported_job.fingerprint not in ("", job.fingerprint):
        with suppress(ManualEditRequiredError):
            document.set_job_key(job.name, "fingerprint", imported_job.fingerprint)
            update_result.fingerprinted.append(job.name)
    for key, value in build_timing_keys(imported_job).items():
        if is_current[key]:
            continue
        try:
            # The schedule may have been added manually.
            if value == "manual" and job.clock_schedule:
                raise ManualEditRequiredError
            document.set_job_key(job.name, key, value)
        except ManualEditRequiredError:
            setting = f"{key}: {format_inline_yaml(value)}"
            add_note(f"keeps its own {key}; {imported_job.location} has `{setting}`")
        else:
            if job.name not in update_result.changed[-1:]:
                update_result.changed.append(job.name)


def _save_config(config: Config, text: str, update_result: UpdateResult) -> None:
    """Replace the config file with `text`, provided it loads and changes no unrelated job."""
    assert config.path
    descriptor, name = tempfile.mkstemp(prefix=".pysched-", dir=config.path.parent)
    temporary_path, target_path = Path(name), config.path.resolve()
    try:
        with open(descriptor, "wb") as file:
            file.write(text.encode())
        if error_message := _find_edit_error(config, temporary_path, update_result.changed):
            raise PyschedError(f"{config.path} was not modified: {error_message}")
        shutil.copymode(target_path, temporary_path)
        with suppress(PermissionError):
            os.chown(temporary_path, target_path.stat().st_uid, target_path.stat().st_gid)
        temporary_path.move(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _find_edit_error(config: Config, edited_path: Path, changed_names: list[str]) -> str | None:
    """Return why the file at `edited_path` must not replace `config`, or None if it may."""
    try:
        edited_jobs = load_config(edited_path).jobs
    except ConfigError as error:
        return f"the result would not load ({error.mistakes[0].message})"
    for name, job in config.jobs.items():
        if name not in changed_names and not _is_same_job(job, edited_jobs.get(name)):
            return f"the edit would also change {name}"
    return None


def _is_same_job(job: Job, other: Job | None) -> bool:
    return other is not None and job == structs.replace(
        other, location=job.location, fingerprint=job.fingerprint
    )


class _ConfigDocument:
    """The text of a config file, with pending edits as `(start, end, replacement)`."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        self._text = text if text.endswith("\n") else text + self._newline
        # Use the pure-Python loader: the C loader's marks are not character offsets.
        self._jobs_pair = _get_mapping_pairs(yaml.compose(self._text, yaml.BaseLoader)).get("jobs")
        self._job_pairs = (
            _get_mapping_pairs(self._jobs_pair[1], lowercase_keys=False) if self._jobs_pair else {}
        )
        self._edits: list[tuple[int, int, str]] = []

    def apply_edits(self) -> str:
        pieces, position = [], 0
        for start, end, text in sorted(self._edits):
            pieces += [self._text[position:start], text.replace("\n", self._newline)]
            position = end
        return "".join(pieces) + self._text[position:]

    def set_job_key(self, job_name: str, key: str, value: YamlValue) -> None:
        if job_name not in self._job_pairs:  # defined in an included file
            raise ManualEditRequiredError
        mapping = _require_non_alias(*self._job_pairs[job_name])
        if not (keys := _get_mapping_pairs(mapping)):
            raise ManualEditRequiredError
        if key not in keys:
            first_key_mark = mapping.value[0][0].start_mark
            separator = ", " if _is_inline(mapping) else "\n" + " " * first_key_mark.column
            index = first_key_mark.index
            self._edits.append((index, index, f"{key}: {format_inline_yaml(value)}{separator}"))
            return
        clock = _get_mapping_pairs(_require_non_alias(*keys[key]))
        clock_type = next(iter(value)) if isinstance(value, dict) else ""
        if isinstance(value, dict) and clock_type in clock:  # keep filters and other sibling keys
            for clock_key in value.keys() & clock.keys():
                self._replace_value(*clock[clock_key], value[clock_key])
        elif all(
            _get_mapping_pairs(item).keys() <= _IMPORTED_CLOCK_KEYS
            for item in _get_sequence_items(keys[key][1])
        ):
            self._replace_value(*keys[key], value)
        else:
            raise ManualEditRequiredError

    def add_jobs(self, jobs: list[ImportedJob]) -> None:
        if not jobs:
            return
        if not self._jobs_pair:
            start = end = len(self._text)
            prefix, indent = "jobs:", "  "
        elif not self._jobs_pair[1].value or isinstance(self._jobs_pair[1], ScalarNode):
            start, end = self._jobs_pair[0].end_mark.index, self._jobs_pair[1].end_mark.index
            prefix, indent = ":", "  "
        elif _is_inline(self._jobs_pair[1]):
            raise ManualEditRequiredError
        else:
            # Unindented comments belong to the next top-level key.
            lines = self._text[: self._jobs_pair[1].end_mark.index].splitlines(keepends=True)
            while re.match(r"#|\s*$", lines[-1]):
                lines.pop()
            start = end = sum(map(len, lines))
            prefix, indent = "", " " * self._jobs_pair[1].value[0][0].start_mark.column
        text = "".join(f"\n{format_job(imported_job, indent)}" for imported_job in jobs)
        self._edits.append((start, end, prefix + text))

    def _replace_value(self, key: Node, node: Node, value: YamlValue) -> None:
        start = key.end_mark.index
        node_end = _find_end_index(_require_non_alias(key, node))
        end = start + len(self._text[start:node_end].rstrip())
        self._edits.append((start, end, f": {format_inline_yaml(value)}"))


def _get_mapping_pairs(
    node: Node | None, lowercase_keys: bool = True
) -> dict[str, tuple[Node, Node]]:
    pairs = node.value if isinstance(node, MappingNode) else ()
    return {
        key.value.lower() if lowercase_keys else key.value: (key, value) for key, value in pairs
    }


def _get_sequence_items(node: Node) -> list[Node]:
    return node.value if isinstance(node, yaml.SequenceNode) else [node]


def _require_non_alias(key: Node, node: Node) -> Node:
    """Return `node`, or raise `ManualEditRequiredError` if it is an alias.

    An alias resolves to its anchor's node, which precedes `key` and belongs to another key.
    """
    if node.start_mark.index < key.end_mark.index:
        raise ManualEditRequiredError
    return node


def _is_inline(node: Node) -> bool:
    return not isinstance(node, yaml.CollectionNode) or bool(node.flow_style)


def _find_end_index(node: Node) -> int:
    """Return the index at which the content of `node` ends.

    A block node's `end_mark` is the start of the next token, after any comments.
    """
    if _is_inline(node):
        return int(node.end_mark.index)
    last_child = node.value[-1]
    if isinstance(node, MappingNode):
        last_child = _require_non_alias(*last_child)
    return _find_end_index(last_child)
