"""The `sightings` table: each job's definition hash, and when it was first seen."""

import sqlite3
from collections.abc import Collection, Iterable, Sequence

import msgspec

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.planner_state import PendingEntry
from pyscheduler.store.tables.sql import IN_JSON_ARRAY, encode_json_array

_IS_LATEST_DEFINITION = "id = (SELECT max(id) FROM sightings WHERE job = ?)"


def read_job_definitions(
    connection: sqlite3.Connection, jobs: Collection[str]
) -> dict[str, tuple[float, str]]:
    """Return the latest `(recorded_at, definition)` of each of `jobs`."""
    query = f"""
        SELECT job, at, definition, max(id) FROM sightings WHERE job {IN_JSON_ARRAY} GROUP BY job
    """
    rows = connection.execute(query, [encode_json_array(jobs)])
    return {job: (recorded_at, definition) for job, recorded_at, definition, _ in rows}


def write_carryover(
    connection: sqlite3.Connection,
    job: str,
    effective_at: float | None,
    entries: Sequence[PendingEntry],
) -> None:
    """Store what the latest definition of `job` inherits from the one before it."""
    query = f"UPDATE sightings SET effective_at = ? WHERE {_IS_LATEST_DEFINITION}"
    connection.execute(query, (effective_at, job))
    write_carried_entries(connection, job, entries)


def write_carried_entries(
    connection: sqlite3.Connection, job: str, entries: Sequence[PendingEntry]
) -> None:
    carried = msgspec.json.encode(entries).decode() if entries else None
    query = f"UPDATE sightings SET carried = ? WHERE {_IS_LATEST_DEFINITION}"
    connection.execute(query, (carried, job))


def read_carried_entries(
    connection: sqlite3.Connection, job: str, now: float
) -> list[PendingEntry]:
    """Return the entries that the definition of `job` at `now` inherited."""
    query = "SELECT carried FROM sightings WHERE job = ? AND at <= ? ORDER BY id DESC LIMIT 1"
    row = connection.execute(query, (job, now)).fetchone()
    try:
        return msgspec.json.decode(row[0], type=list[PendingEntry]) if row and row[0] else []
    except (msgspec.DecodeError, TypeError) as error:
        raise StoreError(f"the store has an invalid row in its sightings table: {error}") from None


def insert_job_definitions(
    connection: sqlite3.Connection, rows: Iterable[tuple[str, float, str]]
) -> None:
    connection.executemany("INSERT INTO sightings (job, at, definition) VALUES (?, ?, ?)", rows)
