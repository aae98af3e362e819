"""The merge of the jobs that sources define with the jobs of the config files."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

import msgspec
from msgspec import structs

from pyscheduler.config.errors import ConfigIssue
from pyscheduler.config.json_nodes import build_node
from pyscheduler.config.sections.calendars import CALENDARS_TYPE
from pyscheduler.config.sections.jobs import JOB_TYPE, Settings, build_job
from pyscheduler.config.yaml_nodes import MAX_JOBS, Node
from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.jobs import Job, JobOrigin, WorkflowRole
from pyscheduler.schedule.model.sources import (
    DeclaredJob,
    JobListing,
    SourceConfig,
    find_source_for_job,
)
from pyscheduler.schedule.ticks import Ticks, parse_period
from pyscheduler.schedule.timeutils.timezones import parse_zone

# A source cannot make pysched start anything, whatever it reports.
_EXECUTION_KEYS = frozenset({"command", "cwd", "env", "external", "kubernetes"})
# An imported job holds a copy of these, which goes stale when the crontab or timer is edited.
_TIMING_FIELDS = frozenset({"schedule", "zone", "jitter"})


class JobDeclarations:
    """Collects the jobs and upstreams of the config files that belong to `sources`."""

    def __init__(self, sources: Mapping[str, SourceConfig]) -> None:
        self._sources = sources
        self._fields: dict[str, frozenset[str]] = {}
        self._origins: dict[str, JobOrigin] = {}

    def declare_job(
        self, name_node: Node, own_settings: Settings, settings: Settings, issues: list[ConfigIssue]
    ) -> Settings:
        """Return the settings to build the job from. `settings` is `own_settings` with defaults."""
        name = str(name_node.value)
        if not self._sources or not (source := find_source_for_job(self._sources, name)):
            return settings
        is_external = bool(settings.get("external"))
        if source.prefix and _is_startable(own_settings) and not is_external:
            message = f"job {name!r} belongs to the source {source.name!r}, which starts it"
            issues.append(name_node.build_issue(f"{message}; remove its command, or rename it"))
        if source.prefix or not (is_external or _is_startable(settings)):
            # `defaults` would silently replace what the source defines.
            settings = own_settings | {"external": True}
            self._origins[name] = JobOrigin(source.name)
        elif not is_external:
            return settings
        keys = {"zone" if key == "timezone" else key for key in settings}
        self._fields[name] = frozenset(keys.intersection(Job.__struct_fields__))
        return settings

    def declare_upstream(self, name: str) -> bool:
        """Return whether `name`, which no config file defines, may come from a source."""
        if source := find_source_for_job(self._sources, name):
            self._fields[name], self._origins[name] = frozenset(), JobOrigin(source.name)
        return source is not None

    def add_to_config(self, config: Config) -> Config:
        if not self._sources:
            return config
        declared_jobs = {
            name: DeclaredJob(
                structs.replace(config.get_job(name), origin=self._origins.get(name)), fields
            )
            for name, fields in self._fields.items()
        }
        jobs = {**config.jobs, **{name: declared.job for name, declared in declared_jobs.items()}}
        return replace(config, jobs=jobs, sources=self._sources, declared_jobs=declared_jobs)


def _is_startable(settings: Settings) -> bool:
    return bool(settings.get("command") or settings.get("kubernetes"))


def merge_listings(
    config: Config, listings: Iterable[JobListing], versions: Mapping[str, int]
) -> Config:
    """Return `config` with the jobs of `listings`, in place of any that were merged before.

    `versions` has an entry for each source whose jobs have been listed.
    """
    declared_jobs = config.declared_jobs
    jobs = {
        name: declared_jobs[name].job if name in declared_jobs else job
        for name, job in config.jobs.items()
        if name in declared_jobs or not job.origin
    }
    own_names = jobs.keys() - declared_jobs.keys()
    for listing in sorted(listings, key=lambda listing: not listing.is_removed):
        name, declared = listing.name, declared_jobs.get(listing.name)
        if name in own_names or not (source := config.sources.get(listing.source)):
            continue
        if not listing.is_removed:
            jobs[name] = _merge_job(listing, source, declared, config.zone)
        elif not declared and source.is_included(name.removeprefix(source.prefix)):
            origin = JobOrigin(source.name, "removed")
            jobs[name] = Job(
                name, zone=config.zone, enabled=False, external=True, monitor=False, origin=origin
            )
    for name, declared in declared_jobs.items():
        if jobs[name] is declared.job and (source_name := declared.job.source or "") in versions:
            jobs[name] = structs.replace(declared.job, origin=JobOrigin(source_name, "missing"))
    for name, job in jobs.items():
        if job.workflow:
            jobs[name] = job = _add_workflow_edges(job, job.workflow, declared_jobs)
        # `include` or `exclude` may omit an upstream that the source reports.
        if job.origin and any(edge.job not in jobs for edge in job.depends_on):
            edges = tuple(edge for edge in job.depends_on if edge.job in jobs)
            jobs[name] = structs.replace(job, depends_on=edges)
    return replace(config, jobs=jobs, listing_versions=versions)


def find_triggered_jobs(
    config: Config, source: SourceConfig, listings: Collection[JobListing]
) -> set[str]:
    """Return the jobs of `source` that are followers only because of the config's edges.

    Their source does not know the chain, so its firings and run dates do not apply to them.
    """
    declared_jobs = (declared.job for declared in config.declared_jobs.values())
    if not any(job.depends_on and job.source == source.name for job in declared_jobs):
        return set()
    config = merge_listings(config, listings, {})
    names = {listing.name for listing in listings if not listing.is_removed}
    followers = {name for name in names & config.jobs.keys() if config.jobs[name].is_follower}
    roots = {
        listing.name
        for listing in listings
        if listing.name in followers
        and build_listed_job(listing, source.prefix, config.zone).is_manual
    }
    return roots | followers.intersection(config.graph.get_downstream_closure(roots))


def _add_workflow_edges(
    job: Job, role: WorkflowRole, declared_jobs: Mapping[str, DeclaredJob]
) -> Job:
    """Give a root task the upstreams that the config gives its workflow, whose start it shares.

    A manual workflow or task with such upstreams is triggered by them, and so is their follower.
    """
    if any(edge.job.startswith(f"{role.name}/") for edge in job.depends_on):
        return job
    declarations = [declared_jobs[name] for name in (job.name, role.name) if name in declared_jobs]
    edges = {edge.job: edge for item in declarations[::-1] for edge in item.job.depends_on}
    if not edges:
        return job
    edges |= {edge.job: edge for edge in job.depends_on}
    has_own_schedule = any("schedule" in declared.fields for declared in declarations)
    schedule = job.schedule if has_own_schedule else job.clock_schedule
    return structs.replace(job, depends_on=tuple(edges.values()), schedule=schedule)


def _merge_job(
    listing: JobListing, source: SourceConfig, declared: DeclaredJob | None, default_zone: ZoneInfo
) -> Job:
    fields = declared.fields if declared else frozenset()
    is_imported = not source.prefix and "schedule" in fields
    zone = declared.job.zone if declared and "zone" in fields and not is_imported else None
    job = build_listed_job(listing, source.prefix, default_zone, zone)
    changes: dict[str, Any] = {"tags": job.tags + source.tags}
    if declared:
        if is_imported and job.clock_schedule:
            fields -= _TIMING_FIELDS
        changes |= {field: getattr(declared.job, field) for field in fields - {"tags"}}
        changes["tags"] += declared.job.tags
        upstream_names = {edge.job for edge in declared.job.depends_on}
        edges = tuple(edge for edge in job.depends_on if edge.job not in upstream_names)
        changes["depends_on"] = edges + declared.job.depends_on
    changes["tags"] = tuple(dict.fromkeys(changes["tags"]))
    return structs.replace(job, **changes)


def build_external_job(
    name: str, values: Mapping[str, Any], default_zone: ZoneInfo, issues: list[ConfigIssue]
) -> Job:
    """Build a job from a source's `values`.

    A job of another pysched also has that config's `calendars`, and `ticks` as `[period, zone,
    offset]`.
    """
    values = {key: value for key, value in values.items() if key.lower() not in _EXECUTION_KEYS}
    calendars_node, ticks = build_node(values.pop("calendars", {}), name), values.pop("ticks", None)
    calendars = CALENDARS_TYPE.read_value(calendars_node, issues) or {}
    settings = (JOB_TYPE.read_value(build_node(values, name), issues) or {}) | {"external": True}
    job = build_job(Node(name, 0, name), settings, default_zone, calendars, Path(), issues)
    if ticks and (schedule := job.clock_schedule):
        try:
            period, zone_name, offset = msgspec.convert(ticks, tuple[str, str, int])
            schedule = schedule.with_ticks(
                Ticks(parse_period(period), parse_zone(zone_name), offset)
            )
        except (InvalidValue, msgspec.ValidationError) as error:
            issues.append(ConfigIssue(name, 0, f"ticks: {error}"))
        return structs.replace(job, schedule=schedule)
    return job


@lru_cache(maxsize=MAX_JOBS)  # a sync changes few of a source's jobs
def build_listed_job(
    listing: JobListing, prefix: str, default_zone: ZoneInfo, zone: ZoneInfo | None = None
) -> Job:
    """Build the job that `listing` defines. `zone` overrides its time zone.

    A job with invalid settings is kept, with no forecast and with the errors in its notes.
    """
    definition = msgspec.json.decode(listing.definition)
    issues: list[ConfigIssue] = []
    values = definition["settings"] | ({"timezone": zone.key} if zone else {})
    has_runner = values.pop("external", True) is False  # as the source's own config has it
    job = build_external_job(listing.name, values, default_zone, issues)
    notes = (*definition["notes"], *(f"Ignored: {issue.message}" for issue in issues))
    origin = JobOrigin(
        listing.source,
        "listed",
        notes,
        definition["logs_outcome"],
        listing.first_listed_at,
        listing.rescheduled_at,
        enforces_hold=bool(prefix) or definition["hold_reason"] is not None,
        workflow=_build_workflow_role(definition.get("workflow"), prefix),
        has_runner=has_runner,
    )
    edges = tuple(structs.replace(edge, job=prefix + edge.job) for edge in job.depends_on)
    location = definition["location"]
    return structs.replace(job, depends_on=edges, cwd=None, location=location, origin=origin)


def _build_workflow_role(values: object, prefix: str) -> WorkflowRole | None:
    if not (role := msgspec.convert(values, WorkflowRole | None)):
        return None
    final_jobs = tuple(prefix + name for name in role.final_jobs)
    return structs.replace(role, name=prefix + role.name, final_jobs=final_jobs)
