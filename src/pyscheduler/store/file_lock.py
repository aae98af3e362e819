"""Advisory locks beside the store. The kernel releases one when its process dies."""

import fcntl
import os
from contextlib import suppress

from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.files import StrPath, create_file, get_sidecar_path


class FileLock:
    """An exclusive lock on the file `runs.db-locks/NAME`."""

    def __init__(self, store_path: StrPath, name: str) -> None:
        self._store_path, self._name = store_path, name
        self._descriptor: int | None = None

    def acquire(self, *, blocking: bool) -> bool:
        """Return whether this object holds the lock; always True if `blocking`."""
        if self._descriptor is not None:
            return True
        path = os.path.join(get_sidecar_path(self._store_path, "locks"), self._name)
        with translate_store_errors(self._store_path):
            with suppress(FileExistsError):
                os.close(create_file(self._store_path, path))
            descriptor = os.open(path, os.O_WRONLY | os.O_NOFOLLOW)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if blocking else fcntl.LOCK_NB))
            except BlockingIOError:
                os.close(descriptor)
                return False
        self._descriptor = descriptor
        return True

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None
