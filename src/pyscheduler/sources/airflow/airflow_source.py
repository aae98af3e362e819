"""`AirflowSource`: the order of one sync, and its cursor."""

import time
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.airflow.actions import ActionPlanner
from pyscheduler.sources.airflow.catalog import Catalog, CatalogState
from pyscheduler.sources.airflow.client import AirflowClient
from pyscheduler.sources.airflow.dag_links import DagLinks
from pyscheduler.sources.airflow.firings import FiringResolver
from pyscheduler.sources.airflow.jobs import iter_dag_jobs
from pyscheduler.sources.airflow.logs import read_log
from pyscheduler.sources.airflow.replies import Health
from pyscheduler.sources.airflow.run_sync import OVERLAP_SECONDS, RunReader, Scan
from pyscheduler.sources.base import Source
from pyscheduler.sources.records import (
    ActionRequest,
    LogChunk,
    LogRequest,
    SyncBatch,
    SyncedJob,
    SyncRequest,
)

_PROGRESS_INTERVAL_SECONDS = 5  # a source with no batch for too long counts as down


class _Cursor(Struct, frozen=True):
    catalog: CatalogState = CatalogState()
    scan: Scan | None = None  # the latest, which may be unfinished


class AirflowSource(Source):
    supported_actions = frozenset({"run", "kill", "hold", "release", "mark"})

    def __init__(self, config: SourceConfig) -> None:
        super().__init__(config)
        self._client = AirflowClient(config, self.secrets)
        self._catalog: Catalog | None = None
        self._listed_inputs: object = None
        self._links = DagLinks({}, 0)

    def fetch_batches(self, request: SyncRequest) -> Iterator[SyncBatch]:
        health, server_time = self._client.read_health()
        if health.metadatabase.status != "healthy":
            raise SourceError("Airflow cannot reach its metadata database")
        now, cursor = server_time or request.now, _decode_cursor(request.cursor)
        # With no cursor, the stored records may be of another server or time zone.
        known_jobs = request.known_jobs if request.cursor else {}
        catalog = self._catalog = self._catalog or Catalog(self._client, self.config, known_jobs)
        yield from _report_progress(catalog.refresh_dags(cursor.catalog, now))
        scheduler_error, warnings = _check_health(health)
        yield SyncBatch(
            self._build_changed_jobs(catalog, now),
            cursor=_encode_cursor(catalog, cursor.scan),
            warnings=[*warnings, *catalog.iter_warnings()],
            scheduler_error=scheduler_error,
        )
        resolver = FiringResolver(self._client, catalog.records, self._links.activations)
        reader, scan = RunReader(self._client, catalog, resolver, request), cursor.scan
        if scan and scan.stage != "done":
            for batch, scan in reader.iter_batches(scan):  # noqa: B020
                yield replace(batch, cursor=_encode_cursor(catalog, scan))
        if scan:
            since, fingerprints = min(scan.started_at, now) - OVERLAP_SECONDS, scan.fingerprints
            batches = reader.iter_batches(Scan(since, now), fingerprints)
        else:
            batches = reader.iter_batches(Scan(request.history_start, now, is_first=True))
        for batch, scan in batches:
            yield replace(batch, cursor=_encode_cursor(catalog, scan))
        if ended_runs := reader.read_unlisted_runs():
            yield SyncBatch(runs=ended_runs)
        if catalog.has_outdated_dags:
            yield from _report_progress(catalog.refresh_outdated_dags(now))
            jobs = self._build_changed_jobs(catalog, now)
            yield SyncBatch(jobs, cursor=_encode_cursor(catalog, scan))

    def read_log(self, request: LogRequest) -> LogChunk:
        return read_log(self._client, request)

    def describe_action(self, request: ActionRequest) -> str:
        return ActionPlanner(self._client, request).plan_action().description

    def perform_action(self, request: ActionRequest) -> str:
        return ActionPlanner(self._client, request).plan_action().perform()

    def close(self) -> None:
        self._client.close()

    def _build_changed_jobs(self, catalog: Catalog, now: float) -> list[SyncedJob] | None:
        """Return all jobs, or None if they are those that this instance last returned."""
        dags = [replace(catalog.dags[dag_id], last_parsed_time=None) for dag_id in catalog.records]
        if (inputs := (dags, catalog.records)) == self._listed_inputs:
            return None
        self._listed_inputs, self._links = inputs, DagLinks(catalog.records, now)
        return [
            job
            for dag in dags
            for job in iter_dag_jobs(dag, catalog.records[dag.dag_id], self._links)
        ]


def _check_health(health: Health) -> tuple[str | None, list[str]]:
    """Return the scheduler's error, if any, and the warnings."""
    if health.scheduler.status != "healthy":
        return "Airflow's API answers, but its scheduler has stopped sending heartbeats", []
    if health.dag_processor and health.dag_processor.status == "unhealthy":
        return None, ["Airflow's DAG processor has stopped, so edits of DAG files have no effect"]
    return None, []


def _report_progress(steps: Iterator[None]) -> Iterator[SyncBatch]:
    reported_at = time.monotonic()
    for _ in steps:
        if time.monotonic() - reported_at > _PROGRESS_INTERVAL_SECONDS:
            reported_at = time.monotonic()
            yield SyncBatch()


def _decode_cursor(text: str | None) -> _Cursor:
    with suppress(msgspec.DecodeError):  # another release wrote it
        return msgspec.json.decode(text or "{}", type=_Cursor)
    return _Cursor()


def _encode_cursor(catalog: Catalog, scan: Scan | None) -> str:
    return msgspec.json.encode(_Cursor(catalog.state, scan), order="deterministic").decode()
