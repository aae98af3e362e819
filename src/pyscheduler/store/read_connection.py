"""Read-only connections to the store. They never modify it or create sidecar files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

from pyscheduler.errors import PyschedError
from pyscheduler.store.error_handling import check_format, check_integrity, translate_store_errors
from pyscheduler.store.files import get_sidecar_path
from pyscheduler.store.format_1_overlay import OverlayConnection
from pyscheduler.store.migration import create_schema

LOCK_TIMEOUT_SECONDS = 2.0


class ReadConnection(OverlayConnection):
    """A connection to a store, or to an empty in-memory store if it does not exist yet."""

    path: Path
    exists = False


def open_for_reading(
    path: Path, lock_timeout_seconds: float = LOCK_TIMEOUT_SECONDS
) -> ReadConnection:
    with translate_store_errors(path):
        try:
            os.stat(path)
        except FileNotFoundError:
            return open_empty_store(path)
        # Writers keep the -wal file. If it is missing, the main file is complete, and a normal open
        # would create it or fail for a user without write permission.
        has_wal = os.path.exists(get_sidecar_path(path, "wal"))
        # `Path.as_uri` is avoided: its imports would add 10% to every command's startup time.
        uri = f"file://{quote(bytes(path.absolute()))}?mode=ro{'' if has_wal else '&immutable=1'}"
        reader = ReadConnection(uri, uri=True, timeout=lock_timeout_seconds, isolation_level=None)
        try:
            reader.exists = check_format(reader, path)
            if reader.exists:
                reader.update_overlay()
        finally:
            if not reader.exists:
                reader.close()
    if not reader.exists:
        return open_empty_store(path)
    reader.path = path
    return reader


def open_empty_store(path: Path) -> ReadConnection:
    reader = ReadConnection(":memory:", isolation_level=None)
    reader.path = path
    create_schema(reader)
    return reader


@contextmanager
def read_transaction(reader: ReadConnection) -> Iterator[None]:
    """Run the block in one read transaction, raising SQLite errors as `StoreError`."""
    with translate_store_errors(reader.path):
        if reader.has_overlay:
            reader.update_overlay()
        reader.execute("BEGIN")
        try:
            yield
        except (ArithmeticError, AssertionError, LookupError, TypeError, ValueError) as error:
            # SQLite has no checksums, so a corrupt value only fails in the code that uses it.
            if not isinstance(error, PyschedError):
                check_integrity(reader, reader.path)
            raise
        finally:
            reader.rollback()
