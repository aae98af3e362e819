"""One sync of a host's cron and timers."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pyscheduler.sources.host.facts import HostFacts
from pyscheduler.sources.host.files import FileInfo, list_files
from pyscheduler.sources.host.inventory.loader import Inventory
from pyscheduler.sources.host.listing import LogAccess, assess_log_access, list_synced_jobs
from pyscheduler.sources.host.log_reader import LogReader, LogState
from pyscheduler.sources.host.logs import journal, syslog
from pyscheduler.sources.host.logs.cron_runs import CronState
from pyscheduler.sources.host.logs.unit_runs import UnitState
from pyscheduler.sources.host.run_collector import HostCursor, RunCollector
from pyscheduler.sources.host.shell import ScriptError, Shell
from pyscheduler.sources.records import SyncBatch, SyncedJob, SyncedRun


class HostView(NamedTuple):
    """A host's shell, and what has been read through it before the logs."""

    shell: Shell
    root: str
    facts: HostFacts
    inventory: Inventory
    log_files: Sequence[FileInfo]


class HostSync:
    """Reads what the logs have gained since `cursor`, and advances it."""

    def __init__(
        self, host: HostView, cursor: HostCursor, recorded_since: Mapping[str, float]
    ) -> None:
        self._host, self._cursor, self._state = host, cursor, cursor.logs
        self._journal_error = ""
        if host.facts.can_read_journal and not self._state.could_read_journal:
            _rewind_journal(self._state)
        self._state.could_read_journal = host.facts.can_read_journal
        self._collector = RunCollector(host.inventory, cursor, recorded_since, host.facts.now)
        self._reader = self._build_reader(self._state, self._collector)

    def list_jobs(self) -> list[SyncedJob]:
        """A job whose log was unreadable stays unmonitored until its runs have been read."""
        host, state, access = self._host, self._state, self._assess_access()
        access = access._replace(
            cron_reason=access.cron_reason or state.cron_reason,
            timer_reason=access.timer_reason or state.timer_reason,
        )
        return list_synced_jobs(host.inventory, host.facts, state, access)

    def iter_runs(self) -> Iterator[tuple[list[SyncedRun], bool]]:
        """Yield lists of runs, each with whether the cursor may be committed with it."""
        facts, collector = self._host.facts, self._collector
        yield from self._iter_logged_runs(self._host.log_files)
        if facts.boot_time and facts.boot_id != self._state.boot_id:
            self._reader.record_reboot(facts.boot_time)
        if dead_pids := self._find_dead_pids():
            # A run that has only just ended has logged that by now.
            log_files = list_files(self._host.shell, self._host.root, syslog.FILE_PATTERNS)
            yield from self._iter_logged_runs(log_files)
            for run in collector.cron_tracker.list_open_runs():
                if (run.parent_pid or run.pid) in dead_pids:
                    collector.cron_tracker.finish_run(run, "unknown")
        for unit_run in collector.unit_tracker.list_open_runs():
            if unit_run.job not in self._host.inventory.jobs:
                collector.unit_tracker.finish_run(unit_run.job, "unknown")
        self._cursor.names_by_short_key = self._host.inventory.cron_jobs.get_names_by_short_key()
        self._state.cron_reason, self._state.timer_reason, _ = self._assess_access()

    def build_final_batch(self, stored_open_runs: Sequence[SyncedRun]) -> SyncBatch:
        """Return the rest of the sync. `stored_open_runs` omits those that have been reported."""
        collector, access = self._collector, self._assess_access()
        runs = collector.pop_changed_runs()
        tracked_ids = collector.list_open_ids() | {run.external_id for run in runs}
        abandoned_runs = (run for run in stored_open_runs if run.external_id not in tracked_ids)
        return SyncBatch(
            runs=[*runs, *(replace(run, state="unknown") for run in abandoned_runs)],
            covered_from=self._get_coverage_start(),
            warnings=[*access.warnings, *self._host.inventory.warnings],
            scheduler_error="cron is not running" if self._is_cron_down(access) else None,
        )

    def _iter_logged_runs(
        self, log_files: Sequence[FileInfo]
    ) -> Iterator[tuple[list[SyncedRun], bool]]:
        _, _, facts, inventory, _ = self._host
        has_own_units = any(uid is not None and uid == facts.uid for uid, _ in inventory.units)
        if facts.can_read_journal or (has_own_units and facts.has_journal and facts.has_journalctl):
            try:
                yield from self._iter_journal_runs()
            except ScriptError as error:
                self._state.journal_cursor = None  # in case that is the cause
                self._journal_error = str(error) if facts.can_read_journal else ""
        is_journal_enough = facts.can_read_journal and self._state.cron_log == "journal"
        if not is_journal_enough and (cron_log := syslog.select_cron_log(log_files)):
            reader = self._build_file_reader(log_files, self._state.file_positions)
            for _ in self._reader.iter_file_steps(reader, cron_log):
                yield self._collector.pop_changed_runs(), False

    def _iter_journal_runs(self) -> Iterator[tuple[list[SyncedRun], bool]]:
        state, reader = self._state, self._reader
        matches = journal.build_matches(self._host.inventory.units)
        entries = reader.iter_new_entries(matches)
        if state.journal_time is None:
            reader.record_journal_start(state.history_start)
            recent_entries, is_whole_history = reader.read_recent_entries(matches)
            if is_whole_history:
                entries = iter(recent_entries)
            elif not state.cron_log:
                yield self._preview_runs(recent_entries), False
            yield from self._iter_backfilled_runs()
        for _ in reader.iter_journal_steps(entries):
            yield self._collector.pop_changed_runs(), True

    def _iter_backfilled_runs(self) -> Iterator[tuple[list[SyncedRun], bool]]:
        """Yield cron's runs from before the start of a journal that is shorter than `history`."""
        state, log_files = self._state, self._host.log_files
        is_needed = self._host.facts.can_read_journal and state.journal_start and not state.cron_log
        if is_needed and (cron_log := syslog.select_cron_log(log_files)):
            reader = self._build_file_reader(log_files, {})
            for _ in self._reader.iter_backfill_steps(reader, cron_log):
                yield self._collector.pop_changed_runs(), False

    def _build_file_reader(
        self, log_files: Sequence[FileInfo], positions: dict[str, syslog.LogPosition]
    ) -> syslog.SyslogReader:
        shell, _, _, inventory, _ = self._host
        return syslog.SyslogReader(shell, log_files, positions, inventory.zone, inventory.host_name)

    def _preview_runs(self, entries: Sequence[journal.JournalEntry]) -> list[SyncedRun]:
        """Return the runs in the newest `entries`. The pass over the whole history repeats them."""
        cursor = replace(self._cursor, logs=LogState(self._state.history_start), deferred_runs={})
        collector = self._collector.copy_with_cursor(cursor)
        list(self._build_reader(cursor.logs, collector).iter_journal_steps(entries))
        # The first messages may lack the ones that explain them.
        return [run for run in collector.pop_changed_runs() if run.started > entries[0].time + 1]

    def _build_reader(self, state: LogState, collector: RunCollector) -> LogReader:
        shell, root, facts, *_ = self._host
        return LogReader(shell, root, facts, state, collector.cron_tracker, collector.unit_tracker)

    def _find_dead_pids(self) -> set[int]:
        """Return the PIDs of the cron runs that are logged as in progress, and have no process."""
        runs = self._collector.cron_tracker.list_open_runs()
        pids = " ".join(str(run.parent_pid or run.pid) for run in runs if run.state == "running")
        if not pids or self._host.facts.is_cron_running is None:
            return set()
        script = f'for pid in {pids}; do [ -d "/proc/$pid" ] || echo "$pid"; done'
        return set(map(int, self._host.shell.run_script(script).split()))

    def _assess_access(self) -> LogAccess:
        facts, log_files = self._host.facts, self._host.log_files
        is_first_sync = self._cursor.names_by_short_key is None
        is_cron_silent = not self._state.cron_log and not is_first_sync
        return assess_log_access(facts, log_files, self._journal_error, is_cron_silent)

    def _get_coverage_start(self) -> float:
        state = self._state
        file_start = state.cron_log_start if state.cron_log != "journal" else None
        return max(state.history_start, state.journal_start or 0, file_start or 0)

    def _is_cron_down(self, access: LogAccess) -> bool:
        _, _, facts, inventory, _ = self._host
        has_monitored_lines = not access.cron_reason and bool(inventory.cron_jobs.jobs)
        return (
            has_monitored_lines and inventory.is_cron_installed and facts.is_cron_running is False
        )


def _rewind_journal(state: LogState) -> None:
    """Read the journal again from the start, now that all of it may be read."""
    state.journal_cursor = state.journal_time = None
    state.units, state.boot_id = UnitState(), ""
    if state.cron_log == "journal":
        state.cron, state.cron_log = CronState(), ""
