"""The firing and run date of a DAG run, which all of its tries share.

A DAG run that a task of another DAG started inherits those of that task's DAG run, as the run of a
`per: run` follower does.
"""

from collections.abc import Iterable, Mapping
from datetime import date, datetime
from math import inf
from typing import NamedTuple

from pyscheduler.schedule.timeutils.timezones import parse_zone, to_local_date
from pyscheduler.sources.airflow import replies
from pyscheduler.sources.airflow.catalog import DagRecord
from pyscheduler.sources.airflow.client import AirflowClient, build_path, format_time
from pyscheduler.sources.airflow.dag_links import Activation, Activator

_CLOCK_SKEW_TOLERANCE_SECONDS = 2
_MAX_CACHED_RUNS = 200_000
_MAX_CHAIN_LENGTH = 100

type _RunKey = tuple[str, str]  # DAG id and run id


class Firing(NamedTuple):
    time: float
    run_date: date


class _Cause(NamedTuple):
    """An asset event, or an execution of a trigger task, in the DAG run `source`."""

    start: float
    end: float
    source: _RunKey
    created_runs: list[_RunKey] | None = None  # known only for an asset event


class _CausePage(NamedTuple):
    """All causes that start in `(after, until]`, newest first."""

    after: float
    until: float
    causes: list[_Cause]


class FiringResolver:
    """Resolves the DAG runs of one sync. Runs that come newest first share pages of causes."""

    def __init__(
        self,
        client: AirflowClient,
        records: Mapping[str, DagRecord],
        activations: Mapping[str, Activation],
    ) -> None:
        self._client, self._records, self._activations = client, records, activations
        self._run_times: dict[_RunKey, datetime] = {}
        self._firings: dict[_RunKey, Firing] = {}
        self._pages: dict[Activator, _CausePage] = {}

    def register_runs(self, rows: Iterable[replies.DagRun | replies.TaskInstance]) -> None:
        if len(self._run_times) > _MAX_CACHED_RUNS:
            self._run_times, self._firings = {}, {}
        self._run_times.update(((row.dag_id, row.dag_run_id), row.run_after) for row in rows)

    def resolve_firing(self, dag_id: str, run_id: str) -> Firing:
        """Return the firing of a registered DAG run."""
        root = key = dag_id, run_id
        for _ in range(_MAX_CHAIN_LENGTH):
            if root in self._firings or not (source := self._find_source_run(root)):
                break
            root = source
        firing = self._firings[key] = self._firings.get(root) or self._build_own_firing(root)
        return firing

    def _build_own_firing(self, key: _RunKey) -> Firing:
        time = self._run_times[key].timestamp()
        if key[1].startswith(("scheduled__", "backfill__")):
            time = int(time)  # a schedule's firings are whole seconds, unlike a timedelta's runs
        return Firing(time, to_local_date(time, parse_zone(self._records[key[0]].timetable.zone)))

    def _find_source_run(self, key: _RunKey) -> _RunKey | None:
        if not (activation := self._activations.get(key[0])):
            return None
        time = self._run_times[key].timestamp()
        causes = [
            cause
            for activator in activation.activators
            if (cause := self._find_cause(activator, key, time))
        ]
        if not causes:
            return None
        source = max(causes, key=lambda cause: cause.start).source
        if source not in self._run_times:
            path = build_path("dags", source[0], "dagRuns", source[1])
            if not (dag_run := self._client.read_optional(path, replies.DagRun)):
                return None
            self._run_times[source] = dag_run.run_after
        return source

    def _find_cause(self, activator: Activator, key: _RunKey, time: float) -> _Cause | None:
        until, page = time + _CLOCK_SKEW_TOLERANCE_SECONDS, self._pages.get(activator)
        if not (page and page.after < time and until <= page.until):
            page = self._pages[activator] = self._read_causes(activator, until)
        for cause in page.causes:
            if cause.created_runs is None:
                if cause.start <= time <= cause.end + _CLOCK_SKEW_TOLERANCE_SECONDS:
                    return cause
            elif key in cause.created_runs:
                return cause
        return None

    def _read_causes(self, activator: Activator, until: float) -> _CausePage:
        dag_id, _, task_id = activator.job.partition("/")
        if activator.asset_id is None:
            path = build_path("dags", dag_id, "dagRuns", "~", "taskInstances")
            query = {"task_id": task_id, "start_date_lte": format_time(until)}
            instances, position = self._client.read_page(
                path, "task_instances", replies.TaskInstance, query | {"order_by": "-start_date"}
            )
            self._run_times.update(((dag_id, row.dag_run_id), row.run_after) for row in instances)
            causes = [
                _Cause(
                    row.start_date.timestamp(),
                    replies.to_seconds(row.end_date) or inf,
                    (dag_id, row.dag_run_id),
                )
                for row in instances
                if row.start_date
            ]
        else:
            query = {"asset_id": str(activator.asset_id), "timestamp_lte": format_time(until)}
            query |= {"source_dag_id": dag_id, "source_task_id": task_id, "order_by": "-timestamp"}
            events, position = self._client.read_page(
                build_path("assets", "events"), "asset_events", replies.AssetEvent, query
            )
            causes = [
                _Cause(
                    event.timestamp.timestamp(),
                    inf,
                    (dag_id, event.source_run_id),
                    [(run.dag_id, run.run_id) for run in event.created_dagruns],
                )
                for event in events
                if event.source_run_id and event.source_dag_id == dag_id
            ]
        is_complete = position is None or not causes
        return _CausePage(-inf if is_complete else causes[-1].start, until, causes)
