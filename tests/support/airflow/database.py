"""Direct access to the test server's SQLite database: the truth to compare with, and bulk rows."""

import sqlite3
import uuid
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

_FIRING_COLUMNS = ("logical_date", "run_after", "data_interval_start", "data_interval_end")


def read_started_try_ids(database_path: Path) -> set[str]:
    """Return the id of every try that has started, or was skipped or marked."""
    query = """
        SELECT id FROM task_instance WHERE state IN ('success', 'failed', 'skipped', 'running')
        AND coalesce(start_date, end_date) IS NOT NULL
    """
    with closing(sqlite3.connect(database_path, timeout=60)) as connection:
        return {str(uuid.UUID(try_id)) for (try_id,) in connection.execute(query)}


def insert_history(database_path: Path, dag_id: str, run_count: int) -> None:
    """Add `run_count` copies of a run of `dag_id`, two minutes apart, until yesterday."""
    with closing(sqlite3.connect(database_path, timeout=60)) as connection, connection:
        connection.row_factory = sqlite3.Row
        query = "SELECT * FROM dag_run WHERE dag_id = ? AND state = 'success'"
        dag_run = dict(connection.execute(query, [dag_id]).fetchone(), id=None)
        query = "SELECT * FROM task_instance WHERE dag_id = ? AND run_id = ?"
        instances = list(map(dict, connection.execute(query, [dag_id, dag_run["run_id"]])))
        rows = {"dag_run": [], "task_instance": []}
        for index in range(run_count, 0, -1):
            start = datetime.now(UTC) - timedelta(days=1, minutes=2 * index)
            start_text, end_text = (
                f"{start + timedelta(seconds=offset):%Y-%m-%d %H:%M:%S.%f}" for offset in (0, 20)
            )
            values = {"run_id": f"manual__copy_{index}", "start_date": start_text}
            values |= {"end_date": end_text, "updated_at": end_text}
            times = dict.fromkeys(_FIRING_COLUMNS, start_text)
            rows["dag_run"].append(dag_run | values | times | {"run_type": "manual"})
            time_prefix = f"{int(start.timestamp() * 1000):012x}"  # as in a version 7 UUID
            rows["task_instance"] += (
                instance | values | {"id": time_prefix + uuid.uuid7().hex[12:]}
                for instance in instances
            )
        for table, table_rows in rows.items():
            placeholders = ", ".join(f":{column}" for column in table_rows[0])
            connection.executemany(f"INSERT INTO {table} VALUES ({placeholders})", table_rows)
