"""Find and mark runs whose processes exited without recording a result."""

import sqlite3

from pyscheduler.store.cluster_launches import CLUSTER_PROCESSES, is_launch_missing
from pyscheduler.store.files import StrPath
from pyscheduler.store.liveness_locks import is_lock_released
from pyscheduler.store.logs import read_log_mtime
from pyscheduler.store.spool import is_spooled
from pyscheduler.system.processes import (
    find_lock_name,
    has_verifiable_identity,
    have_processes_exited,
)

type LostRuns = dict[str, dict[int, float]]  # job -> run id -> time of last activity

_SELECT_OPEN_RUNS = """
    SELECT job, id, started_at, host, processes, log, token FROM runs INDEXED BY runs_open
    WHERE finished_at IS NULL AND processes IS NOT NULL
"""
_MARK_LOST = """
    UPDATE runs
    SET state = 'lost', finished_at = max(started_at, ?),
        reason = coalesce(stop, 'ended without a result')
    WHERE id = ? AND state = 'running'
"""


def find_lost_runs(
    connection: sqlite3.Connection, store_path: StrPath, job: str | None = None
) -> LostRuns:
    """Return the open runs whose processes have exited.

    Call this before the transaction begins, so that it sees any result that they did record.
    """
    if job is None:
        rows = connection.execute(_SELECT_OPEN_RUNS).fetchall()
    else:
        rows = connection.execute(f"{_SELECT_OPEN_RUNS} AND job = ?", [job]).fetchall()
    lost_runs: LostRuns = {}
    for name, run_id, started, host, processes, log, token in rows:
        if _is_run_gone(store_path, host, processes, token) and not is_spooled(store_path, token):
            last_activity = (log and read_log_mtime(store_path, log)) or started
            lost_runs.setdefault(name, {})[run_id] = round(last_activity, 3)
    return lost_runs


def _is_run_gone(store_path: StrPath, host: str | None, processes: str, token: str) -> bool:
    """Check the processes where they can be identified, and otherwise the run's locks."""
    if processes == CLUSTER_PROCESSES:
        return is_launch_missing(store_path, token)
    if have_processes_exited(host, processes):
        return True
    if not (lock_name := find_lock_name(processes)) or has_verifiable_identity(processes):
        return False
    return all(is_lock_released(store_path, name) for name in (lock_name, token) if name)


def mark_runs_lost(connection: sqlite3.Connection, lost_runs: LostRuns) -> None:
    rows = [
        (last_activity, run_id)
        for runs in lost_runs.values()
        for run_id, last_activity in runs.items()
    ]
    connection.executemany(_MARK_LOST, rows)
