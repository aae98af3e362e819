"""The queries for the successes that duration estimates use."""

import msgspec

from pyscheduler.schedule.model.duration_history import HISTORY_SIZE, Sample, list_probe_times
from pyscheduler.store.read_connection import ReadConnection
from pyscheduler.store.tables.sql import IS_DURATION_SAMPLE

_SELECT_LATEST_SAMPLES = f"""
    SELECT started_at, finished_at - started_at FROM runs
    WHERE job = ?1 AND started_at <= ?2 AND finished_at <= ?2 AND {IS_DURATION_SAMPLE}
    ORDER BY started_at DESC, finished_at DESC LIMIT ?3
"""
# One index seek for each probe, so the cost does not depend on how often the job runs.
_SELECT_PROBED_SAMPLES = f"""
    SELECT started_at, max(finished_at) - started_at FROM runs
    WHERE job = ?1 AND finished_at <= ?2 AND {IS_DURATION_SAMPLE} AND started_at IN (
        SELECT (
            SELECT started_at FROM runs
            WHERE job = ?1 AND started_at < value AND finished_at <= ?2 AND {IS_DURATION_SAMPLE}
            ORDER BY started_at DESC LIMIT 1
        ) FROM json_each(?3)
    )
    GROUP BY started_at ORDER BY started_at DESC
"""


def read_latest_samples(reader: ReadConnection, job: str, now: float, count: int) -> list[Sample]:
    """Return the last `count` successes of `job` that had finished by `now`, newest first."""
    return reader.execute(_SELECT_LATEST_SAMPLES, (job, now, count)).fetchall()


def read_history(reader: ReadConnection, job: str, now: float, first_start: float) -> list[Sample]:
    """Return what `select_history` would select from all the successes of `job`."""
    history = read_latest_samples(reader, job, now, HISTORY_SIZE)
    if probe_times := list_probe_times(history, first_start):
        values = job, now, msgspec.json.encode(probe_times).decode()
        history += reader.execute(_SELECT_PROBED_SAMPLES, values)
    return history
