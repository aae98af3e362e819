import os
import pty
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from tests.support.recording import build_exec_command, read_rows, run_wrapped_script, wait_until

# Prints each signal's name until SIGTERM. sigwait takes one at a time, so none are coalesced.
SIGNAL_LISTENER_SCRIPT = """
import os, signal, sys
handled_signals = {signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, handled_signals)
if "own-group" in sys.argv:
    os.setpgid(0, 0)
print("ready", flush=True)
while (number := signal.sigwait(handled_signals)) != signal.SIGTERM:
    print(signal.Signals(number).name, flush=True)
"""


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def start_on_terminal():
    """Return a function that starts a session leader on a new pty, with fd 0 piped to the test."""
    master, slave = pty.openpty()
    keyboard = os.fdopen(master, "wb", buffering=0)

    def start_process(command):
        output = os.pipe()
        process = subprocess.Popen(
            command, preexec_fn=lambda: (os.login_tty(slave), os.dup2(output[1], 0))
        )
        os.close(slave)
        os.close(output[1])
        return process, keyboard, os.fdopen(output[0])

    yield start_process
    keyboard.close()


@pytest.mark.parametrize(
    ("name", "state"),
    [("TERM", "killed"), ("INT", "killed"), ("KILL", "killed"), ("SEGV", "failed")],
)
def test_wrapper_exits_with_command_signal(store, name, state):
    signal_number = signal.Signals[f"SIG{name}"]
    result = run_wrapped_script(store, f"ulimit -c 0; kill -{name} $$")
    assert (result.returncode, result.stderr) == (-signal_number, b"")
    expected = (state, 128 + signal_number, f"ended by SIG{name}")
    assert read_rows(store, "state, exit_code, reason") == [expected]


def test_wrapper_forwards_signals_to_command(store):
    command = build_exec_command(store, sys.executable, "-c", SIGNAL_LISTENER_SCRIPT)
    with subprocess.Popen(command, stdout=PIPE, text=True, start_new_session=True) as process:
        assert process.stdout.readline() == "ready\n"
        for signal_number in (signal.SIGINT, signal.SIGHUP, signal.SIGUSR1):
            process.send_signal(signal_number)
            assert process.stdout.readline() == f"{signal_number.name}\n"
        process.terminate()
    assert (process.returncode, read_rows(store, "state")) == (0, [("success",)])


@pytest.mark.parametrize("group", ["same-group", "own-group"])
def test_ctrl_c_is_delivered_once(store, start_on_terminal, group):
    if group == "own-group" and sys.platform == "darwin":
        pytest.skip("macOS does not tell who sent a signal")
    # The listener prints to fd 0, because a stopped wrapper forwards no output.
    listener = [
        "sh",
        "-c",
        'exec "$@" >&0',
        "sh",
        sys.executable,
        "-c",
        SIGNAL_LISTENER_SCRIPT,
        group,
    ]
    process, keyboard, output = start_on_terminal(build_exec_command(store, *listener))
    with process, output:
        assert output.readline() == "ready\n"
        # While stopped, the wrapper handles its SIGINT only after the command has handled its own.
        process.send_signal(signal.SIGSTOP)
        os.waitpid(process.pid, os.WUNTRACED)
        keyboard.write(b"\x03")
        received = output.readline() if group == "same-group" else ""
        process.send_signal(signal.SIGCONT)
        received = received or output.readline()
        process.terminate()
        assert received + output.read() == "SIGINT\n"


def test_terminal_hangup_reaches_command_and_is_recorded(store, start_on_terminal):
    process, keyboard, output = start_on_terminal(build_exec_command(store, "sleep", "30"))
    with process, output:
        wait_until(lambda: read_rows(store))
        keyboard.close()
    assert process.returncode == -signal.SIGHUP
    assert read_rows(store, "state") == [("killed",)]
