"""The writes of one sync. Each batch is one transaction, its cursor included."""

import hashlib
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from math import inf
from operator import attrgetter
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pyscheduler.config.synced_jobs import build_listed_job, find_triggered_jobs
from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.events import Event, compute_holds
from pyscheduler.schedule.model.sources import (
    JobListing,
    SourceConfig,
    SourceStatus,
    SyncedJobState,
    find_source_for_job,
)
from pyscheduler.sources.listings import decode_listing, iter_changed_listings
from pyscheduler.sources.records import SyncBatch, SyncedJob, SyncedRun, SyncRequest
from pyscheduler.sources.run_rows import (
    build_job_name,
    build_token,
    clean_text,
    decode_run,
    encode_run,
)
from pyscheduler.store.tables import sources as source_tables
from pyscheduler.store.tables import synced_runs
from pyscheduler.store.tables.events import insert_event, read_events
from pyscheduler.store.tables.sql import StoreConnection
from pyscheduler.store.write_connection import write_transaction
from pyscheduler.text import format_name_list

MAX_JOB_COUNT = 50_000
_MAX_WARNING_COUNT = 50
# A logged run that starts this close to a wrapped or imported run of its job is that run.
_SAME_RUN_TOLERANCE_SECONDS = 10


class BatchWriter:
    """Stores the batches of one sync of `source`. The caller holds the source's lock."""

    def __init__(
        self,
        connection: StoreConnection,
        config: Config,
        source: SourceConfig,
        clock: Callable[[], float],
    ) -> None:
        self._connection, self._config, self._source, self._clock = (
            connection,
            config,
            source,
            clock,
        )
        self._started_at = clock()
        self._history_start = self._started_at - min(source.history, config.keep or inf)
        self._checkpoint = source_tables.read_checkpoint(connection, source.name)
        if self._checkpoint.settings_hash != (settings_hash := _compute_settings_hash(source)):
            status = replace(self.status, covered_from=None, covered_until=None)
            self._checkpoint = source_tables.SyncCheckpoint(status, settings_hash)
        listings = source_tables.read_job_listings(connection, [source.name])
        self._listings = {listing.name: listing for listing in listings}
        self._foreign_names = self._read_foreign_names()
        self._job_names: dict[str, str | None] = {}
        self._warnings: dict[str, None] = {}
        self._scheduler_error: str | None = None
        self._has_covered_until = False
        self.changed_run_count = 0

    @property
    def status(self) -> SourceStatus:
        return self._checkpoint.status

    @property
    def cursor(self) -> str | None:
        return self._checkpoint.cursor

    @property
    def job_count(self) -> int:
        return sum(not listing.is_removed for listing in self._listings.values())

    def start_sync(self) -> SyncRequest:
        if self.status.active_at is None:
            self._commit_status(replace(self.status, active_at=self._started_at))
        listings = (listing for listing in self._listings.values() if not listing.is_removed)
        open_rows = synced_runs.read_open_synced_runs(self._connection, self._source.name)
        own_jobs = {name: job for name, job in self._config.jobs.items() if not job.origin}
        declared_jobs = {name: value.job for name, value in self._config.declared_jobs.items()}
        return SyncRequest(
            self._started_at,
            self._history_start,
            self.cursor,
            {job.name: job for job in map(decode_listing, listings)},
            [decode_run(self._source, row) for row in open_rows],
            {} if self._source.prefix else own_jobs | declared_jobs,
            has_finished_run=lambda external_id: synced_runs.has_finished_run(
                self._connection, build_token(self._source, external_id)
            ),
            runs_own_jobs=any(
                job.kubernetes and job.kubernetes.source == self._source.name
                for job in own_jobs.values()
            ),
        )

    def write_batch(self, batch: SyncBatch, redact: Callable[[str], str]) -> None:
        """Commit `batch`. `redact` removes secrets from its messages."""
        source, status, now = self._source, self.status, self._clock()
        self._warnings |= dict.fromkeys(clean_text(redact(text)) for text in batch.warnings)
        if batch.scheduler_error:
            self._scheduler_error = clean_text(redact(batch.scheduler_error))
        status = replace(status, active_at=now)
        if batch.covered_from is not None:
            status = replace(status, covered_from=batch.covered_from)
        if batch.covered_until is not None:
            status, self._has_covered_until = (
                replace(status, covered_until=batch.covered_until),
                True,
            )
        cursor = self.cursor if batch.cursor is None else batch.cursor
        checkpoint = replace(self._checkpoint, status=status, cursor=cursor)
        # All conversion precedes the transaction, because the write lock delays jobs' starts.
        jobs = None if batch.jobs is None else self._select_jobs(batch.jobs)
        previous_listings, changed_listings = self._listings, []
        if jobs is not None:
            changed_listings = list(iter_changed_listings(source.name, self._listings, jobs, now))
            self._listings = self._listings | {
                listing.name: listing for listing in changed_listings
            }
        rows, duplicate_ids = self._encode_runs(batch.runs)
        tokens = [build_token(source, id) for id in (*batch.discarded_run_ids, *duplicate_ids)]
        with write_transaction(connection := self._connection):
            source_tables.write_checkpoint(connection, checkpoint)
            self._write_events(batch.events)
            if jobs is not None:
                source_tables.write_job_listings(connection, source.name, changed_listings, now)
                source_tables.write_job_states(connection, source.name, _get_job_states(jobs))
                for listing in changed_listings:
                    self._write_hold_change(previous_listings.get(listing.name), listing, now)
            synced_runs.delete_synced_runs(connection, tokens)
            self.changed_run_count += synced_runs.upsert_synced_runs(connection, rows)
        self._checkpoint = checkpoint

    def finish_sync(self) -> None:
        status, now = self.status, self._clock()
        status = replace(
            self._with_error(self._scheduler_error),
            synced_at=now,
            active_at=now,
            covered_from=self._history_start
            if status.covered_from is None
            else status.covered_from,
            covered_until=status.covered_until if self._has_covered_until else self._started_at,
            warnings=tuple(self._warnings)[:_MAX_WARNING_COUNT],
        )
        self._commit_status(status)

    def record_error(self, message: str) -> None:
        self._commit_status(self._with_error(clean_text(message)))

    def _with_error(self, error: str | None) -> SourceStatus:
        since = (self.status.error_since or self._started_at) if error else None
        return replace(self.status, error=error, error_since=since)

    def _commit_status(self, status: SourceStatus) -> None:
        checkpoint = replace(self._checkpoint, status=status)
        with write_transaction(self._connection):
            source_tables.write_checkpoint(self._connection, checkpoint)
        self._checkpoint = checkpoint

    def _read_foreign_names(self) -> set[str]:
        """Return the names that the source may not use, if it has no prefix to set it apart."""
        if self._source.prefix:
            return set()
        config = self._config
        others = [s.name for s in config.sources.values() if not s.prefix and s != self._source]
        listings = source_tables.read_job_listings(self._connection, others)
        return {listing.name for listing in listings if not listing.is_removed} | {
            name for name, job in config.jobs.items() if not job.external
        }

    def _find_job_name(self, remote_name: str) -> str | None:
        """Return the full name of a job, or None if it is not to be synced."""
        if remote_name not in self._job_names:
            name = build_job_name(self._source, remote_name)
            is_selected = self._source.is_included(remote_name) and not self._is_foreign(name)
            self._job_names[remote_name] = name if is_selected else None
        return self._job_names[remote_name]

    def _is_foreign(self, name: str) -> bool:
        owner = find_source_for_job(self._config.sources, name)
        return name in self._foreign_names or bool(owner and owner.prefix != self._source.prefix)

    def _select_jobs(self, jobs: Sequence[SyncedJob]) -> dict[str, SyncedJob]:
        selected_jobs = {name: job for job in jobs if (name := self._find_job_name(job.name))}
        if len(selected_jobs) > MAX_JOB_COUNT:
            raise SourceError(f"it has over {MAX_JOB_COUNT:,} jobs; select some with `include`")
        names = (job.name for job in jobs if self._source.is_included(job.name))
        if taken_names := [name for name in names if not self._find_job_name(name)]:
            message = (
                f"not synced, because other jobs have the names: {format_name_list(taken_names)}"
            )
            self._warnings[clean_text(message)] = None
        return selected_jobs

    def _encode_runs(
        self, runs: Sequence[SyncedRun]
    ) -> tuple[list[synced_runs.SyncedRunRow], list[str]]:
        """Return the rows of `runs`, and the external ids of those that are already recorded."""
        rows, duplicate_ids = [], []
        listings = self._listings.values()
        triggered_jobs = (
            find_triggered_jobs(self._config, self._source, listings) if runs else set()
        )
        for remote_name, group in groupby(sorted(runs, key=attrgetter("job")), attrgetter("job")):
            if not (name := self._find_job_name(remote_name)):
                continue
            job_runs = list(group)
            if name in triggered_jobs:  # they are matched to their upstreams' runs when read
                job_runs = [replace(run, scheduled_for=None, run_date=None) for run in job_runs]
            zone, recorded_starts = self._get_zone(name), self._read_recorded_starts(name, job_runs)
            for run in job_runs:
                if recorded_starts and _has_start_near(recorded_starts, run.started):
                    duplicate_ids.append(run.external_id)
                else:
                    rows.append(encode_run(self._source, run, name, zone))
        return rows, duplicate_ids

    def _get_zone(self, name: str) -> ZoneInfo:
        declared, listing = self._config.declared_jobs.get(name), self._listings.get(name)
        if declared and "zone" in declared.fields:
            return declared.job.zone
        if listing is None:
            return self._config.zone
        return build_listed_job(listing, self._source.prefix, self._config.zone).zone

    def _read_recorded_starts(self, name: str, runs: Sequence[SyncedRun]) -> list[float]:
        starts = [run.started for run in runs]
        start, end = min(starts), max(starts)
        margin = _SAME_RUN_TOLERANCE_SECONDS
        return synced_runs.read_recorded_starts(
            self._connection, name, start - margin, end + margin
        )

    def _write_events(self, events: Iterable[Event]) -> None:
        for event in sorted(events, key=attrgetter("at")):
            if not (name := self._find_job_name(event.job)):
                continue
            stored_events = read_events(self._connection, name, event.at, event.at + 0.001)
            if all(stored.kind != event.kind for stored in stored_events):
                who, note = clean_text(event.who), clean_text(event.note)
                insert_event(self._connection, replace(event, job=name, who=who, note=note))

    def _write_hold_change(
        self, previous: JobListing | None, listing: JobListing, now: float
    ) -> None:
        """Record a hold or a release if the source has paused or resumed the job of `listing`."""
        reason = _get_hold_reason(listing)
        if (reason is None) == (previous is None or _get_hold_reason(previous) is None):
            return
        holds = compute_holds(read_events(self._connection, listing.name))
        if (reason is not None) == any(hold.start <= now < hold.end for hold in holds):
            return  # an operator's action is recorded already
        if reason is None:
            event = Event("release", listing.name, now, self._source.name)
        else:
            # It was paused at some time since the previous sync.
            paused_at = (self.status.covered_until if previous else None) or now
            event = Event("hold", listing.name, paused_at, self._source.name, reason)
        insert_event(self._connection, event)


def _get_hold_reason(listing: JobListing) -> str | None:
    return None if listing.is_removed else decode_listing(listing).hold_reason


def _get_job_states(jobs: dict[str, SyncedJob]) -> list[tuple[str, SyncedJobState]]:
    return [
        (name, SyncedJobState(job.next_start, clean_text(job.wait_reason)))
        for name, job in jobs.items()
    ]


def _has_start_near(sorted_starts: Sequence[float], start: float) -> bool:
    index = bisect_left(sorted_starts, start - _SAME_RUN_TOLERANCE_SECONDS)
    return (
        index < len(sorted_starts) and sorted_starts[index] <= start + _SAME_RUN_TOLERANCE_SECONDS
    )


def _compute_settings_hash(source: SourceConfig) -> str:
    """Hash the settings that select what is read. After a change, the history is read again."""
    options = sorted(source.options.items())
    settings = source.type, options, source.history, source.include, source.exclude
    return hashlib.sha256(repr(settings).encode(errors="replace")).hexdigest()[:16]
