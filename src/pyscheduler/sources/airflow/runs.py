"""Conversion of DAG runs and tries to runs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from pyscheduler.schedule.model.runs import MAP_INDEX_PARAM
from pyscheduler.schedule.model.states import RunState
from pyscheduler.sources.airflow.client import AirflowClient, build_path
from pyscheduler.sources.airflow.firings import Firing
from pyscheduler.sources.airflow.replies import DagRun, TaskInstance, TaskTry, to_seconds
from pyscheduler.sources.records import SyncedRun

# In any other state nothing has started, such as `queued` or `upstream_failed`.
_RUN_STATES: Mapping[str | None, RunState] = {
    "running": "running",
    "deferred": "running",
    "up_for_reschedule": "running",
    "awaiting_input": "running",
    "restarting": "running",
    "success": "success",
    "failed": "failed",
    "skipped": "skipped",
}
_WAIT_REASONS: Mapping[str | None, str] = {
    "deferred": "deferred",
    "up_for_reschedule": "waiting for its next poke",
    "awaiting_input": "awaiting input",
    "restarting": "cleared, and being terminated",
}
_PENDING_STATES = ("scheduled", "queued")


class TaskLocator(NamedTuple):
    """Identifies a task instance in the API."""

    dag_id: str
    run_id: str
    task_id: str
    map_index: int = -1
    region: tuple[str, ...] = ()  # `region_id` and `region_index`, for a task in a loop

    @classmethod
    def from_try(cls, row: TaskTry) -> TaskLocator:
        region = (
            (row.region_id, str(row.region_index)) if row.loop_iteration and row.region_id else ()
        )
        return cls(row.dag_id, row.dag_run_id, row.task_id, row.map_index, region)

    @classmethod
    def from_run(cls, run: SyncedRun) -> TaskLocator:
        dag_id, _, task_id = run.job.partition("/")
        map_index = (run.params or {}).get(MAP_INDEX_PARAM)
        map_index = map_index if isinstance(map_index, int) else -1
        region = tuple((run.log_reference or "").split()[1:]) if task_id else ()
        return cls(dag_id, run.correlation_key or "", task_id, map_index, region)

    @property
    def region_query(self) -> dict[str, str]:
        return dict(zip(("region_id", "region_index"), self.region, strict=False))

    def build_path(self, *segments: str | int) -> str:
        dag_run = "dags", self.dag_id, "dagRuns", self.run_id
        return build_path(*dag_run, "taskInstances", self.task_id, *segments)

    def build_instance_path(self, *segments: str) -> str:
        return self.build_path(*[self.map_index] * (self.map_index >= 0), *segments)


class _TryList(msgspec.Struct):
    task_instances: list[TaskTry]


def read_tries(client: AirflowClient, locator: TaskLocator) -> list[TaskTry]:
    """Return all tries of a task instance in order; none if it has been deleted."""
    reply = client.read_optional(
        locator.build_instance_path("tries"), _TryList, locator.region_query
    )
    return sorted(reply.task_instances, key=lambda row: row.try_number) if reply else []


def build_dag_run_id(dag_id: str, run_id: str) -> str:
    return f"{dag_id}/{run_id}"


def convert_dag_run(row: DagRun, firing: Firing) -> SyncedRun | None:
    state, started = _RUN_STATES.get(row.state), to_seconds(row.start_date or row.end_date)
    if state is None or started is None:
        return None
    return SyncedRun(
        build_dag_run_id(row.dag_id, row.dag_run_id),
        row.dag_id,
        state,
        started,
        to_seconds(row.end_date),
        scheduled_for=firing.time,
        run_date=firing.run_date,
        attempt=1,
        correlation_key=row.dag_run_id,
        log_reference=row.dag_run_id,
    )


def convert_try(row: TaskTry, firing: Firing, open_run: SyncedRun | None) -> SyncedRun | None:
    """Return the run of `row`, or None. `open_run` is the stored one, if that is still running."""
    if open_run and row.state in _PENDING_STATES:
        return open_run  # between two pokes, or resuming from a trigger
    state, started = _RUN_STATES.get(row.state), to_seconds(row.start_date or row.end_date)
    if state is None or started is None:
        return None
    log_reference = " ".join([str(row.try_number), *TaskLocator.from_try(row).region])
    return SyncedRun(
        row.id,
        f"{row.dag_id}/{row.task_id}",
        state,
        # Each poke of a rescheduling sensor overwrites its start.
        min(started, open_run.started) if open_run else started,
        to_seconds(row.end_date),
        scheduled_for=firing.time,
        run_date=firing.run_date,
        attempt=max(row.try_number, 1),
        params={MAP_INDEX_PARAM: row.map_index} if row.map_index >= 0 else None,
        reason=_WAIT_REASONS.get(row.state),
        host=row.hostname or None,
        correlation_key=row.dag_run_id,
        log_reference=log_reference if row.try_number and row.hostname else None,
    )


def iter_earlier_runs(
    current: TaskInstance,
    tries: Sequence[TaskTry],
    firing: Firing,
    open_runs: Mapping[str, SyncedRun],
    retry_delay_seconds: float,
) -> Iterator[SyncedRun]:
    """Yield the runs of the `tries` that precede `current`."""
    earlier_tries = [row for row in tries if row.try_number < current.try_number]
    for row, successor in zip(earlier_tries, [*earlier_tries[1:], current], strict=False):
        if not (run := convert_try(row, firing, open_runs.get(row.id))):
            continue
        if run.state == "running":  # a try has ended once it has a successor
            run = replace(run, state="killed", reason="cleared in Airflow")
        elif run.state == "failed" and run.finished and _is_retry(row, successor):
            retry_at = to_seconds(
                successor.start_date or successor.retry_at or successor.scheduled_when
            )
            is_known = retry_at is not None and retry_at >= run.finished
            delay = retry_at - run.finished if retry_at and is_known else retry_delay_seconds
            run = replace(run, retry_delay=delay)
        yield run


def _is_retry(failed: TaskTry, successor: TaskTry) -> bool:
    """Return whether `successor` is an automatic retry that is pending or has started."""
    is_live = successor.state in ("up_for_retry", *_PENDING_STATES) or successor.start_date
    return failed.try_number <= failed.max_tries and bool(is_live)
