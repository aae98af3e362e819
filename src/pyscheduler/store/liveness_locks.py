"""File locks that show whether the supervisor of a run is alive, where its PID cannot.

The kernel releases a `flock` when its last holder exits, whatever its PID namespace or host name.
Without /proc, each command also inherits a lock that is named after its run's token.
"""

import fcntl
import os
import time
from contextlib import suppress

from pyscheduler.store.files import StrPath, create_file, get_sidecar_path

_SIDECAR_SUFFIX = "alive"
_MIN_STALE_AGE_SECONDS = 60  # a new file is unlocked until its creator has called `flock`


class LivenessLock:
    """A locked file in `runs.db-alive/`. A child that inherits `descriptor` holds it too."""

    def __init__(self, store_path: StrPath, name: str | None = None) -> None:
        self.name = name or os.urandom(8).hex()
        self._path = os.path.join(get_sidecar_path(store_path, _SIDECAR_SUFFIX), self.name)
        self.descriptor = create_file(store_path, self._path)
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX)
        except OSError:
            self.remove_file()
            raise

    def remove_file(self) -> None:
        with suppress(OSError):
            os.unlink(self._path)
        os.close(self.descriptor)


def acquire_liveness_lock(store_path: StrPath, name: str | None = None) -> LivenessLock | None:
    """Return a new lock, or None on an error such as a full disk, which must not stop a job."""
    try:
        return LivenessLock(store_path, name)
    except OSError:
        return None


def is_lock_released(store_path: StrPath, name: str) -> bool:
    """Return True only if the lock `name` provably has no holder."""
    directory = get_sidecar_path(store_path, _SIDECAR_SUFFIX)
    try:
        with open(os.path.join(directory, name), "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return os.path.isdir(directory)  # a copy of the database alone proves nothing
    except OSError:
        return False
    return True


def remove_released_locks(store_path: StrPath) -> None:
    """Remove the files that their holders have left behind."""
    with suppress(OSError), os.scandir(get_sidecar_path(store_path, _SIDECAR_SUFFIX)) as entries:
        for entry in entries:
            with suppress(OSError):
                is_old = entry.stat().st_mtime < time.time() - _MIN_STALE_AGE_SECONDS
                if is_old and is_lock_released(store_path, entry.name):
                    os.unlink(entry.path)
