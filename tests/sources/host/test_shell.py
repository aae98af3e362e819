import threading
from contextlib import closing

import pytest

from pyscheduler.errors import SourceError
from pyscheduler.sources.host.shell import ScriptError, Shell


@pytest.fixture
def shell():
    with closing(Shell(["sh", "-c", "echo Welcome; exec sh"])) as started_shell:
        yield started_shell


def test_scripts_are_isolated_from_the_login_and_from_each_other(shell):
    assert shell.run_script("x=1; cat; printf 'a\\0b'; exit") == b"a\0b"
    assert shell.run_script('echo "[$x]"') == b"[]\n"


def test_large_script_and_large_output_do_not_deadlock(shell):
    lines = b"\n".join(shell.iter_line_blocks("echo 0123456789\n" * 20_000)).split(b"\n")
    assert lines == [b"0123456789"] * 20_000


def test_failed_script_gives_its_stderr_and_leaves_the_shell_usable(shell):
    with pytest.raises(ScriptError, match=r"^100% full$"):
        shell.run_script("echo '100% full' >&2; exit 3")
    assert shell.is_usable


def test_silence_and_endless_output_are_errors(shell, monkeypatch):
    monkeypatch.setattr("pyscheduler.sources.host.shell.MAX_REPLY_BYTES", 2**20)
    with closing(Shell(["sh"])) as other_shell, pytest.raises(SourceError, match="exceeds 1 MB"):
        other_shell.run_script("yes")
    with pytest.raises(SourceError, match="timed out"):
        shell.run_script("sleep 60", timeout_seconds=0.05)
    assert not shell.is_usable


def test_close_interrupts_a_script_in_another_thread(shell):
    output = shell.iter_output("yes")
    next(output)
    threading.Thread(target=shell.close).start()
    with pytest.raises(SourceError):
        list(output)


def test_exit_before_the_first_reply_gives_the_cause():
    failing_shell = Shell(["sh", "-c", "echo 'Connection refused' >&2"])
    with closing(failing_shell), pytest.raises(SourceError, match="Connection refused"):
        failing_shell.run_script(":")
