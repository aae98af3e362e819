"""After any store error, the command still runs and at most one line goes to stderr."""

import os
import signal
import subprocess
from subprocess import PIPE

from pyscheduler.store.logs import read_log_mtime
from pyscheduler.store.spool import is_spooled, list_spool_files
from pyscheduler.system.processes import have_processes_exited
from tests.support.recording import (
    PYSCHED,
    build_exec_command,
    lock_store,
    read_full_log,
    read_rows,
    run_wrapped_script,
    wait_until,
)


def test_100_concurrent_runs_on_new_store_are_all_recorded(tmp_path):
    store = tmp_path / "new" / "runs.db"
    script = 'for n in $(seq 100); do "$@" $n & done; wait'
    result = subprocess.run(
        ["sh", "-c", script, "sh", *build_exec_command(store, "echo")], capture_output=True
    )
    assert result.stderr == b""
    runs = read_rows(store)
    assert [run["state"] for run in runs] == ["success"] * 100
    assert sorted(int(read_full_log(store, run["log"])) for run in runs) == list(range(1, 101))


def test_corrupt_store_is_not_modified(tmp_path):
    store = tmp_path / "runs.db"
    store.write_bytes(b"not a database" * 500)
    result = run_wrapped_script(store, "echo ran; exit 7")
    assert (result.returncode, result.stdout) == (7, b"ran\n")
    [line] = result.stderr.decode().splitlines()
    assert "not recorded" in line and "corrupt" in line
    assert store.read_bytes() == b"not a database" * 500
    assert not list(tmp_path.rglob("*.log"))


def test_command_runs_when_store_cannot_be_created(tmp_path):
    (tmp_path / "file").touch()
    result = run_wrapped_script(tmp_path / "file" / "runs.db", "echo ran")
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (0, b"ran\n", 1)


def test_run_is_recorded_when_log_is_unwritable(tmp_path):
    (tmp_path / "runs.db-logs").touch()
    result = run_wrapped_script(tmp_path / "runs.db", "echo ran")
    assert (result.stdout, result.stderr.count(b"\n")) == (b"ran\n", 1)
    assert read_rows(tmp_path / "runs.db", "state") == [("success",)]


def test_store_path_is_read_from_invalid_config(tmp_path):
    (tmp_path / "scheduler.yaml").write_text("store: here.db\njobs: [unclosed\n")
    output = subprocess.check_output([*PYSCHED, "exec", "j", "--", "echo", "ran"], cwd=tmp_path)
    assert output == b"ran\n"
    assert read_rows(tmp_path / "here.db", "job, state") == [("j", "success")]


def test_spooled_run_is_flushed_after_unlock(tmp_path):
    store = tmp_path / "runs.db"
    with lock_store(store):
        result = run_wrapped_script(store, "echo ran; exit 5")
        assert (result.returncode, result.stdout) == (5, b"ran\n")
        [line] = result.stderr.decode().splitlines()
        assert "locked" in line
        assert read_rows(store) == []
    [run] = wait_until(lambda: read_rows(store))
    assert (run["exit_code"], read_full_log(store, run["log"])) == (5, b"ran\n")
    wait_until(lambda: not list_spool_files(store))


def test_spooled_result_updates_start_record(tmp_path):
    store = tmp_path / "runs.db"
    with subprocess.Popen(build_exec_command(store, "cat"), stdin=PIPE, stderr=PIPE) as process:
        [run] = wait_until(lambda: read_rows(store))
        with lock_store(store):
            process.communicate()
            assert have_processes_exited(run["host"], run["processes"])
            assert is_spooled(store, run["token"])
    wait_until(lambda: read_rows(store, "id, state") == [(run["id"], "success")])


def test_next_run_marks_only_exited_run_as_lost(tmp_path):
    store = tmp_path / "runs.db"
    command = build_exec_command(store, "sh", "-c", "echo alive; exec cat")
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as process:
        [run] = wait_until(lambda: read_rows(store))
        wait_until(lambda: read_log_mtime(store, run["log"]))
        os.kill(process.pid, signal.SIGKILL)
        process.wait()
        run_wrapped_script(store, "true")
        assert read_rows(store, "state") == [("running",), ("success",)]
    wait_until(lambda: have_processes_exited(run["host"], run["processes"]))
    last_write_time = max(round(read_log_mtime(store, run["log"]), 3), run["started_at"])
    run_wrapped_script(store, "true")
    assert read_rows(store, "state, finished_at")[0] == ("lost", last_write_time)
