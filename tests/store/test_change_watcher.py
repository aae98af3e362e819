import asyncio
import sqlite3
import threading

import pytest

from pyscheduler.errors import StoreError
from pyscheduler.store import change_watcher
from pyscheduler.store.change_watcher import StoreWatcher
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing
from tests.support.recording import build_record


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
async def watcher():
    threads_before = set(threading.enumerate())
    yield (watcher := StoreWatcher())
    await watcher.close()
    for thread in set(threading.enumerate()) - threads_before:
        if not thread.name.startswith("asyncio"):  # the event loop's default executor
            thread.join(10)
            assert not thread.is_alive()


def write_run(store, token):
    with open_for_writing(store) as connection:
        save_record(connection, build_record(token))


async def read_tokens(watcher):
    query = "SELECT token FROM runs ORDER BY id"
    return await watcher.run_in_thread(lambda: [row[0] for row in watcher.reader.execute(query)])


async def test_store_creation_and_each_commit_are_reported_once(watcher, store):
    assert [await watcher.poll_changes(store) for _ in range(2)] == [True, False]
    for token in "ab":
        write_run(store, token)
        assert [await watcher.poll_changes(store) for _ in range(2)] == [True, False]
    assert await read_tokens(watcher) == ["a", "b"]


async def test_unusable_store_falls_back_to_empty_store(watcher, store):
    store.write_text("job,state\n" * 99)
    with pytest.raises(StoreError):
        await watcher.poll_changes(store)
    assert await read_tokens(watcher) == []


async def test_close_interrupts_running_query(watcher, store):
    write_run(store, "a")
    await watcher.poll_changes(store)
    reader, is_running = watcher.reader, threading.Event()

    def run_endless_query():
        reader.set_progress_handler(is_running.set, 1000)
        reader.execute("WITH n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n")

    query_task = asyncio.create_task(watcher.run_in_thread(run_endless_query))
    await asyncio.to_thread(is_running.wait)
    await watcher.close()
    with pytest.raises(sqlite3.OperationalError, match="interrupted"):
        await query_task


async def test_cancelled_poll_joins_the_connecting_thread(watcher, store, monkeypatch):
    """An aiosqlite thread that outlives the event loop prints a traceback."""
    write_run(store, "a")
    connect, threads, is_blocked = change_watcher.open_for_reading, [], threading.Event()

    def block_second_connect(*arguments):
        threads.append(threading.current_thread())
        if len(threads) == 1:
            return connect(*arguments)
        is_blocked.set()
        threading.Event().wait(0.2)
        raise StoreError("locked")

    monkeypatch.setattr(change_watcher, "open_for_reading", block_second_connect)
    poll_task = asyncio.create_task(watcher.poll_changes(store))
    await asyncio.to_thread(is_blocked.wait)
    poll_task.cancel()
    with pytest.raises((asyncio.CancelledError, StoreError)):
        await poll_task
    assert not threads[1].is_alive()
