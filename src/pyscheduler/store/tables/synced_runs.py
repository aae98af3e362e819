"""The rows of `runs` that come from sources. Their `token` is `SOURCE/EXTERNAL_ID`."""

import sqlite3
from collections.abc import Iterable, Sequence
from typing import Any

from pyscheduler.store.schema import FORMAT_VERSION
from pyscheduler.store.tables.sql import IS_NOT_MANUAL_MARK, IS_SYNCED

# In the order of the fields of `SyncedRun`.
_COLUMNS = (
    *("token", "job", "state", "started_at", "finished_at", "exit_code", "scheduled_for"),
    *("run_date", "attempt", "params", "reason", "host", "correlation_key", "log_reference"),
    *("log_tail", "retry_delay", "cpu_seconds", "peak_memory"),
)
# A saved log tail outlives the source's own copy of the log.
_NEW_VALUES = ", ".join(
    "coalesce(excluded.log_tail, log_tail)" if column == "log_tail" else f"excluded.{column}"
    for column in _COLUMNS[1:]
)
# An unchanged row is not updated, because an update makes every reader recompute its job.
_UPSERT_RUN = f"""
    INSERT INTO runs ({", ".join(_COLUMNS)}, source, writer_format)
    VALUES ({", ".join("?" * len(_COLUMNS))}, 'sync', {FORMAT_VERSION})
    ON CONFLICT (token) WHERE token IS NOT NULL
    DO UPDATE SET ({", ".join(_COLUMNS[1:])}) = ({_NEW_VALUES})
    WHERE ({", ".join(_COLUMNS[1:])}) IS NOT ({_NEW_VALUES})
"""
_SELECT_RUNS = f"SELECT {', '.join(_COLUMNS)} FROM runs"

type SyncedRunRow = Sequence[Any]


def upsert_synced_runs(connection: sqlite3.Connection, rows: Iterable[SyncedRunRow]) -> int:
    """Insert or update `rows`, and return the number that were new or different."""
    return max(connection.executemany(_UPSERT_RUN, rows).rowcount, 0)


def delete_synced_runs(connection: sqlite3.Connection, tokens: Iterable[str]) -> None:
    connection.executemany(f"DELETE FROM runs WHERE token = ? AND {IS_SYNCED}", zip(tokens))


def read_open_synced_runs(connection: sqlite3.Connection, source: str) -> list[SyncedRunRow]:
    query = f"""
        {_SELECT_RUNS} INDEXED BY runs_open
        WHERE finished_at IS NULL AND {IS_SYNCED} AND instr(token, ?) = 1
    """
    return connection.execute(query, [f"{source}/"]).fetchall()


def has_finished_run(connection: sqlite3.Connection, token: str) -> bool:
    query = "SELECT 1 FROM runs WHERE token = ? AND finished_at IS NOT NULL"
    return bool(connection.execute(query, [token]).fetchall())


def find_synced_run(connection: sqlite3.Connection, run_id: int) -> SyncedRunRow | None:
    rows = connection.execute(f"{_SELECT_RUNS} WHERE id = ? AND {IS_SYNCED}", [run_id]).fetchall()
    return rows[0] if rows else None


def read_recorded_starts(
    connection: sqlite3.Connection, job: str, start: float, end: float
) -> list[float]:
    """Return the sorted starts in `[start, end]` of the wrapped and imported runs of `job`."""
    query = f"""
        SELECT started_at FROM runs WHERE job = ? AND started_at BETWEEN ? AND ?
        AND NOT {IS_SYNCED} AND {IS_NOT_MANUAL_MARK} ORDER BY started_at
    """
    return [started for (started,) in connection.execute(query, (job, start, end))]
