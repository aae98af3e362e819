"""The wrapper is transparent to both the command and the calling process."""

import os
import signal
import subprocess
import sys
from subprocess import PIPE

import pytest

from tests.support.recording import (
    build_exec_command,
    read_full_log,
    read_rows,
    run_wrapped_script,
    wait_until,
)

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc or /dev/full")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "store" / "runs.db"


def run_in_shell(script, command, **options):
    """Run `script` in a shell, with `command` as "$@"."""
    arguments = ["sh", "-c", script, "sh", *command]
    return subprocess.run(arguments, capture_output=True, timeout=30, **options)


def test_streams_and_exit_status_are_forwarded_and_recorded(store, tmp_path):
    result = run_wrapped_script(
        store, "cat; pwd -P >&2; exit 3", input=b"\xff\0in\r\n", cwd=tmp_path
    )
    cwd_line = f"{tmp_path.resolve()}\n".encode()
    assert (result.returncode, result.stdout, result.stderr) == (3, b"\xff\0in\r\n", cwd_line)
    [run] = read_rows(store)
    assert (run["job"], run["state"], run["exit_code"]) == ("job", "failed", 3)
    assert (run["source"], run["run_date"], run["attempt"]) == ("exec", None, None)
    assert read_full_log(store, run["log"]) in (result.stdout + cwd_line, cwd_line + result.stdout)


def test_run_and_output_are_visible_while_running(store):
    with subprocess.Popen(build_exec_command(store, "cat"), stdin=PIPE, stdout=PIPE) as process:
        [run] = wait_until(lambda: read_rows(store))
        assert run["state"] == "running"
        assert not (store.parent / "runs.db-logs").exists()
        os.write(process.stdin.fileno(), b"no newline")
        assert wait_until(lambda: read_full_log(store, run["log"])) == b"no newline"
        process.communicate()
    assert read_rows(store, "id, state") == [(run["id"], "success")]


@linux_only
@pytest.mark.parametrize(
    "configure_signals",
    [
        lambda: None,
        lambda: [signal.signal(n, signal.SIG_IGN) for n in (signal.SIGHUP, signal.SIGINT)],
        lambda: signal.signal(signal.SIGCHLD, signal.SIG_IGN),
        lambda: signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGPROF]),
    ],
)
def test_signal_dispositions_and_mask_are_inherited(store, configure_signals):
    probe = ["grep", "-E", "^Sig(Blk|Ign)", "/proc/self/status"]
    unwrapped_output = subprocess.check_output(probe, preexec_fn=configure_signals)
    assert (
        subprocess.check_output(build_exec_command(store, *probe), preexec_fn=configure_signals)
        == unwrapped_output
    )
    assert read_rows(store, "state") == [("success",)]


@linux_only
def test_minimal_cron_environment_is_unchanged(store):
    environment = {b"PATH": b"/usr/bin:/bin", b"ODD": b"\xff=\n"}
    output = subprocess.check_output(build_exec_command(store, "env"), env=environment)
    assert output == b"PATH=/usr/bin:/bin\nODD=\xff=\n\n"


@pytest.mark.parametrize("redirection", ["", "<&-", ">&-", "2>&-", "<&- >&- 2>&-", "7</dev/null"])
def test_open_descriptors_match_unwrapped_command(store, tmp_path, redirection):
    report = tmp_path / "open"
    probe_script = "for n in 0 1 2 3 4 5 6 7 8 9; do [ -e /dev/fd/$n ] && open=$open$n; done"
    probe = ["sh", "-c", f"{probe_script}; echo $open >>{report}"]
    for command in (probe, build_exec_command(store, *probe)):
        run_in_shell(f'exec "$@" {redirection}', command)
    unwrapped_output, wrapped_output = report.read_text().splitlines()
    assert wrapped_output == unwrapped_output
    assert read_rows(store, "state") == [("success",)]


def test_closing_stdout_sends_eof_immediately(store):
    command = build_exec_command(store, "sh", "-c", "echo last; exec >&-; read _")
    with subprocess.Popen(command, stdin=PIPE, stdout=PIPE) as process:
        assert process.stdout.read() == b"last\n"
        assert process.poll() is None


def test_script_without_shebang_runs(store, tmp_path):
    (tmp_path / "plain").write_text('echo "got $1"')
    (tmp_path / "plain").chmod(0o755)
    environment = os.environ | {"PATH": str(tmp_path)}
    assert (
        subprocess.check_output(build_exec_command(store, "plain", "a b"), env=environment)
        == b"got a b\n"
    )


@pytest.mark.parametrize(
    ("name", "status", "expected_message"),
    [("no-such", 127, "not found"), ("./data", 126, "denied"), ("./store", 126, "denied")],
)
def test_start_failure_uses_shell_exit_status(store, tmp_path, name, status, expected_message):
    (tmp_path / "data").touch()
    store.parent.mkdir()
    result = subprocess.run(build_exec_command(store, name), cwd=tmp_path, capture_output=True)
    assert result.returncode == status
    assert expected_message.encode() in result.stderr
    [run] = read_rows(store)
    assert (run["exit_code"], read_full_log(store, run["log"])) == (status, result.stderr)


def test_streams_sharing_file_stay_in_order(store):
    script = "for n in $(seq 300); do echo o$n; echo e$n >&2; done"
    output = subprocess.check_output(
        build_exec_command(store, "sh", "-c", script), stderr=subprocess.STDOUT
    )
    assert output.decode() == "".join(f"o{n}\ne{n}\n" for n in range(1, 301))


def test_closed_reader_sends_sigpipe_to_command(store):
    result = run_in_shell('"$@" | head -n 1', build_exec_command(store, "yes"))
    assert (result.stdout, result.stderr) == (b"y\n", b"")
    assert read_rows(store, "exit_code, reason") == [(141, "ended by SIGPIPE")]


def test_slow_reader_of_non_blocking_pipe_receives_all_output(store):
    read_fd, write_fd = os.pipe()
    os.set_blocking(write_fd, False)
    with subprocess.Popen(
        build_exec_command(store, "head", "-c", "100000", "/dev/zero"), stdout=write_fd
    ):
        os.close(write_fd)
        wait_until(lambda: read_rows(store))
        with open(read_fd, "rb") as reader:
            assert reader.read() == bytes(100_000)


@linux_only
def test_output_to_full_disk_fails_run(store):
    result = run_in_shell('"$@" >/dev/full', build_exec_command(store, "echo", "backup"))
    assert result.returncode == 1
    assert result.stderr == b"pysched: cannot write stdout: No space left on device\n"
    assert read_rows(store, "state") == [("failed",)]


def test_background_child_keeps_output_and_does_not_block_wrapper(store, tmp_path):
    os.mkfifo(gate := tmp_path / "gate")
    command = build_exec_command(
        store, "sh", "-c", f"(read _ <{gate}; echo late; echo later) & echo early"
    )
    with subprocess.Popen(command, stdout=PIPE) as process:
        assert process.wait(15) == 0
        assert read_rows(store, "state") == [("success",)]
        gate.write_text("go\n")
        assert process.stdout.read() == b"early\nlate\nlater\n"
    assert read_full_log(store, read_rows(store)[0]["log"]) == b"early\nlate\nlater\n"


def test_log_is_capped_by_the_config(store, tmp_path):
    (config_path := tmp_path / "scheduler.yaml").write_text("max_log_size: 10kB\njobs: [invalid")
    run_wrapped_script(store, "seq 10000", env=os.environ | {"PYSCHED_CONFIG": str(config_path)})
    log = read_full_log(store, read_rows(store)[0]["log"])
    assert log.startswith(b"1\n") and log.endswith(b"10000\n") and 8000 < len(log) < 10_050


def test_large_output_is_forwarded_and_logged_in_full(store):
    result = run_wrapped_script(store, "echo first; head -c 30000000 /dev/zero; echo last")
    assert len(result.stdout) == 30_000_011
    log = read_full_log(store, read_rows(store)[0]["log"])
    assert log == result.stdout


@linux_only
def test_command_runs_when_threads_cannot_start(store):
    limits = 'ulimit -s 2000000 && ulimit -v 1000000 || exit 99; exec "$@"'
    result = run_in_shell(limits, build_exec_command(store, "sh", "-c", "echo out; exit 4"))
    if result.returncode == 99:
        pytest.skip("the limits cannot be set")
    assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (4, b"out\n", 1)
