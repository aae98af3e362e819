"""The `alert_scopes`, `alerts` and `alert_events` tables: alert state, and the outbox.

A scope is the alert state of one config. Several configs may share a store.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Mapping, Set

from msgspec import Struct

from pyscheduler.store.tables.sql import encode_json_array


class OutboxRow(Struct, frozen=True):
    id: int
    channel: str
    at: float
    payload: str  # the event, as JSON
    attempts: int
    retry_at: float
    error: str | None
    closed_at: float | None  # when it was sent; or cancelled, if `error` is set


SELECT_EVENTS = f"SELECT {', '.join(OutboxRow.__struct_fields__)} FROM alert_events"


def register_scope(
    connection: sqlite3.Connection, config_path: str, names: Set[str], channel_names: Set[str]
) -> int:
    """Return the id of a config's scope. `names` are its jobs and sources.

    A config that was moved or copied shares one of `names` and one of `channel_names` with a scope.
    """
    query = "SELECT id, config_path, names, channels FROM alert_scopes"
    rows = connection.execute(query).fetchall()
    scope_ids = [scope_id for scope_id, path, *_ in rows if path == config_path] or [
        scope_id
        for scope_id, _, names_json, channels_json in rows
        if not names.isdisjoint(json.loads(names_json))
        and not channel_names.isdisjoint(json.loads(channels_json))
    ]
    [(scope_id,)] = connection.execute(
        """
        INSERT INTO alert_scopes (id, config_path, names, channels) VALUES (?, ?, ?, '[]')
        ON CONFLICT (id) DO UPDATE SET config_path = excluded.config_path, names = excluded.names
        RETURNING id
        """,
        (min(scope_ids, default=None), config_path, encode_json_array(names)),
    ).fetchall()
    return int(scope_id)


def read_channel_names(connection: sqlite3.Connection, scope_id: int) -> set[str]:
    rows = connection.execute("SELECT channels FROM alert_scopes WHERE id = ?", (scope_id,))
    return {name for (text,) in rows for name in json.loads(text)}


def write_channel_names(
    connection: sqlite3.Connection, scope_id: int, names: Collection[str], now: float
) -> None:
    """Record the scope's channels, and cancel the pending events of all others."""
    values = {"scope": scope_id, "names": encode_json_array(names), "now": now}
    connection.execute("UPDATE alert_scopes SET channels = :names WHERE id = :scope", values)
    connection.execute(
        """
        UPDATE alert_events SET closed_at = :now, error = 'the channel was removed'
        WHERE scope = :scope AND closed_at IS NULL
            AND channel NOT IN (SELECT value FROM json_each(:names))
        """,
        values,
    )


def read_alert_states(connection: sqlite3.Connection, scope_id: int) -> dict[str, str]:
    return dict(connection.execute("SELECT key, state FROM alerts WHERE scope = ?", (scope_id,)))


def write_alert_states(
    connection: sqlite3.Connection, scope_id: int, states: Mapping[str, str | None]
) -> None:
    """Save the JSON `states` by problem key. None deletes a state."""
    for key, state in states.items():
        if state is None:
            connection.execute("DELETE FROM alerts WHERE scope = ? AND key = ?", (scope_id, key))
        else:
            connection.execute("REPLACE INTO alerts VALUES (?, ?, ?)", (scope_id, key, state))


def insert_events(
    connection: sqlite3.Connection, scope_id: int, now: float, events: Iterable[tuple[str, str]]
) -> None:
    """Append `(channel, payload)` pairs to the outbox."""
    connection.executemany(
        "INSERT INTO alert_events (scope, at, retry_at, channel, payload) VALUES (?, ?, ?, ?, ?)",
        ((scope_id, now, now, *event) for event in events),
    )


def read_pending_events(connection: sqlite3.Connection, scope_id: int) -> list[OutboxRow]:
    query = f"{SELECT_EVENTS} WHERE scope = ? AND closed_at IS NULL ORDER BY id"
    return [OutboxRow(*row) for row in connection.execute(query, (scope_id,))]


def record_delivery(connection: sqlite3.Connection, event_id: int, now: float) -> None:
    connection.execute(
        "UPDATE alert_events SET attempts = attempts + 1, error = NULL, closed_at = ? WHERE id = ?",
        (now, event_id),
    )


def record_delivery_failure(
    connection: sqlite3.Connection, event_id: int, error: str, retry_at: float
) -> None:
    connection.execute(
        "UPDATE alert_events SET attempts = attempts + 1, error = ?, retry_at = ? WHERE id = ?",
        (error, retry_at, event_id),
    )


def delete_closed_events(connection: sqlite3.Connection, before: float) -> None:
    connection.execute("DELETE FROM alert_events WHERE closed_at < ?", (before,))
