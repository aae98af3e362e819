"""Queries on the `runs` table for runs that a runner starts, skips or marks."""

import sqlite3
from collections.abc import Iterable, Mapping

from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.schema import FORMAT_VERSION
from pyscheduler.store.tables.requests import close_request, encode_params
from pyscheduler.store.tables.sql import IS_RUNNER_RECORDED

_FROM_OPEN_RUNS = "FROM runs INDEXED BY runs_open WHERE finished_at IS NULL"
_INSERT_RUN = f"""
    INSERT INTO runs (
        job, state, started_at, finished_at, run_date, scheduled_for, attempt, params, via_run,
        reason, host, log, retry_delay, source, request, token, processes, writer_format
    )
    VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, {FORMAT_VERSION})
"""
_MARK_RUN_LOST = """
    UPDATE runs SET state = 'lost', finished_at = max(started_at, ?), reason = 'settled by hand'
    WHERE id = ? AND finished_at IS NULL
"""


def insert_run(
    connection: sqlite3.Connection,
    run: Run,
    *,
    token: str | None = None,
    processes: str | None = None,
) -> int:
    """Insert `run`, close its request if it has one, and return the new run id."""
    assert run.run_date
    if run.request:
        ref = EntryRef(run.job, run.run_date, run.scheduled_for, run.params or {})
        close_request(connection, ref, run.started)
    values = (
        *(run.job, run.state, run.started, run.finished, run.run_date.isoformat()),
        *(run.scheduled_for, run.attempt, encode_params(run.params), run.via_run, run.reason),
        *(run.host, run.log, run.retry_delay, run.source, run.request, token, processes),
    )
    return connection.execute(_INSERT_RUN, values).lastrowid or 0


def read_last_run_id(connection: sqlite3.Connection) -> int:
    return int(connection.execute("SELECT coalesce(max(id), 0) FROM runs").fetchone()[0])


def count_runs_in_progress(connection: sqlite3.Connection) -> int:
    """Return the number of runs in progress that a runner started."""
    query = f"SELECT count(*) {_FROM_OPEN_RUNS} AND {IS_RUNNER_RECORDED}"
    return int(connection.execute(query).fetchone()[0])


def has_run_for_request(
    connection: sqlite3.Connection, job: str, request_id: int, after_run_id: int
) -> bool:
    query = "SELECT 1 FROM runs NOT INDEXED WHERE id > ? AND job = ? AND request >= ?"
    return bool(connection.execute(query, (after_run_id, job, request_id)).fetchall())


def read_run_processes(connection: sqlite3.Connection, run_id: int) -> str | None:
    [(processes,)] = connection.execute("SELECT processes FROM runs WHERE id = ?", (run_id,))
    return str(processes) if processes else None


def request_stop(connection: sqlite3.Connection, run_id: int, reason: str) -> None:
    """Set `stop`, which the supervisor polls, so the caller needs no permission to signal."""
    connection.execute("UPDATE runs SET stop = ? WHERE id = ?", (reason, run_id))


def mark_run_lost(connection: sqlite3.Connection, run_id: int, finished_at: float) -> None:
    """Mark a run `lost` when its outcome cannot be determined. A later result overwrites this."""
    connection.execute(_MARK_RUN_LOST, (finished_at, run_id))


def mark_runs_successful(connection: sqlite3.Connection, run_ids: Iterable[int]) -> None:
    """Mark `run_ids` successful. Used by a dry run, whose transaction is rolled back."""
    connection.executemany(
        "UPDATE runs SET state = 'success', finished_at = started_at "
        "WHERE id = ? AND finished_at IS NULL",
        zip(run_ids),
    )


def delete_future_skips(connection: sqlite3.Connection, now: float) -> None:
    """Delete skips of firings after `now`, recorded while the clock was ahead, so that they run."""
    query = """
        DELETE FROM runs INDEXED BY runs_unsuccessful
        WHERE job IN (SELECT name FROM jobs) AND started_at > ?1 AND state <> 'success'
            AND state = 'skipped' AND coalesce(scheduled_for, started_at) > ?1
    """
    connection.execute(query, (now + 1,))


def read_open_run_ids(connection: sqlite3.Connection) -> set[int]:
    return {run_id for (run_id,) in connection.execute(f"SELECT id {_FROM_OPEN_RUNS}")}


def read_open_run_tokens(connection: sqlite3.Connection) -> set[str]:
    return {token for (token,) in connection.execute(f"SELECT token {_FROM_OPEN_RUNS}")}


def read_open_runner_runs(
    connection: sqlite3.Connection, host: str
) -> list[tuple[str, float, str]]:
    """Return `(job, started_at, processes)` of each open run that a runner started on `host`."""
    query = f"""
        SELECT job, started_at, processes {_FROM_OPEN_RUNS} AND {IS_RUNNER_RECORDED} AND host = ?
    """
    return connection.execute(query, (host,)).fetchall()


def read_stop_requests(connection: sqlite3.Connection) -> list[tuple[str, str]]:
    """Return `(token, reason)` of each open run with a stop request."""
    query = f"SELECT token, stop {_FROM_OPEN_RUNS} AND stop IS NOT NULL"
    return connection.execute(query).fetchall()


def update_run_processes(
    connection: sqlite3.Connection, processes_by_token: Mapping[str, str]
) -> None:
    connection.executemany(
        "UPDATE runs SET processes = ? WHERE token = ?",
        [(processes, token) for token, processes in processes_by_token.items()],
    )
