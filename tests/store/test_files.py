import os
import shutil
import stat
import subprocess
import tempfile
from functools import partial
from pathlib import Path

import pytest

from pyscheduler.store.logs import LogWriter
from pyscheduler.store.spool import spool_record
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.write_connection import open_for_writing
from tests.support.recording import build_record, call_as_user, read_full_log, read_rows

GROUP_ID = 54320
requires_root = pytest.mark.skipif(os.geteuid() != 0, reason="acts as several users")


@pytest.fixture
def directory():
    """Yield a temporary directory outside `tmp_path`, which other users cannot access."""
    with tempfile.TemporaryDirectory() as name:
        yield Path(name)


@pytest.fixture(params=[0o000, 0o077])
def any_umask(request):
    previous_umask = os.umask(request.param)
    yield
    os.umask(previous_umask)


def write_store_files(store, token):
    with open_for_writing(store) as connection:
        save_record(connection, build_record(token))
    log = LogWriter(store, f"day/{token}.log")
    log.write(b"output")
    log.close()
    spool_record(store, build_record(token))


def read_file_modes(paths):
    return {stat.S_IMODE(path.stat().st_mode) & 0o777 for path in paths}


def test_files_are_private_under_any_umask(tmp_path, any_umask):
    write_store_files(tmp_path / "new" / "runs.db", "a")
    assert read_file_modes(tmp_path.rglob("*")) == {0o600, 0o700}


def test_logs_and_spool_inherit_group_mode_and_exclude_others(tmp_path, any_umask):
    store = tmp_path / "runs.db"
    store.touch()
    store.chmod(0o644)
    write_store_files(store, "a")
    assert read_file_modes(tmp_path.glob("runs.db-[ls][op]*/**")) == {0o640, 0o750}


@requires_root
def test_group_can_write_store_in_setgid_directory(directory, any_umask):
    os.chown(directory, 0, GROUP_ID)
    directory.chmod(0o2770)
    store = directory / "runs.db"
    for uid in (0, 54321, 54322):
        assert call_as_user(uid, GROUP_ID, partial(write_store_files, store, str(uid))) == "None"
    assert len(read_rows(store)) == 3


@requires_root
def test_read_only_group_can_read_runs_and_logs(directory):
    os.chown(directory, 0, GROUP_ID)
    directory.chmod(0o2750)
    write_store_files(store := directory / "runs.db", "a")

    def read_runs_and_log():
        return read_rows(store, "token"), read_full_log(store, "day/a.log")

    assert call_as_user(54321, GROUP_ID, read_runs_and_log) == "([('a',)], b'output')"
    assert "read-only" in call_as_user(54321, GROUP_ID, lambda: write_store_files(store, "b"))
    non_member_result = call_as_user(54321, 54321, lambda: read_full_log(store, "day/a.log"))
    assert non_member_result.startswith("StoreError")


@requires_root
def test_root_writes_keep_store_writable_by_owner(directory):
    os.chown(directory, 54321, GROUP_ID)
    store = directory / "runs.db"
    call_as_user(54321, GROUP_ID, store.touch)
    write_store_files(store, "root")
    assert call_as_user(54321, GROUP_ID, lambda: write_store_files(store, "owner")) == "None"


@requires_root
def test_owner_outside_the_group_shares_its_logs(directory, any_umask):
    os.chown(directory, 54321, GROUP_ID)
    directory.chmod(0o2750)
    store = directory / "new" / "runs.db"
    assert call_as_user(54321, 54321, lambda: write_store_files(store, "a")) == "None"
    assert call_as_user(54322, GROUP_ID, lambda: read_full_log(store, "day/a.log")) == "b'output'"


def test_shared_path_is_never_visible_with_private_permissions(tmp_path, monkeypatch):
    tmp_path.chmod(0o2770)
    store, change_mode, modes = tmp_path / "new" / "runs.db", os.fchmod, set()

    def record_modes(descriptor, mode):
        paths = store.parent, store, Path(f"{store}-logs"), Path(f"{store}-logs/day")
        modes.update(read_file_modes(filter(Path.exists, paths)))
        change_mode(descriptor, mode)

    monkeypatch.setattr(os, "fchmod", record_modes)
    write_store_files(store, "a")
    assert modes == {0o660, 0o770}


@pytest.mark.skipif(not shutil.which("git"), reason="runs git")
def test_created_directories_are_ignored_by_git(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    write_store_files(tmp_path / ".pysched" / "runs.db", "a")
    write_store_files(tmp_path / "runs.db", "a")
    command = ["git", "status", "--porcelain", "--untracked-files=all"]
    untracked = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert "runs.db" in untracked and ".pysched" not in untracked and "logs" not in untracked
