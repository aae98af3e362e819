"""Pair the log messages of Debian's cron, cronie, busybox crond and anacron into runs."""

import hashlib
import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from pyscheduler.schedule.model.states import RunState

IDENTIFIERS = ("CRON", "cron", "CROND", "crond", "anacron")
ANACRON_USER = "(anacron)"  # the `user` of an anacron job, whose `command` is its identifier

# The bits of Debian's `cron -L`.
_LOGS_ENDS, _LOGS_FAILURES = 2, 4
# A CMD message follows the opening of its PAM session within this time.
_PAIRING_WINDOW_SECONDS = 20
_MAX_OPEN_RUNS_PER_COMMAND = 16
_MAX_COMPARED_LENGTH = 900
_MAX_PID_DISTANCE = 1000  # a larger difference means that the PIDs have wrapped around

_SESSION = re.compile(r"pam_unix\(cron:session\): session (opened|closed) for user ([^\s(]+)")
_COMMAND = re.compile(r"\((\S+)\) (CMD|END|CMDEND) \((?:\[(\d{1,9})\] )?(.*)", re.DOTALL)
_FAILURE = re.compile(r"\(CRON\) error \(grandchild #(\d{1,9}) (failed|terminated)\D+(\d{1,3})")
_BUSYBOX_COMMAND = re.compile(r"USER (\S+) pid +(\d{1,9}) cmd (.*)", re.DOTALL)
_ANACRON_JOB = re.compile(r"Job `(.+?)' (started|terminated)(.*)")
_ANACRON_FAILURE = re.compile(r"(exit status:|signal) (\d{1,3})")
_LOG_LEVEL_OPTION = re.compile(r"(?<![\w-])-[a-zA-Z]*L\s*(\d{1,2})")
_UNPRINTABLE_BYTE = re.compile(rb"[^ -~]")


def find_log_level(options: str) -> int | None:
    """Return the value of `-L` in the `options` of Debian's cron, or None."""
    return int(level[1]) if (level := _LOG_LEVEL_OPTION.search(options)) else None


def is_outcome_logged(log_level: int | None) -> bool:
    return bool((log_level or 0) & _LOGS_FAILURES)


@lru_cache(maxsize=4096)
def compute_command_key(user: str, command: str) -> str:
    """Return a key that a crontab's `command` shares with each cron's logged form of it."""
    text = _UNPRINTABLE_BYTE.sub(_escape_byte, command.encode(errors="surrogateescape"))
    # The crons differ in which backslashes they remove. rsyslog writes a tab as #011.
    text = text.replace(b"\\", b"").replace(b"#011", b"^I")[:_MAX_COMPARED_LENGTH]
    text = re.sub(rb"(?: |\^[IM])+", b" ", text).strip()
    return hashlib.sha256(ascii(user).encode() + text).hexdigest()


def _escape_byte(match: re.Match[bytes]) -> bytes:
    code = match[0][0]
    return b"%03o" % code if code > 127 else b"^%c" % (code ^ 64)


def shorten_command_key(command_key: str) -> str:
    """Return the stored form of `command_key`: too short to recover a password from."""
    return command_key[:6]


class CronRun(Struct, omit_defaults=True, gc=False):
    job: str | None  # None for a command that is in no crontab that we may read
    short_key: str
    started: float
    pid: int
    parent_pid: int | None = None  # the process that logs the end
    candidate_parents: list[int] = []
    logs_output: bool = False  # cronie does, if it has no mailer
    has_end_message: bool = False  # an END or CMDEND message is expected
    logs_failure: bool | None = None  # None if the log level is not known
    overlaps: bool = False  # an earlier run of the command was in progress at the start
    state: RunState = "unknown"
    finished: float | None = None
    exit_code: int | None = None
    reason: str | None = None

    @property
    def external_id(self) -> str:
        return f"cron:{int(self.started)}:{self.pid}:{self.short_key}"


class _PamSession(Struct, gc=False):
    user: str
    opened: float
    audit_session: str | None
    closed: float | None = None


class CronState(Struct):
    """What the tracker needs to continue in another process. It holds no command."""

    open_runs: dict[str, list[CronRun]] = {}  # by `short_key`, oldest first
    unpaired_sessions: dict[int, _PamSession] = {}  # by PID, oldest first
    logs_ends: bool = False  # the latest cron has logged an END or CMDEND message
    logs_outcome: bool | None = None  # whether cron's latest finished run had an exit status
    is_debian: bool = False
    last_message_time: float | None = None


class CronRunTracker:
    """Turns messages into runs. `find_job(user, command, start_time)` names a run's job."""

    def __init__(
        self,
        state: CronState,
        find_job: Callable[[str, str, float], str | None],
        configured_log_level: int | None = None,
    ) -> None:
        self.state = state
        self._find_job = find_job
        self._configured_log_level = configured_log_level
        self._changed_runs: dict[int, CronRun] = {}
        open_runs = self.list_open_runs()
        self._runs_by_pid = {run.pid: run for run in open_runs}
        self._runs_by_parent = {run.parent_pid: run for run in open_runs if run.parent_pid}
        self._ambiguous_runs = [run for run in open_runs if run.candidate_parents]

    def list_open_runs(self) -> list[CronRun]:
        return [run for runs in self.state.open_runs.values() for run in runs]

    def pop_changed_runs(self) -> list[CronRun]:
        changed_runs, self._changed_runs = self._changed_runs, {}
        return [run for run in changed_runs.values() if run.job]

    def add_message(
        self,
        time: float,
        identifier: str,
        pid: int,
        text: str,
        audit_session: str | None = None,
        command_line: str | None = None,
    ) -> None:
        """Process one message. Only the journal has `audit_session` and cron's `command_line`."""
        self.state.last_message_time = time
        if identifier == "anacron":
            self._add_anacron_message(time, pid, text)
        elif match := _SESSION.match(text):
            if match[1] == "opened":
                self._expire_pairing(time)
                self.state.unpaired_sessions[pid] = _PamSession(match[2], time, audit_session)
            else:
                self._close_session(pid, time)
        elif match := _COMMAND.match(text):
            user, event, child_pid, command = match.groups()
            command = command.removesuffix(")")
            if event != "CMD":
                self._end_command(time, pid, user, command, child_pid, event == "END")
                return
            run = self._start_run(time, int(child_pid or pid), user, command)
            self.state.is_debian = identifier.lower() == "cron"
            if not self.state.is_debian:
                run.has_end_message = run.logs_output = True
                run.state = "running" if self.state.logs_ends else "unknown"
            else:
                self._pair_debian_run(run, pid, user, audit_session, command_line)
        elif match := _FAILURE.match(text):
            if failed_run := self._runs_by_pid.get(int(match[1])):
                _set_failure(failed_run, int(match[3]), is_signal=match[2] == "terminated")
        elif match := _BUSYBOX_COMMAND.match(text):
            self.finish_run(self._start_run(time, int(match[2]), match[1], match[3]), "unknown")
        elif text.startswith("(CRON) INFO (Running @reboot jobs)"):
            self.record_reboot(time)

    def finish_run(
        self, run: CronRun, state: RunState, time: float | None = None, reason: str | None = None
    ) -> None:
        run.state, run.reason = state, reason or run.reason
        run.finished = None if time is None else max(time, run.started)
        run.candidate_parents = []
        runs = self.state.open_runs[run.short_key]
        runs[:] = [other_run for other_run in runs if other_run is not run]
        if not runs:
            del self.state.open_runs[run.short_key]
        self._runs_by_pid.pop(run.pid, None)
        self._runs_by_parent.pop(run.parent_pid or 0, None)
        self._changed_runs[id(run)] = run

    def record_reboot(self, boot_time: float) -> None:
        """Finish the runs that started before `boot_time`."""
        for run in self.list_open_runs():
            if run.started >= boot_time:
                continue
            if run.state == "running":
                self.finish_run(run, "lost", boot_time, "the host restarted during the run")
            else:
                self.finish_run(run, "unknown")

    def _start_run(self, time: float, pid: int, user: str, command: str) -> CronRun:
        short_key = shorten_command_key(compute_command_key(user, command))
        earlier_runs = self.state.open_runs.get(short_key, [])
        run = CronRun(self._find_job(user, command, time), short_key, time, pid)
        run.overlaps = any(other_run.state == "running" for other_run in earlier_runs)
        if len(earlier_runs) >= _MAX_OPEN_RUNS_PER_COMMAND:
            self.finish_run(earlier_runs[0], "unknown")
        self.state.open_runs.setdefault(short_key, []).append(run)
        self._runs_by_pid[pid] = self._changed_runs[id(run)] = run
        return run

    def _pair_debian_run(
        self, run: CronRun, pid: int, user: str, audit_session: str | None, command_line: str | None
    ) -> None:
        log_level = find_log_level(command_line) or 1 if command_line else None
        if log_level is not None:
            run.logs_failure = is_outcome_logged(log_level)
        # With the child's PID in the text, the parent has logged the message.
        is_logged_by_parent = run.pid != pid
        expected_level = log_level or (15 if is_logged_by_parent else self._configured_log_level)
        run.has_end_message = bool((expected_level or 0) & _LOGS_ENDS) and (
            log_level is not None or is_logged_by_parent or self.state.logs_ends
        )
        if is_logged_by_parent:
            self._set_parent(run, pid)
            return
        self._expire_pairing(run.started)
        sessions = {
            session_pid: session
            for session_pid, session in self.state.unpaired_sessions.items()
            if session.user == user
            and (session.closed is None or session.closed >= run.started)
            and not 0 <= session_pid - pid < _MAX_PID_DISTANCE
        }
        run.candidate_parents = [
            session_pid
            for session_pid, session in sessions.items()
            if audit_session and session.audit_session == audit_session
        ] or [
            session_pid
            for session_pid, session in sessions.items()
            if not (audit_session and session.audit_session)
        ]
        if len(run.candidate_parents) == 1:
            self._set_parent(run, run.candidate_parents[0])
        else:
            self._ambiguous_runs.append(run)

    def _set_parent(self, run: CronRun, parent_pid: int) -> None:
        """Pair `run` with its session, and so every run that is left with one candidate."""
        pending_pairs = [(run, parent_pid)]
        while pending_pairs:
            run, parent_pid = pending_pairs.pop()
            if run.candidate_parents and parent_pid not in self.state.unpaired_sessions:
                continue
            run.parent_pid, run.candidate_parents, run.state = parent_pid, [], "running"
            self._runs_by_parent[parent_pid] = self._changed_runs[id(run)] = run
            session = self.state.unpaired_sessions.pop(parent_pid, None)
            if session and session.closed is not None:
                self._close_session(parent_pid, session.closed)
            for other_run in self._ambiguous_runs:
                if parent_pid in (candidates := other_run.candidate_parents) and candidates[1:]:
                    candidates.remove(parent_pid)
                    if len(candidates) == 1:
                        pending_pairs.append((other_run, candidates[0]))

    def _expire_pairing(self, time: float) -> None:
        oldest_time, sessions = time - _PAIRING_WINDOW_SECONDS, self.state.unpaired_sessions
        while sessions and sessions[pid := next(iter(sessions))].opened < oldest_time:
            del sessions[pid]
        while self._ambiguous_runs and self._ambiguous_runs[0].started < oldest_time:
            run = self._ambiguous_runs.pop(0)
            run.candidate_parents = []
            is_open = self._runs_by_pid.get(run.pid) is run
            if is_open and not run.parent_pid and not run.has_end_message:
                self.finish_run(run, "unknown")

    def _close_session(self, pid: int, time: float) -> None:
        if (run := self._runs_by_parent.get(pid)) and not run.has_end_message:
            self._finish_with_outcome(run, time, bool(run.logs_failure))
        elif session := self.state.unpaired_sessions.get(pid):
            session.closed = time

    def _end_command(
        self, time: float, pid: int, user: str, command: str, child_pid: str | None, is_debian: bool
    ) -> None:
        self.state.logs_ends = True
        short_key = shorten_command_key(compute_command_key(user, command))
        runs = self.state.open_runs.get(short_key, [])
        if child_pid:
            runs = [run for run in runs if run.pid == int(child_pid)]
        # The parent, which logs the end, has the nearest PID below the command's.
        runs = [run for run in runs if run.parent_pid in (None, pid)]
        if not (run := min(runs, key=lambda run: (run.pid - pid) % 2**32, default=None)):
            return
        logs_failure = run.logs_failure
        if is_debian and logs_failure is None:
            logs_failure = is_outcome_logged(self._configured_log_level or (15 if child_pid else 0))
        run.parent_pid = pid
        self._finish_with_outcome(run, time, bool(logs_failure))

    def _finish_with_outcome(self, run: CronRun, time: float, logs_failure: bool) -> None:
        self.state.logs_outcome = logs_failure
        if run.exit_code is None and logs_failure:
            run.exit_code = 0
        state: RunState = "unknown" if run.exit_code is None else "success"
        self.finish_run(run, "failed" if run.exit_code else state, time)

    def _add_anacron_message(self, time: float, pid: int, text: str) -> None:
        if not (match := _ANACRON_JOB.match(text)):
            return
        identifier, event, details = match.groups()
        if event == "started":
            self._start_run(time, pid, ANACRON_USER, identifier).state = "running"
            return
        short_key = shorten_command_key(compute_command_key(ANACRON_USER, identifier))
        for run in [run for run in self.state.open_runs.get(short_key, ()) if run.pid == pid]:
            if failure := _ANACRON_FAILURE.search(details):
                _set_failure(run, int(failure[2]), is_signal=failure[1] == "signal")
            elif "abnormally" not in details:
                run.exit_code = 0
            self.finish_run(run, "success" if run.exit_code == 0 else "failed", time)


def _set_failure(run: CronRun, number: int, is_signal: bool) -> None:
    run.exit_code = 128 + number if is_signal else number
    run.reason = f"terminated by signal {number}" if is_signal else None
