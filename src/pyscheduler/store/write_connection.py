"""Write connections to the store, safe with many concurrent writers.

Before 3.51.3, SQLite can lose a commit that resets the WAL during another process's checkpoint. So
automatic checkpoints are off, a write holds a shared `flock` on the -wal file, and a checkpoint
holds an exclusive one. SQLite does not lock that file, so closing it releases none of its locks.
"""

import fcntl
import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from pyscheduler.errors import StoreError, StoreLocked
from pyscheduler.store.error_handling import (
    build_locked_error,
    check_format,
    is_lock_error,
    translate_store_errors,
)
from pyscheduler.store.files import StrPath, create_store_file, get_sidecar_path
from pyscheduler.store.migration import create_schema, is_migration_due, migrate_store

LOCK_TIMEOUT_SECONDS = 1.5

# The total wait is at most this multiple of the connection's `lock_timeout_seconds`.
_MAX_LOCK_TIMEOUT_FACTOR = 20
_BUSY_TIMEOUT_SECONDS = 0.1
_CHECKPOINT_WAL_BYTES = 4 * 2**20


class _WriteConnection(sqlite3.Connection):
    lock_timeout_seconds: float
    path: StrPath
    wal_fd: int


@contextmanager
def open_for_writing(
    path: StrPath, lock_timeout_seconds: float = LOCK_TIMEOUT_SECONDS, *, sync_commits: bool = False
) -> Iterator[sqlite3.Connection]:
    """Yield a connection to the store at `path`, creating or migrating the store if necessary.

    Write only inside `write_transaction`. With `sync_commits`, a commit survives a power failure.
    A lock wait times out `lock_timeout_seconds` after the last commit by another writer. SQLite and
    OS errors, including those in the `with` block, are raised as `StoreLocked` or `StoreError`.
    """
    with translate_store_errors(path), ExitStack() as stack:
        real_path = os.path.realpath(path)
        if not os.path.exists(real_path):
            create_store_file(real_path)
        busy_timeout_seconds = min(lock_timeout_seconds, _BUSY_TIMEOUT_SECONDS)
        connection = _WriteConnection(real_path, timeout=busy_timeout_seconds, isolation_level=None)
        stack.callback(connection.close)
        connection.lock_timeout_seconds, connection.path = lock_timeout_seconds, path
        # Keep the -wal and -shm files, which a read-only user needs to open the store.
        connection.setconfig(sqlite3.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE)
        _retry_while_locked(connection, lambda: _enable_wal(connection, sync_commits))
        is_current = _retry_while_locked(
            connection, lambda: check_format(connection, path) and not is_migration_due(connection)
        )
        connection.wal_fd = os.open(get_sidecar_path(real_path, "wal"), os.O_RDONLY)
        stack.callback(os.close, connection.wal_fd)
        if not is_current:
            with write_transaction(connection):
                (migrate_store if check_format(connection, path) else create_schema)(connection)
        yield connection
        _checkpoint_wal(connection)


@contextmanager
def write_transaction(connection: sqlite3.Connection) -> Iterator[None]:
    """Acquire the write lock at BEGIN: SQLite does not wait when upgrading a read transaction."""
    assert isinstance(connection, _WriteConnection)

    def begin_transaction() -> None:
        fcntl.flock(connection.wal_fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
        connection.execute("BEGIN IMMEDIATE")

    try:
        _retry_while_locked(connection, begin_transaction)
        with connection:
            yield
    finally:
        fcntl.flock(connection.wal_fd, fcntl.LOCK_UN)
    if os.fstat(connection.wal_fd).st_size > _CHECKPOINT_WAL_BYTES:
        _checkpoint_wal(connection)


def _enable_wal(connection: _WriteConnection, sync_commits: bool) -> None:
    check_format(connection, connection.path)  # before anything modifies a foreign database
    connection.execute(f"PRAGMA synchronous = {'FULL' if sync_commits else 'NORMAL'}")
    connection.execute("PRAGMA wal_autocheckpoint = 0")
    connection.execute(f"PRAGMA journal_size_limit = {_CHECKPOINT_WAL_BYTES}")
    connection.execute("PRAGMA journal_mode = WAL").fetchall()


def _retry_while_locked[T](connection: _WriteConnection, operation: Callable[[], T]) -> T:
    """Call `operation` until it acquires the lock. Another writer's commit resets the timeout."""
    lock_timeout_seconds = connection.lock_timeout_seconds
    started_at = last_progress = time.monotonic()
    version = None
    while True:
        try:
            return operation()
        except (sqlite3.OperationalError, BlockingIOError) as error:
            if isinstance(error, sqlite3.Error) and not is_lock_error(error):
                raise
            now = time.monotonic()
            if (current_version := _read_data_version(connection)) not in (None, version):
                version, last_progress = current_version, now
            if (
                now - last_progress >= lock_timeout_seconds
                or now - started_at >= lock_timeout_seconds * _MAX_LOCK_TIMEOUT_FACTOR
            ):
                raise build_locked_error(connection.path) from error
            time.sleep(0.005)  # `flock` and the switch to WAL ignore the busy timeout.


def _read_data_version(connection: sqlite3.Connection) -> int | None:
    """Return a number that changes whenever another connection commits."""
    try:
        return int(connection.execute("PRAGMA data_version").fetchone()[0])
    except sqlite3.OperationalError:
        return None


def _checkpoint_wal(connection: _WriteConnection) -> None:
    """Checkpoint the WAL into the main file, unless that would block."""
    [(busy_timeout_ms,)] = connection.execute("PRAGMA busy_timeout")
    try:
        with suppress(sqlite3.OperationalError, BlockingIOError):
            fcntl.flock(connection.wal_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
            connection.execute("PRAGMA busy_timeout = 0")
            connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    finally:
        fcntl.flock(connection.wal_fd, fcntl.LOCK_UN)
        connection.execute(f"PRAGMA busy_timeout = {busy_timeout_ms}")


class PersistentWriteConnection:
    """A runner's long-lived connection, reopened after an error or if the file is replaced."""

    def __init__(
        self,
        path: StrPath,
        lock_timeout_seconds: float = LOCK_TIMEOUT_SECONDS,
        *,
        create: bool = True,
    ) -> None:
        self._path, self._lock_timeout_seconds, self._create = path, lock_timeout_seconds, create
        self._stack = ExitStack()
        self._connection: sqlite3.Connection | None = None
        self._file_identity: tuple[int, int] | None = None
        self.open_count = 0

    @contextmanager
    def use_connection(self) -> Iterator[sqlite3.Connection]:
        try:
            with translate_store_errors(self._path):
                if self._connection is None or self._read_file_identity() != self._file_identity:
                    self._connection = self._open_connection()
                yield self._connection
        except StoreLocked:
            raise
        except StoreError:
            self.close()
            raise

    def is_store_missing(self) -> bool:
        return self._read_file_identity() is None

    def close(self) -> None:
        self._connection = None
        with suppress(StoreError):
            self._stack.close()

    def _open_connection(self) -> sqlite3.Connection:
        self.close()
        if not self._create and self.is_store_missing():
            raise StoreError(f"the store {self._path} is missing")
        # If a power failure rolled back a run's row, the run would start a second time.
        connection = self._stack.enter_context(
            open_for_writing(self._path, self._lock_timeout_seconds, sync_commits=True)
        )
        self._file_identity = self._read_file_identity()
        self.open_count += 1
        return connection

    def _read_file_identity(self) -> tuple[int, int] | None:
        try:
            file_stat = os.stat(self._path)
        except FileNotFoundError:
            return None
        return file_stat.st_dev, file_stat.st_ino
