"""Guards, locks and random sleeps under `pysched exec`."""

import fcntl
import os
import shutil
import signal
import subprocess

import pytest

from pyscheduler.runner.wrapper.preamble import DECLINED_SIGNAL, STARTED_SIGNAL, InstrumentedCommand
from tests.support.recording import PYSCHED, build_exec_command, read_rows

needs_flock = pytest.mark.skipif(not shutil.which("flock"), reason="flock is not installed")


@pytest.fixture(autouse=True)
def held_lock(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with open("held", "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_recorded_as_skipped(command):
    """Run `command` with and without instrumentation, and check that both behave alike."""
    expected = subprocess.run(command, capture_output=True, check=False)
    received_signals = set()
    handlers = {
        number: signal.signal(number, lambda number, _: received_signals.add(number))
        for number in (DECLINED_SIGNAL, STARTED_SIGNAL)
    }
    try:
        instrumented = InstrumentedCommand(command, excludes_sleep=True)
        actual = subprocess.run(instrumented.arguments, capture_output=True, check=False)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    assert (actual.returncode, actual.stdout, actual.stderr) == (
        expected.returncode,
        expected.stdout,
        expected.stderr,
    )
    return instrumented.find_skip_reason(actual.returncode, received_signals) is not None


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize(
    ("script", "is_skipped"),
    [
        ("test -e absent && ls", True),
        ("[ -e held ] && [ -e absent ] && ls | cat >/dev/null 2>&1", True),
        ("command -v absent >/dev/null && ls", True),
        ("! test -e held && ls", True),
        ("cd / && test -e absent && ls", True),
        ("test -e absent && ls || true", True),
        ("test -e held || { cd / && ls; }", True),
        ("[ -e absent ] || exit 0; ls", True),
        ('[ "$(echo "a && b")" = c ] && ls # comment', True),
        ("if [ -e absent ]; then ls; fi", True),
        ("[ -e held ] && if [ ! -e held ]; then ls; fi", True),
        ("if [ -e held ]; then false; fi", False),
        ("if [ -e absent ]; then ls; else false; fi", False),
        ("test -e held && false", False),
        ("test -e held && ! ls", False),
        ("test -e absent || false", False),
        ("test -e absent || test -e held && ls", False),
        ("test -e absent && ls || ls /", False),
        ("test -e absent && ls; false", False),
        ("[ -e absent ] || exit 3; ls", False),
        ("[ 1 -eq ] && ls", False),
        ("test -e absent", False),
        ("cd absent && ls", False),
        ("test -e held && cd absent && ls", False),
        ("false && test -e absent && ls", False),
        ("test -e absent && 'unclosed", False),
        pytest.param("flock -n held ls", True, marks=needs_flock),
        pytest.param(
            "cd . && nice -n 5 flock -xn held -c 'ls' 2>&1 | cat", True, marks=needs_flock
        ),
        pytest.param("flock -w 0 -E 9 held ls || echo busy", True, marks=needs_flock),
        pytest.param("flock -n free false", False, marks=needs_flock),
        pytest.param("flock -n free -c 'echo \"$0\"; exit 1'", False, marks=needs_flock),
        pytest.param("flock -n absent/lock ls", False, marks=needs_flock),
        pytest.param("cd absent && flock -n held ls", False, marks=needs_flock),
    ],
)
def test_only_false_guard_or_held_lock_is_a_skip(shell, script, is_skipped):
    assert is_recorded_as_skipped([shell, "-c", script]) == is_skipped


@needs_flock
@pytest.mark.parametrize(("lock", "state"), [("held", "skipped"), ("free", "failed")])
def test_lock_without_shell_keeps_exit_status(lock, state):
    result = subprocess.run(build_exec_command("runs.db", "flock", "-n", lock, "false"))
    assert result.returncode == 1
    assert read_rows("runs.db", "state, exit_code") == [(state, 1)]


def test_false_guard_is_stored_with_reason():
    command = build_exec_command("runs.db", "sh", "-c", "test -e absent && ls")
    assert subprocess.run(command).returncode == 1
    assert read_rows("runs.db", "state, reason") == [("skipped", "its guard was false")]


def test_run_starts_after_random_sleep():
    script = "test -e held && sleep 0.3$((RANDOM % 1)) >sleeping && true"
    options = ["--store", "runs.db", "--exclude-sleep"]
    subprocess.run([*PYSCHED, "exec", *options, "job", "--", "sh", "-c", script])
    [(state, started_at)] = read_rows("runs.db", "state, started_at")
    assert state == "success"
    assert started_at >= os.stat("sleeping").st_mtime + 0.29
