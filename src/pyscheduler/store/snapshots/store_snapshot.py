"""A snapshot of the store at one instant, read lazily through its indexes."""

import sqlite3
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from functools import cached_property
from math import inf
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.duration_history import Sample
from pyscheduler.schedule.model.entries import RunRequest
from pyscheduler.schedule.model.estimates import SAMPLE_SIZE
from pyscheduler.schedule.model.events import Event, Hold, compute_holds
from pyscheduler.schedule.model.heartbeats import Heartbeat, find_latest_heartbeat
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.planner_state import PendingEntry
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.snapshot import Snapshot, rewind_run
from pyscheduler.schedule.model.sources import SourceStatus, SyncedJobState
from pyscheduler.schedule.model.states import FAILURE_STATES
from pyscheduler.schedule.params import decode_params
from pyscheduler.store.read_connection import ReadConnection, read_transaction
from pyscheduler.store.snapshots.duration_samples import read_history, read_latest_samples
from pyscheduler.store.snapshots.job_cache import JobIndex, JobRunStats, JobRunStatsCache
from pyscheduler.store.tables.events import read_events
from pyscheduler.store.tables.heartbeats import read_heartbeats, read_outages
from pyscheduler.store.tables.job_definitions import read_carried_entries
from pyscheduler.store.tables.known_jobs import KnownJob, read_known_job
from pyscheduler.store.tables.requests import read_open_requests, read_request
from pyscheduler.store.tables.sources import read_job_state, read_source_statuses
from pyscheduler.store.tables.sql import (
    IN_JSON_ARRAY,
    IS_NOT_RUNNER_RECORDED,
    IS_RUNNER_RECORDED,
    encode_json_array,
)

SELECT_RUNS = """
    SELECT job, state, started_at, finished_at, id, exit_code, run_date, scheduled_for, attempt,
        params, via_run, reason, host, log, source, retry_delay, request, cpu_seconds, peak_memory
    FROM runs
"""
_SELECT_STARTED_RUNS = f"{SELECT_RUNS} WHERE job = ? AND started_at <= ?"
_SELECT_LATEST_RUN = f"{_SELECT_STARTED_RUNS} ORDER BY started_at DESC LIMIT 1"
_START_RANGE_CONDITION = "job = ? AND started_at >= ? AND started_at < ?"
_SELECT_JOB_STATS = """
    SELECT
        (SELECT min(started_at) FROM runs WHERE job = ?1),
        (SELECT min(started_at) FROM runs WHERE job = ?1 AND started_at > ?2),
        EXISTS (SELECT 1 FROM runs INDEXED BY runs_by_date WHERE job = ?1 AND run_date IS NOT NULL),
        (
            SELECT coalesce(effective_at, at) FROM sightings WHERE job = ?1 AND at <= ?2
            ORDER BY id DESC LIMIT 1
        ),
        (SELECT min(at) FROM sightings WHERE job = ?1 AND at > ?2),
        EXISTS (SELECT 1 FROM events WHERE job = ?1)
            OR EXISTS (SELECT 1 FROM requests WHERE job = ?1),
        (SELECT pruned FROM jobs WHERE name = ?1),
        (
            SELECT scheduled_for FROM runs INDEXED BY runs_by_date
            WHERE job = ?1 AND run_date IS NOT NULL AND scheduled_for IS NOT NULL
                AND started_at <= ?2
            ORDER BY run_date DESC, scheduled_for DESC LIMIT 1
        )
"""
_SELECT_RUNS_IN_PROGRESS = f"""
    {SELECT_RUNS} INDEXED BY runs_open WHERE job = ?1 AND started_at <= ?2 AND finished_at IS NULL
    UNION ALL
    {SELECT_RUNS} WHERE job = ?1 AND started_at BETWEEN ?2 - ?3 - 1 AND ?2 AND finished_at > ?2
"""
_SELECT_JOBS_USING_SLOTS = f"""
    SELECT job FROM runs INDEXED BY runs_open WHERE finished_at IS NULL AND {IS_RUNNER_RECORDED}
    UNION
    SELECT job FROM jobs CROSS JOIN runs ON job = name
    WHERE started_at BETWEEN ?1 - longest - 1 AND ?1 AND finished_at > ?1
"""
_BOUND_EPSILON_SECONDS = 1e-6  # makes an exclusive upper bound include `now`
_EMPTY_STATS = JobRunStats()


class StoreSnapshot(Snapshot):
    def __init__(
        self,
        connection: ReadConnection,
        job_index: JobIndex,
        now: float,
        stats_cache: JobRunStatsCache | None = None,
    ) -> None:
        """`stats_cache` may be shared between snapshots if changed jobs are invalidated."""
        self.now = self._cutoff_time = now
        self._connection = connection
        self.max_durations: Mapping[str, float] = job_index.max_durations
        self._lost_runs = job_index.lost_runs
        self._job_index = job_index
        self._stats_cache = stats_cache or JobRunStatsCache()
        self.estimate_cache = self._stats_cache.estimates_by_job

    def rewind_to(self, now: float) -> StoreSnapshot:
        """Return the snapshot of the same store at the earlier instant `now`."""
        snapshot = StoreSnapshot(self._connection, self._job_index, now)
        snapshot.estimate_cache = self.estimate_cache
        return snapshot

    @property
    def store_exists(self) -> bool:
        """False if the snapshot reads the empty in-memory store that replaces a missing file."""
        return self._connection.exists

    @property
    def path(self) -> Path:
        return self._connection.path

    @property
    def connection(self) -> ReadConnection:
        """For the readers in `store.tables` of tables that have no history."""
        return self._connection

    def read_transaction(self) -> AbstractContextManager[None]:
        """Return a context in which all queries see the same state of the store."""
        return read_transaction(self._connection)

    def uses_connection(self, connection: ReadConnection) -> bool:
        return self._connection is connection

    def get_job_names(self) -> list[str]:
        """Return every job that has a run, including runs after `now`."""
        query = "SELECT name FROM jobs WHERE EXISTS (SELECT 1 FROM runs WHERE job = name)"
        return [name for (name,) in self._connection.execute(query)]

    def get_job_stats(self, job: str) -> JobRunStats:
        if job not in self.max_durations:
            return _EMPTY_STATS
        stats = self._stats_cache.stats_by_job.get(job)
        if stats is None or stats.expires_at <= self.now:
            self._stats_cache.set_stats(job, stats := self._read_job_stats(job))
        return stats

    def get_first_start(self, job: str) -> float | None:
        return self.get_job_stats(job).first_start

    def has_explicit_run_dates(self, job: str) -> bool:
        return self.get_job_stats(job).has_explicit_run_dates

    def get_recent_durations(self, job: str) -> Sequence[float]:
        return self.get_job_stats(job).recent_durations

    def read_duration_history(self, job: str) -> Sequence[Sample]:
        if (first_start := self.get_first_start(job)) is None:
            return []
        return read_history(self._connection, job, self._cutoff_time, first_start)

    def get_history_version(self, job: str) -> object:
        stats = self.get_job_stats(job)
        return stats.last_success_start, stats.recent_durations, stats.first_start

    def get_runs(self, job: str, start: float, end: float) -> Sequence[Run]:
        if not self._may_have_start_in_range(job, start, end):
            return []
        query = f"{SELECT_RUNS} WHERE {_START_RANGE_CONDITION} ORDER BY started_at"
        return self._query_runs(query, job, start, self._clamp_to_cutoff(end))

    def get_implicit_run_starts(self, job: str, start: float, end: float) -> Sequence[float]:
        if not self._may_have_start_in_range(job, start, end):
            return []
        condition = _START_RANGE_CONDITION
        # Only a run with a run date can store a firing. Otherwise the index covers the query.
        if self.has_explicit_run_dates(job):
            condition += f" AND scheduled_for IS NULL AND {IS_NOT_RUNNER_RECORDED}"
        query = f"SELECT started_at FROM runs WHERE {condition} ORDER BY started_at"
        rows = self._connection.execute(query, (job, start, self._clamp_to_cutoff(end)))
        return [started for (started,) in rows]

    def get_failed_runs(self, job: str, start: float, end: float) -> Sequence[Run]:
        return list(self.iter_failures(job, start, end))

    def iter_failures(
        self, job: str, start: float, end: float, *, newest_first: bool = False
    ) -> Iterator[Run]:
        runs = self._iter_unsuccessful_runs(job, start, end, newest_first)
        return (run for run in runs if run.state in FAILURE_STATES)

    def iter_successes(
        self, job: str, start: float, *, newest_first: bool = False
    ) -> Iterator[Run]:
        query = f"""
            {SELECT_RUNS} INDEXED BY runs_by_start
            WHERE {_START_RANGE_CONDITION} AND state = 'success' AND finished_at <= ?
            ORDER BY started_at {"DESC" if newest_first else ""}
        """
        values = job, start, self._clamp_to_cutoff(inf), self._cutoff_time
        return map(self._build_run, self._connection.execute(query, values))

    def get_failures_after_date(self, job: str, day: date) -> list[Run]:
        """Return the failures with a recorded run date after `day`, newest first."""
        if not self.has_explicit_run_dates(job):
            return []
        query = f"""
            {SELECT_RUNS} INDEXED BY runs_by_date
            WHERE job = ? AND run_date > ? AND state <> 'success' AND started_at <= ?
        """
        runs = self._query_runs(query, job, day.isoformat(), self._cutoff_time)
        return _sort_by_start([run for run in runs if run.state in FAILURE_STATES])[::-1]

    def get_skipped_runs(self, job: str, start: float) -> list[Run]:
        runs = self._iter_unsuccessful_runs(job, start, inf, newest_first=False)
        return [run for run in runs if run.state == "skipped"]

    def _iter_unsuccessful_runs(
        self, job: str, start: float, end: float, newest_first: bool
    ) -> Iterator[Run]:
        query = f"""
            {SELECT_RUNS} INDEXED BY runs_unsuccessful
            WHERE {_START_RANGE_CONDITION} AND state <> 'success' AND state <> 'unknown'
            ORDER BY started_at {"DESC" if newest_first else ""}
        """
        rows = self._connection.execute(query, (job, start, self._clamp_to_cutoff(end)))
        return map(self._build_run, rows)

    def find_latest_run(self, job: str, before: float = inf) -> Run | None:
        stats = self.get_job_stats(job)
        if stats.latest_run is None or stats.latest_run.started < before:
            return stats.latest_run
        query = f"{SELECT_RUNS} WHERE job = ? AND started_at < ? ORDER BY started_at DESC LIMIT 1"
        return self._query_first_run(query, job, before)

    def find_earliest_run(self, job: str, after: float) -> Run | None:
        latest_run = self.get_job_stats(job).latest_run
        if latest_run is None or latest_run.started <= after:
            return None
        query = f"{SELECT_RUNS} WHERE job = ? AND started_at > ? ORDER BY started_at LIMIT 1"
        return self._query_first_run(query, job, after)

    def get_runs_in_progress(self, job: str, at: float) -> Sequence[Run]:
        stats = self.get_job_stats(job)
        if at >= self.now or stats.latest_run is None:
            return stats.running_runs
        runs = self._query_runs(_SELECT_RUNS_IN_PROGRESS, job, at, self.max_durations[job])
        return _sort_by_start([run for run in runs if run.finished is None or run.finished > at])

    def get_slot_runs(self) -> Sequence[Run]:
        return self._slot_runs

    @cached_property
    def _slot_runs(self) -> Sequence[Run]:
        job_rows = self._connection.execute(_SELECT_JOBS_USING_SLOTS, [self.now]).fetchall()
        runs = (run for (job,) in job_rows for run in self.get_runs_in_progress(job, self.now))
        return [run for run in runs if run.is_runner_recorded]

    def get_runs_by_date(self, job: str, day: date, firing: float | None) -> Sequence[Run]:
        if not self.has_explicit_run_dates(job):
            return []
        query = f"""
            {SELECT_RUNS} INDEXED BY runs_by_date
            WHERE job = ? AND run_date = ? AND scheduled_for IS ? AND started_at <= ?
        """
        runs = self._query_runs(query, job, day.isoformat(), firing, self._cutoff_time)
        return _sort_by_start(runs)

    def get_recorded_firings(self, job: str, first: date, last: date) -> Collection[float]:
        if self.get_last_firing(job) == -inf:
            return ()
        query = """
            SELECT scheduled_for FROM runs INDEXED BY runs_by_date
            WHERE job = ? AND run_date BETWEEN ? AND ? AND started_at <= ?
        """
        values = job, first.isoformat(), last.isoformat(), self._cutoff_time
        return {firing for (firing,) in self._connection.execute(query, values)}

    def find_adjacent_run_date(self, job: str, day: date, *, forward: bool) -> date | None:
        if not self.has_explicit_run_dates(job):
            return None
        query = f"""
            {SELECT_RUNS} INDEXED BY runs_by_date
            WHERE job = ? AND run_date {">" if forward else "<"} ? AND started_at <= ?
            ORDER BY run_date {"" if forward else "DESC"} LIMIT 1
        """
        run = self._query_first_run(query, job, day.isoformat(), self._cutoff_time)
        return run.run_date if run else None

    def get_last_firing(self, job: str) -> float:
        return self.get_job_stats(job).last_firing

    def get_open_requests(self, job: str) -> Sequence[RunRequest]:
        return self.get_job_stats(job).requests

    def find_request_for_run(self, run: Run) -> RunRequest | None:
        return read_request(self._connection, run.request) if run.request else None

    def get_pruned_until(self, job: str) -> float:
        return self.get_job_stats(job).pruned_until

    def find_run_by_id(self, job: str, id: int) -> Run | None:
        query = f"{_SELECT_STARTED_RUNS} AND id = ?"
        return self._query_first_run(query, job, self._cutoff_time, id)

    def get_events(self, job: str, start: float = -inf, end: float = inf) -> Sequence[Event]:
        return [event for event in self.get_job_stats(job).events if start <= event.at < end]

    def get_all_events(self, start: float = -inf, end: float = inf) -> Sequence[Event]:
        return read_events(self._connection, None, start, self._clamp_to_cutoff(end))

    def get_first_seen(self, job: str) -> float | None:
        return self.get_job_stats(job).first_seen

    def read_known_job(self, job: Job) -> KnownJob | None:
        return read_known_job(self._connection, job)

    def get_carried_entries(self, job: str) -> Sequence[PendingEntry]:
        return read_carried_entries(self._connection, job, self._cutoff_time)

    def get_latest_heartbeat(self) -> Heartbeat | None:
        return find_latest_heartbeat(read_heartbeats(self._connection, self.now), self.now)

    def get_source_status(self, source: str) -> SourceStatus:
        return self._source_statuses.get(source) or SourceStatus(source)

    @cached_property
    def _source_statuses(self) -> Mapping[str, SourceStatus]:
        return read_source_statuses(self._connection)

    def get_synced_job_state(self, job: str) -> SyncedJobState:
        return read_job_state(self._connection, job)

    def get_outages(self, start: float, end: float) -> list[tuple[float, float]]:
        """Return the intervals with no live runner that ended in `(start, end]`."""
        return read_outages(self._connection, start, end)

    def _get_all_holds(self, job: str) -> Sequence[Hold]:
        return self.get_job_stats(job).holds

    def get_lost_runs(self, job: str) -> list[Run]:
        """Return the runs that are stored as running, but are lost."""
        query = f"""
            {SELECT_RUNS} INDEXED BY runs_open
            WHERE job = ? AND started_at <= ? AND finished_at IS NULL
        """
        runs = self._query_runs(query, job, self._cutoff_time)
        return [run for run in runs if run.state == "lost"]

    def iter_runs(
        self, jobs: Collection[str] | None = None, start: float = -inf, end: float = inf
    ) -> Iterator[Run]:
        """Yield the runs that started in `[start, end)`, by start time. SQLite may sort on disk."""
        query = f"""
            {SELECT_RUNS} WHERE job {IN_JSON_ARRAY}
            AND started_at >= ? AND started_at < ? ORDER BY started_at, id
        """
        jobs_json = encode_json_array(self.max_durations if jobs is None else jobs)
        rows = self._connection.execute(query, (jobs_json, start, self._clamp_to_cutoff(end)))
        return map(self._build_run, rows)

    def get_nth_start(self, jobs: Collection[str] | None, after: float, n: int) -> float:
        """Return the start of the `n`th run after `after`. LIMIT avoids a full sort."""
        query = f"""
            SELECT started_at FROM runs WHERE job {IN_JSON_ARRAY}
            AND started_at > ? ORDER BY started_at LIMIT 1 OFFSET ?
        """
        jobs_json = encode_json_array(self.max_durations if jobs is None else jobs)
        row = self._connection.execute(query, (jobs_json, after, n - 1)).fetchone()
        return row[0] if row else inf

    def fetch_rows(self, query: str, values: Mapping[str, object]) -> list[Any]:
        """Run `query` with named `values`. For aggregate queries in the `store` package only."""
        return self._connection.execute(query, values).fetchall()

    def _read_job_stats(self, job: str) -> JobRunStats:
        execute, now = self._connection.execute, self._cutoff_time
        stats_row = execute(_SELECT_JOB_STATS, (job, now)).fetchone()
        (
            first_start,
            next_start,
            has_run_dates,
            first_seen,
            next_definition_time,
            has_events,
            pruned_until,
            last_firing,
        ) = stats_row
        if first_start is None or first_start > now:
            stats = JobRunStats(
                expires_at=_get_earliest_time(first_start, next_definition_time),
                first_seen=first_seen,
            )
        else:
            rows = execute(_SELECT_RUNS_IN_PROGRESS, (job, now, self.max_durations[job])).fetchall()
            samples = read_latest_samples(self._connection, job, now, SAMPLE_SIZE)
            stats = JobRunStats(
                first_start,
                self._query_first_run(_SELECT_LATEST_RUN, job, now),
                _sort_by_start([run for run in map(self._build_run, rows) if run.finished is None]),
                [duration for _, duration in samples],
                bool(has_run_dates),
                _get_earliest_time(next_start, next_definition_time, *(row[3] for row in rows)),
                first_seen,
                last_firing=-inf if last_firing is None else last_firing,
                last_success_start=samples[0][0] if samples else None,
            )
        if pruned_until is not None:
            stats = replace(stats, pruned_until=pruned_until)
        return self._add_events_and_requests(job, stats) if has_events else stats

    def _add_events_and_requests(self, job: str, stats: JobRunStats) -> JobRunStats:
        recorded_events = read_events(self._connection, job)
        recorded_requests = read_open_requests(self._connection, job, self._cutoff_time)
        events = self._apply_cutoff(recorded_events)
        requests = self._apply_cutoff(recorded_requests)
        holds = compute_holds(events)
        change_times = [
            *(event.at for event in recorded_events),
            *(request.at for request in recorded_requests),
            *(instant for hold in holds for instant in (hold.start, hold.end)),
        ]
        future_times = (at for at in change_times if at > self.now)
        expires_at = _get_earliest_time(stats.expires_at, *future_times)
        return replace(stats, expires_at=expires_at, events=events, holds=holds, requests=requests)

    def _apply_cutoff[T: (Event, RunRequest)](self, records: list[T]) -> list[T]:
        return [record for record in records if record.at <= self.now]

    def _may_have_start_in_range(self, job: str, start: float, end: float) -> bool:
        stats = self.get_job_stats(job)
        if stats.latest_run is None or stats.first_start is None:
            return False
        return start <= stats.latest_run.started and end > stats.first_start

    def _clamp_to_cutoff(self, end: float) -> float:
        return min(end, self._cutoff_time + _BOUND_EPSILON_SECONDS)

    def _query_runs(self, query: str, *values: object) -> list[Run]:
        return list(map(self._build_run, self._connection.execute(query, values).fetchall()))

    def _query_first_run(self, query: str, *values: object) -> Run | None:
        return next(iter(self._query_runs(query, *values)), None)

    def _has_later_run(self, job: str, started: float) -> bool:
        query = """
            SELECT 1 FROM runs
            WHERE job = ? AND started_at > ? AND started_at <= ? AND state <> 'skipped'
        """
        return bool(self._connection.execute(query, (job, started, self._cutoff_time)).fetchone())

    def _build_run(self, row: sqlite3.Row | tuple[Any, ...]) -> Run:
        # `SELECT_RUNS` lists the columns in the order of the fields of `Run`.
        job, state, started, finished, run_id, exit_code, day, firing, attempt, params, *tail = row
        if finished is None:
            last_activity = self._lost_runs.get(job, {}).get(run_id)
            if last_activity is not None:
                state, finished = "lost", max(started, last_activity)
                tail[1] = "its processes are gone"  # `reason`
            elif tail[4] == "import" and self._has_later_run(job, started):  # `source`
                # The row stays open, so that a later import can still complete it.
                state, finished = "lost", started
                tail[1] = "it was imported unfinished, and a later run is recorded"
        try:
            day = day and date.fromisoformat(day)
            params = params and decode_params(params)
        except ValueError, TypeError:
            raise StoreError(
                f"the store {self._connection.path} has an invalid run_date or params "
                f"in run {run_id}"
            ) from None
        run = Run(
            job, state, started, finished, run_id, exit_code, day, firing, attempt, params, *tail
        )
        return rewind_run(run, self._cutoff_time)


def _sort_by_start(runs: list[Run]) -> list[Run]:
    return sorted(runs, key=lambda run: run.started)


def _get_earliest_time(*instants: float | None) -> float:
    return min((at for at in instants if at is not None), default=inf)
