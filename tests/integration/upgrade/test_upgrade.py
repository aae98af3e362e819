"""Upgrade from release 0.1.0, installed from the git history, while its processes are alive."""

import os
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from tests.support.commands import run_cli_json
from tests.support.integration import REPOSITORY_DIRECTORY, install_python_packages
from tests.support.recording import call_as_user, wait_until

RELEASE_COMMIT = "4c07e0e26f05be0f9676b3c17879ffd7caa7907b"
NEW_PYSCHED = Path(sys.executable).with_name("pysched")


@pytest.fixture(scope="module")
def old_pysched():
    requirement = f"git+{REPOSITORY_DIRECTORY.as_uri()}@{RELEASE_COMMIT}"
    return install_python_packages("release-0.1.0", requirement) / "pysched"


@pytest.fixture(autouse=True)
def store_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scheduler.yaml").write_text("store: runs.db\njobs: {}\n")


def query_store(query):
    with closing(sqlite3.connect("file:runs.db?mode=ro", uri=True)) as connection:
        return connection.execute(query).fetchall()


def record_new_run():
    subprocess.run([NEW_PYSCHED, "exec", "new", "--", "true"], check=True)


def test_old_wrapper_keeps_its_result_across_the_migration(old_pysched):
    subprocess.run([old_pysched, "exec", "first", "--", "true"], check=True)
    command = [old_pysched, "exec", "old", "--", "sh", "-c", "read line; exit 7"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE) as wrapper:
        wait_until(lambda: query_store("SELECT 1 FROM runs WHERE job = 'old'"))
        record_new_run()
        assert query_store("SELECT writer_format FROM runs WHERE job = 'new'") == [(2,)]
        assert query_store("PRAGMA user_version") == [(1,)]
        assert wrapper.communicate(b"\n")[1] == b""
    assert query_store("SELECT state, exit_code FROM runs WHERE job = 'old'") == [("failed", 7)]
    record_new_run()
    assert query_store("PRAGMA user_version") == [(2,)]
    assert query_store("PRAGMA integrity_check") == [("ok",)]


def test_old_daemon_keeps_running_jobs_across_the_migration(old_pysched):
    Path("scheduler.yaml").write_text("store: runs.db\njobs: {old: {command: 'true'}}\n")
    count_query = "SELECT count(*) FROM runs WHERE job = 'old' AND state = 'success'"
    subprocess.run([old_pysched, "exec", "first", "--", "true"], check=True)
    with subprocess.Popen([old_pysched, "daemon"]) as daemon:
        try:
            wait_until(lambda: query_store("SELECT 1 FROM heartbeats"))
            subprocess.run([NEW_PYSCHED, "run", "old"], check=True)
            wait_until(lambda: query_store(count_query) == [(1,)])
            assert query_store("SELECT writer_format FROM runs WHERE job = 'old'") == [(None,)]
            assert query_store("PRAGMA user_version") == [(1,)]
        finally:
            daemon.terminate()
    wait_until(lambda: not query_store("SELECT 1 FROM runs WHERE finished_at IS NULL"))
    record_new_run()
    assert query_store("PRAGMA user_version") == [(2,)]
    assert query_store("SELECT count(*) FROM runs WHERE state = 'lost'") == [(0,)]


def test_read_only_user_reads_the_same_runs_before_and_after(old_pysched, monkeypatch):
    group_id = 54320
    with tempfile.TemporaryDirectory() as directory:  # other users cannot access `tmp_path`
        os.chown(directory, 0, group_id)
        os.chmod(directory, 0o2750)
        monkeypatch.chdir(directory)
        Path("scheduler.yaml").write_text("store: runs.db\njobs: {}\n")
        for command in ("true", "false"):
            subprocess.run([old_pysched, "exec", "old", "--", command])

        def read_old_runs():
            return run_cli_json("runs", "--job", "old"), run_cli_json("status")["status"]

        expected = repr(read_old_runs())  # also imports the modules, which the user may not read
        assert "success" in expected and "failed" in expected
        assert call_as_user(54321, group_id, read_old_runs) == expected
        assert query_store("SELECT name FROM pragma_table_info('runs')")[-1] == ("stop",)
        record_new_run()
        assert query_store("PRAGMA user_version") == [(2,)]
        assert call_as_user(54321, group_id, read_old_runs) == expected
