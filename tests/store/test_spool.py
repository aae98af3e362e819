import fcntl
import os
from itertools import permutations

import pytest

from pyscheduler.store.spool import (
    get_spool_directory,
    is_spooled,
    list_spool_files,
    spool_record,
    transaction_with_spool_flush,
)
from pyscheduler.store.spool_flusher import flush_when_unlocked, start_spool_flusher
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing
from tests.support.recording import build_record, lock_store, read_rows, wait_until

START_RECORD = build_record()
FINISH_RECORD = build_record(state="success", finished_at=160.0, exit_code=0)


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


def flush_spool(store):
    with open_for_writing(store) as connection, transaction_with_spool_flush(connection, store):
        pass


@pytest.mark.parametrize("records", list(permutations([START_RECORD, START_RECORD, FINISH_RECORD])))
def test_records_produce_one_row_in_any_order(store, records):
    for record in records:
        spool_record(store, record)
        flush_spool(store)
    assert read_rows(store, "state, finished_at") == [("success", 160)]
    assert os.listdir(get_spool_directory(store)) == []


def test_result_replaces_lost_state(store):
    with open_for_writing(store) as connection:
        for record in (START_RECORD | {"state": "lost", "finished_at": 100}, FINISH_RECORD):
            save_record(connection, record)
    assert read_rows(store, "state") == [("success",)]


def test_is_spooled_requires_finish_record(store):
    spool_record(store, START_RECORD)
    assert not is_spooled(store, "t1")
    spool_record(store, FINISH_RECORD)
    assert is_spooled(store, "t1")


def test_records_stay_spooled_if_transaction_fails(store):
    spool_record(store, FINISH_RECORD)
    with (
        open_for_writing(store) as connection,
        pytest.raises(KeyError),
        transaction_with_spool_flush(connection, store),
    ):
        raise KeyError
    assert (read_rows(store), len(list_spool_files(store))) == ([], 1)


@pytest.mark.parametrize("content", ["", "{", "[]", "{}", "null", "7"])
def test_corrupt_record_does_not_block_others(store, content):
    spool_record(store, FINISH_RECORD)
    (store.parent / "runs.db-spool" / "bad.finish").write_text(content)
    flush_spool(store)
    assert (read_rows(store, "token"), list_spool_files(store)) == ([("t1",)], [])


def test_single_flusher_runs_and_exits_when_spool_is_empty(store):
    def is_spool_unlocked():
        try:
            fcntl.flock(spool_lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    with lock_store(store):
        for number in range(5):
            spool_record(store, FINISH_RECORD | {"token": str(number)})
            start_spool_flusher(store)
        spool_lock_fd = os.open(get_spool_directory(store), os.O_RDONLY)
        assert not is_spool_unlocked()
    wait_until(lambda: len(read_rows(store)) == 5 and is_spool_unlocked())
    os.close(spool_lock_fd)


def test_flusher_timeout_leaves_records_spooled(store):
    with lock_store(store):
        spool_record(store, FINISH_RECORD)
        spool_lock_fd = os.open(get_spool_directory(store), os.O_RDONLY)
        flush_when_unlocked(store, spool_lock_fd, timeout_seconds=0.01)
        os.close(spool_lock_fd)
    assert is_spooled(store, "t1")
