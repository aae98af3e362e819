import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from pyscheduler.errors import StoreError
from pyscheduler.store import schema
from pyscheduler.store.read_connection import open_empty_store, open_for_reading, read_transaction
from pyscheduler.store.write_connection import open_for_writing
from pyscheduler.system.processes import format_process_ids, get_hostname

SELECT_SCHEMA = "SELECT name, sql FROM sqlite_schema ORDER BY name"
INSERT_RUN = (
    "INSERT INTO runs (job, state, started_at, finished_at, source) VALUES (?, ?, 1, ?, '')"
)


@pytest.fixture
def store_path(tmp_path, monkeypatch):
    """A format-1 store with no open run, and a schema with one more table and index."""
    monkeypatch.setitem(schema.ADDED_TABLES, "notes", "(job TEXT)")
    index_statement = "CREATE INDEX notes_by_job ON notes (job)"
    monkeypatch.setitem(schema.ADDED_INDEXES_AND_TRIGGERS, "notes_by_job", index_statement)
    path = Path(shutil.copy(Path(__file__).with_name("format-1") / "runs.db", tmp_path))
    query_store(path, "DELETE FROM runs WHERE finished_at IS NULL")
    query_store(path, "DELETE FROM heartbeats")
    return path


def query_store(path, query, *parameters):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        return connection.execute(query, parameters).fetchall()


def migrate_and_read_version(path):
    with open_for_writing(path) as connection:
        return connection.execute("PRAGMA user_version").fetchone()[0]


def test_migrated_store_keeps_its_runs_and_has_the_schema_of_a_new_store(store_path):
    old_rows = query_store(store_path, "SELECT * FROM runs")
    assert migrate_and_read_version(store_path) == 2
    new_rows = query_store(store_path, "SELECT * FROM runs")
    assert [row[: len(old_rows[0])] for row in new_rows] == old_rows
    assert query_store(store_path, "PRAGMA integrity_check") == [("ok",)]
    with closing(open_empty_store(store_path)) as new_store:
        assert query_store(store_path, SELECT_SCHEMA) == new_store.execute(SELECT_SCHEMA).fetchall()


def test_migrating_connection_accepts_unknown_runs_and_rejects_invalid_ones(store_path):
    with open_for_writing(store_path) as connection:
        connection.executemany(INSERT_RUN, [("a", "unknown", 1), ("a", "unknown", 2)])
        for state, finished_at in (("success", None), ("running", 2), ("other", 2), ("unknown", 0)):
            with pytest.raises(sqlite3.IntegrityError):
                connection.execute(INSERT_RUN, ("a", state, finished_at))


def test_failed_migration_changes_nothing(store_path, monkeypatch):
    old_schema = query_store(store_path, SELECT_SCHEMA)
    monkeypatch.setitem(schema.ADDED_TABLES, "invalid", "(")
    with pytest.raises(StoreError):
        migrate_and_read_version(store_path)
    assert query_store(store_path, SELECT_SCHEMA) == old_schema
    assert query_store(store_path, "PRAGMA user_version") == [(1,)]


@pytest.mark.parametrize(
    ("table", "columns", "values"),
    [
        ("runs", "job, state, started_at, source", "'a', 'running', 1, 'exec'"),
        ("heartbeats", "kind, since, at, next_at", "'daemon', 1, 1, 2"),
    ],
)
def test_version_rises_once_no_format_1_process_is_alive(store_path, table, columns, values):
    insert_query = f"INSERT INTO {table} ({columns}, host, processes) VALUES ({values}, ?, ?)"
    query_store(store_path, insert_query, get_hostname(), format_process_ids(os.getpid()))
    assert migrate_and_read_version(store_path) == 1
    assert query_store(store_path, "SELECT * FROM notes") == []
    query_store(store_path, f"UPDATE {table} SET writer_format = 2")
    assert migrate_and_read_version(store_path) == 2


def test_reader_sees_empty_additions_until_a_writer_migrates(store_path):
    query = """
        SELECT max(writer_format), (SELECT count(*) FROM notes INDEXED BY notes_by_job)
        FROM runs INDEXED BY runs_unsuccessful WHERE job = 'dump' AND state <> 'success'
    """
    with closing(sqlite3.connect(store_path)) as old_writer:
        old_schema = old_writer.execute(SELECT_SCHEMA).fetchall()  # creates the -wal file
        with closing(open_for_reading(store_path)) as reader:
            assert reader.execute(query).fetchall() == [(None, 0)]
            assert "runs_unsuccessful (job=?)" in str(
                reader.execute(f"EXPLAIN QUERY PLAN {query}").fetchall()
            )
            assert old_writer.execute(SELECT_SCHEMA).fetchall() == old_schema
            with open_for_writing(store_path) as writer:
                writer.execute("INSERT INTO notes VALUES ('dump')")
                writer.execute("UPDATE runs SET writer_format = 2")
            with read_transaction(reader):
                assert reader.execute(query).fetchall() == [(2, 1)]


def test_version_stays_while_a_start_record_is_in_the_spool(store_path):
    Path(f"{store_path}-spool").mkdir()
    Path(f"{store_path}-spool/token.start").touch()
    assert migrate_and_read_version(store_path) == 1
