"""Store corruption that SQLite does not report as corruption."""

import re
import struct
import subprocess
import sys
from contextlib import closing

import pytest

from pyscheduler.store.read_connection import open_for_reading, read_transaction
from pyscheduler.store.write_connection import open_for_writing
from tests.support.commands import run_cli, write_project
from tests.support.nightly_chain import build_run_row, parse_local_time

_OUT_OF_MEMORY_SCRIPT = """
import pathlib
from pyscheduler.errors import StoreError
from pyscheduler.store.read_connection import open_empty_store, read_transaction
try:
    with read_transaction(reader := open_empty_store(pathlib.Path("runs.db"))):
        reader.execute("PRAGMA hard_heap_limit = 5000000")
        reader.execute("SELECT randomblob(50000000)")
except StoreError as error:
    print(error)
"""


def test_sqlite_out_of_memory_raises_store_error():
    # Use a subprocess, because the heap limit cannot be raised again.
    output = subprocess.check_output([sys.executable, "-c", _OUT_OF_MEMORY_SCRIPT], text=True)
    assert output == "the store runs.db is corrupt, or the process is out of memory\n"


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = build_run_row("a", "01:00", "01:05", "failed", 3)
    return write_project("jobs:\n  a: {external: true}\n", run).store_path


def test_corrupt_timestamp_is_reported_as_store_corruption(store):
    with open_for_writing(store) as connection:  # a fraction is stored as a double
        connection.execute("UPDATE runs SET started_at = started_at + 0.5")
    valid_bytes = struct.pack(">d", parse_local_time("01:00") + 0.5)
    corrupt_bytes = struct.pack(">d", -1e200)
    original_bytes, outcomes = store.read_bytes(), set()
    # One copy per table and index.
    for match in re.finditer(re.escape(valid_bytes), original_bytes):
        store.write_bytes(
            original_bytes[: match.start()] + corrupt_bytes + original_bytes[match.end() :]
        )
        result = run_cli("status")
        outcomes.add((result.exit_code, "is corrupt" in result.output))
    assert outcomes == {(2, False), (3, True)}


def test_unrelated_exception_propagates_from_valid_store(store):
    with (
        closing(open_for_reading(store)) as reader,
        pytest.raises(KeyError),
        read_transaction(reader),
    ):
        {}.popitem()
