"""Collect the runs that the log trackers find, as the synchronizer expects them."""

from collections.abc import Mapping
from math import inf

from msgspec import Struct
from msgspec.structs import replace

from pyscheduler.sources.host.inventory import cron_lines
from pyscheduler.sources.host.inventory.loader import Inventory
from pyscheduler.sources.host.log_reader import LogState
from pyscheduler.sources.host.logs.cron_runs import (
    CronRun,
    CronRunTracker,
    compute_command_key,
    shorten_command_key,
)
from pyscheduler.sources.host.logs.unit_runs import UnitRunTracker
from pyscheduler.sources.records import SyncedRun

# `pysched exec` records a run within this time of its logged start.
_WRAPPER_DELAY_SECONDS = _DEFERRAL_SECONDS = 10
# A false guard or a held lock ends a line within this time; syslog may round to whole seconds.
_DECLINE_SECONDS = 1
_GUARD_REASON = "exit status 1, from a false guard or from the command; wrap the line to tell which"


class HostCursor(Struct):
    """The sync cursor of a host. It holds no command."""

    logs: LogState
    # The lines of the previous sync, for the runs of one that has been edited since.
    names_by_short_key: dict[str, str] | None = None
    deferred_runs: dict[str, SyncedRun] = {}  # of wrapped jobs, until the wrapper has recorded them
    export_cursor: str | None = None  # of the host's pysched
    first_exported_starts: dict[str, float] = {}


class RunCollector:
    """`recorded_since` has the time from which a wrapper's records replace a job's logged runs."""

    def __init__(
        self,
        inventory: Inventory,
        cursor: HostCursor,
        recorded_since: Mapping[str, float],
        now: float,
    ) -> None:
        self.cron_tracker = CronRunTracker(
            cursor.logs.cron, self._find_job, inventory.cron_log_level
        )
        self.unit_tracker = UnitRunTracker(cursor.logs.units, inventory.units)
        self._inventory, self._cursor = inventory, cursor
        self._recorded_since, self._now = recorded_since, now
        self._wrapped_names = {
            name for name, job in inventory.jobs.items() if job.imported_job.is_wrapped
        }

    def copy_with_cursor(self, cursor: HostCursor) -> RunCollector:
        return RunCollector(self._inventory, cursor, self._recorded_since, self._now)

    def pop_changed_runs(self) -> list[SyncedRun]:
        cron_runs = map(self._convert_cron_run, self.cron_tracker.pop_changed_runs())
        runs = [*cron_runs, *self.unit_tracker.pop_changed_runs()]
        if not self._wrapped_names and not self._cursor.deferred_runs:
            return runs
        deferred_runs, self._cursor.deferred_runs = self._cursor.deferred_runs, {}
        runs_by_id = deferred_runs | {run.external_id: run for run in runs}
        return list(filter(self._accept_run, runs_by_id.values()))

    def list_open_ids(self) -> set[str]:
        cron_runs, unit_runs = (
            self.cron_tracker.list_open_runs(),
            self.unit_tracker.list_open_runs(),
        )
        return {run.external_id for run in cron_runs} | {run.external_id for run in unit_runs}

    def _accept_run(self, run: SyncedRun) -> bool:
        """Return whether to report `run` now. A wrapped job's newest run waits in the cursor."""
        if run.job not in self._wrapped_names or run.state == "skipped":
            return True
        if run.started > self._recorded_since.get(run.job, inf) - _WRAPPER_DELAY_SECONDS:
            return False
        if run.started > self._now - _DEFERRAL_SECONDS:
            self._cursor.deferred_runs[run.external_id] = run
            return False
        return True

    def _find_job(self, user: str, command: str, start_time: float) -> str | None:
        if name := self._inventory.cron_jobs.find_job(user, command, start_time):
            return name
        short_key = shorten_command_key(compute_command_key(user, command))
        return (self._cursor.names_by_short_key or {}).get(short_key)

    def _convert_cron_run(self, cron_run: CronRun) -> SyncedRun:
        job = self._inventory.jobs.get(cron_run.job or "")
        log_reference = None
        if job and job.reference.output_path:
            log_reference = "file:"
        elif cron_run.logs_output and cron_run.parent_pid:
            log_reference = f"cron:{cron_run.parent_pid}"
        run = SyncedRun(
            cron_run.external_id,
            cron_run.job or "",
            cron_run.state,
            cron_run.started,
            cron_run.finished,
            cron_run.exit_code if cron_run.finished else None,
            reason=cron_run.reason,
            log_reference=log_reference,
        )
        if job and run.exit_code == 1 and (run.finished or inf) - run.started <= _DECLINE_SECONDS:
            if cron_run.overlaps and cron_lines.has_nonblocking_lock(job.command):
                return replace(run, state="skipped", reason="the previous run held the lock")
            if cron_lines.has_guard(job.command):
                return replace(run, state="unknown", reason=_GUARD_REASON)
        return run
