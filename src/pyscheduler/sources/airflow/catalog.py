"""The DAGs of one Airflow. A definition is requested again only when it may have changed."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.airflow import replies
from pyscheduler.sources.airflow.client import AirflowClient, ReplyError, build_path, format_time
from pyscheduler.sources.airflow.definitions import DagDefinition, DefinitionReader, find_target
from pyscheduler.sources.airflow.timetables import Timetable, resolve_timetable
from pyscheduler.sources.records import SyncedJob
from pyscheduler.text import format_name_list

# Airflow rewrites a DAG version that has never run, and no listing shows that.
_FULL_REFRESH_INTERVAL_SECONDS = 1800
_VERSION_OVERLAP_SECONDS = 60


class DagRecord(Struct, frozen=True):
    """Stored in the `reference` of a DAG's job, so that a new process need not request it."""

    definition: DagDefinition
    timetable: Timetable


class CatalogState(Struct, frozen=True):
    """The part of the cursor that tells which definitions are current. Times are Airflow's."""

    refreshed_at: float = 0
    versions_checked_at: float = 0
    last_parsed_at: float = 0
    outdated_dag_ids: frozenset[str] = frozenset()


class Catalog:
    def __init__(
        self, client: AirflowClient, config: SourceConfig, known_jobs: Mapping[str, SyncedJob]
    ) -> None:
        self._client, self._config = client, config
        self.dags: dict[str, replies.Dag] = {}
        self.records: dict[str, DagRecord] = {}
        self._definition_errors: dict[str, str] = {}  # of this sync, by DAG id
        self.state = CatalogState()
        for name, job in known_jobs.items():
            if "/" not in name:
                with suppress(msgspec.DecodeError):  # another release wrote it
                    self.records[name] = msgspec.json.decode(job.reference, type=DagRecord)

    def refresh_dags(self, state: CatalogState, now: float) -> Iterator[None]:
        """List the DAGs and update their records. Yields after each definition that it reads."""
        query = {"order_by": "dag_id", "exclude_stale": "false"}
        dags = self._client.iter_items(build_path("dags"), "dags", replies.Dag, query)
        dags = (dag for dag in dags if self._may_include(dag.dag_id))
        # A DAG whose file no longer imports is stale, but it has not been removed.
        self.dags = {dag.dag_id: dag for dag in dags if dag.has_import_errors or not dag.is_stale}
        parse_times = (replies.to_seconds(dag.last_parsed_time) or 0 for dag in self.dags.values())
        last_parsed_at = max(parse_times, default=0)
        outdated_ids = state.outdated_dag_ids | (self.dags.keys() - self.records.keys())
        if abs(now - state.refreshed_at) > _FULL_REFRESH_INTERVAL_SECONDS:
            outdated_ids, state = frozenset(self.dags), CatalogState(now, now)
        elif last_parsed_at != state.last_parsed_at:
            outdated_ids |= self._read_changed_dag_ids(state.versions_checked_at)
            state = replace(state, versions_checked_at=now)
        self._definition_errors = {}
        yield from self._update_records(outdated_ids, now)
        self.state = replace(
            state, last_parsed_at=last_parsed_at, outdated_dag_ids=self._failed_ids
        )

    @property
    def _failed_ids(self) -> frozenset[str]:
        return frozenset(self._definition_errors)

    @property
    def has_outdated_dags(self) -> bool:
        return bool(self.state.outdated_dag_ids - self._failed_ids)

    def refresh_outdated_dags(self, now: float) -> Iterator[None]:
        """Update the records that `check_instances` has found outdated."""
        yield from self._update_records(self.state.outdated_dag_ids - self._failed_ids, now)
        self.state = replace(self.state, outdated_dag_ids=self._failed_ids)

    def check_instances(self, instances: Iterable[replies.TaskInstance]) -> None:
        """Note the DAGs whose definitions lack a task or a target that `instances` have."""
        dag_ids = set()
        for instance in instances:
            if record := self.records.get(instance.dag_id):
                task = record.definition.tasks.get(instance.task_id)
                has_target = task and (task.is_sensor or task.is_trigger) and not task.is_mapped
                target = find_target(instance.rendered_fields) if has_target else None
                if not task or target not in (None, (task.target_dag_id, task.target_tasks)):
                    dag_ids.add(instance.dag_id)
        self.state = replace(self.state, outdated_dag_ids=self.state.outdated_dag_ids | dag_ids)

    def _update_records(self, outdated_ids: frozenset[str], now: float) -> Iterator[None]:
        reader, records = DefinitionReader(self._client), {}
        for dag_id, dag in self.dags.items():
            record = self.records.get(dag_id)
            definition = record.definition if record else None
            if dag_id in outdated_ids and not dag.is_stale:
                definition = self._read_definition(reader, dag_id, definition)
                yield
            elif outdated_ids and definition and definition.asset_condition:
                # A change of another DAG may have added a producer.
                producers = reader.get_producers(definition.asset_condition)
                definition = replace(definition, producers=producers)
            if definition:
                timetable = resolve_timetable(
                    dag,
                    self._get_configured_zone(dag_id) or definition.default_zone,
                    definition.end_date,
                    record.timetable if record else None,
                    now,
                    partial(self._read_planned_hours, dag_id),
                )
                records[dag_id] = DagRecord(definition, timetable)
        self.records = records

    def _read_definition(
        self, reader: DefinitionReader, dag_id: str, previous: DagDefinition | None
    ) -> DagDefinition | None:
        """If Airflow cannot serve this one DAG, keep syncing its runs and the other DAGs."""
        try:
            definition = reader.read_definition(dag_id)
        except ReplyError as error:
            if error.is_temporary:
                raise
            self._definition_errors[dag_id] = str(error)
            return previous or DagDefinition({})
        return definition or previous

    def _get_configured_zone(self, dag_id: str) -> str | None:
        options = self._config.options
        zone = options.get("timezones", {}).get(dag_id) or options.get("timezone")
        return zone.key if zone else None

    def _read_planned_hours(self, dag_id: str) -> list[int]:
        # Without the filter, one manual run with no logical date makes the endpoint fail.
        query = {"granularity": "hourly", "logical_date_gte": format_time(0)}
        calendar = self._client.read_private(
            build_path("calendar", dag_id), replies.Calendar, query
        )
        hours = calendar.dag_runs if calendar else []
        return [int(hour.date.timestamp()) for hour in hours if hour.state == "planned"]

    def _read_changed_dag_ids(self, since: float) -> set[str]:
        path, latest_ids = build_path("dags", "~", "dagVersions"), dict[str, str]()
        query = {"order_by": "-id"}  # the ids are ordered by time
        for version in self._client.iter_items(path, "dag_versions", replies.DagVersion, query):
            if version.created_at.timestamp() < since - _VERSION_OVERLAP_SECONDS:
                break
            latest_ids.setdefault(version.dag_id, version.id)
        return {
            dag_id
            for dag_id, record in self.records.items()
            if latest_ids.get(dag_id) not in (None, record.definition.version_id)
        }

    def _may_include(self, dag_id: str) -> bool:
        """Return False if `include` or `exclude` rejects the DAG and any task that it may have."""
        config, any_task = self._config, f"{dag_id}/\0"
        if config.is_included(dag_id):
            return True
        if not replace(config, include=()).is_included(any_task):
            return False
        heads = [glob.removeprefix(config.prefix).partition("/")[0] for glob in config.include]
        return not heads or any("*" in head or fnmatchcase(dag_id, head) for head in heads)

    def iter_warnings(self) -> Iterator[str]:
        if errors := self._definition_errors:
            first_error = next(iter(errors.values()))
            yield f"the tasks of {format_name_list(list(errors))} cannot be read: {first_error}"
        if dag_ids := [dag.dag_id for dag in self.dags.values() if dag.has_import_errors]:
            yield f"Airflow cannot import the file of {format_name_list(dag_ids)}"
        for dag_id, zone in self._config.options.get("timezones", {}).items():
            record = self.records.get(dag_id)
            if record and (record.timetable.is_zone_inferred or record.timetable.is_zone_unknown):
                yield f"timezones: Airflow's next run of {dag_id} is not a firing in {zone.key}"
