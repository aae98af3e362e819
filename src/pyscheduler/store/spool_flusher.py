"""A detached process that applies spooled records as soon as the store is unlocked."""

import fcntl
import os
import sys
import time
from contextlib import suppress

from pyscheduler.errors import StoreError, StoreLocked
from pyscheduler.store.files import StrPath
from pyscheduler.store.spool import (
    get_spool_directory,
    list_spool_files,
    transaction_with_spool_flush,
)
from pyscheduler.store.write_connection import LOCK_TIMEOUT_SECONDS, open_for_writing

FLUSH_TIMEOUT_SECONDS = 3600


def start_spool_flusher(store_path: StrPath) -> None:
    """Start a flusher unless one is running. If it cannot start, the next writer flushes."""
    with suppress(OSError):
        spool_lock_fd = os.open(get_spool_directory(store_path), os.O_RDONLY)
        try:
            if _try_lock_spool(spool_lock_fd):
                os.set_inheritable(spool_lock_fd, True)
                real_store_path = os.path.realpath(store_path)
                os.posix_spawn(
                    sys.executable,
                    [sys.executable, "-P", "-m", __name__, real_store_path, str(spool_lock_fd)],
                    os.environ,
                    file_actions=[
                        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                        (os.POSIX_SPAWN_DUP2, 1, 2),
                    ],
                    setpgroup=0,  # Many Python builds lack `setsid` in `posix_spawn`.
                    setsigmask=(),
                )
        finally:
            os.close(spool_lock_fd)


def flush_when_unlocked(
    store_path: StrPath, spool_lock_fd: int, timeout_seconds: float = FLUSH_TIMEOUT_SECONDS
) -> None:
    deadline = time.monotonic() + timeout_seconds
    while (lock_timeout_seconds := min(LOCK_TIMEOUT_SECONDS, deadline - time.monotonic())) > 0:
        if spool_files := set(list_spool_files(store_path)):
            try:
                with (
                    open_for_writing(store_path, lock_timeout_seconds) as connection,
                    transaction_with_spool_flush(connection, store_path),
                ):
                    pass
            except StoreLocked:
                continue
            except StoreError:
                return
        # Unlock before listing again: a writer that just spooled a record saw the lock and started
        # no flusher.
        fcntl.flock(spool_lock_fd, fcntl.LOCK_UN)
        if set(list_spool_files(store_path)) <= spool_files or not _try_lock_spool(spool_lock_fd):
            return


def _try_lock_spool(spool_lock_fd: int) -> bool:
    """Try to lock the spool directory. The lock ensures one flusher per store."""
    try:
        fcntl.flock(spool_lock_fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


if __name__ == "__main__":
    os.chdir("/")
    flush_when_unlocked(sys.argv[1], int(sys.argv[2]))
