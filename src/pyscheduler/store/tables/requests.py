"""The `requests` table: manually requested runs."""

import sqlite3
from datetime import date

import msgspec

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.entries import EntryRef, RunRequest
from pyscheduler.schedule.params import Params, decode_params

_CLOSE_REQUEST = """
    UPDATE requests SET closed_at = ?
    WHERE (job, closed_at, run_date, scheduled_for, params) IS (?, NULL, ?, ?, ?)
"""
_INSERT_REQUEST = """
    INSERT INTO requests (at, job, run_date, scheduled_for, params, forced, backfill)
    VALUES (?, ?, ?, ?, ?, ?, ?)
"""
_SELECT_REQUESTS = """
    SELECT job, run_date, scheduled_for, params, at, forced, id, backfill FROM requests
"""


def encode_params(params: Params | None) -> str | None:
    return msgspec.json.encode(dict(params), order="sorted").decode() if params else None


def insert_request(connection: sqlite3.Connection, request: RunRequest) -> int:
    """Insert `request`, closing any open request for the same entry, and return its id."""
    close_request(connection, request.ref, request.at)
    values = request.at, *encode_ref(request.ref), request.is_forced, request.backfill
    return connection.execute(_INSERT_REQUEST, values).lastrowid or 0


def close_request(connection: sqlite3.Connection, ref: EntryRef, closed_at: float) -> None:
    connection.execute(_CLOSE_REQUEST, (closed_at, *encode_ref(ref)))


def read_open_requests(connection: sqlite3.Connection, job: str, now: float) -> list[RunRequest]:
    condition = "job = ?1 AND closed_at IS NULL OR job = ?1 AND closed_at > ?2"
    return _query_requests(connection, f"{_SELECT_REQUESTS} WHERE {condition}", job, now)


def read_request(connection: sqlite3.Connection, request_id: int) -> RunRequest | None:
    requests = _query_requests(connection, f"{_SELECT_REQUESTS} WHERE id = ?", request_id)
    return requests[0] if requests else None


def encode_ref(ref: EntryRef) -> tuple[object, ...]:
    return ref.job, ref.run_date.isoformat(), ref.firing, encode_params(ref.params)


def decode_ref(job: str, run_date: str, firing: float | None, params: str | None) -> EntryRef:
    return EntryRef(job, date.fromisoformat(run_date), firing, decode_params(params or "{}"))


def _query_requests(
    connection: sqlite3.Connection, query: str, *values: object
) -> list[RunRequest]:
    try:
        return [
            RunRequest(decode_ref(job, run_date, firing, params), *other_columns)
            for job, run_date, firing, params, *other_columns in connection.execute(query, values)
        ]
    except ValueError, TypeError:
        raise StoreError("the store has an invalid row in its requests table") from None
