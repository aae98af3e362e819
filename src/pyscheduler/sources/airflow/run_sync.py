"""Paging through the DAG runs and task instances that have changed."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.sources.airflow import runs
from pyscheduler.sources.airflow.catalog import Catalog
from pyscheduler.sources.airflow.client import AirflowClient, ReplyError, build_path, format_time
from pyscheduler.sources.airflow.firings import Firing, FiringResolver
from pyscheduler.sources.airflow.replies import DagRun, TaskInstance
from pyscheduler.sources.records import SyncBatch, SyncedRun, SyncRequest

# A row's `updated_at` is set before its transaction commits, and by another host's clock.
OVERLAP_SECONDS = 60
_MAX_FINGERPRINTS = 5000


class Scan(Struct, frozen=True):
    """One pass over the rows that were updated from `since` on. Times are Airflow's."""

    since: float
    started_at: float
    is_first: bool = False
    stage: Literal["dag_runs", "task_instances", "done"] = "dag_runs"
    position: str | int = ""
    # The rows that this scan has stored and that the next will list again. It skips those.
    fingerprints: frozenset[int] = frozenset()


class RunReader:
    """Reads the runs of one sync."""

    def __init__(
        self,
        client: AirflowClient,
        catalog: Catalog,
        resolver: FiringResolver,
        request: SyncRequest,
    ) -> None:
        self._client, self._catalog, self._resolver = client, catalog, resolver
        self._history_start = request.history_start
        self._open_runs = {run.external_id: run for run in request.open_runs}
        self._listed_ids: set[str] = set()  # of `_open_runs`
        self._running_dag_runs: set[tuple[str, str]] = set()

    def iter_batches(
        self, scan: Scan, stored_fingerprints: frozenset[int] = frozenset()
    ) -> Iterator[tuple[SyncBatch, Scan]]:
        """Yield each page's batch, with the scan that resumes after it."""
        while scan.stage != "done":
            stage = scan.stage
            for rows, position in self._iter_pages(scan):
                rows = [row for row in rows if row.dag_id in self._catalog.records]
                self._note_rows(rows)
                fingerprints = [_compute_fingerprint(row) for row in rows]
                pairs = list(zip(rows, fingerprints, strict=True))
                batch = self._convert_rows(
                    [row for row, value in pairs if value not in stored_fingerprints], scan
                )
                if len(scan.fingerprints) < _MAX_FINGERPRINTS:
                    recent = {value for row, value in pairs if _may_be_listed_again(row, scan)}
                    scan = replace(scan, fingerprints=scan.fingerprints | recent)
                if position is not None:
                    scan = replace(scan, position=position)
                else:
                    next_stage = "task_instances" if stage == "dag_runs" else "done"
                    scan = replace(scan, stage=next_stage, position="")
                yield batch, scan

    def read_unlisted_runs(self) -> list[SyncedRun]:
        """Return the open runs that have ended with no update to list, as by a deletion."""
        ended_runs = []
        for run in self._open_runs.values():
            locator = runs.TaskLocator.from_run(run)
            if run.external_id in self._listed_ids or locator[:2] in self._running_dag_runs:
                continue
            assert run.scheduled_for is not None and run.run_date
            firing, current_run = Firing(run.scheduled_for, run.run_date), None
            if locator.task_id:
                tries = runs.read_tries(self._client, locator)
                if row := next((row for row in tries if row.id == run.external_id), None):
                    current_run = runs.convert_try(row, firing, run)
            else:
                path = build_path("dags", locator.dag_id, "dagRuns", locator.run_id)
                if dag_run := self._client.read_optional(path, DagRun):
                    current_run = runs.convert_dag_run(dag_run, firing) or run
            reason = "deleted in Airflow while it was running"
            ended_runs.append(current_run or replace(run, state="unknown", reason=reason))
        return ended_runs

    def _iter_pages(
        self, scan: Scan
    ) -> Iterator[tuple[Sequence[DagRun | TaskInstance], str | int | None]]:
        path, row_type = build_path("dags", "~", "dagRuns"), DagRun
        if scan.stage == "task_instances":
            path, row_type = f"{path}/~/taskInstances", TaskInstance  # type: ignore[assignment]
        # A row that changes during the scan is listed by the next one. Ids are ordered by time.
        query = {"updated_at_gte": format_time(scan.since), "order_by": "-id"}
        try:
            yield from self._client.iter_pages(path, scan.stage, row_type, query, scan.position)
        except ReplyError as error:
            if not (scan.position and error.status in (400, 422)):
                raise
            # An upgrade of Airflow has invalidated the stored position.
            yield from self._client.iter_pages(path, scan.stage, row_type, query)

    def _note_rows(self, rows: Sequence[DagRun | TaskInstance]) -> None:
        self._resolver.register_runs(rows)
        for row in rows:
            if isinstance(row, TaskInstance):
                self._listed_ids |= {row.id} & self._open_runs.keys()
            elif row.state == "running":
                self._running_dag_runs.add((row.dag_id, row.dag_run_id))

    def _convert_rows(self, rows: Sequence[DagRun | TaskInstance], scan: Scan) -> SyncBatch:
        converted: list[SyncedRun | None] = []
        discarded_ids = []
        for row in rows:
            if scan.is_first and row.end_date and row.end_date.timestamp() < self._history_start:
                continue
            firing = self._resolver.resolve_firing(row.dag_id, row.dag_run_id)
            if isinstance(row, DagRun):
                converted.append(runs.convert_dag_run(row, firing))
                continue
            converted.append(runs.convert_try(row, firing, self._open_runs.get(row.id)))
            converted += self._read_earlier_runs(row, firing)
            if row.state in (None, "upstream_failed"):
                discarded_ids.append(row.id)  # a cleared skip keeps its id
        if not scan.is_first:
            self._catalog.check_instances(row for row in rows if isinstance(row, TaskInstance))
        changed_runs = [run for run in converted if run]
        self._listed_ids |= {run.external_id for run in changed_runs} & self._open_runs.keys()
        return SyncBatch(runs=changed_runs, discarded_run_ids=discarded_ids)

    def _read_earlier_runs(self, row: TaskInstance, firing: Firing) -> Iterator[SyncedRun]:
        if row.try_number > 1:
            locator = runs.TaskLocator.from_try(row)
            task = self._catalog.records[row.dag_id].definition.tasks.get(row.task_id)
            tries, delay = runs.read_tries(self._client, locator), task.retry_delay if task else 0
            yield from runs.iter_earlier_runs(row, tries, firing, self._open_runs, delay)


def _compute_fingerprint(row: DagRun | TaskInstance) -> int:
    identity = (row.id, row.retry_at) if isinstance(row, TaskInstance) else row.dag_run_id
    text = f"{row.dag_id} {identity} {row.state} {row.start_date} {row.end_date}".encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=6).digest())


def _may_be_listed_again(row: DagRun | TaskInstance, scan: Scan) -> bool:
    if not scan.is_first or row.end_date is None:
        return True
    return row.end_date.timestamp() >= scan.started_at - 2 * OVERLAP_SECONDS
