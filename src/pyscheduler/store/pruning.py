"""Delete old runs and their logs in batches."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import suppress

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.estimates import SAMPLE_SIZE
from pyscheduler.store.files import StrPath, get_sidecar_path
from pyscheduler.store.logs import remove_log
from pyscheduler.store.tables.sql import IS_DURATION_SAMPLE
from pyscheduler.store.write_connection import write_transaction

PRUNE_BATCH_SIZE = 1000

# Kept at any age: the duration samples, the latest run, and each failure that no later run with the
# same params and the same or a later run date has ended or repeated.
_SELECT_OLD_RUNS = f"""
    SELECT id, finished_at, log FROM runs AS old
    WHERE job = ?1 AND started_at < ?2 AND finished_at < ?2
        AND id NOT IN (
            SELECT id FROM runs WHERE job = ?1 AND {IS_DURATION_SAMPLE}
            ORDER BY started_at DESC LIMIT {SAMPLE_SIZE}
        )
        AND started_at < (SELECT max(started_at) FROM runs WHERE job = ?1)
        AND (state NOT IN ('failed', 'timeout', 'killed', 'lost') OR EXISTS (
            SELECT 1 FROM runs
            WHERE job = ?1 AND started_at > old.started_at AND params IS old.params
                AND (run_date < old.run_date) IS NOT TRUE
                AND (state = 'success' OR state = old.state AND retry_delay IS NULL)
        ))
    ORDER BY started_at LIMIT ?3
"""
# The latest heartbeat of each kind of runner shows that it is down.
_DELETE_OLD_HEARTBEATS = """
    DELETE FROM heartbeats
    WHERE next_at < ? AND id NOT IN (SELECT max(id) FROM heartbeats GROUP BY kind)
"""
_UPDATE_PRUNED_TIME = "UPDATE jobs SET pruned = max(coalesce(pruned, ?1), ?1) WHERE name = ?2"


def prune_run_batch(
    connection: sqlite3.Connection,
    store_path: StrPath,
    before: float,
    cutoffs_by_job: Mapping[str, float] = {},
) -> bool:
    """Delete one batch of runs that finished before `before`. Return whether more may remain.

    `cutoffs_by_job` overrides `before`. The write lock is held only for the deletes.
    """
    rows_by_job: dict[str, list[tuple[int, float, str | None]]] = {}
    remaining_count = PRUNE_BATCH_SIZE
    for (job,) in connection.execute("SELECT name FROM jobs").fetchall():
        if not remaining_count:
            break
        parameters = job, cutoffs_by_job.get(job, before), remaining_count
        if rows := connection.execute(_SELECT_OLD_RUNS, parameters).fetchall():
            rows_by_job[job], remaining_count = rows, remaining_count - len(rows)
    if not rows_by_job:
        return False
    # Remove logs first: once its run is deleted, nothing references a log.
    log_names = [log_name for rows in rows_by_job.values() for _, _, log_name in rows if log_name]
    for log_name in log_names:
        with suppress(StoreError):
            remove_log(store_path, log_name)
    with write_transaction(connection):
        connection.execute("DELETE FROM requests WHERE closed_at < ?", (before,))
        connection.execute(_DELETE_OLD_HEARTBEATS, (before,))
        for job, rows in rows_by_job.items():
            connection.executemany("DELETE FROM runs WHERE id = ?", [row[:1] for row in rows])
            connection.execute(_UPDATE_PRUNED_TIME, (max(row[1] for row in rows), job))
    _remove_empty_log_directories(store_path, log_names)
    return remaining_count == 0


def _remove_empty_log_directories(store_path: StrPath, log_names: list[str]) -> None:
    """Remove the empty directories of `log_names`, except the newest, which a run may need."""
    directory = get_sidecar_path(store_path, "logs")
    with suppress(OSError):
        for day in set(sorted(os.listdir(directory))[:-1]) & set(map(os.path.dirname, log_names)):
            with suppress(OSError):
                os.rmdir(os.path.join(directory, day))
