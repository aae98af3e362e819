"""The spool: records saved in `runs.db-spool` while the store is locked, and applied later."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.files import StrPath, create_file, get_sidecar_path, write_all
from pyscheduler.store.schema import ADDED_COLUMNS, FORMAT_VERSION
from pyscheduler.store.tables.run_records import RunRecord, save_record
from pyscheduler.store.write_connection import write_transaction

# Separate files, so that applying a start record cannot remove a finish record written meanwhile.
_START_SUFFIX, _FINISH_SUFFIX = ".start", ".finish"
# A record that release 0.1.0 spooled lacks the added columns.
_FORMAT_1_DEFAULTS = {column: None for table, column, _ in ADDED_COLUMNS if table == "runs"}


def get_spool_directory(store_path: StrPath) -> str:
    return get_sidecar_path(store_path, "spool")


def spool_record(store_path: StrPath, record: RunRecord) -> None:
    import json

    suffix = _START_SUFFIX if record["finished_at"] is None else _FINISH_SUFFIX
    path = os.path.join(get_spool_directory(store_path), record["token"] + suffix)
    with translate_store_errors(store_path):
        descriptor = create_file(store_path, temporary_path := f"{path}.draft")
        try:
            write_all(descriptor, json.dumps({"writer_format": FORMAT_VERSION, **record}).encode())
            os.fsync(descriptor)
            os.rename(temporary_path, path)
        except OSError:
            os.unlink(temporary_path)
            raise
        finally:
            os.close(descriptor)


def is_spooled(store_path: StrPath, token: str | None) -> bool:
    """Return whether the finish record of the run with `token` is in the spool."""
    return os.path.exists(f"{get_spool_directory(store_path)}/{token}{_FINISH_SUFFIX}")


def list_spool_files(store_path: StrPath) -> list[str]:
    """Return the paths of the spooled records."""
    directory = get_spool_directory(store_path)
    try:
        names = os.listdir(directory)
    except OSError:
        return []
    return [
        os.path.join(directory, name)
        for name in names
        if name.endswith((_START_SUFFIX, _FINISH_SUFFIX))
    ]


@contextmanager
def transaction_with_spool_flush(
    connection: sqlite3.Connection, store_path: StrPath
) -> Iterator[None]:
    """Open a write transaction that first applies the spooled records."""
    with write_transaction(connection):
        applied_paths = [
            path for path in list_spool_files(store_path) if _apply_spool_file(connection, path)
        ]
        yield
    for path in applied_paths:
        with suppress(OSError):
            os.unlink(path)


def _apply_spool_file(connection: sqlite3.Connection, path: str) -> bool:
    import json

    try:
        with open(path, "rb") as file:
            save_record(connection, _FORMAT_1_DEFAULTS | json.load(file))
    except OSError:
        return False  # Already applied by another process, or not readable.
    except TypeError, ValueError, sqlite3.IntegrityError, sqlite3.ProgrammingError:
        # A corrupt record must not block later records.
        with suppress(OSError):
            os.rename(path, f"{path}.damaged")
        return False
    return True
