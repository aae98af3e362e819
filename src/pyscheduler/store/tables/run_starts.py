"""A query on `runs` that `pysched exec` can import without loading the model."""

import sqlite3

_SELECT_LATEST_START = """
    SELECT max((SELECT max(started_at) FROM runs WHERE job = name AND started_at <= ?)) FROM jobs
"""


def find_latest_start(connection: sqlite3.Connection, until: float) -> float | None:
    """Return the latest start of any run up to `until`, or None if there is none."""
    latest_start: float | None = connection.execute(_SELECT_LATEST_START, [until]).fetchone()[0]
    return latest_start
