"""The `backfills` and `backfill_items` tables."""

import sqlite3
from collections.abc import Iterable, Sequence
from datetime import date
from typing import Literal

import msgspec
from msgspec import Struct

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.store.tables.requests import decode_ref, encode_ref

# A `blocked` item did not run, or a follower of it did not, for lack of an upstream's success.
type ItemState = Literal["pending", "running", "success", "failed", "blocked"]

_SELECT_BACKFILLS = """
    SELECT id, job, at, downstream, parallel, wait_reason, is_cancelled, closed_at FROM backfills
"""
_TOUCH_JOB = """
    INSERT INTO jobs (name, longest, change)
    VALUES (?, 0, (SELECT coalesce(max(change), 0) + 1 FROM jobs))
    ON CONFLICT (name) DO UPDATE SET change = excluded.change
"""


class Backfill(Struct, frozen=True):
    id: int
    job: str
    at: float
    downstream: bool
    parallel: int
    wait_reason: str | None
    is_cancelled: bool
    closed_at: float | None


class BackfillItem(Struct, frozen=True):
    """One firing of a backfill, with the followers that were requested after it."""

    id: int
    ref: EntryRef
    followers: list[EntryRef]


class ItemTotals(Struct, frozen=True):
    """The items of a backfill that are in one state."""

    count: int
    first_date: date
    last_date: date
    mean_duration: float | None
    mean_start: float | None


def insert_backfill(
    connection: sqlite3.Connection,
    refs: Sequence[EntryRef],
    at: float,
    *,
    downstream: bool,
    parallel: int,
) -> int:
    query = "INSERT INTO backfills (job, at, downstream, parallel) VALUES (?, ?, ?, ?)"
    backfill_id = connection.execute(query, (refs[0].job, at, downstream, parallel)).lastrowid or 0
    connection.executemany(
        """
        INSERT INTO backfill_items (backfill, run_date, scheduled_for, params) VALUES (?, ?, ?, ?)
        """,
        ((backfill_id, *encode_ref(ref)[1:]) for ref in refs),
    )
    touch_jobs(connection, [refs[0].job])
    return backfill_id


def read_open_backfills(connection: sqlite3.Connection) -> list[Backfill]:
    query = f"{_SELECT_BACKFILLS} WHERE closed_at IS NULL ORDER BY id"
    return [Backfill(*row) for row in connection.execute(query)]


def read_latest_backfill(connection: sqlite3.Connection, job: str) -> Backfill | None:
    query = f"{_SELECT_BACKFILLS} WHERE job = ? ORDER BY id DESC LIMIT 1"
    return next((Backfill(*row) for row in connection.execute(query, [job]).fetchall()), None)


def write_wait_reason(
    connection: sqlite3.Connection, backfill: Backfill, reason: str | None
) -> None:
    if reason != backfill.wait_reason:
        query = "UPDATE backfills SET wait_reason = ? WHERE id = ?"
        connection.execute(query, (reason, backfill.id))


def close_backfill(
    connection: sqlite3.Connection, backfill: Backfill, at: float, *, is_cancelled: bool = False
) -> None:
    query = "UPDATE backfills SET closed_at = ?, is_cancelled = ?, wait_reason = NULL WHERE id = ?"
    connection.execute(query, (at, is_cancelled, backfill.id))
    touch_jobs(connection, [backfill.job])


def read_items(
    connection: sqlite3.Connection, backfill: Backfill, state: ItemState, limit: int = -1
) -> list[BackfillItem]:
    """Return the first `limit` items that are in `state`, oldest first."""
    query = """
        SELECT id, run_date, scheduled_for, params, followers FROM backfill_items
        WHERE backfill = ? AND state = ? ORDER BY id LIMIT ?
    """
    rows = connection.execute(query, (backfill.id, state, limit)).fetchall()
    try:
        return [
            BackfillItem(
                item_id,
                decode_ref(backfill.job, *columns),
                [decode_ref(*follower) for follower in msgspec.json.decode(followers or "[]")],
            )
            for item_id, *columns, followers in rows
        ]
    except ValueError, TypeError:
        raise StoreError("the store has an invalid row in its backfill_items table") from None


def start_item(connection: sqlite3.Connection, item: BackfillItem, at: float) -> None:
    followers = msgspec.json.encode(list(map(encode_ref, item.followers))).decode()
    connection.execute(
        "UPDATE backfill_items SET state = 'running', started_at = ?, followers = ? WHERE id = ?",
        (at, followers, item.id),
    )


def finish_item(
    connection: sqlite3.Connection, item: BackfillItem, state: ItemState, at: float
) -> None:
    query = "UPDATE backfill_items SET state = ?, finished_at = ?, followers = NULL WHERE id = ?"
    connection.execute(query, (state, at, item.id))


def read_item_totals(
    connection: sqlite3.Connection, backfill: Backfill
) -> dict[ItemState, ItemTotals]:
    query = """
        SELECT state, count(*), min(run_date), max(run_date), avg(finished_at - started_at),
            avg(started_at)
        FROM backfill_items WHERE backfill = ? GROUP BY state
    """
    rows = connection.execute(query, [backfill.id])
    return {
        state: ItemTotals(count, date.fromisoformat(first), date.fromisoformat(last), *means)
        for state, count, first, last, *means in rows
    }


def touch_jobs(connection: sqlite3.Connection, jobs: Iterable[str]) -> None:
    """Make runners and readers reload `jobs`, after a change that no trigger reports."""
    connection.executemany(_TOUCH_JOB, ([job] for job in jobs))
