"""The `system` source: the cron, anacron and systemd timers of one machine."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from math import inf

import msgspec
from msgspec.structs import replace

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.base import Source
from pyscheduler.sources.host.facts import read_facts
from pyscheduler.sources.host.host_sync import HostSync, HostView
from pyscheduler.sources.host.inventory.host_job import JobReference
from pyscheduler.sources.host.inventory.loader import InventoryLoader
from pyscheduler.sources.host.log_reader import LogState
from pyscheduler.sources.host.logs import journal
from pyscheduler.sources.host.logs.journal_watcher import JournalWatcher
from pyscheduler.sources.host.run_collector import HostCursor
from pyscheduler.sources.host.run_output import read_output
from pyscheduler.sources.host.shell import Shell
from pyscheduler.sources.records import LogChunk, LogRequest, SyncBatch, SyncedJob, SyncRequest


class SystemSource(Source):
    """Reads a machine through a shell. `SshSource` differs in where that shell runs."""

    def __init__(self, config: SourceConfig) -> None:
        super().__init__(config)
        self._root = str(config.options.get("root") or "").rstrip("/")
        self._loader = InventoryLoader(self._root)
        self._lock = threading.Lock()
        self._shell: Shell | None = None
        self._is_closed = False
        self._journal_matches: list[str] | None = None
        self._watcher: JournalWatcher | None = None

    def fetch_batches(self, request: SyncRequest) -> Iterator[SyncBatch]:
        # A wrapper that starts after a random sleep records a later start than the log does, so
        # the synchronizer could not tell that the two are one run.
        recorded_since = {name: -inf for name, job in request.configured_jobs.items() if job.jitter}
        yield from self._sync_host(request, decode_cursor(request), recorded_since)

    def watch_changes(self, notify: Callable[[], None]) -> None:
        with self._lock:
            if not self._is_closed:
                self._watcher = JournalWatcher(self._start_shell, self._root, notify)
                self._watcher.set_matches(self._journal_matches)

    def read_log(self, request: LogRequest) -> LogChunk:
        return read_output(self._get_shell(), self._root, request)

    def read_job_details(self, job: SyncedJob) -> Sequence[tuple[str, str]]:
        reference = replace(JobReference.from_job(job), is_exported=False)
        jobs = self._read_host({job.name: job}, {}).inventory.jobs.values()
        commands = (host_job.command for host_job in jobs if host_job.reference == reference)
        return [("command", command)] if (command := next(commands, "")) else []

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if self._watcher:
                self._watcher.stop()
            if self._shell:
                self._shell.close()

    def _start_shell(self) -> Shell:
        return Shell(["/bin/sh"])

    def _get_shell(self) -> Shell:
        """Return the shell, which stays open between syncs, or a new one if it has exited."""
        with self._lock:
            if self._is_closed:
                raise SourceError("the source is closed")
            if self._shell and not self._shell.is_usable:
                self._shell.close()
                self._shell = None
            self._shell = self._shell or self._start_shell()
            return self._shell

    def _read_host(
        self, known_jobs: Mapping[str, SyncedJob], configured_jobs: Mapping[str, Job]
    ) -> HostView:
        shell = self._get_shell()
        facts = read_facts(shell, self._root)
        inventory = self._loader.load_inventory(shell, facts, known_jobs, configured_jobs)
        return HostView(shell, self._root, facts, inventory, self._loader.log_files)

    def _sync_host(
        self, request: SyncRequest, cursor: HostCursor, recorded_since: Mapping[str, float]
    ) -> Iterator[SyncBatch]:
        host = self._read_host(request.known_jobs, request.configured_jobs)
        sync = HostSync(host, cursor, recorded_since)
        yield SyncBatch(jobs := sync.list_jobs())
        open_runs = {run.external_id: run for run in request.open_runs}
        for runs, can_commit in sync.iter_runs():
            for run in runs if open_runs else ():
                open_runs.pop(run.external_id, None)
            yield SyncBatch(runs=runs, cursor=encode_cursor(cursor) if can_commit else None)
        batch, final_jobs = sync.build_final_batch(list(open_runs.values())), sync.list_jobs()
        yield replace(
            batch, jobs=None if final_jobs == jobs else final_jobs, cursor=encode_cursor(cursor)
        )
        if host.facts.can_read_journal:
            self._journal_matches = journal.build_matches(host.inventory.units)
        if self._watcher:
            self._watcher.set_matches(self._journal_matches)


def decode_cursor(request: SyncRequest) -> HostCursor:
    """Return the cursor of `request`. Without a valid one, the history is read again."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(request.cursor or "", type=HostCursor)
    return HostCursor(LogState(request.history_start))


def encode_cursor(cursor: HostCursor) -> str:
    return msgspec.json.encode(cursor).decode()
