"""The `jobs` table: a change number for each job."""

import sqlite3


def read_changed_jobs(connection: sqlite3.Connection, last_change: int) -> tuple[list[str], int]:
    """Return the jobs changed since `last_change`, and the change number for the next call."""
    query = "SELECT name, change FROM jobs WHERE change > ?"
    change_by_job = dict(connection.execute(query, [last_change]))
    return list(change_by_job), max(change_by_job.values(), default=last_change)
