"""Turn systemd's messages about a unit into runs, one for each invocation."""

from collections.abc import Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.schedule.model.states import RunState
from pyscheduler.sources.host.logs.journal import JournalEntry
from pyscheduler.sources.records import SyncedRun

# Values of MESSAGE_ID, from systemd's sd-messages.h.
_STARTING = "7d4958e842da4a758f6c1cdc7b36dcc5"
_STARTED = "39f53479d3a045ac8e11786248231fbf"
_START_FAILED = "be02cf6855d2428ba40df7e9d022f03d"
_SUCCEEDED = "7ad2d189f7e94e70a38c781354912448"
_FAILED = "d9b373ed55a64feb8242e02dbe79a49c"
_PROCESS_EXITED = "98e322203f7a4ed290d09fe03c09fe15"
_SKIPPED = "0e4284a0caca4bfc81c0bb6786972673"
_STOPPING = "de5b426a63be47a7b6ac3eaac82e2f6f"
_STOPPED = "9d1aaa27d60140bd96365438aad20286"
_RESOURCES = "ae8f7b866b0347b9af31fe1c80b127c0"

# systemd logs the messages about the end of one invocation within this time.
_SAME_EVENT_SECONDS = 1
_MAX_COUNTER_DIGITS = 18
_STOP_REASON = "stopped on request"
_FAILURE_REASONS = {"exit-code": None, "timeout": None, "oom-kill": "killed: out of memory"}

type UnitKey = tuple[int | None, str]  # the uid of a user's service manager, and the unit's name


class TrackedUnit(NamedTuple):
    job: str
    is_oneshot: bool = False
    has_success_statuses: bool = False  # sets SuccessExitStatus=, so success may not be status 0


class _Invocation(Struct, gc=False):
    run: SyncedRun
    is_stopping: bool = False


class UnitState(Struct):
    """What the tracker needs to continue in another process."""

    latest_invocations: dict[str, _Invocation] = {}  # by job name


class UnitRunTracker:
    def __init__(self, state: UnitState, units: Mapping[UnitKey, TrackedUnit]) -> None:
        self._invocations = state.latest_invocations
        self._units = units
        self._changed_runs: dict[str, SyncedRun] = {}

    def list_open_runs(self) -> list[SyncedRun]:
        runs = (invocation.run for invocation in self._invocations.values())
        return [run for run in runs if run.state == "running"]

    def pop_changed_runs(self) -> list[SyncedRun]:
        changed_runs, self._changed_runs = self._changed_runs, {}
        return list(changed_runs.values())

    def record_reboot(self, boot_time: float) -> None:
        """Finish the runs that started before `boot_time`."""
        for run in self.list_open_runs():
            if run.started < boot_time:
                self.finish_run(run.job, "lost", boot_time, "the host restarted during the run")

    def finish_run(
        self, job: str, state: RunState, time: float | None = None, reason: str | None = None
    ) -> None:
        run = self._invocations[job].run
        finished = None if time is None else max(time, run.started)
        self._save_run(replace(run, state=state, finished=finished, reason=reason))

    def add_entry(self, entry: JournalEntry) -> None:
        if entry.user_unit:
            key: UnitKey = (entry.uid, entry.user_unit)
        elif entry.pid == 1:
            key = (None, entry.unit)
        else:
            return
        if not (unit := self._units.get(key)) or not entry.message_id:
            return
        invocation_id = entry.user_invocation_id or entry.invocation_id
        invocation = self._invocations.get(unit.job)
        if invocation and invocation.run.external_id != invocation_id:
            invocation = None
        if non_start := _find_non_start(entry, invocation):
            # No process ran. The invocation id is empty, or still that of the previous run.
            state, reason = non_start
            external_id = f"{entry.microseconds}:{unit.job}"
            run = SyncedRun(external_id, unit.job, state, entry.time, entry.time, reason=reason)
            self._changed_runs[external_id] = run
        elif invocation:
            self._update_invocation(invocation, entry, unit)
        elif invocation_id and entry.message_id in (_STARTING, _STARTED, _PROCESS_EXITED, _FAILED):
            self._start_invocation(invocation_id, entry, unit)

    def _start_invocation(self, invocation_id: str, entry: JournalEntry, unit: TrackedUnit) -> None:
        if entry.message_id == _STARTED and _is_finished_message(entry, unit):
            return  # the run started before the part of the journal that is read
        previous = self._invocations.get(unit.job)
        if previous and previous.run.state == "running":
            self.finish_run(unit.job, "unknown")
        run = SyncedRun(
            invocation_id, unit.job, "running", entry.time, log_reference=f"unit:{invocation_id}"
        )
        invocation = self._invocations[unit.job] = _Invocation(run)
        self._save_run(run)
        self._update_invocation(invocation, entry, unit)

    def _update_invocation(
        self, invocation: _Invocation, entry: JournalEntry, unit: TrackedUnit
    ) -> None:
        run, message_id = invocation.run, entry.message_id
        if message_id == _RESOURCES:
            cpu_nanoseconds = _parse_counter(entry.cpu_nanoseconds)
            cpu_seconds = cpu_nanoseconds and round(cpu_nanoseconds / 1e9, 3)
            peak_memory = _parse_counter(entry.peak_memory)
            self._save_run(replace(run, cpu_seconds=cpu_seconds, peak_memory=peak_memory))
        elif run.finished is not None:
            is_same_event = entry.time - run.finished < _SAME_EVENT_SECONDS
            if _is_stop_message(entry) and is_same_event and run.state == "failed":
                self.finish_run(run.job, "killed", run.finished, _STOP_REASON)
        elif message_id == _PROCESS_EXITED and entry.exit_status.isdecimal():
            exit_code = int(entry.exit_status[:3]) + (0 if entry.exit_kind == "exited" else 128)
            self._save_run(replace(run, exit_code=run.exit_code or exit_code))
        elif message_id == _STOPPING:
            invocation.is_stopping = True
        elif _is_stop_message(entry) or (invocation.is_stopping and message_id == _SUCCEEDED):
            self.finish_run(run.job, "killed", entry.time, _STOP_REASON)
        elif message_id == _SKIPPED:
            self.finish_run(run.job, "skipped", entry.time, "its ExecCondition= was not met")
        elif message_id in (_FAILED, _START_FAILED):
            result = entry.unit_result or entry.job_result
            state: RunState = "timeout" if result == "timeout" else "failed"
            reason = _FAILURE_REASONS.get(result, f"systemd's result is {result!r}")
            self.finish_run(run.job, state, entry.time, reason)
        elif message_id == _SUCCEEDED or (
            message_id == _STARTED and _is_finished_message(entry, unit)
        ):
            invocation.run = replace(run, exit_code=None if unit.has_success_statuses else 0)
            self.finish_run(run.job, "success", entry.time)
        elif message_id == _STARTED and not entry.unit.endswith(".service"):
            # A target has no end, and a user's service manager logs none unless the run fails.
            self.finish_run(run.job, "unknown")

    def _save_run(self, run: SyncedRun) -> None:
        self._invocations[run.job].run = self._changed_runs[run.external_id] = run


def _parse_counter(text: str) -> int | None:
    """Return None if `text` is empty, or too long for an integer in the store."""
    return int(text) if text.isdecimal() and len(text) <= _MAX_COUNTER_DIGITS else None


def _is_finished_message(entry: JournalEntry, unit: TrackedUnit) -> bool:
    # Before version 245, systemd says "Started" at the end of a oneshot service too.
    return unit.is_oneshot or entry.message.startswith("Finished ")


def _is_stop_message(entry: JournalEntry) -> bool:
    return entry.message_id == _STOPPED and entry.job_type == "stop"


def _find_non_start(
    entry: JournalEntry, invocation: _Invocation | None
) -> tuple[RunState, str] | None:
    """Return the state and the reason if `entry` says that systemd did not start the unit."""
    run = invocation.run if invocation else None
    if run and run.state == "running":
        return None
    if entry.message_id == _STARTED:
        is_skip = "ondition" in entry.message and not entry.message.startswith(
            ("Started ", "Finished ", "Reached ")
        )
        is_reported = run and run.state == "skipped" and _has_just_finished(run, entry)
        return ("skipped", "a Condition…= was not met") if is_skip and not is_reported else None
    if entry.job_result == "dependency" and entry.message_id:
        return "skipped", "a unit that it requires failed"
    if entry.job_result == "assert":
        return "failed", "an Assert…= was not met"
    if entry.message_id == _FAILED and run and run.state == "success":
        return "failed", f"systemd's result is {entry.unit_result!r}"
    return None


def _has_just_finished(run: SyncedRun, entry: JournalEntry) -> bool:
    return run.finished is not None and entry.time - run.finished < _SAME_EVENT_SECONDS
