"""The `ssh` source: the `system` source on another host, and the pysched there if it has one."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import batched, chain
from typing import ClassVar

from msgspec.structs import replace

from pyscheduler.config.synced_jobs import build_external_job
from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.events import EventKind
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.sources.host.export_format import RUN_ID_PREFIX, ExportedJob, ExportPage
from pyscheduler.sources.host.inventory.host_job import JobReference
from pyscheduler.sources.host.remote_pysched import ExportError, OutdatedPyschedError, RemotePysched
from pyscheduler.sources.host.run_collector import HostCursor
from pyscheduler.sources.host.shell import Shell
from pyscheduler.sources.host.ssh_command import SSH_VARIABLES, build_ssh_command
from pyscheduler.sources.host.system_source import SystemSource, decode_cursor, encode_cursor
from pyscheduler.sources.records import (
    ActionRequest,
    LogChunk,
    LogRequest,
    SyncBatch,
    SyncedJob,
    SyncRequest,
)

_RUNS_PER_BATCH = 1000
# An imported job holds a copy of these, which goes stale when the crontab or timer is edited.
_TIMING_KEYS = ("schedule", "timezone", "jitter")


class SshSource(SystemSource):
    supported_actions: ClassVar[frozenset[EventKind]] = frozenset(
        {"run", "kill", "hold", "release", "mark"}
    )
    reports_actions = True

    def fetch_batches(self, request: SyncRequest) -> Iterator[SyncBatch]:
        cursor, page, status = decode_cursor(request), None, SyncBatch()
        try:
            page = self._get_pysched().read_page(request.history_start, cursor.export_cursor)
            if page is None and "config" in self.config.options:
                raise ExportError("`config` is set, but pysched is not on the host's PATH")
        except ExportError as error:
            is_warning = (
                isinstance(error, OutdatedPyschedError) and "config" not in self.config.options
            )
            status = (
                SyncBatch(warnings=[str(error)])
                if is_warning
                else SyncBatch(scheduler_error=str(error))
            )
        if status.scheduler_error:  # The host's pysched may recover, so its jobs stay.
            exported_jobs = _recall_exported_jobs(request.known_jobs, cursor)
        else:
            exported_jobs = page.jobs if page else []
        cursor.first_exported_starts = {
            job.name: job.first_start for job in exported_jobs if job.first_start is not None
        }
        # The export reports on its own runs until they finish.
        open_runs = [
            run
            for run in request.open_runs
            if not (exported_jobs and run.external_id.startswith(RUN_ID_PREFIX))
        ]
        configured_jobs = dict(map(_build_configured_job, exported_jobs))
        request = replace(request, open_runs=open_runs, configured_jobs=configured_jobs)
        batches = self._sync_host(request, cursor, cursor.first_exported_starts)
        listing = next(batches)
        for batch in chain([listing], self._iter_export(page, request, cursor), batches):
            if batch.jobs is not None:
                batch = replace(batch, jobs=_merge_jobs(batch.jobs, exported_jobs))
            yield batch
        if status != SyncBatch():
            yield status

    def watch_changes(self, notify: object) -> None:
        """A host is only polled."""

    def read_log(self, request: LogRequest) -> LogChunk:
        if (request.run.log_reference or "").startswith(RUN_ID_PREFIX):
            return self._get_pysched().read_log(request)
        return super().read_log(request)

    def describe_action(self, request: ActionRequest) -> str:
        name, host = request.job.name, self.config.options["host"]
        reference = JobReference.from_job(request.job)
        if not reference.is_exported:
            raise SourceError(f"actions need pysched on {host}, with {name} in its config")
        if request.kind in ("run", "hold") and (reference.unit or reference.short_key):
            scheduler = "systemd" if reference.unit else "cron"
            raise SourceError(
                f"{scheduler} starts {name}, so pysched on {host} cannot {request.kind} it"
            )
        outcome = f" {request.outcome}" if request.outcome else ""
        followers = " and its followers" if request.downstream else ""
        return f"{request.kind} {name}{followers}{outcome} through pysched on {host}"

    def perform_action(self, request: ActionRequest) -> str:
        return self._get_pysched().perform_action(request)

    def _start_shell(self) -> Shell:
        return Shell(build_ssh_command(self.config), SSH_VARIABLES)

    def _get_pysched(self) -> RemotePysched:
        return RemotePysched(self._get_shell(), self.config.options.get("config"))

    def _iter_export(
        self, page: ExportPage | None, request: SyncRequest, cursor: HostCursor
    ) -> Iterator[SyncBatch]:
        while page:
            for runs in batched(page.runs, _RUNS_PER_BATCH, strict=False):
                yield SyncBatch(runs=runs)
            cursor.export_cursor = page.cursor
            yield SyncBatch(
                cursor=encode_cursor(cursor), events=page.events, scheduler_error=page.runner_error
            )
            if not page.has_more:
                return
            page = self._get_pysched().read_page(request.history_start, page.cursor)


def _build_configured_job(job: ExportedJob) -> tuple[str, Job]:
    configured_job = build_external_job(job.name, job.settings, UTC_ZONE, [])
    return job.name, replace(configured_job, external=job.is_external)


def _recall_exported_jobs(
    known_jobs: Mapping[str, SyncedJob], cursor: HostCursor
) -> list[ExportedJob]:
    return [
        ExportedJob(
            name,
            dict(job.settings),
            job.location,
            is_external=job.settings.get("external", True),
            first_start=cursor.first_exported_starts.get(name),
        )
        for name, job in known_jobs.items()
        if JobReference.from_job(job).is_exported
    ]


def _merge_jobs(
    host_jobs: Sequence[SyncedJob], exported_jobs: Sequence[ExportedJob]
) -> list[SyncedJob]:
    """Add the keys of the host's config to its crontab lines and timers, and add its other jobs."""
    jobs = {job.name: job for job in host_jobs}
    for exported_job in exported_jobs:
        name, settings = exported_job.name, exported_job.settings
        job = jobs.get(name) or SyncedJob(name, location=exported_job.location)
        timing = {key: job.settings[key] for key in _TIMING_KEYS if key in job.settings}
        if not settings and name not in jobs:
            settings = {"monitor": False}  # only its runs remain
        reference = replace(JobReference.from_job(job), is_exported=True)
        settings = {**job.settings, **settings, **timing, "external": exported_job.is_external}
        jobs[name] = replace(job, settings=settings, reference=reference.to_text())
    return list(jobs.values())
