"""The `sources` and `source_jobs` tables: each source's sync status, cursor and jobs."""

import sqlite3
from collections.abc import Collection, Iterable

import msgspec
from msgspec import Struct, structs

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.sources import JobListing, SourceStatus, SyncedJobState
from pyscheduler.store.tables.sql import IN_JSON_ARRAY, encode_json_array

_STATUS_COLUMNS = SourceStatus.__struct_fields__
_UPSERT_STATUS = f"""
    INSERT INTO sources ({", ".join(_STATUS_COLUMNS)}, settings_hash, cursor)
    VALUES ({", ".join("?" * (len(_STATUS_COLUMNS) + 2))})
    ON CONFLICT (name) DO UPDATE SET
        {", ".join(f"{column} = excluded.{column}" for column in _STATUS_COLUMNS[1:])},
        settings_hash = excluded.settings_hash, cursor = excluded.cursor
"""
_SELECT_LISTINGS = """
    SELECT source, name, definition, first_listed_at, rescheduled_at, removed_at IS NOT NULL
    FROM source_jobs
"""
_UPSERT_LISTING = """
    INSERT INTO source_jobs (source, name, definition, first_listed_at, rescheduled_at, removed_at)
    VALUES (?, ?, ?, ?, ?, iif(?, ?, NULL))
    ON CONFLICT (name, source) DO UPDATE SET
        definition = excluded.definition, rescheduled_at = excluded.rescheduled_at,
        removed_at = excluded.removed_at
"""
_UPDATE_JOB_STATE = """
    UPDATE source_jobs SET next_start = ?3, wait_reason = ?4
    WHERE source = ?1 AND name = ?2 AND (next_start, wait_reason) IS NOT (?3, ?4)
"""


class SyncCheckpoint(Struct, frozen=True):
    """A row of `sources`: where the next sync resumes."""

    status: SourceStatus
    settings_hash: str = ""  # of the settings that `cursor` is valid for
    cursor: str | None = None


def read_source_statuses(connection: sqlite3.Connection) -> dict[str, SourceStatus]:
    rows = connection.execute(f"SELECT {', '.join(_STATUS_COLUMNS)} FROM sources")
    return {row[0]: _build_status(row) for row in rows}


def read_checkpoint(connection: sqlite3.Connection, source: str) -> SyncCheckpoint:
    columns = f"settings_hash, cursor, {', '.join(_STATUS_COLUMNS)}"
    rows = connection.execute(f"SELECT {columns} FROM sources WHERE name = ?", [source]).fetchall()
    if not rows:
        return SyncCheckpoint(SourceStatus(source))
    return SyncCheckpoint(_build_status(rows[0][2:]), *rows[0][:2])


def write_checkpoint(connection: sqlite3.Connection, checkpoint: SyncCheckpoint) -> None:
    *values, warnings = structs.astuple(checkpoint.status)
    row = (*values, encode_json_array(warnings), checkpoint.settings_hash, checkpoint.cursor)
    connection.execute(_UPSERT_STATUS, row)


def read_listing_versions(
    connection: sqlite3.Connection, sources: Collection[str]
) -> dict[str, int]:
    """Return the version of the job listing of each of `sources` that has one."""
    query = f"SELECT name, listing_version FROM sources WHERE name {IN_JSON_ARRAY}"
    rows = connection.execute(query, [encode_json_array(sources)])
    return {name: version for name, version in rows if version is not None}


def read_job_listings(connection: sqlite3.Connection, sources: Collection[str]) -> list[JobListing]:
    query = f"{_SELECT_LISTINGS} WHERE source {IN_JSON_ARRAY} ORDER BY source, name"
    return [JobListing(*row) for row in connection.execute(query, [encode_json_array(sources)])]


def find_job_listing(connection: sqlite3.Connection, source: str, job: str) -> JobListing | None:
    query = f"{_SELECT_LISTINGS} WHERE source = ? AND name = ?"
    return next((JobListing(*row) for row in connection.execute(query, (source, job))), None)


def write_job_listings(
    connection: sqlite3.Connection,
    source: str,
    changed_listings: Collection[JobListing],
    now: float,
) -> None:
    """Store `changed_listings` of `source`, whose checkpoint is written, and raise its version."""
    rows = [(*structs.astuple(listing), now) for listing in changed_listings]
    connection.executemany(_UPSERT_LISTING, rows)
    # A random start keeps the versions of a replaced store from matching the previous store's.
    query = """
        UPDATE sources SET listing_version = coalesce(listing_version + 1, abs(random() >> 16))
        WHERE name = ? AND (? OR listing_version IS NULL)
    """
    connection.execute(query, (source, bool(rows)))


def write_job_states(
    connection: sqlite3.Connection, source: str, states: Iterable[tuple[str, SyncedJobState]]
) -> None:
    rows = [(source, job, state.next_start, state.wait_reason or None) for job, state in states]
    connection.executemany(_UPDATE_JOB_STATE, rows)


def read_job_state(connection: sqlite3.Connection, job: str) -> SyncedJobState:
    query = """
        SELECT next_start, coalesce(wait_reason, '') FROM source_jobs
        WHERE name = ? AND removed_at IS NULL
    """
    rows = connection.execute(query, [job]).fetchall()
    return SyncedJobState(*rows[0]) if rows else SyncedJobState()


def _build_status(row: tuple[object, ...]) -> SourceStatus:
    values = dict(zip(_STATUS_COLUMNS, row, strict=True))
    try:
        values["warnings"] = msgspec.json.decode(str(values["warnings"]))
        return msgspec.convert(values, SourceStatus)
    except msgspec.MsgspecError as error:
        raise StoreError(f"the store has an invalid row in its sources table: {error}") from None
