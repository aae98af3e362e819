"""Import runs into the store atomically and without duplicates."""

import sqlite3
from collections.abc import Iterable
from dataclasses import dataclass

from pyscheduler.store.files import StrPath
from pyscheduler.store.spool import transaction_with_spool_flush
from pyscheduler.store.tables.sql import IS_IMPORTED

# job, started_at, finished_at, state, exit_code, run_date
type ImportedRunRow = tuple[str, float, float | None, str, int | None, str | None]

_COLUMNS = "job, started_at, finished_at, state, exit_code, run_date"
_SAME_START = "old.job = new.job AND old.started_at = new.started_at"

# A row is a duplicate even if the export omits an optional column.
_DELETE_DUPLICATES = f"""
    DELETE FROM incoming AS new WHERE EXISTS (
        SELECT 1 FROM runs AS old
        WHERE {_SAME_START} AND old.finished_at IS new.finished_at AND old.state = new.state
            AND coalesce(old.exit_code = new.exit_code, TRUE)
            AND coalesce(old.run_date = new.run_date, TRUE)
    )
"""
# Several runs may share a start time, so compare the row counts of the file and of the store.
_DELETE_STALE_OPEN_ROWS = f"""
    DELETE FROM incoming WHERE rowid IN (
        SELECT new.rowid FROM listed_open AS listed
        CROSS JOIN incoming AS new USING (job, started_at)
        WHERE new.finished_at IS NULL AND listed.runs <= (
            SELECT count(*) FROM runs AS old WHERE {_SAME_START}
        ) + (
            SELECT count(finished_at) FROM incoming AS old WHERE {_SAME_START}
        )
    )
"""
_SELECT_RUNS_TO_COMPLETE = f"""
    SELECT id, job, started_at, run_date FROM runs AS old
    WHERE finished_at IS NULL AND {IS_IMPORTED} AND NOT EXISTS (
        SELECT 1 FROM still_open AS new
        WHERE {_SAME_START} AND coalesce(old.run_date = new.run_date, TRUE)
    )
"""
_POP_FINISHED_ROW = """
    DELETE FROM incoming WHERE rowid = (
        SELECT rowid FROM incoming
        WHERE job = ? AND started_at = ? AND coalesce(run_date = ?, TRUE)
            AND finished_at IS NOT NULL
    )
    RETURNING finished_at, state, exit_code, run_date
"""
_COMPLETE_RUN = """
    UPDATE runs SET finished_at = ?, state = ?, exit_code = ?, run_date = coalesce(?, run_date)
    WHERE id = ?
"""


@dataclass(frozen=True)
class MergeResult:
    row_count: int
    job_count: int
    added_count: int
    completed_count: int


def merge_runs(
    connection: sqlite3.Connection, store_path: StrPath, runs: Iterable[ImportedRunRow]
) -> MergeResult:
    """Import `runs`. They are staged in temporary tables before the write lock is acquired."""
    row_count = _stage_runs(connection, runs)
    (job_count,) = connection.execute("SELECT count(DISTINCT job) FROM incoming").fetchone()
    with transaction_with_spool_flush(connection, store_path):
        connection.execute(_DELETE_DUPLICATES)
        completed_count = _complete_open_runs(connection)
        connection.execute(_DELETE_STALE_OPEN_ROWS)
        added_count = connection.execute(
            f"INSERT INTO runs ({_COLUMNS}, source) SELECT {_COLUMNS}, 'import' FROM incoming"
        ).rowcount
    for table in ("incoming", "still_open", "listed_open"):
        connection.execute(f"DROP TABLE temp.{table}")
    return MergeResult(row_count, job_count, added_count, completed_count)


def _stage_runs(connection: sqlite3.Connection, runs: Iterable[ImportedRunRow]) -> int:
    column_definitions = (
        "job TEXT, started_at REAL, finished_at REAL, state TEXT, exit_code INT, run_date TEXT"
    )
    connection.execute("PRAGMA temp_store = FILE")
    connection.execute("BEGIN")
    with connection:
        connection.execute(f"CREATE TEMP TABLE parsed ({column_definitions})")
        cursor = connection.executemany("INSERT INTO parsed VALUES (?, ?, ?, ?, ?, ?)", runs)
        row_count = cursor.rowcount
        for statement in (
            # Sorted in the order of the store's index, to minimize the time under the lock.
            f"CREATE TEMP TABLE incoming AS SELECT * FROM parsed GROUP BY {_COLUMNS}",
            "DROP TABLE parsed",
            "CREATE INDEX incoming_by_start ON incoming (job, started_at)",
            "CREATE TEMP TABLE still_open AS SELECT * FROM incoming WHERE finished_at IS NULL",
            "CREATE INDEX still_open_by_start ON still_open (job, started_at)",
            """
            CREATE TEMP TABLE listed_open AS
            SELECT job, started_at, count(*) AS runs FROM incoming
            WHERE (job, started_at) IN (SELECT job, started_at FROM still_open)
            GROUP BY job, started_at
            """,
        ):
            connection.execute(statement)
    return row_count


def _complete_open_runs(connection: sqlite3.Connection) -> int:
    completed_count = 0
    for run_id, *start_values in connection.execute(_SELECT_RUNS_TO_COMPLETE).fetchall():
        for finish_values in connection.execute(_POP_FINISHED_ROW, start_values).fetchall():
            completed_count += connection.execute(_COMPLETE_RUN, (*finish_values, run_id)).rowcount
    return completed_count
