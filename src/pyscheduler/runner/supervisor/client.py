"""The runner's end of the pipes to its supervisor."""

import os
import subprocess
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING

import msgspec

from pyscheduler.errors import PyschedError
from pyscheduler.store.files import StrPath
from pyscheduler.store.liveness_locks import acquire_liveness_lock, remove_released_locks
from pyscheduler.system.detached import spawn_detached
from pyscheduler.system.processes import add_lock_name, format_process_ids
from pyscheduler.text import format_count

if TYPE_CHECKING:
    from pyscheduler.runner.supervisor.protocol import LaunchSpec

_MODULE = "pyscheduler.runner.supervisor"


class SupervisorClient:
    """Start the supervisor on first use, and restart it if it exits."""

    def __init__(self, store: StrPath) -> None:
        self._store = os.path.realpath(store)
        self._process: subprocess.Popen[bytes] | None = None
        self._exited_process: subprocess.Popen[bytes] | None = None
        self._process_ids = ""
        self._messages: SimpleQueue[str] = SimpleQueue()

    def get_process_ids(self) -> str:
        if self._process is None or self._process is self._exited_process:
            self.close()
            self._start_supervisor()
        return self._process_ids

    def _start_supervisor(self) -> None:
        """Spawn the supervisor with its liveness lock already held, as runs are claimed at once."""
        remove_released_locks(self._store)
        with ExitStack() as cleanup:
            arguments, descriptors = [self._store], []
            if lock := acquire_liveness_lock(self._store):
                cleanup.callback(os.close, lock.descriptor)
                arguments += [lock.name, str(lock.descriptor)]
                descriptors.append(lock.descriptor)
            self._process = process = spawn_detached(_MODULE, *arguments, pass_fds=descriptors)
        process_ids = format_process_ids(session=process.pid)
        self._process_ids = add_lock_name(process_ids, lock.name if lock else None)
        threading.Thread(target=self._read_messages, args=(process,), daemon=True).start()

    def prepare_batch(self, launch_specs: Sequence[LaunchSpec], now: float) -> None:
        if not self._send_message({"orders": launch_specs, "skew": now - time.time()}):
            runs_text = format_count(len(launch_specs), "run")
            raise PyschedError(f"cannot send {runs_text} to the supervisor: broken pipe")

    def commit_batch(self) -> None:
        self._send_message("go")

    def recover_batch(self) -> None:
        self._send_message("doubt")

    def wait_for_messages(self, timeout_seconds: float) -> list[str]:
        """Wait until a run finishes, `wake` is called or `timeout_seconds` pass.

        Return the error messages received.
        """
        lines = []
        with suppress(Empty):
            lines.append(self._messages.get(timeout=max(timeout_seconds, 0)))
            while True:
                lines.append(self._messages.get_nowait())
        return [line for line in lines if line]

    def wake(self) -> None:
        """Interrupt `wait_for_messages`. Safe on any thread and in a signal handler."""
        self._messages.put("")

    def close(self) -> None:
        """Close the supervisor's stdin. Active commands continue, and their results are stored."""
        process, self._process = self._process, None
        if process and process.stdin:
            with suppress(OSError):
                process.stdin.close()

    def _send_message(self, message: object) -> bool:
        assert self._process and self._process.stdin
        try:
            self._process.stdin.write(msgspec.json.encode(message) + b"\n")
            self._process.stdin.flush()
        except BrokenPipeError:
            self.close()
            return False
        return True

    def _read_messages(self, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        with process.stdout as lines:
            for line in lines:
                self._messages.put(line.decode(errors="replace").strip())
        self._exited_process = process
        if process is self._process:
            self._messages.put("the supervisor exited unexpectedly")
        process.wait()
