"""`RunRecord`, a supervisor's record of a run, and its upsert into the `runs` table."""

import sqlite3

from pyscheduler.store.schema import FORMAT_VERSION

TYPE_CHECKING = False  # Importing typing would slow every `pysched exec`.
if TYPE_CHECKING:
    from typing import TypedDict
else:
    TypedDict = dict


class RunRecord(TypedDict):
    """The full state of a run, so that a finish record can be saved without its start record."""

    token: str
    job: str
    state: str
    started_at: float
    finished_at: float | None
    exit_code: int | None
    reason: str | None
    source: str
    host: str
    processes: str
    log: str
    cpu_seconds: float | None
    peak_memory: int | None  # bytes


# A start record never overwrites a row, and a result replaces the state `lost`.
_UPSERT_RUN = """
    INSERT INTO runs (
        token, job, state, started_at, finished_at, exit_code, reason, source, host, processes, log,
        cpu_seconds, peak_memory, writer_format
    )
    VALUES (
        :token, :job, :state, :started_at, :finished_at, :exit_code, :reason, :source, :host,
        :processes, :log, :cpu_seconds, :peak_memory, :writer_format
    )
    ON CONFLICT (token) WHERE token IS NOT NULL DO UPDATE SET
        state = excluded.state, finished_at = excluded.finished_at,
        exit_code = excluded.exit_code, reason = excluded.reason,
        cpu_seconds = excluded.cpu_seconds, peak_memory = excluded.peak_memory
    WHERE excluded.finished_at IS NOT NULL AND state IN ('running', 'lost')
"""


def save_record(connection: sqlite3.Connection, record: RunRecord) -> None:
    """Upsert `record`. The operation is idempotent and independent of the order of records."""
    connection.execute(_UPSERT_RUN, {"writer_format": FORMAT_VERSION, **record})
