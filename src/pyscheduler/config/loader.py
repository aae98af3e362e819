"""Load a config file and its included files into one `Config`."""

import glob
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pyscheduler.config.errors import ConfigError, ConfigIssue
from pyscheduler.config.field_types import (
    DURATION_TYPE,
    NONZERO_DURATION_TYPE,
    TEXT_TYPE,
    TIMEZONE_TYPE,
    FieldType,
    Schema,
    build_integer_type,
    build_record_type,
    build_scalar_type,
    get_mapping_items,
    list_of,
)
from pyscheduler.config.local_timezone import get_machine_timezone
from pyscheduler.config.paths import resolve_store_path
from pyscheduler.config.sections.alerts import ALERTS_TYPE, HEARTBEAT_URL_TYPE
from pyscheduler.config.sections.calendars import (
    CALENDARS_TYPE,
    Calendars,
    check_calendar_has_schedule,
)
from pyscheduler.config.sections.jobs import JOB_TYPE, Settings, build_job, merge_defaults
from pyscheduler.config.sections.kubernetes import check_target_source
from pyscheduler.config.sections.sources import SOURCES_TYPE
from pyscheduler.config.sizes import parse_log_size
from pyscheduler.config.synced_jobs import JobDeclarations
from pyscheduler.config.yaml_nodes import (
    MAX_BYTES,
    MAX_DEPTH,
    MAX_JOBS,
    Node,
    build_duplicate_key_issue,
    parse_yaml,
)
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.schedule.ticks import Ticks, parse_period
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.text import format_suggestion

_JOB_REFERENCE = {"$ref": "#/$defs/job"}
_INCLUDED_FILE_FIELDS: dict[str, FieldType[Any]] = {
    "include": list_of(TEXT_TYPE.with_node()).with_description(
        "Additional config files, as paths or globs."
    ),
    "defaults": FieldType(JOB_TYPE.convert, _JOB_REFERENCE)
    .with_node()
    .with_description("Default values for the keys of every job."),
    "jobs": FieldType(
        lambda node, _: get_mapping_items(node),
        {"type": ["object", "null"], "additionalProperties": _JOB_REFERENCE},
    ),
}
_MAIN_FILE_FIELDS: dict[str, FieldType[Any]] = {
    "timezone": TIMEZONE_TYPE.with_description(
        "The time zone of jobs that do not set one. The default is UTC."
    ),
    "store": TEXT_TYPE.with_null_value(None).with_description(
        "The SQLite run store. The default is .pysched/runs.db."
    ),
    "calendars": CALENDARS_TYPE.with_null_value(None).with_description(
        "Business calendars, by name."
    ),
    "tick_every": build_scalar_type(
        parse_period, {"type": "string", "examples": ["15m", "1h", "1d"]}
    ).with_description("How often `pysched tick` is called. Firings move to the nearest tick."),
    "tick_offset": DURATION_TYPE.with_node().with_description(
        "The offset of the ticks, such as 30m for hourly calls at half past."
    ),
    "keep": NONZERO_DURATION_TYPE.with_null_value(None).with_description(
        "The retention period of runs and logs. The default is forever."
    ),
    "max_log_size": build_scalar_type(
        parse_log_size, {"type": ["string", "integer"], "examples": ["100MiB"]}
    )
    .with_null_value(None)
    .with_description("A longer log keeps its start and its end. The default is 100MiB."),
    "max_parallel": build_integer_type(1, 100_000)
    .with_null_value(None)
    .with_description("The maximum number of concurrent runs."),
    "sources": SOURCES_TYPE.with_description("Other schedulers to read, by name."),
    "alerts": ALERTS_TYPE.with_description("Channels that receive problems, by name."),
    "heartbeat_url": HEARTBEAT_URL_TYPE.with_null_value(None).with_description(
        "Requested once a minute while alerts are evaluated."
    ),
    **_INCLUDED_FILE_FIELDS,
}
_MAIN_FILE_TYPE = build_record_type(_MAIN_FILE_FIELDS, allow_templates=True)
_INCLUDED_FILE_TYPE = build_record_type(_INCLUDED_FILE_FIELDS, allow_templates=True)
_CONTENT_KEYS = ("jobs", "include", "sources")  # a config needs one of these
_MAX_SUGGESTIONS = 20  # each suggestion scans every job name


def build_json_schema() -> Schema:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "pysched config",
        **_MAIN_FILE_TYPE.schema,
        "type": "object",
        "anyOf": [{"required": [key]} for key in _CONTENT_KEYS],
        "$defs": {"job": JOB_TYPE.schema},
    }


def load_config(path: str | os.PathLike[str]) -> Config:
    """Load the config at `path`. Raises `ConfigError` with the file and line of every issue."""
    return _ConfigLoader(Path(path)).load_files()


def load_config_with_nodes(path: Path) -> tuple[Config, Mapping[str, Sequence[Node]]]:
    """Also return the nodes that define each job: those of `defaults`, then its own."""
    loader = _ConfigLoader(path)
    return loader.load_files(), loader.job_nodes


class _ConfigLoader:
    def __init__(self, path: Path) -> None:
        self.job_nodes: dict[str, Sequence[Node]] = {}
        self._path = path
        self._directory = path.absolute().parent
        self._issues: list[ConfigIssue] = []
        self._patterns: list[str] = []
        self._visited_paths: set[Path] = set()
        self._job_name_nodes: dict[str, Node] = {}
        self._jobs: dict[str, Job] = {}
        self._references: list[tuple[str, Node]] = []
        self._zone = UTC_ZONE
        self._machine_zone = UTC_ZONE  # read only if the config has no `timezone`
        self._calendars: Calendars = {}
        self._sources: Mapping[str, SourceConfig] = {}
        self._declarations = JobDeclarations({})
        self._all_files_read = True

    def load_files(self) -> Config:
        path = self._path
        self._patterns.append(glob.escape(str(path.absolute())))
        file_settings = self._read_file(path, _MAIN_FILE_TYPE)
        if not self._issues and file_settings.keys().isdisjoint(_CONTENT_KEYS):
            self._issues.append(ConfigIssue(str(path), 1, "'jobs' is missing; add `jobs:`"))
        self._zone = file_settings.get("timezone") or UTC_ZONE
        if not file_settings.get("timezone"):
            self._machine_zone = get_machine_timezone()
        self._calendars = file_settings.get("calendars") or {}
        self._sources = file_settings.get("sources") or {}
        self._declarations = JobDeclarations(self._sources)
        self._add_jobs(path, file_settings, {}, (), depth=0)
        # Otherwise jobs in an unreadable file would be reported as unknown.
        if self._all_files_read:
            self._check_references()
        ticks = self._build_ticks(file_settings)
        if self._issues:
            raise ConfigError(self._issues, tuple(self._patterns))
        path = path.absolute()
        store = resolve_store_path(path, file_settings.get("store"))
        settings: dict[str, Any] = {
            "keep": file_settings.get("keep"),
            "max_log_size": file_settings.get("max_log_size"),
            "max_parallel": file_settings.get("max_parallel"),
            "alerts": file_settings.get("alerts") or {},
            "heartbeat_url": file_settings.get("heartbeat_url"),
        }
        config = Config(
            self._jobs, self._zone, path, store, tuple(self._patterns), None, **settings
        )
        return self._declarations.add_to_config(config).with_ticks(ticks)

    def _build_ticks(self, file_settings: Settings) -> Ticks | None:
        offset, node = file_settings.get("tick_offset") or (0, None)
        if node and "tick_every" not in file_settings:
            self._issues.append(node.build_issue("tick_offset needs tick_every; add it"))
        try:
            period = file_settings.get("tick_every")
            return Ticks(period, self._zone, round(offset)) if period else None
        except InvalidValue as error:
            assert node
            self._issues.append(node.build_issue(str(error)))
            return None

    def _read_file(self, path: Path, file_type: FieldType[Settings]) -> Settings:
        self._visited_paths.add(path.resolve())
        try:
            with path.open("rb") as file:
                root = parse_yaml(file.read(MAX_BYTES + 1), str(path), self._issues)
            return file_type.read_value(root, self._issues) or {}
        except OSError as error:
            self._issues.append(ConfigIssue(str(path), 1, f"cannot be read: {error.strerror}"))
        except ConfigError as error:
            self._issues.extend(error.mistakes)
        self._all_files_read = False
        return {}

    def _add_jobs(
        self,
        path: Path,
        file_settings: Settings,
        defaults: Settings,
        default_nodes: Sequence[Node],
        depth: int,
    ) -> None:
        if file_defaults := file_settings.get("defaults"):
            defaults = merge_defaults(defaults, file_defaults[0])
            default_nodes = (*default_nodes, file_defaults[1])
        for name, (key, node) in (file_settings.get("jobs") or {}).items():
            if name in self._job_name_nodes:
                self._issues.append(build_duplicate_key_issue(key, self._job_name_nodes[name]))
            if len(self._job_name_nodes) == MAX_JOBS:
                raise self._build_fatal_error(key, f"over the limit of {MAX_JOBS:,} jobs")
            self._job_name_nodes[name], self.job_nodes[name] = key, (*default_nodes, node)
            if (job_settings := JOB_TYPE.read_value(node, self._issues, name)) is not None:
                settings = merge_defaults(defaults, job_settings)
                settings = self._declarations.declare_job(key, job_settings, settings, self._issues)
                check_target_source(settings, self._sources, self._issues)
                check_calendar_has_schedule(job_settings, settings, self._issues)
                self._jobs[name] = build_job(
                    key,
                    self._add_default_zone(settings),
                    self._zone,
                    self._calendars,
                    self._directory,
                    self._issues,
                )
                self._references += [
                    (dependency.job, dependency_node)
                    for dependency, dependency_node in settings.get("depends_on") or ()
                    if dependency
                ]
        for pattern, node in file_settings.get("include") or ():
            if depth == MAX_DEPTH:
                raise self._build_fatal_error(
                    node, f"over the limit of {MAX_DEPTH} nested includes"
                )
            for included in self._resolve_include(path.parent, pattern, node):
                if included.resolve() not in self._visited_paths:
                    included_settings = self._read_file(included, _INCLUDED_FILE_TYPE)
                    self._add_jobs(included, included_settings, defaults, default_nodes, depth + 1)

    def _add_default_zone(self, settings: Settings) -> Settings:
        """Put an external job with no zone in the machine's, which cron and systemd use."""
        if self._machine_zone is UTC_ZONE or settings.get("timezone"):
            return settings
        zone = self._machine_zone if settings.get("external") else UTC_ZONE
        return settings | {"timezone": zone, "has_ambiguous_zone": True}

    def _resolve_include(self, directory: Path, pattern: str, node: Node) -> list[Path]:
        pattern = os.path.expanduser(pattern)
        self._patterns.append(os.path.join(glob.escape(str(directory.absolute())), pattern))
        paths = [directory / name for name in sorted(glob.glob(pattern, root_dir=directory))]
        if "**" in pattern:  # glob would silently treat it as `*`
            problem = "has **; give a pattern for each level, like jobs/*.yaml and jobs/*/*.yaml"
        elif glob.has_magic(pattern):
            return [path for path in paths if not path.is_dir()]
        elif not paths:
            problem = "does not exist; paths are relative to this file"
        elif paths[0].is_dir():
            problem = f"is a directory; write {os.path.join(pattern, '*.yaml')}"
        else:
            return paths
        self._issues.append(node.build_issue(f"include: {pattern!r} {problem}"))
        self._all_files_read = False
        return []

    def _build_fatal_error(self, node: Node, message: str) -> ConfigError:
        return ConfigError([node.build_issue(message)], tuple(self._patterns))

    def _check_references(self) -> None:
        hints: dict[str, str] = {}
        for name, node in self._references:
            if name in self._job_name_nodes or self._declarations.declare_upstream(name):
                continue
            if name not in hints and len(hints) < _MAX_SUGGESTIONS:
                hints[name] = format_suggestion(name, self._job_name_nodes)
            hint = f"; write a list as [{name}]" if "," in name else hints.get(name)
            message = f"depends_on: unknown job {name!r}{hint or '; add it, or remove this'}"
            self._issues.append(node.build_issue(message))
