"""The transport of the host sources: one `sh` process, local or behind `ssh`, that runs scripts."""

import fcntl
import os
import selectors
import signal
import subprocess
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from pyscheduler.errors import SourceError

IDLE_TIMEOUT_SECONDS = 20
MAX_REPLY_BYTES = 64 * 2**20
_MAX_LINE_BYTES = 16 * 2**20
_MAX_SCRIPT_SECONDS = 3600
_MAX_STDERR_BYTES = 2000
_READ_BYTES = 2**18

# The subshell keeps a script's `exit`, `cd` and variables from the next script, and from stdin.
_FRAME = """\
run_script() {{
{script}
}}
{{ error=$(exec 2>&1 >&3 3>&- </dev/null; run_script); }} 3>&1
printf '{boundary}%s %.{max_stderr_bytes}s{boundary}' "$?" "$error"
"""


class ScriptError(SourceError):
    """A script's exit status is not 0. The shell remains usable."""

    def __init__(self, exit_status: str, stderr: str) -> None:
        super().__init__(summarize_stderr(stderr) or f"exit status {exit_status}")


def summarize_stderr(stderr: str) -> str:
    """Return the last lines of `stderr`, which name the cause, as one line."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip(" \t@")]
    return " ".join(list(dict.fromkeys(lines))[-2:])


class Shell:
    """A running shell that reads scripts from stdin, so that many cost one SSH command.

    Scripts never appear in a process's arguments, and never pass through the login shell.
    """

    def __init__(self, command: Sequence[str], variables: Mapping[str, str] = {}) -> None:
        self._program = command[0]
        self._boundary = os.urandom(16).hex().encode()
        self._input = self._output = self._stderr = b""
        self._has_replied = self._is_busy = False
        try:
            self._process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                bufsize=0,
                env={**os.environ, **variables},
                start_new_session=True,  # no terminal to prompt on, and one group to kill
            )
        except OSError as error:
            raise SourceError(f"cannot start {self._program}: {error.strerror}") from None
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._stdin_fd = self._process.stdin.fileno()
        self._stdout_fd = self._process.stdout.fileno()
        self._stderr_fd = self._process.stderr.fileno()
        # Not in `close`: another thread may still be polling the descriptors.
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            weakref.finalize(self, pipe.close)
        # With a larger pipe, journalctl keeps working while a batch is stored.
        with suppress(OSError, AttributeError):  # Linux only, and limited for each user
            fcntl.fcntl(self._stdout_fd, fcntl.F_SETPIPE_SZ, 2**20)
        self._selector = selectors.PollSelector()
        for descriptor in (self._stdout_fd, self._stderr_fd):
            self._selector.register(descriptor, selectors.EVENT_READ)
        for descriptor in (self._stdin_fd, self._stderr_fd):
            os.set_blocking(descriptor, False)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    @property
    def is_usable(self) -> bool:
        """Whether the process is alive, and the previous script's output has been read."""
        return not self._is_busy and self.is_alive

    def run_script(self, script: str, timeout_seconds: float | None = None) -> bytes:
        """Return the stdout of `script`. Raises `ScriptError` if its exit status is not 0."""
        reply = bytearray()
        for chunk in self.iter_output(script, timeout_seconds):
            reply += chunk
            if len(reply) > MAX_REPLY_BYTES:
                raise SourceError(f"the host's reply exceeds {MAX_REPLY_BYTES >> 20} MB")
        return bytes(reply)

    def iter_line_blocks(
        self, script: str, timeout_seconds: float | None = None
    ) -> Iterator[bytes]:
        """Yield the stdout of `script` in blocks that end at line ends."""
        partial_line = b""
        for chunk in self.iter_output(script, timeout_seconds):
            block, _, partial_line = (partial_line + chunk).rpartition(b"\n")
            if block:
                yield block
            if len(partial_line) > _MAX_LINE_BYTES:
                raise SourceError(f"a line of the host's reply exceeds {_MAX_LINE_BYTES >> 20} MB")
        if partial_line:
            yield partial_line

    def iter_output(self, script: str, timeout_seconds: float | None = None) -> Iterator[bytes]:
        """Yield the stdout of `script`; exhaust it before the next script.

        `timeout_seconds` is the longest wait for more output.
        """
        timeout_seconds = timeout_seconds or IDLE_TIMEOUT_SECONDS
        deadline = time.monotonic() + _MAX_SCRIPT_SECONDS
        boundary = self._boundary
        frame = _FRAME.format(
            script=script, boundary=boundary.decode(), max_stderr_bytes=_MAX_STDERR_BYTES
        )
        self._is_busy = True
        self._send_frame(frame)
        if not self._has_replied:  # discards what the login scripts print
            self._read_to_boundary(IDLE_TIMEOUT_SECONDS)
            self._has_replied = True
        while (end := self._output.find(boundary)) < 0:
            if time.monotonic() > deadline:
                raise SourceError(f"the host's reply exceeds {_MAX_SCRIPT_SECONDS} s")
            chunk, self._output = self._output[: -len(boundary)], self._output[-len(boundary) :]
            if chunk:
                yield chunk
            self._receive_output(timeout_seconds)
        chunk, self._output = self._output[:end], self._output[end + len(boundary) :]
        status, _, stderr = self._read_to_boundary(timeout_seconds).partition(b" ")
        self._is_busy = False
        if chunk:
            yield chunk
        if status != b"0":
            raise ScriptError(status.decode(errors="replace"), stderr.decode(errors="replace"))

    def close(self) -> None:
        """Stop the shell, from any thread. A script in progress raises `SourceError`."""
        if self.is_alive:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()

    def _send_frame(self, frame: str) -> None:
        greeting = "" if self._has_replied else f"printf %s {self._boundary.decode()}\n"
        self._input = (greeting + frame).encode(errors="surrogateescape")
        self._selector.register(self._stdin_fd, selectors.EVENT_WRITE)

    def _read_to_boundary(self, timeout_seconds: float) -> bytes:
        while self._boundary not in self._output:
            if len(self._output) > _READ_BYTES:
                raise SourceError("the host prints text without end; check its login scripts")
            self._receive_output(timeout_seconds)
        text, _, self._output = self._output.partition(self._boundary)
        return text

    def _receive_output(self, timeout_seconds: float) -> None:
        """Send pending input until there is more output."""
        deadline = time.monotonic() + timeout_seconds
        while True:
            ready = {key.fd for key, _ in self._selector.select(deadline - time.monotonic())}
            if self._stderr_fd in ready:
                self._read_stderr()
            if self._stdin_fd in ready:
                self._write_input()
            if self._stdout_fd in ready:
                if not (chunk := os.read(self._stdout_fd, _READ_BYTES)):
                    raise self._build_exit_error()
                self._output += chunk
                return
            if time.monotonic() >= deadline:
                raise SourceError(f"timed out: the host sent nothing for {timeout_seconds:g} s")

    def _write_input(self) -> None:
        try:
            self._input = self._input[os.write(self._stdin_fd, self._input) :]
        except BrokenPipeError:  # the end of stdout follows
            self._input = b""
        if not self._input:
            self._selector.unregister(self._stdin_fd)

    def _read_stderr(self) -> None:
        with suppress(BlockingIOError, KeyError):
            if chunk := os.read(self._stderr_fd, _READ_BYTES):
                self._stderr = (self._stderr + chunk)[-_MAX_STDERR_BYTES:]
            else:
                self._selector.unregister(self._stderr_fd)

    def _build_exit_error(self) -> SourceError:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(2)
        self._read_stderr()
        # A forced command or `nologin` explains itself on stdout.
        message = self._stderr if self._has_replied else self._stderr + self._output[-200:]
        fallback = f"{self._program} exited with status {self._process.returncode}"
        return SourceError(summarize_stderr(message.decode(errors="replace")) or fallback)
