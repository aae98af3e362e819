import os
import re
import tempfile
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyscheduler.errors import StoreError
from pyscheduler.store import logs
from pyscheduler.store.logs import LogWriter, read_log, read_log_mtime, remove_log

TRUNCATION_MARKER = re.compile(rb"\n\[pysched: ([0-9,]+) bytes left out\]\n")
small_log_limits = patch.multiple(logs, DEFAULT_MAX_LOG_SIZE=50)


@small_log_limits
@given(st.lists(st.tuples(st.binary(max_size=70), st.integers(0, 30)), max_size=12))
def test_incremental_read_returns_bytes_in_order_or_dropped_count(steps):
    with tempfile.TemporaryDirectory() as directory:
        store = f"{directory}/runs.db"
        writer, written, received, offset = LogWriter(store, "a.log"), b"", b"", 0
        for data, limit in [*steps, (b"", 1000)]:
            writer.write(data)
            written += data
            chunk, offset = read_log(store, "a.log", offset, limit)
            received += chunk
        writer.close()
        position = 0
        for index, segment in enumerate(TRUNCATION_MARKER.split(received)):
            if index % 2:
                position += int(segment)
            else:
                assert written[position:].startswith(segment)
                position += len(segment)
        assert position == offset == len(written)
        full_log = read_log(store, "a.log")[0]
        assert full_log.startswith(written[:10]) and full_log.endswith(written[-20:])
        assert len(TRUNCATION_MARKER.findall(full_log)) == (len(written) > 50)
        assert len(TRUNCATION_MARKER.sub(b"", full_log)) <= 50


def test_log_file_is_created_on_first_output(tmp_path):
    writer = LogWriter(store := tmp_path / "runs.db", "a.log")
    writer.write(b"")
    writer.close()
    assert (read_log(store, "a.log"), read_log_mtime(store, "a.log")) == ((b"", 0), None)
    assert not list(tmp_path.iterdir())


@small_log_limits
def test_log_mtime_and_removal_include_tail_parts(tmp_path):
    writer = LogWriter(store := tmp_path / "runs.db", "a.log")
    writer.write(b"x" * 100)
    writer.close()
    os.utime(max(tmp_path.glob("*/*.tail/*")), (5, 5))
    assert read_log_mtime(store, "a.log") == 5
    remove_log(store, "a.log")
    assert [path.name for path in tmp_path.glob("*/*")] == [".gitignore"]


@pytest.mark.parametrize("name", ["../secret", "{secret}", "link", "", "a\0b", "pipe", "directory"])
def test_only_regular_files_in_log_directory_are_read(tmp_path, name):
    (secret := tmp_path / "secret").write_text("secret")
    (tmp_path / "runs.db-logs" / "directory").mkdir(parents=True)
    (tmp_path / "runs.db-logs" / "link").symlink_to(secret)
    os.mkfifo(tmp_path / "runs.db-logs" / "pipe")
    with pytest.raises(StoreError):
        read_log(tmp_path / "runs.db", name.format(secret=secret))


@pytest.mark.parametrize("initial_size", [0, 5, 10, 15, 30, 75])
@small_log_limits
def test_resumed_log_equals_uninterrupted_log(tmp_path, initial_size):
    store, first, second = tmp_path / "runs.db", b"a" * initial_size, b"b" * 29
    store.touch()
    for name, data, should_resume in [
        ("one", first + second, 0),
        ("two", first, 0),
        ("two", second, 1),
    ]:
        writer = LogWriter(store, name)
        if should_resume:
            writer.resume_existing_log()
        writer.write(data)
        writer.close()
    assert read_log(store, "one") == read_log(store, "two")
