"""Queries on the `runs` table for the runs that are on a cluster."""

import sqlite3


def find_run_state(connection: sqlite3.Connection, token: str) -> tuple[str, str | None] | None:
    """Return the state of the run `token`, and the reason of its stop request if it has one."""
    rows = connection.execute("SELECT state, stop FROM runs WHERE token = ?", [token]).fetchall()
    return rows[0] if rows else None


def update_run_reason(connection: sqlite3.Connection, token: str, reason: str | None) -> None:
    """Set the `reason` of the run `token`, if it is in progress."""
    query = """
        UPDATE runs SET reason = ?2 WHERE token = ?1 AND finished_at IS NULL AND reason IS NOT ?2
    """
    connection.execute(query, (token, reason))
