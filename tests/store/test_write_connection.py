import fcntl
import os
import sqlite3
import threading
import time
from contextlib import closing, contextmanager

import pytest

from pyscheduler.errors import StoreError, StoreLocked
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from tests.support.commands import run_cli, write_project
from tests.support.recording import build_record, lock_store, read_rows


def write_record(store, token="t1", **options):
    with open_for_writing(store, **options) as connection, write_transaction(connection):
        save_record(connection, build_record(token))


def create_foreign_database(store, journal_mode):
    with closing(sqlite3.connect(store)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {journal_mode}; CREATE TABLE runs (x)")


def create_newer_store(store):
    with open_for_writing(store) as connection:
        connection.execute("PRAGMA user_version = 99")


def create_truncated_store(store):
    write_record(store)
    os.truncate(store, 6000)


def create_overwritten_store(store):
    write_record(store)
    data = store.read_bytes()
    store.write_bytes(data[:4096] + b"\xaa" * (len(data) - 4096))


@pytest.mark.parametrize(
    ("create_database", "expected_message"),
    [
        (lambda store: store.write_text("job,state\n" * 99), "corrupt"),
        (create_truncated_store, "corrupt"),
        (create_overwritten_store, "corrupt"),
        (lambda store: create_foreign_database(store, "DELETE"), "another application"),
        (lambda store: create_foreign_database(store, "WAL"), "another application"),
        (create_newer_store, "newer release"),
    ],
)
def test_unusable_database_is_rejected_unmodified(tmp_path, create_database, expected_message):
    create_database(store := tmp_path / "runs.db")
    original_bytes = store.read_bytes()
    with pytest.raises(StoreError, match=expected_message):
        write_record(store, "t2")
    assert store.read_bytes() == original_bytes


def test_wal_files_persist_and_main_file_is_checkpointed(tmp_path):
    write_record(store := tmp_path / "deep" / "er?#" / "runs.db")
    assert sorted(os.listdir(store.parent)) == [
        ".gitignore",
        "runs.db",
        "runs.db-shm",
        "runs.db-wal",
    ]
    assert read_rows(store.copy(tmp_path / "copy.db"), "token") == [("t1",)]


def test_deleting_main_file_creates_new_store(tmp_path):
    write_record(store := tmp_path / "runs.db")
    store.unlink()
    write_record(store, "t2")
    assert read_rows(store, "token") == [("t2",)]


def test_failed_transaction_is_rolled_back(tmp_path):
    with open_for_writing(store := tmp_path / "runs.db") as connection:
        with pytest.raises(KeyError), write_transaction(connection):
            save_record(connection, build_record())
            raise KeyError
        assert not connection.in_transaction
    assert read_rows(store) == []


def test_idle_lock_times_out(tmp_path):
    with lock_store(store := tmp_path / "runs.db"), pytest.raises(StoreLocked):
        write_record(store, lock_timeout_seconds=0.05)


def test_commits_by_other_writers_reset_lock_timeout(tmp_path):
    store = tmp_path / "runs.db"
    has_lock = threading.Event()

    def write_repeatedly():
        with open_for_writing(store) as connection:
            for number in range(50):
                with write_transaction(connection):
                    has_lock.set()
                    save_record(connection, build_record(f"other{number}"))
                    time.sleep(0.02)

    thread = threading.Thread(target=write_repeatedly)
    thread.start()
    has_lock.wait()
    write_record(store, lock_timeout_seconds=0.4)
    thread.join()
    assert len(read_rows(store)) == 51


def test_checkpoint_is_skipped_while_another_connection_writes(tmp_path):
    write_record(store := tmp_path / "runs.db")
    with open(f"{store}-wal") as wal_file:
        fcntl.flock(wal_file, fcntl.LOCK_SH)
        original_bytes = store.read_bytes()
        write_record(store, "t2")
        assert store.read_bytes() == original_bytes
    assert read_rows(store, "token") == [("t1",), ("t2",)]


def test_write_waits_for_a_checkpoint_and_excludes_the_next(tmp_path):
    write_record(store := tmp_path / "runs.db")
    with open(f"{store}-wal") as wal_file:
        with (
            open_for_writing(store) as connection,
            write_transaction(connection),
            pytest.raises(BlockingIOError),
        ):
            fcntl.flock(wal_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(wal_file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        with pytest.raises(StoreLocked):
            write_record(store, "t2", lock_timeout_seconds=0.05)


def test_long_lived_writer_keeps_the_wal_small(tmp_path):
    with open_for_writing(store := tmp_path / "runs.db") as connection:
        for number in range(12):
            with write_transaction(connection):
                save_record(connection, build_record(f"t{number}", reason="x" * 2**20))
            assert os.path.getsize(f"{store}-wal") <= 4 * 2**20
        assert connection.execute("PRAGMA wal_autocheckpoint").fetchall() == [(0,)]


@pytest.mark.parametrize("action", ["hold a", "ack a", "mark a success", "release held"])
def test_operator_action_commits_with_full_sync(tmp_path, monkeypatch, action):
    monkeypatch.chdir(tmp_path)
    write_project(
        "jobs: {a: {command: x, schedule: '@daily'}, held: {command: x}}",
        "a,2027-01-01T00:00,2027-01-01T00:01,failed",
    )
    run_cli("hold", "held")
    sync_levels = []

    @contextmanager
    def record_sync_level(connection):
        sync_levels.extend(connection.execute("PRAGMA synchronous").fetchone())
        with write_transaction(connection):
            yield

    monkeypatch.setattr("pyscheduler.store.spool.write_transaction", record_sync_level)
    assert run_cli(*action.split()).exit_code == 0
    assert sync_levels == [2]  # FULL
