"""The options of `pysched exec` that keep a wrapped job's behaviour and result."""

import os
import signal
import subprocess
import sys

import pytest

from tests.support.commands import run_cli
from tests.support.recording import PYSCHED, read_rows, wait_until


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("status", "state"), [(24, "success"), (23, "failed")])
def test_success_exit_codes_option_keeps_exit_status(status, state):
    options = ["--store", "runs.db", "--success-exit-codes", "24,75"]
    result = subprocess.run([*PYSCHED, "exec", *options, "job", "--", "sh", "-c", f"exit {status}"])
    assert result.returncode == status
    assert read_rows("runs.db", "state, exit_code") == [(state, status)]


def test_invalid_success_exit_codes_are_a_usage_error():
    result = run_cli("exec", "--success-exit-codes", "256", "job", "--", "true")
    assert result.exit_code == 2
    assert "'256'" in result.stderr


@pytest.mark.parametrize(
    "arguments", [("exec", "job", "--", "sh", "-c", "exit 24"), ("tick", "--every", "1m")]
)
def test_success_exit_codes_key_applies_to_exec_and_runners(arguments, tmp_path):
    (tmp_path / "scheduler.yaml").write_text(
        "store: runs.db\njobs:\n"
        "  job: {command: exit 24, schedule: {every: 1m}, success_exit_codes: [24]}\n"
    )
    subprocess.run([*PYSCHED, *arguments])
    assert read_rows("runs.db", "state, exit_code") == [("success", 24)]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux allows a new process title")
def test_wrapper_arguments_do_not_name_the_command():
    script = "cat /proc/$PPID/cmdline"
    command = [*PYSCHED, "exec", "--store", "runs.db", "export", "--", "sh", "-c", script]
    assert subprocess.check_output(command).rstrip(b"\0") == b"pysched exec"


@pytest.mark.skipif(sys.platform != "linux", reason="systemd runs only on Linux")
def test_cgroup_signals_from_parent_are_not_forwarded():
    script = "trap 'echo TERM' TERM; trap 'echo ABRT; exit' ABRT; echo; while :; do sleep .01; done"
    options = ["--store", "runs.db", "--cgroup-signals"]
    command = [*PYSCHED, "exec", *options, "job", "--", "sh", "-c", script]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as wrapper:
        wrapper.stdout.readline()
        os.kill(wrapper.pid, signal.SIGTERM)
        wait_until(lambda: not has_pending_signal(wrapper.pid))
        os.kill(wrapper.pid, signal.SIGABRT)
        assert wrapper.stdout.read() == b"ABRT\n"


def has_pending_signal(pid):
    with open(f"/proc/{pid}/status") as file:
        return any(line.startswith("ShdPnd:") and int(line.split()[1], 16) for line in file)
