"""The standby supervisor: the supervisor's parent, which adopts its commands if it is killed.

Linux reparents orphans to a subreaper, which can then collect their exit statuses. The standby also
holds a copy of each output pipe, so that no command gets SIGPIPE.
"""

import json
import os
import resource
import select
import signal
import socket
import threading
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from itertools import batched

from pyscheduler.runner.supervisor.process import SupervisedProcess
from pyscheduler.store.tables.run_records import RunRecord

_PR_SET_CHILD_SUBREAPER = 36
_MAX_FDS_PER_MESSAGE = 200  # the kernel's limit (SCM_MAX_FD) is 253


class StandbyClient:
    """The supervisor's end of the socket. Messages are dropped if the standby has exited."""

    def __init__(self, standby_socket: socket.socket) -> None:
        self._socket, self._lock = standby_socket, threading.Lock()

    def notify_started(self, batch: Sequence[SupervisedProcess]) -> None:
        for chunk in batched(batch, _MAX_FDS_PER_MESSAGE, strict=False):
            self._send_messages(
                [["started", process.export_state()] for process in chunk],
                [process.read_fd for process in chunk],
            )

    def notify_finished(self, record: RunRecord) -> None:
        self._send_messages([["ended", record]])

    def notify_stored(self, tokens: Sequence[str]) -> None:
        self._send_messages([["stored", token] for token in tokens])

    def _send_messages(self, messages: Sequence[object], pipe_fds: Sequence[int] = ()) -> None:
        with self._lock, suppress(OSError):
            if pipe_fds:
                socket.send_fds(self._socket, [b" "], pipe_fds)
            text = "".join(f"{json.dumps(message)}\n" for message in messages)
            self._socket.sendall(text.encode())


class StandbySupervisor:
    def __init__(self, store: str, standby_socket: socket.socket) -> None:
        self._store, self._socket = store, standby_socket
        self._read_buffer = b""
        self._received_fds: deque[int] = deque()
        self.processes_by_token: dict[str, SupervisedProcess] = {}
        self.unstored_results: dict[str, RunRecord] = {}

    def wait_for_supervisor_exit(self, supervisor_pid: int) -> bool:
        """Block until `supervisor_pid` exits. Return True if it failed and work may remain."""
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))
        hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
        socket_fd, (wakeup_read_fd, wakeup_write_fd) = self._socket.fileno(), os.pipe()
        os.set_blocking(wakeup_write_fd, False)
        signal.set_wakeup_fd(wakeup_write_fd, warn_on_full_buffer=False)  # for SIGCHLD
        while True:
            # Orphans of commands are reparented here too, and pass `kill -0` until they are reaped.
            orphan_pid = self._find_exited_orphan(supervisor_pid)
            timeout_seconds = 0 if orphan_pid else None
            ready_fds, _, _ = select.select([socket_fd, wakeup_read_fd], [], [], timeout_seconds)
            if wakeup_read_fd in ready_fds:
                os.read(wakeup_read_fd, 2**16)
            if socket_fd in ready_fds:
                if not self._read_messages():
                    break
            elif orphan_pid:
                os.waitpid(orphan_pid, 0)
        if os.waitpid(supervisor_pid, 0)[1] == 0:
            return False
        self.processes_by_token = {
            token: process
            for token, process in self.processes_by_token.items()
            if _is_child_process(process.pid)
        }
        return True

    def _find_exited_orphan(self, supervisor_pid: int) -> int | None:
        """Return the pid of an exited child that is neither the supervisor nor a command.

        The socket can stay open after the supervisor exits, because a command holds a copy of it
        while it is being spawned.
        """
        wait_result = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if not wait_result or wait_result.si_pid == supervisor_pid:
            return None
        command_pids = (process.pid for process in self.processes_by_token.values())
        return None if wait_result.si_pid in command_pids else wait_result.si_pid

    def _read_messages(self) -> bool:
        data, pipe_fds, _, _ = socket.recv_fds(self._socket, 2**20, _MAX_FDS_PER_MESSAGE)
        self._received_fds += pipe_fds
        *lines, self._read_buffer = (self._read_buffer + data).split(b"\n")
        for message in map(json.loads, lines):
            match message:
                case "started", process_state:
                    process = SupervisedProcess.from_state(process_state, self._store)
                    process.read_fd = self._received_fds.popleft()
                    self.processes_by_token[process.launch_spec["token"]] = process
                case "ended", record:
                    self.unstored_results[record["token"]] = record
                    if finished_process := self.processes_by_token.pop(record["token"], None):
                        finished_process.close()
                case "stored", token:
                    self.unstored_results.pop(token, None)
        return bool(data)


def _is_child_process(pid: int) -> bool:
    """Return whether `pid` is an unreaped child.

    It is not if the supervisor reaped it and died before reporting the result.
    """
    try:
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True
