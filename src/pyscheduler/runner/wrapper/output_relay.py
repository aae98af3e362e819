"""Forward a command's output unchanged, and copy it to the log."""

import os
import select
import signal
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress

from pyscheduler.system.descriptors import redirect_to_devnull

# Linux's maximum pipe size, so that one read empties the pipe.
_READ_SIZE = 2**20
# A filter, as in `exec > >(tee x)`, writes after the command exits. The wrapper waits for the
# first period, and a background process logs it for the second.
_DRAIN_TIMEOUT_SECONDS = 0.1
_BACKGROUND_DRAIN_TIMEOUT_SECONDS = 30
_STREAM_NAMES = {1: "stdout", 2: "stderr"}


class OutputRelay:
    """A pipe from the command to `streams`: stdout, stderr, or both if they are the same file."""

    def __init__(self, streams: tuple[int, ...]) -> None:
        self.streams = streams
        self.error_message: str | None = None
        self._target_fd = streams[0]
        self._is_terminal = os.isatty(self._target_fd)
        self._has_target_failed = False
        self.is_open = True
        self._thread: threading.Thread | None = None
        self._read_fd, self.write_fd = os.pipe()
        self._exit_read_fd, self._exit_write_fd = os.pipe()
        self.owned_fds = (self._read_fd, self._exit_read_fd, self._exit_write_fd)

    def start_thread(
        self, write_log: Callable[[bytes], None], drain_seconds: float = _DRAIN_TIMEOUT_SECONDS
    ) -> None:
        """Relay until end of file, or until `drain_seconds` after the command has exited."""
        thread = threading.Thread(
            target=self._run_thread, args=(write_log, drain_seconds), daemon=True
        )
        try:
            thread.start()
        except RuntimeError:  # The thread limit is reached.
            self.delegate_to_cat()
        else:
            self._thread = thread

    def notify_command_exit(self) -> None:
        os.close(self._exit_write_fd)

    def wait_until_drained(self, timeout: float | None = None) -> bool:
        """Wait for up to `timeout` seconds, and return whether all output has been forwarded."""
        if self._thread:
            self._thread.join(timeout)
        return not (self._thread and self._thread.is_alive())

    def _run_thread(self, write_log: Callable[[bytes], None], drain_seconds: float) -> None:
        has_writers = False
        try:
            has_writers = self._copy_output(write_log, drain_seconds)
        except BrokenPipeError:
            pass  # Closing the read end sends the command SIGPIPE, as `| head` expects.
        finally:
            if not has_writers:
                self._close_pipe()
        if self.streams == (1,) and not has_writers:
            redirect_to_devnull(1)

    def _close_pipe(self) -> None:
        self.is_open = False
        os.close(self._read_fd)

    def _copy_output(self, write_log: Callable[[bytes], None], drain_seconds: float) -> bool:
        """Return whether the pipe still has writers."""
        poller = select.poll()
        poller.register(self._read_fd, select.POLLIN)
        poller.register(self._exit_read_fd, select.POLLIN)
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            timeout_ms = None if deadline is None else max(deadline - time.monotonic(), 0) * 1000
            ready_fds = dict(poller.poll(timeout_ms))
            if self._exit_read_fd in ready_fds:
                poller.unregister(self._exit_read_fd)
                deadline = time.monotonic() + drain_seconds
            if self._read_fd in ready_fds:
                if not (data := os.read(self._read_fd, _READ_SIZE)):
                    return False
                try:
                    self._write_to_target(data)
                finally:
                    write_log(data)
        return True

    def _write_to_target(self, data: bytes) -> None:
        remaining = memoryview(data)
        while remaining and not self._has_target_failed:
            try:
                remaining = remaining[os.write(self._target_fd, remaining) :]
            except BlockingIOError:
                select.select([], [self._target_fd], [])
            except BrokenPipeError:
                raise
            except OSError as error:
                # A closed terminal or a full disk would not kill the command, so keep reading.
                self._has_target_failed = True
                if not self._is_terminal:
                    self.error_message = (
                        f"cannot write {_STREAM_NAMES[self._target_fd]}: {error.strerror}"
                    )

    def delegate_to_cat(self) -> None:
        """Pass the pipe to a `cat` process, because closing it would kill the remaining writers."""
        # cat exits with 141 when its reader has closed, and the writer should then get SIGPIPE too.
        script = "cd /; cat || [ $? -gt 128 ] || exec cat >/dev/null"
        with suppress(OSError):
            os.posix_spawn(
                "/bin/sh",
                ["sh", "-c", script],
                {"PATH": os.pathsep.join([os.defpath, os.environ.get("PATH", os.defpath)])},
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, self._read_fd, 0),
                    (os.POSIX_SPAWN_DUP2, self._target_fd, 1),
                    (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
                ],
                setpgroup=0,  # Many Python builds lack posix_spawn's `setsid`.
                setsigmask=(),
                setsigdef=[signal.SIGPIPE],
            )
        self._close_pipe()


def drain_in_background(
    relays: Collection[OutputRelay], write_log: Callable[[bytes], None]
) -> None:
    """Relay and log the output of processes that outlive the command, without delaying the exit."""
    if not (unfinished_relays := [relay for relay in relays if relay.is_open]):
        return
    child_pid = None
    if threading.active_count() == 1:  # A child would inherit a blocked thread's locks.
        with suppress(OSError):
            child_pid = os.fork()
    if child_pid is None:
        for relay in unfinished_relays:
            relay.delegate_to_cat()
    elif not child_pid:
        try:
            _drain_relays(unfinished_relays, write_log)
        finally:
            os._exit(0)


def _drain_relays(relays: Collection[OutputRelay], write_log: Callable[[bytes], None]) -> None:
    os.setpgid(0, 0)
    os.chdir("/")
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for stream in {0, 1, 2}.difference(relay.streams[0] for relay in relays):
        redirect_to_devnull(stream)
    for relay in relays:
        relay.start_thread(write_log, _BACKGROUND_DRAIN_TIMEOUT_SECONDS)
    for relay in relays:
        relay.wait_until_drained()
        if relay.is_open:
            relay.delegate_to_cat()


def open_relays(closed_fds: Collection[int]) -> list[OutputRelay]:
    """Return relays for stdout and stderr, except those in `closed_fds`.

    Streams that go to the same file share one pipe, which is the only way to preserve their order.
    """
    streams = tuple(stream for stream in _STREAM_NAMES if stream not in closed_fds)
    if len(streams) == 2 and os.path.sameopenfile(*streams):
        return [OutputRelay(streams)]
    return [OutputRelay((stream,)) for stream in streams]
