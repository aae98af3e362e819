"""The `heartbeats` table. One row covers an uninterrupted interval, so the table stays small."""

import sqlite3
from collections.abc import Sequence
from typing import Any

from pyscheduler.schedule.model.heartbeats import Heartbeat, RunnerKind
from pyscheduler.store.schema import FORMAT_VERSION
from pyscheduler.system.processes import get_hostname, have_processes_exited

_COLUMNS = "kind, host, at, next_at, stopped, since"
_MAX_CONCURRENT_RUNNERS = 16


def read_heartbeats(connection: sqlite3.Connection, now: float) -> list[Heartbeat]:
    """Return the most recently updated heartbeat intervals that started by `now`."""
    query = f"SELECT {_COLUMNS} FROM heartbeats WHERE since <= ? ORDER BY at DESC LIMIT ?"
    return list(map(_build_heartbeat, connection.execute(query, (now, _MAX_CONCURRENT_RUNNERS))))


def read_outages(
    connection: sqlite3.Connection, start: float, end: float
) -> list[tuple[float, float]]:
    """Return `(last_heartbeat, next_heartbeat)` times of each gap that ended in `(start, end]`."""
    query = f"""
        SELECT {_COLUMNS} FROM heartbeats WHERE since <= :end
        AND at >= (SELECT coalesce(max(at), 0) FROM heartbeats WHERE at <= :start) ORDER BY since
    """
    outages: list[tuple[float, float]] = []
    last_heartbeat: Heartbeat | None = None
    for heartbeat in map(_build_heartbeat, connection.execute(query, {"start": start, "end": end})):
        if (
            last_heartbeat
            and heartbeat.since is not None
            and heartbeat.since > max(start, last_heartbeat.next_at)
        ):
            outages.append((last_heartbeat.at, heartbeat.since))
        if last_heartbeat is None or heartbeat.next_at > last_heartbeat.next_at:
            last_heartbeat = heartbeat
    return outages


def write_heartbeat(
    connection: sqlite3.Connection,
    kind: RunnerKind,
    now: float,
    next_at: float,
    processes: str | None = None,
    *,
    stopped: bool = False,
    config_key: str | None = None,
) -> None:
    """Record a heartbeat. `processes` identifies a daemon; successive ticks are one runner."""
    query = f"""
        SELECT id, {_COLUMNS} FROM heartbeats WHERE kind = ? AND host = ? AND processes IS ?
        AND config IS ? ORDER BY id DESC LIMIT 1
    """
    row = connection.execute(query, (kind, get_hostname(), processes, config_key)).fetchone()
    last_heartbeat = _build_heartbeat(row[1:]) if row else None
    if last_heartbeat and last_heartbeat.at <= now and last_heartbeat.is_alive(now):
        connection.execute(
            "UPDATE heartbeats SET at = ?, next_at = ?, stopped = ? WHERE id = ?",
            (now, next_at, stopped, row[0]),
        )
    else:
        connection.execute(
            f"INSERT INTO heartbeats ({_COLUMNS}, processes, config, writer_format) "
            f"VALUES (?, ?, ?, ?, ?, ?, ?, ?, {FORMAT_VERSION})",
            (kind, get_hostname(), now, next_at, stopped, now, processes, config_key),
        )


def read_live_runners(
    connection: sqlite3.Connection, now: float
) -> list[tuple[str | None, Heartbeat]]:
    """Return `(config_key, heartbeat)` of each live runner; release 0.1.0 stored no config.

    On this host, a daemon's processes are checked as well.
    """
    query = f"SELECT config, processes, {_COLUMNS} FROM heartbeats WHERE NOT stopped"
    return [
        (config_key, heartbeat)
        for config_key, processes, *row in connection.execute(query).fetchall()
        if (heartbeat := _build_heartbeat(row)).is_alive(now)
        and not have_processes_exited(heartbeat.host, processes)
    ]


def _build_heartbeat(row: Sequence[Any]) -> Heartbeat:
    kind, host, at, next_at, stopped, since = row
    return Heartbeat(kind, host, at, next_at, bool(stopped), since)
