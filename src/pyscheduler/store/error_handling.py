"""Store validation, and translation of SQLite and OS errors into actionable messages."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager

from pyscheduler.errors import StoreError, StoreLocked
from pyscheduler.store.format_1 import APPLICATION_ID
from pyscheduler.store.schema import FORMAT_VERSION

# One statement, so that a store that is being created is read atomically.
_SELECT_FORMAT = """
    SELECT application_id, user_version, EXISTS (SELECT 1 FROM sqlite_schema)
    FROM pragma_application_id, pragma_user_version
"""
_LOCK_ERROR_CODES = (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_PROTOCOL)
_ERROR_DESCRIPTIONS = {
    sqlite3.SQLITE_NOTADB: "is corrupt, or is not a store; restore it or move it elsewhere",
    sqlite3.SQLITE_CORRUPT: "is corrupt; restore it or move it elsewhere",
    sqlite3.SQLITE_FULL: "cannot grow: the disk is full",
    sqlite3.SQLITE_READONLY: "is read-only for this user",
    sqlite3.SQLITE_CANTOPEN: (
        "cannot be opened; check that it is a file, and the permissions on it, "
        "its directory and its -wal and -shm files"
    ),
}


def check_format(connection: sqlite3.Connection, path: str | os.PathLike[str]) -> bool:
    """Return whether the schema exists. Raises `StoreError` for a foreign or newer database."""
    application_id, version, has_tables = connection.execute(_SELECT_FORMAT).fetchone()
    if not (application_id or version or has_tables):
        return False
    if application_id != APPLICATION_ID:
        raise StoreError(f"{path} is another application's database, not a pysched store")
    if version > FORMAT_VERSION:
        raise StoreError(
            f"the store {path} is from a newer release (format {version}; this release "
            f"supports format {FORMAT_VERSION}); upgrade pysched"
        )
    return True


def check_integrity(connection: sqlite3.Connection, path: str | os.PathLike[str]) -> None:
    """Raise `StoreError` if the store is corrupt. May read the whole file: call after an error."""
    if connection.execute("PRAGMA integrity_check(1)").fetchall() != [("ok",)]:
        raise StoreError(f"the store {path} {_ERROR_DESCRIPTIONS[sqlite3.SQLITE_CORRUPT]}")


def is_lock_error(error: sqlite3.Error) -> bool:
    return _get_primary_error_code(error) in _LOCK_ERROR_CODES


def build_locked_error(path: str | os.PathLike[str]) -> StoreLocked:
    return StoreLocked(f"the store {path} is locked by another process")


@contextmanager
def translate_store_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Re-raise SQLite and OS errors as `StoreLocked` or `StoreError`."""
    try:
        yield
    except sqlite3.Error as error:
        if is_lock_error(error):
            raise build_locked_error(path) from error
        error_code = _get_primary_error_code(error)
        description = _ERROR_DESCRIPTIONS.get(error_code, f"cannot be used: {error}")
        raise StoreError(f"the store {path} {description}") from error
    except UnicodeDecodeError as error:  # SQLite's message quoted bytes of a corrupt schema
        description = _ERROR_DESCRIPTIONS[sqlite3.SQLITE_CORRUPT]
        raise StoreError(f"the store {path} {description}") from error
    except MemoryError as error:  # SQLite also reports a corrupt length field this way
        raise StoreError(f"the store {path} is corrupt, or the process is out of memory") from error
    except OSError as error:
        filename_prefix = "" if error.filename in (None, os.fspath(path)) else f"{error.filename}: "
        raise StoreError(
            f"the store {path} cannot be used: {filename_prefix}{error.strerror or error}"
        ) from error


def _get_primary_error_code(error: sqlite3.Error) -> int:
    # Errors raised by Python's sqlite3 module itself have no error code.
    return getattr(error, "sqlite_errorcode", 0) & 0xFF
