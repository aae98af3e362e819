"""A supervised command: its process group, its log and its result."""

import errno
import fcntl
import os
import shutil
import signal
import time
from contextlib import suppress
from math import inf
from resource import struct_rusage

from pyscheduler.errors import StoreError
from pyscheduler.runner.run_results import (
    EXIT_CANNOT_EXECUTE,
    EXIT_NOT_FOUND,
    add_resource_usage,
    build_finish_record,
    build_start_record,
)
from pyscheduler.runner.supervisor.protocol import KILL_GRACE_SECONDS, LaunchSpec, ProcessState
from pyscheduler.store.liveness_locks import LivenessLock, acquire_liveness_lock
from pyscheduler.store.logs import LogWriter
from pyscheduler.store.tables.run_records import RunRecord
from pyscheduler.system.processes import get_hostname, has_own_proc, list_group_pids

_READ_SIZE = 2**20
_MIN_LOCK_FD = 10  # shell scripts redirect descriptors up to 9
_GROUP_POLL_INTERVAL_SECONDS = 0.05  # other group members exit without a SIGCHLD


class SupervisedProcess:
    def __init__(self, launch_spec: LaunchSpec, store: str, clock_skew: float) -> None:
        """`clock_skew` is the runner's clock minus this process's clock, in seconds."""
        self.launch_spec, self._clock_skew = launch_spec, clock_skew
        self._log: LogWriter | None = LogWriter(
            store, launch_spec["log"], launch_spec.get("max_log_size")
        )
        self._store = store
        self._command_lock: LivenessLock | None = None
        self._monotonic_start = 0.0
        self._termination: tuple[str, str] | None = None  # (state, reason) once terminated
        self._error_message: str | None = None
        self._kill_at = inf
        self.exit_status: int | None = None
        self.usage: struct_rusage | None = None
        self.pid = self.read_fd = -1
        self.deadline = inf  # monotonic time at which `poll_process` next has work

    def start_command(self, environment: dict[bytes, bytes]) -> None:
        """Spawn the command. If that fails, `exit_status` is set immediately."""
        launch_spec, write_fd, self._monotonic_start = self.launch_spec, -1, time.monotonic()
        lock_fd = -1
        try:
            self.read_fd, write_fd = os.pipe()
            # Without /proc, only a lock shows that a command has outlived its supervisor.
            if not has_own_proc():
                self._command_lock = acquire_liveness_lock(self._store, launch_spec["token"])
            if self._command_lock:
                lock_fd = fcntl.fcntl(self._command_lock.descriptor, fcntl.F_DUPFD, _MIN_LOCK_FD)
            job_environment = {
                os.fsencode(name): os.fsencode(text) for name, text in launch_spec["env"].items()
            }
            self.pid = _spawn_command(
                launch_spec["command"], launch_spec["cwd"], environment | job_environment, write_fd
            )
        except (OSError, ValueError) as error:
            self._record_start_failure(error)
        else:
            self._monotonic_start = time.monotonic()
            self.deadline = self._monotonic_start + (launch_spec["timeout"] or inf)
        finally:
            for fd in (write_fd, lock_fd):
                if fd >= 0:
                    os.close(fd)

    def export_state(self) -> ProcessState:
        """Return the state that another process needs, besides the pipe, to supervise this one."""
        return self.launch_spec, self._clock_skew, self.pid, self._monotonic_start, self.deadline

    @classmethod
    def from_state(cls, process_state: ProcessState, store: str) -> SupervisedProcess:
        launch_spec, clock_skew, pid, monotonic_start, deadline = process_state
        self = cls(launch_spec, store, clock_skew)
        self.pid, self._monotonic_start, self.deadline = pid, monotonic_start, deadline
        return self

    def resume_log(self) -> None:
        try:
            if self._log:
                self._log.resume_existing_log()
        except StoreError as error:
            self._disable_log(error)

    def read_output(self) -> bool:
        """Copy the available output to the log. Return False at end of file."""
        try:
            data = os.read(self.read_fd, _READ_SIZE)
        except BlockingIOError:
            return True
        self._write_log(data)
        return bool(data)

    def close(self) -> None:
        if self.read_fd >= 0:
            os.close(self.read_fd)
            self.read_fd = -1
        self._close_log()

    def terminate_group(self, state: str, reason: str) -> None:
        if self._termination is None and self.exit_status is None:
            self._termination = state, reason
            self._signal_group(signal.SIGTERM, signal.SIGCONT)
            self.deadline = self._kill_at = time.monotonic() + KILL_GRACE_SECONDS

    def poll_process(self) -> bool:
        """Enforce the timeout and the kill deadline, and return whether the run has finished.

        A terminated run has finished only when its whole process group has exited.
        """
        now = time.monotonic()
        if self.exit_status is None and self._termination is None and now >= self.deadline:
            from pyscheduler.schedule.timeutils.durations import format_duration

            timeout_text = format_duration(self.launch_spec["timeout"] or 0)
            self.terminate_group("timeout", f"timed out after {timeout_text}")
        if now >= self._kill_at:
            self._signal_group(signal.SIGKILL)
            self.deadline = self._kill_at = inf
        if self.exit_status is not None and self._kill_at < inf and list_group_pids(self.pid):
            self.deadline = now + _GROUP_POLL_INTERVAL_SECONDS
            return False
        if self.exit_status is not None:
            self._remove_command_lock()
        return self.exit_status is not None

    def _remove_command_lock(self) -> None:
        lock, self._command_lock = self._command_lock, None
        if lock:
            lock.remove_file()

    def build_result_record(self) -> RunRecord:
        launch_spec = self.launch_spec
        assert self.exit_status is not None
        start_record = build_start_record(
            token=launch_spec["token"],
            job=launch_spec["job"],
            started_at=launch_spec["started_at"],
            source=launch_spec["source"],
            host=get_hostname(),
            processes="",
            log=launch_spec["log"],
        )
        # Monotonic time handles a backward clock jump; wall-clock time handles a system suspend.
        monotonic_finish = launch_spec["started_at"] + time.monotonic() - self._monotonic_start
        finished_at = max(time.time() + self._clock_skew, monotonic_finish)
        record = build_finish_record(
            start_record,
            finished_at,
            self.exit_status,
            self._error_message,
            () if self._error_message else launch_spec.get("success_exit_codes", ()),
        )
        record["finished_at"] = finished_at  # rounding up could pass a follower's start time
        if self.usage:
            add_resource_usage(record, self.usage)
        if self._termination:
            record["state"], record["reason"] = self._termination
        return record

    def _record_start_failure(self, error: OSError | ValueError) -> None:
        self._remove_command_lock()
        self.exit_status = (
            EXIT_NOT_FOUND if isinstance(error, FileNotFoundError) else EXIT_CANNOT_EXECUTE
        )
        # The reason is shown more widely than the log, and the executable's name may be a whole
        # command line, with secrets.
        if isinstance(error, OSError):
            is_directory_error = error.filename == self.launch_spec["cwd"]
            subject = "the working directory" if is_directory_error else "the executable"
            self._error_message = f"could not start: {subject}: {error.strerror}"
            details = f"{error.filename or subject}: {error.strerror}"
        else:
            self._error_message = "could not start: an argument or a variable is invalid"
            details = str(error)
        self._write_log(f"pysched: could not start: {details}\n".encode(errors="replace"))

    def _write_log(self, data: bytes) -> None:
        try:
            if self._log:
                self._log.write(data)
        except StoreError as error:
            self._disable_log(error)

    def _disable_log(self, error: StoreError) -> None:
        """Close the log after `error`. The command continues, and its output is still drained."""
        self._error_message = self._error_message or str(error)
        self._close_log()

    def _close_log(self) -> None:
        log, self._log = self._log, None
        if log:
            with suppress(StoreError):
                log.close()

    def _signal_group(self, *signal_numbers: int) -> None:
        for signal_number in signal_numbers:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal_number)


def _spawn_command(
    command: list[str], directory: str, environment: dict[bytes, bytes], output_fd: int
) -> int:
    """Spawn `command` in a new process group, in half the time that `subprocess` takes."""
    os.chdir(directory)  # posix_spawn has no cwd parameter
    try:
        return os.posix_spawn(
            _resolve_executable(command[0], environment),
            command,
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, output_fd, stream) for stream in (1, 2)],
            setpgroup=0,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # Python ignores them
        )
    finally:
        os.chdir("/")


def _resolve_executable(name: str, environment: dict[bytes, bytes]) -> str:
    """Find `name` on the PATH of `environment`; posix_spawnp would search this process's PATH."""
    search_path = os.fsdecode(environment.get(b"PATH", os.defpath))
    if executable := name if "/" in name else shutil.which(name, path=search_path):
        return executable
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), name)
