"""The process that starts a runner's commands, logs their output and records their results.

It has its own session, and exits once its runner and its last command have exited. On Linux its
parent is a standby supervisor, so killing either process loses no result.

It reads JSON lines on stdin: a batch of launch specs, then `"go"` or `"doubt"`. It writes an empty
line to stdout after storing results, and a non-empty line to report an error.
"""

import fcntl
import json
import os
import resource
import selectors
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from math import inf
from queue import SimpleQueue

from pyscheduler.runner.supervisor.process import SupervisedProcess
from pyscheduler.runner.supervisor.result_writer import ResultWriter
from pyscheduler.runner.supervisor.standby import StandbyClient, StandbySupervisor
from pyscheduler.system.descriptors import redirect_to_devnull
from pyscheduler.system.environment import read_original_environment
from pyscheduler.system.processes import add_lock_name, format_process_ids

_RESERVED_FD_COUNT = 64
_NON_FATAL_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)


class Supervisor:
    """The event loop that starts commands, reads their output and reaps them."""

    def __init__(
        self,
        store: str,
        standby_socket: socket.socket,
        lock_name: str | None,
        standby_pid: int | None = None,
    ) -> None:
        self._store, self._standby_client = store, StandbyClient(standby_socket)
        self._lock_name = lock_name
        self._supervisor_pids = [os.getpid(), *filter(None, [standby_pid])]
        self._environment = {
            os.fsencode(name): os.fsencode(value)
            for name, value in read_original_environment().items()
            if not name.startswith("PYSCHED_PARAM_")
        }
        # Commands inherit stdin, so move the runner's pipes to other descriptors.
        self._runner_read_fd, self._runner_write_fd = os.dup(0), os.dup(1)
        redirect_to_devnull(0)
        redirect_to_devnull(1)
        self._wakeup_read_fd, self._wakeup_write_fd = os.pipe()
        for fd in (self._runner_write_fd, self._wakeup_read_fd, self._wakeup_write_fd):
            os.set_blocking(fd, False)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._wakeup_read_fd, selectors.EVENT_READ, self._run_callbacks)
        self._read_buffer = bytearray()
        self._prepared_batch: list[SupervisedProcess] = []
        self._pending_recovery_count = 0
        self._processes_by_pid: dict[int, SupervisedProcess] = {}
        self._callbacks: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._result_writer = ResultWriter(
            store, self._notify_runner, self._on_stop_request, self._standby_client.notify_stored
        )

    def serve_runner(self) -> None:
        self._selector.register(
            self._runner_read_fd, selectors.EVENT_READ, self._read_runner_messages
        )
        self._run_event_loop()

    def resume_from_standby(self, standby: StandbySupervisor) -> None:
        for record in standby.unstored_results.values():
            self._result_writer.submit_result(record)
        for process in standby.processes_by_token.values():
            process.resume_log()
            self._register_process(process)
        self._run_event_loop()

    def _run_event_loop(self) -> None:
        signal.set_wakeup_fd(self._wakeup_write_fd, warn_on_full_buffer=False)
        self._poll_processes()
        # A pipe stays registered until its last writer, possibly a background child, closes it.
        while (
            self._processes_by_pid
            or self._pending_recovery_count
            or len(self._selector.get_map()) > 1
        ):
            deadline = min(
                (process.deadline for process in self._processes_by_pid.values()), default=inf
            )
            timeout_seconds = (
                None if deadline == inf else min(max(deadline - time.monotonic(), 0), 3600)
            )
            for key, _ in self._selector.select(timeout_seconds):
                key.data()
            self._poll_processes()
        self._result_writer.flush_and_stop()

    def _read_runner_messages(self) -> None:
        if not (data := os.read(self._runner_read_fd, 2**20)):
            self._selector.unregister(self._runner_read_fd)
            self._recover_batch()
            return
        *lines, self._read_buffer = (self._read_buffer + data).split(b"\n")
        for message in map(json.loads, lines):
            if message == "go" and self._prepared_batch:
                batch, self._prepared_batch = self._prepared_batch, []
                self._start_batch(batch)
            elif message == "doubt":
                self._recover_batch()
            else:
                launch_specs, clock_skew = message["orders"], message["skew"]
                self._prepared_batch = [
                    SupervisedProcess(launch_spec, self._store, clock_skew)
                    for launch_spec in launch_specs
                ]
                self._reserve_descriptors(len(launch_specs))  # before the start time

    def _recover_batch(self) -> None:
        """Start the prepared runs that are in the store; the runner did not confirm its commit."""
        if not self._prepared_batch:
            return
        batch, self._prepared_batch = self._prepared_batch, []
        self._pending_recovery_count += 1

        def start_claimed(claimed_tokens: set[str]) -> None:
            self._pending_recovery_count -= 1
            self._start_batch(
                [process for process in batch if process.launch_spec["token"] in claimed_tokens]
            )

        tokens = [process.launch_spec["token"] for process in batch]
        self._result_writer.check_claims(
            tokens,
            lambda claimed_tokens: self._post_callback(partial(start_claimed, claimed_tokens)),
        )

    def _start_batch(self, batch: list[SupervisedProcess]) -> None:
        self._reserve_descriptors(len(batch))
        for process in batch:
            process.start_command(self._environment)
        self._standby_client.notify_started(
            [process for process in batch if process.exit_status is None]
        )
        for process in batch:
            if process.exit_status is None:
                self._register_process(process)
            else:
                process.close()
                self._record_result(process)

    def _register_process(self, process: SupervisedProcess) -> None:
        self._processes_by_pid[process.pid] = process
        os.set_blocking(process.read_fd, False)
        self._selector.register(
            process.read_fd, selectors.EVENT_READ, partial(self._read_output, process)
        )
        process_ids = format_process_ids(*self._supervisor_pids, group=process.pid)
        self._result_writer.submit_start(
            process.launch_spec["token"], add_lock_name(process_ids, self._lock_name)
        )

    def _record_result(self, process: SupervisedProcess) -> None:
        self._standby_client.notify_finished(record := process.build_result_record())
        self._result_writer.submit_result(record)

    def _reserve_descriptors(self, process_count: int) -> None:
        """Make descriptors available for `process_count` more commands.

        Commands inherit RLIMIT_NOFILE, so it is raised only when necessary.
        """
        required_fd_count = 2 * (len(self._selector.get_map()) + process_count) + _RESERVED_FD_COUNT
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        if soft_limit != resource.RLIM_INFINITY and required_fd_count > soft_limit:
            is_unlimited = hard_limit == resource.RLIM_INFINITY
            new_limit = required_fd_count if is_unlimited else min(required_fd_count, hard_limit)
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (new_limit, hard_limit))
        # Grow the descriptor table now: on Linux, each doubling stalls a threaded process for
        # about 10 ms.
        with suppress(OSError):
            highest_fd = required_fd_count - 1
            os.close(fcntl.fcntl(self._wakeup_read_fd, fcntl.F_DUPFD_CLOEXEC, highest_fd))

    def _read_output(self, process: SupervisedProcess) -> None:
        if process.read_fd >= 0 and not process.read_output():
            self._selector.unregister(process.read_fd)
            process.close()

    def _poll_processes(self) -> None:
        with suppress(ChildProcessError):
            while (wait_result := os.wait4(-1, os.WNOHANG))[0]:
                if process := self._processes_by_pid.get(wait_result[0]):
                    process.exit_status = os.waitstatus_to_exitcode(wait_result[1])
                    process.usage = wait_result[2]
        finished_processes = [
            process for process in self._processes_by_pid.values() if process.poll_process()
        ]
        for process in finished_processes:
            del self._processes_by_pid[process.pid]
            self._read_output(process)  # log the remaining output before storing the result
            self._record_result(process)

    def _run_callbacks(self) -> None:
        with suppress(BlockingIOError):
            os.read(self._wakeup_read_fd, 2**16)
        while not self._callbacks.empty():
            self._callbacks.get()()

    def _post_callback(self, callback: Callable[[], None]) -> None:
        self._callbacks.put(callback)
        with suppress(BlockingIOError):
            os.write(self._wakeup_write_fd, b"\0")

    def _on_stop_request(self, token: str, reason: str) -> None:
        def terminate_run() -> None:
            for process in self._processes_by_pid.values():
                if process.launch_spec["token"] == token:
                    process.terminate_group("killed", reason)

        self._post_callback(terminate_run)

    def _notify_runner(self, error_message: str) -> None:
        line = " ".join(error_message.split()).encode(errors="replace") + b"\n"
        with suppress(OSError):  # The runner has exited, or its pipe is full.
            os.write(self._runner_write_fd, line)


def run_supervisor(
    store: str, lock_name: str | None = None, lock_descriptor: str | None = None
) -> None:
    """Serve the runner on stdin. On Linux, fork first; the parent becomes the standby."""
    os.chdir("/")
    if lock_descriptor:
        os.set_inheritable(int(lock_descriptor), False)
    # Install handlers, because commands would inherit SIG_IGN. At shutdown SIGTERM reaches the
    # commands too, and the supervisor stays alive to record their results.
    for signal_number in (signal.SIGCHLD, *_NON_FATAL_SIGNALS):
        signal.signal(signal_number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    (parent_socket, child_socket), original_pid = socket.socketpair(), os.getpid()
    if not (child_pid := os.fork() if sys.platform == "linux" else 0):
        parent_socket.close()
        standby_pid = None if original_pid == os.getpid() else original_pid
        Supervisor(store, child_socket, lock_name, standby_pid).serve_runner()
        return
    child_socket.close()
    redirect_to_devnull(0)
    redirect_to_devnull(1)
    if (standby := StandbySupervisor(store, parent_socket)).wait_for_supervisor_exit(child_pid):
        Supervisor(store, parent_socket, lock_name).resume_from_standby(standby)
