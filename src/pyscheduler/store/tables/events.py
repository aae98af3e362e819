"""The `events` table: operator actions."""

import sqlite3
from math import inf

import msgspec
from msgspec.structs import replace

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.events import Event
from pyscheduler.text import replace_undecodable

_COLUMNS = ("kind", "job", "at", "who", "note", "until", "run_date", "outcome", "since")


def insert_event(connection: sqlite3.Connection, event: Event) -> None:
    placeholders = ", ".join(f":{column}" for column in _COLUMNS)
    connection.execute(
        f"INSERT INTO events ({', '.join(_COLUMNS)}) VALUES ({placeholders})",
        msgspec.to_builtins(
            replace(event, who=replace_undecodable(event.who), note=replace_undecodable(event.note))
        ),
    )


def read_events(
    connection: sqlite3.Connection, job: str | None, start: float = -inf, end: float = inf
) -> list[Event]:
    """Return the events of `job`, or of all jobs if it is None, in `[start, end)`.

    They are in insertion order, which a clock change does not affect.
    """
    columns = (*_COLUMNS, "id")
    query = f"""
        SELECT {", ".join(columns)} FROM events
        WHERE {"" if job is None else "job = :job AND"} at >= :start AND at < :end ORDER BY id
    """
    rows = connection.execute(query, {"job": job, "start": start, "end": end})
    try:
        return msgspec.convert([dict(zip(columns, row, strict=True)) for row in rows], list[Event])
    except msgspec.ValidationError as error:
        raise StoreError(f"the store has an invalid row in its events table: {error}") from None
