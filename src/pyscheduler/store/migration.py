"""Create the schema, or migrate a format-1 store. Callers provide the write transaction.

Release 0.1.0 ignores the additions, but discards a run's result if `user_version` rose during the
run. So the additions apply at once, and `user_version` rises when no such process is alive.
"""

import os
import sqlite3

from pyscheduler.store import schema
from pyscheduler.store.files import get_sidecar_path
from pyscheduler.store.format_1 import FORMAT_1_STATEMENTS
from pyscheduler.system.processes import have_processes_exited

_SELECT_FORMAT_1_PROCESSES = """
    SELECT host, processes FROM runs INDEXED BY runs_open
    WHERE finished_at IS NULL AND processes IS NOT NULL AND writer_format IS NULL
    UNION ALL
    SELECT host, processes FROM heartbeats
    WHERE kind = 'daemon' AND NOT stopped AND writer_format IS NULL
"""


def create_schema(connection: sqlite3.Connection) -> None:
    for statement in FORMAT_1_STATEMENTS:
        connection.execute(_relax_constraints(statement))
    migrate_store(connection)


def is_migration_due(connection: sqlite3.Connection) -> bool:
    return bool(_list_missing_statements(connection)) or _can_raise_version(connection)


def migrate_store(connection: sqlite3.Connection) -> None:
    _relax_stored_constraints(connection)
    for statement in _list_missing_statements(connection):
        connection.execute(statement)
    if _can_raise_version(connection):
        connection.execute(f"PRAGMA user_version = {schema.FORMAT_VERSION}")


def read_object_names(connection: sqlite3.Connection) -> set[str]:
    """Return the names of the store's tables, indexes and triggers."""
    return {name for (name,) in connection.execute("SELECT name FROM main.sqlite_schema")}


def list_missing_columns(connection: sqlite3.Connection) -> list[tuple[str, str, str]]:
    """Return the items of `ADDED_COLUMNS` that the store lacks."""
    columns = {
        (table, row[1])
        for table in {table for table, _, _ in schema.ADDED_COLUMNS}
        for row in connection.execute(f"PRAGMA main.table_info({table})")
    }
    return [added for added in schema.ADDED_COLUMNS if added[:2] not in columns]


def _list_missing_statements(connection: sqlite3.Connection) -> list[str]:
    names = read_object_names(connection)
    tables = {name: f"CREATE TABLE {name} {body}" for name, body in schema.ADDED_TABLES.items()}
    return [
        f"ALTER TABLE {table} ADD COLUMN {column} {column_type}"
        for table, column, column_type in list_missing_columns(connection)
    ] + [
        statement
        for name, statement in (tables | schema.ADDED_INDEXES_AND_TRIGGERS).items()
        if name not in names
    ]


def _can_raise_version(connection: sqlite3.Connection) -> bool:
    [(version,)] = connection.execute("PRAGMA user_version")
    return (
        version < schema.FORMAT_VERSION
        and not _has_spooled_start(connection)
        and all(
            have_processes_exited(host, processes)
            for host, processes in connection.execute(_SELECT_FORMAT_1_PROCESSES).fetchall()
        )
    )


def _has_spooled_start(connection: sqlite3.Connection) -> bool:
    """A run that started while the store was locked may be alive with no row yet."""
    query = "SELECT CAST(file AS BLOB) FROM pragma_database_list WHERE name = 'main'"
    [(path,)] = connection.execute(query)
    try:
        names = os.listdir(get_sidecar_path(os.fsdecode(path), "spool"))
    except OSError:
        return False
    return any(name.endswith(".start") for name in names)


def _relax_constraints(statement: str) -> str:
    for old_text, new_text in schema.RELAXED_RUN_CONSTRAINTS:
        statement = statement.replace(old_text, new_text)
    return statement


def _relax_stored_constraints(connection: sqlite3.Connection) -> None:
    """Edit the CHECK constraints of `runs` in place, because a table rebuild takes minutes.

    This is SQLite's procedure for changes that leave the stored rows valid; see "Making Other Kinds
    Of Table Schema Changes" in https://sqlite.org/lang_altertable.html.
    """
    [(statement,)] = connection.execute("SELECT sql FROM sqlite_schema WHERE name = 'runs'")
    if (relaxed_statement := _relax_constraints(statement)) == statement:
        return
    [(schema_version,)] = connection.execute("PRAGMA schema_version")
    connection.setconfig(sqlite3.SQLITE_DBCONFIG_DEFENSIVE, False)  # the default on macOS
    connection.execute("PRAGMA writable_schema = ON")
    try:
        query = "UPDATE sqlite_schema SET sql = ? WHERE name = 'runs'"
        connection.execute(query, [relaxed_statement])
        connection.execute(f"PRAGMA schema_version = {schema_version + 1}")
    finally:
        connection.execute("PRAGMA writable_schema = RESET")
