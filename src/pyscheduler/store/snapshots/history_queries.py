"""Aggregates and samples of one job's runs. Each scan reads only an index."""

from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from pyscheduler.schedule.model.duration_history import Sample
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.states import RunState
from pyscheduler.store.snapshots.store_snapshot import StoreSnapshot
from pyscheduler.store.tables.sql import IS_DURATION_SAMPLE

_IN_RANGE = "job = :job AND started_at >= :start AND started_at < :end"
_COUNT_RUNS = f"SELECT count(*) FROM runs WHERE {_IN_RANGE}"
_COUNT_UNSUCCESSFUL = f"""
    SELECT state, count(*) FROM runs INDEXED BY runs_unsuccessful
    WHERE {_IN_RANGE} AND state <> 'success' AND finished_at <= :now GROUP BY state
"""
# A hash of the id selects the runs, because a fixed stride could match a job's own period.
_SELECT_MEASUREMENTS = f"""
    SELECT started_at, finished_at - started_at, cpu_seconds, peak_memory FROM runs
    WHERE {_IN_RANGE} AND id * 40503 & 65535 < :threshold
        AND finished_at <= :now AND {IS_DURATION_SAMPLE}
    ORDER BY started_at
"""
_SELECT_PROBES = f"""
    WITH RECURSIVE probe (start) AS (
        SELECT :start UNION ALL SELECT start + :step FROM probe WHERE start + :step <= :now
    )
    SELECT started_at, finished_at - started_at FROM probe CROSS JOIN runs ON id = (
        SELECT id FROM runs WHERE job = :job AND started_at >= start AND started_at < start + :step
            AND finished_at <= :now AND {IS_DURATION_SAMPLE}
        ORDER BY started_at LIMIT 1
    )
"""
_SELECT_ADJACENT_IDS = """
    SELECT id FROM runs
    WHERE job = :job AND started_at BETWEEN :first AND :last
        AND (started_at, id) {operator} (:start, :id)
    ORDER BY started_at {order}, id {order} LIMIT :count
"""
_HASH_RANGE = 65536


class Measurement(NamedTuple):
    """One successful run."""

    start: float
    duration: float
    cpu_seconds: float | None
    peak_memory: int | None


def count_runs(snapshot: StoreSnapshot, job: str, start: float, end: float) -> int:
    """Return the number of runs of `job` that started in `[start, end)`."""
    return int(snapshot.fetch_rows(_COUNT_RUNS, {"job": job, "start": start, "end": end})[0][0])


def count_unsuccessful_runs(
    snapshot: StoreSnapshot, job: str, start: float, end: float
) -> dict[RunState, int]:
    """Return the number of finished runs in `[start, end)` for each state but `success`."""
    values = {"job": job, "start": start, "end": end, "now": snapshot.now}
    return dict(snapshot.fetch_rows(_COUNT_UNSUCCESSFUL, values))


def read_unfinished_runs(snapshot: StoreSnapshot, job: str) -> list[Run]:
    """Return the runs that are in progress, and the lost runs whose rows are still open."""
    query = "SELECT id FROM runs INDEXED BY runs_open WHERE job = :job AND finished_at IS NULL"
    run_ids = {run_id for (run_id,) in snapshot.fetch_rows(query, {"job": job})}
    run_ids.update(run.id for run in snapshot.get_runs_in_progress(job, snapshot.now))
    return list(filter(None, (snapshot.find_run_by_id(job, run_id) for run_id in run_ids)))


def read_measurements(
    snapshot: StoreSnapshot, job: str, start: float, end: float, fraction: float
) -> list[Measurement]:
    """Return a pseudo-random `fraction` of the successes in `[start, end)`, oldest first."""
    values = {"job": job, "start": start, "end": end, "now": snapshot.now}
    rows = snapshot.fetch_rows(_SELECT_MEASUREMENTS, values | {"threshold": fraction * _HASH_RANGE})
    return list(map(Measurement._make, rows))


def read_probed_samples(
    snapshot: StoreSnapshot, job: str, start: float, step_seconds: float
) -> list[Sample]:
    """Return the first success in each `step_seconds` from `start`, oldest first."""
    values = {"job": job, "start": start, "step": step_seconds, "now": snapshot.now}
    return sorted(snapshot.fetch_rows(_SELECT_PROBES, values))


def read_adjacent_runs(
    snapshot: StoreSnapshot, job: str, cursor: tuple[float, int], count: int, *, forward: bool
) -> list[Run]:
    """Return up to `count` runs after `cursor`, a start and an id, or before it; nearest first."""
    query = _SELECT_ADJACENT_IDS.format(
        operator=">" if forward else "<", order="ASC" if forward else "DESC"
    )
    start, run_id = cursor
    first, last = (start, snapshot.now) if forward else (-inf, min(start, snapshot.now))
    values = {"job": job, "first": first, "last": last, "start": start, "id": run_id}
    values["count"] = count
    runs = (snapshot.find_run_by_id(job, id) for (id,) in snapshot.fetch_rows(query, values))
    return list(filter(None, runs))


def iter_earlier_successes(snapshot: StoreSnapshot, run: Run, max_count: int) -> Iterator[Run]:
    """Yield the successes of the job of `run` that started before it, newest first."""
    query = """
        SELECT id FROM runs WHERE job = :job AND started_at < :start AND state = 'success'
            AND finished_at <= :now
        ORDER BY started_at DESC LIMIT :count
    """
    values = {"job": run.job, "start": run.started, "now": snapshot.now, "count": max_count}
    rows = snapshot.fetch_rows(query, values)
    return filter(None, (snapshot.find_run_by_id(run.job, run_id) for (run_id,) in rows))
