"""Run output, stored in plain files under `runs.db-logs`.

The head of the output goes to the file `NAME`. The rest goes to parts named `NAME.tail/OFFSET`,
where OFFSET is the position in the full output; the oldest parts are removed to keep the log within
its maximum size. Files are only appended to or removed, so a reader needs no lock.
"""

import os
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyscheduler.errors import StoreError
from pyscheduler.store.files import StrPath, create_file, get_sidecar_path, write_all

DEFAULT_MAX_LOG_SIZE = 100 * 2**20

_MAX_PART_SIZE = 4 * 2**20
_MIN_PART_COUNT = 5


def build_log_name(job: str, started: float, token: str) -> str:
    """Return a log name such as `2027-01-05/021500-dump-TOKEN.log`. The time is in UTC."""
    safe_job = "".join(c if c.isascii() and c.isalnum() else "_" for c in job[:60])
    return f"{time.strftime('%Y-%m-%d/%H%M%S', time.gmtime(started))}-{safe_job}-{token}.log"


class LogWriter:
    """Write one log. The file is created on the first byte. I/O errors raise `StoreError`."""

    def __init__(self, store_path: StrPath, name: str, max_size: int | None = None) -> None:
        self._store_path = store_path
        self._path = _resolve_log_path(store_path, name)
        self._max_size = max_size or DEFAULT_MAX_LOG_SIZE
        self._part_size = min(_MAX_PART_SIZE, self._max_size // _MIN_PART_COUNT)  # also the head's
        self._part_offsets: list[int] = []
        self._descriptor: int | None = None
        self._total_size = 0

    @property
    def total_size(self) -> int:
        """The size of the full output, with any part that was dropped."""
        return self._total_size

    def write(self, data: bytes) -> None:
        unwritten = memoryview(data)
        with _translate_log_errors(self._path, "written"):
            while unwritten:
                if self._descriptor is None or not self._get_remaining_bytes():
                    self._descriptor = self._open_next_file()
                chunk = unwritten[: self._get_remaining_bytes()]
                unwritten = unwritten[len(chunk) :]
                self._total_size += len(chunk)
                self._remove_oldest_parts()
                write_all(self._descriptor, chunk)

    def resume_existing_log(self) -> None:
        """Continue appending to the log of a writer that has exited."""
        with _translate_log_errors(self._path, "written"), suppress(FileNotFoundError):
            self._part_offsets = _list_part_offsets(self._path)
            offset = max(self._part_offsets, default=0)
            path = _get_part_path(self._path, offset) if offset else self._path
            self._descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
            self._total_size = offset + os.fstat(self._descriptor).st_size

    def close(self) -> None:
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with _translate_log_errors(self._path, "written"):
                os.close(descriptor)

    def _get_remaining_bytes(self) -> int:
        """Return how many more bytes the open file takes."""
        file_offset = self._part_offsets[-1] if self._part_offsets else 0
        return file_offset + self._part_size - self._total_size

    def _open_next_file(self) -> int:
        self.close()
        if not self._total_size:
            return create_file(self._store_path, self._path)
        self._part_offsets.append(self._total_size)
        return create_file(self._store_path, _get_part_path(self._path, self._total_size))

    def _remove_oldest_parts(self) -> None:
        offsets = self._part_offsets
        while offsets and self._part_size + self._total_size - offsets[0] > self._max_size:
            os.unlink(_get_part_path(self._path, offsets.pop(0)))


def read_log(
    store_path: StrPath, name: str, offset: int = 0, limit: int = 2**20
) -> tuple[bytes, int]:
    """Return up to `limit` bytes from `offset` in the full output, and the next offset.

    A marker line replaces dropped output. It is never split, so the result may exceed `limit`.
    """
    path = _resolve_log_path(store_path, name)
    data = b""
    with _translate_log_errors(path, "read"):
        while len(data) < limit:
            chunk, offset = _read_chunk(path, offset, limit - len(data))
            if not chunk:
                break
            data += chunk
    return data, offset


def read_log_end(store_path: StrPath, name: str, byte_count: int) -> bytes:
    """Return about the last `byte_count` bytes of log `name`."""
    path = _resolve_log_path(store_path, name)
    with _translate_log_errors(path, "read"):
        parts = _list_part_offsets(path)
        last_path = _get_part_path(path, parts[-1]) if parts else path
        size = max(parts, default=0) + os.stat(last_path).st_size
    return read_log(store_path, name, max(size - byte_count, 0), byte_count)[0]


def read_log_mtime(store_path: StrPath, name: str) -> float | None:
    """Return the log's last modification time, or None if it is missing or inaccessible."""
    try:
        path = _resolve_log_path(store_path, name)
        parts = _list_part_offsets(path)
        return os.stat(_get_part_path(path, parts[-1]) if parts else path).st_mtime
    except OSError, StoreError:
        return None


def remove_log(store_path: StrPath, name: str) -> None:
    path = _resolve_log_path(store_path, name)
    with _translate_log_errors(path, "removed"), suppress(FileNotFoundError):
        os.unlink(path)
        for offset in _list_part_offsets(path):
            os.unlink(_get_part_path(path, offset))
        os.rmdir(f"{path}.tail")


def _read_chunk(path: str, offset: int, limit: int) -> tuple[bytes, int]:
    parts = _list_part_offsets(path)  # first, because the head is complete once a part exists
    if (not parts or offset < parts[0]) and (data := _read_file(path, offset, limit)):
        return data, offset + len(data)
    while parts:
        if offset < parts[0]:
            return f"\n[pysched: {parts[0] - offset:,} bytes left out]\n".encode(), parts[0]
        start = max(part for part in parts if part <= offset)
        chunk = _read_file(_get_part_path(path, start), offset - start, limit)
        if chunk is not None:
            return chunk, offset + len(chunk)
        # The writer removed this part after it was listed.
        parts = [part for part in _list_part_offsets(path) if part > start]
    return b"", offset


def _read_file(path: str, offset: int, limit: int) -> bytes | None:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
    except FileNotFoundError:
        return None
    try:
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise StoreError(f"the log {path} is not a regular file")
        return os.pread(descriptor, min(limit, _MAX_PART_SIZE), offset)
    finally:
        os.close(descriptor)


def _list_part_offsets(path: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(f"{path}.tail") if name.isdecimal())
    except FileNotFoundError:
        return []


def _get_part_path(path: str, offset: int) -> str:
    return f"{path}.tail/{offset:015}"


def _resolve_log_path(store_path: StrPath, name: str) -> str:
    """Return the path of log `name`, or raise `StoreError` if it is outside the log directory.

    `name` is untrusted: any user with write access to the store can set the `log` column.
    """
    directory = os.path.realpath(get_sidecar_path(store_path, "logs"))
    if "\0" not in name:
        path = os.path.realpath(os.path.join(directory, name))
        if path.startswith(directory + os.sep) and not os.path.islink(f"{path}.tail"):
            return path
    raise StoreError(f"the log {name!r} is outside the log directory {directory}")


@contextmanager
def _translate_log_errors(path: str, verb: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise StoreError(f"the log {path} cannot be {verb}: {error.strerror}") from error


class LogFileReader:
    """Reads the log `name` from its start, in chunks of up to `max_bytes`."""

    def __init__(self, store_path: StrPath, name: str, max_bytes: int = 256 * 1024) -> None:
        self._store_path, self._name, self._max_bytes = store_path, name, max_bytes
        self._offset = 0

    def read_data(self) -> bytes:
        """Return the next chunk, which is empty if there is no more output for now."""
        data, self._offset = read_log(self._store_path, self._name, self._offset, self._max_bytes)
        return data
