"""Commands that run in a child process, where they cannot delay a key or the start of a job."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from pyscheduler.errors import PyschedError
from pyscheduler.system.detached import spawn_detached

_CHECK_INTERVAL_SECONDS = 2
_NICENESS = 5

type MessageLogger = Callable[[str], None]


class BackgroundProcess:
    """`pysched ARGUMENTS --background`. The command must call `exit_with_parent`."""

    def __init__(self, arguments: list[str], log_message: MessageLogger) -> None:
        self.arguments = arguments
        self._process = spawn_detached("pyscheduler", *arguments, "--background")
        with suppress(OSError):  # it has exited already, or its priority is lower
            os.setpriority(os.PRIO_PROCESS, self._process.pid, _NICENESS)
        self._reader = threading.Thread(
            target=_relay_output, args=(self._process, log_message), daemon=True
        )
        self._reader.start()

    @property
    def is_running(self) -> bool:
        return self._reader.is_alive()

    @property
    def exit_status(self) -> int | None:
        return self._process.returncode

    def wait(self, timeout_seconds: float | None = None) -> None:
        self._reader.join(timeout_seconds)

    def close(self) -> None:
        assert self._process.stdin
        self._process.stdin.close()


def _relay_output(process: subprocess.Popen[bytes], log_message: MessageLogger) -> None:
    assert process.stdout
    with process.stdout:
        for line in process.stdout:
            log_message(line.decode(errors="replace").rstrip())
    process.wait()


def exit_with_parent() -> None:
    """Send SIGTERM to the main thread when stdin, a pipe from the parent, is closed."""

    def wait_for_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)

    threading.Thread(target=wait_for_parent, daemon=True).start()


@contextmanager
def keep_running(
    get_arguments: Callable[[], list[str] | None],
    log_message: MessageLogger,
    exit_timeout_seconds: float = 0,
) -> Iterator[None]:
    """Keep a `BackgroundProcess` alive during the block, while `get_arguments` returns any.

    At the end, wait up to `exit_timeout_seconds` for it to exit.
    """
    stop_event = threading.Event()

    def supervise_process() -> None:
        process: BackgroundProcess | None = None
        logged_status: int | None = None
        while True:
            arguments = get_arguments()
            if process and not (process.is_running and process.arguments == arguments):
                if (status := process.exit_status) and status != logged_status:
                    command = f"pysched {process.arguments[0]}"
                    log_message(f"`{command}` exited with status {status}; restarting it")
                    logged_status = status
                process.close()
                process = None
            if arguments and not process:
                try:
                    process = BackgroundProcess(arguments, log_message)
                except PyschedError as error:
                    log_message(f"cannot start `pysched {arguments[0]}`: {error}")
            if stop_event.wait(_CHECK_INTERVAL_SECONDS):
                break
        if process:
            process.close()
            process.wait(exit_timeout_seconds)

    thread = threading.Thread(target=supervise_process, name="process supervisor", daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()
