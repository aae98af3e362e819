"""Poll a store for changes, and query it, without blocking the event loop."""

import asyncio
import os
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiosqlite

from pyscheduler.errors import StoreError
from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.files import get_sidecar_path
from pyscheduler.store.read_connection import ReadConnection, open_empty_store, open_for_reading

_LOCK_TIMEOUT_SECONDS = 0.02  # short, because the next poll retries


class _FileState(NamedTuple):
    """`stat` results of the store and its WAL file. A missing file has None."""

    store_identity: tuple[int, int] | None
    wal_inode: int | None
    sizes_and_times: tuple[object, object]

    def has_same_files(self, other: _FileState) -> bool:
        return (self.store_identity, self.wal_inode) == (other.store_identity, other.wal_inode)


class _ReaderThread:
    """A read connection and the one thread that may use it."""

    def __init__(self) -> None:
        self._executor = ThreadPoolExecutor(max_workers=1, thread_name_prefix="store-reader")
        self.connection: ReadConnection | None = None

    async def run_function[T](self, function: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._executor.submit(function))

    async def open_connection(self, connect: Callable[[], ReadConnection]) -> None:
        # Assign on the thread, so that `close` finds the connection even if this call is cancelled.
        def assign_connection() -> None:
            self.connection = connect()

        await self.run_function(assign_connection)

    def close(self) -> asyncio.Future[None]:
        """Interrupt the running query and stop the thread, even if the result is not awaited."""

        def close_connection() -> None:
            if self.connection:
                self.connection.close()

        if self.connection:
            self.connection.interrupt()
        closed = self._executor.submit(close_connection)
        self._executor.shutdown(wait=False)
        return asyncio.shield(asyncio.wrap_future(closed))


class StoreWatcher:
    """Detect changes to a store, and run functions that query it on a dedicated thread.

    An aiosqlite connection polls for commits. Queries use a second, synchronous connection: the
    forecast makes many small ones, and a thread switch costs more than one query. While the store
    is unavailable, that connection is to an empty in-memory store.
    """

    def __init__(self) -> None:
        self._reader_thread = _ReaderThread()
        self._poll_connection: aiosqlite.Connection | None = None
        self._file_state: _FileState | None = None
        self._last_data_version = 0
        self.file_identity: object = None  # changes when the file is replaced

    @property
    def reader(self) -> ReadConnection:
        """The query connection. Run queries only inside `run_in_thread`."""
        assert self._reader_thread.connection
        return self._reader_thread.connection

    async def run_in_thread[T](self, function: Callable[[], T]) -> T:
        return await self._reader_thread.run_function(function)

    async def poll_changes(self, path: Path) -> bool:
        """Return whether the store may have changed. Raises `StoreError` while it is unusable."""
        file_state, previous_state = _read_file_state(path), self._file_state
        self._file_state = None  # forces a reconnect after any error below
        if self._reader_thread.connection and self.reader.path == path:
            if self.reader.exists and not os.path.lexists(path):
                raise StoreError(f"the store {path} is missing")
            if previous_state and file_state.has_same_files(previous_state):
                version = await self._read_data_version()
                has_commit = version != self._last_data_version
                # A file that changed without a commit was overwritten, so the page cache is stale.
                if has_commit or file_state == previous_state:
                    self._last_data_version, self._file_state = version, file_state
                    return has_commit
        await self._reopen_store(path, file_state)
        return True

    async def use_empty_store(self, path: Path) -> None:
        await self.close()
        await self._reader_thread.open_connection(partial(open_empty_store, path))
        self.file_identity = None

    async def close(self) -> None:
        """Close both connections. The next `poll_changes` reopens them."""
        reader_closed = self._reader_thread.close()
        self._reader_thread = _ReaderThread()
        poll_connection, self._poll_connection, self._file_state = self._poll_connection, None, None
        try:
            if poll_connection:
                await poll_connection.close()
        finally:
            await reader_closed

    async def _reopen_store(self, path: Path, file_state: _FileState) -> None:
        # Close first: closing any descriptor of a file releases all of the process's locks on it.
        await self.close()
        connect = partial(open_for_reading, path, _LOCK_TIMEOUT_SECONDS)
        try:
            await self._reader_thread.open_connection(connect)
            if self.reader.exists:
                self._poll_connection = await _open_async_connection(connect)
        except StoreError:
            await self.use_empty_store(path)
            raise
        self._last_data_version = await self._read_data_version()
        self._file_state, self.file_identity = file_state, file_state.store_identity

    async def _read_data_version(self) -> int:
        if not self._poll_connection:  # the empty store never changes
            return 0
        with translate_store_errors(self.reader.path):
            [(version,)] = await self._poll_connection.execute_fetchall("PRAGMA data_version")
        return int(version)


async def _open_async_connection(connect: Callable[[], sqlite3.Connection]) -> aiosqlite.Connection:
    worker_thread: Future[threading.Thread] = Future()

    def connect_on_worker() -> sqlite3.Connection:
        worker_thread.set_result(threading.current_thread())
        return connect()

    try:
        return await aiosqlite.Connection(connect_on_worker, iter_chunk_size=64)
    except StoreError, asyncio.CancelledError:
        # aiosqlite does not join its thread, which must not outlive the event loop.
        await asyncio.to_thread(lambda: worker_thread.result().join())
        raise


def _read_file_state(path: Path) -> _FileState:
    store_stat, wal_stat = _read_stat(path), _read_stat(get_sidecar_path(path, "wal"))
    sizes_and_times = (
        store_stat and (store_stat.st_size, store_stat.st_ctime_ns),
        wal_stat and (wal_stat.st_size, wal_stat.st_mtime_ns),
    )
    return _FileState(
        store_stat and (store_stat.st_dev, store_stat.st_ino),
        wal_stat and wal_stat.st_ino,
        sizes_and_times,
    )


def _read_stat(path: str | Path) -> os.stat_result | None:
    try:
        return os.stat(path)
    except OSError:
        return None
