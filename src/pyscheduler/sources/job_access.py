"""On-demand access to one synced job at its source: its details, logs and actions."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from pyscheduler.errors import SourceError
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.model.sources import find_source_for_job
from pyscheduler.sources.base import Source
from pyscheduler.sources.listings import decode_listing
from pyscheduler.sources.records import LogChunk, LogRequest, SyncedJob, SyncedRun
from pyscheduler.sources.registry import create_source
from pyscheduler.sources.run_rows import decode_run
from pyscheduler.sources.synchronizer import describe_error
from pyscheduler.store.read_connection import open_for_reading, read_transaction
from pyscheduler.store.tables.sources import find_job_listing
from pyscheduler.store.tables.sql import StoreConnection
from pyscheduler.store.tables.synced_runs import find_synced_run

_SAVED_TAIL_ORIGIN = "the end of the log, saved when the run was synced"


class JobAccess:
    """A connection to the source of the job `job_name`. It closes when it is garbage collected."""

    def __init__(self, config: Config, store_path: Path, job_name: str) -> None:
        """Raise `SourceError` if no source of `config` has the job."""
        source_config = config.sources.get(config.get_job(job_name).source or "")
        if not (source_config := source_config or find_source_for_job(config.sources, job_name)):
            raise SourceError(f"{job_name} was synced from a source that is not in the config")
        self.source_config, self._store_path = source_config, store_path
        with self._open_store() as reader:
            listing = find_job_listing(reader, source_config.name, job_name)
        remote_name = job_name.removeprefix(source_config.prefix)
        self.job = decode_listing(listing) if listing else SyncedJob(remote_name)
        self._source = create_source(source_config)
        self.close = weakref.finalize(self, self._source.close)

    @contextmanager
    def use_source(self) -> Iterator[Source]:
        """Yield the source. Any error in the block becomes a `SourceError` with no secret in it."""
        try:
            yield self._source
        except Exception as error:
            message = self._source.secrets.redact(describe_error(error))
            raise SourceError(f"{self.source_config.name}: {message}") from None

    def find_run(self, run: Run) -> SyncedRun | None:
        """Return the current state of `run` as its source reported it; None if it is not synced."""
        with self._open_store() as reader:
            row = find_synced_run(reader, run.id)
        return decode_run(self.source_config, row) if row else None

    def read_details(self) -> Sequence[tuple[str, str]]:
        with self.use_source() as source:
            return source.read_job_details(self.job)

    @contextmanager
    def _open_store(self) -> Iterator[StoreConnection]:
        with closing(open_for_reading(self._store_path)) as reader, read_transaction(reader):
            yield reader


class SourceLogReader:
    """Reads the log of a synced run from its source, or else the tail that a sync saved."""

    def __init__(self, access: JobAccess, run: Run) -> None:
        self._access, self._run = access, run
        self._position: str | None = None
        self._has_output = self._is_exhausted = False

    def read_chunk(self) -> LogChunk:
        """Return the next part of the log. Its `data` is empty if there is no more for now."""
        run = None if self._is_exhausted else self._access.find_run(self._run)
        if run is None:
            return LogChunk(b"")
        saved_tail = None if self._has_output else run.log_tail
        chunk = LogChunk(b"", self._position)
        try:
            if run.log_reference is not None:
                with self._access.use_source() as source:
                    chunk = source.read_log(LogRequest(self._access.job, run, self._position))
        except SourceError:
            if not saved_tail:
                raise
        if saved_tail and not chunk.data:
            chunk = LogChunk(saved_tail, origin=_SAVED_TAIL_ORIGIN)
        if chunk.data:
            self._has_output = True
            self._is_exhausted = chunk.position is None  # it would be read from the start again
        self._position = chunk.position or self._position
        return chunk
