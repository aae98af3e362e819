"""`Synchronizer`: the only writer of a source's jobs and runs."""

import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, as_completed
from contextlib import closing
from pathlib import Path
from threading import Thread

from msgspec import Struct

from pyscheduler.errors import PyschedError, StoreError
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.sources import SourceStatus
from pyscheduler.sources.base import Source
from pyscheduler.sources.batch_writer import BatchWriter
from pyscheduler.sources.registry import create_source
from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.file_lock import FileLock
from pyscheduler.store.write_connection import PersistentWriteConnection

_STORE_LOCK_TIMEOUT_SECONDS = 30


class SyncResult(Struct, frozen=True):
    """The outcome of a sync, or its progress so far."""

    status: SourceStatus
    job_count: int = 0
    changed_run_count: int = 0
    is_reachable: bool = True  # if True, an error in `status` is the scheduler's


type ProgressCallback = Callable[[SyncResult], None]


class Synchronizer:
    """Syncs the source `source_name` of `config` into a store. Used by one thread."""

    def __init__(
        self,
        config: Config,
        source_name: str,
        store_path: Path,
        *,
        clock: Callable[[], float] = time.time,
        on_change: Callable[[], None] | None = None,
    ) -> None:
        """`on_change` is called from any thread when the source has something new to sync."""
        self.config = config
        self._source_config = config.sources[source_name]
        self._store_path, self._clock, self._on_change = store_path, clock, on_change
        self._store = PersistentWriteConnection(store_path, _STORE_LOCK_TIMEOUT_SECONDS)
        self._lock = FileLock(store_path, f"{source_name}.sync")
        self._source: Source | None = None
        self._cursor: str | None = None  # the last one that `_source` produced

    def sync_once(self, report_progress: ProgressCallback = lambda _: None) -> SyncResult:
        """Sync, after any other process's sync of the source has ended.

        A failure of the source is stored and returned. A failure of the store raises `StoreError`.
        """
        with self._store.use_connection() as connection:
            self._lock.acquire(blocking=True)
            try:
                writer = BatchWriter(connection, self.config, self._source_config, self._clock)
                return self._run_sync(writer, report_progress)
            finally:
                self._lock.release()

    def close_source(self) -> None:
        """Close the source, which also ends a sync in progress. Safe on any thread."""
        source, self._source = self._source, None
        if source:
            source.close()

    def close(self) -> None:
        self.close_source()
        self._store.close()

    def _run_sync(self, writer: BatchWriter, report_progress: ProgressCallback) -> SyncResult:
        if writer.cursor != self._cursor:  # another process has synced, or the store was replaced
            self.close_source()
        request, source = writer.start_sync(), self._source
        is_new_source = source is None
        try:
            source = self._source = source or create_source(self._source_config)
            for batch in source.fetch_batches(request):
                with translate_store_errors(self._store_path):
                    writer.write_batch(batch, source.secrets.redact)
                report_progress(_build_result(writer))
            if is_new_source and self._on_change:
                source.watch_changes(self._on_change)
        except StoreError:
            self.close_source()
            raise
        # Whatever a remote system returns, it must not stop the other sources or later syncs.
        except Exception as error:
            self.close_source()
            message = describe_error(error)
            writer.record_error(source.secrets.redact(message) if source else message)
            return _build_result(writer, is_reachable=False)
        self._cursor = writer.cursor
        writer.finish_sync()
        return _build_result(writer)


def describe_error(error: Exception) -> str:
    if isinstance(error, PyschedError):
        return str(error)
    return f"unexpected {type(error).__name__}: {error}"


def _build_result(writer: BatchWriter, *, is_reachable: bool = True) -> SyncResult:
    return SyncResult(writer.status, writer.job_count, writer.changed_run_count, is_reachable)


def sync_sources(
    config: Config,
    source_names: Iterable[str],
    store_path: Path,
    report_progress: ProgressCallback = lambda _: None,
) -> Iterator[SyncResult]:
    """Sync `source_names` concurrently, and yield each result as soon as it is known."""
    synchronizers = [Synchronizer(config, name, store_path) for name in source_names]
    futures = [Future[SyncResult]() for _ in synchronizers]

    def run_sync(synchronizer: Synchronizer, future: Future[SyncResult]) -> None:
        try:
            with closing(synchronizer):
                result = synchronizer.sync_once(report_progress)
            future.set_result(result)
        except Exception as error:
            future.set_exception(error)

    try:
        # Daemon threads, unlike an executor's, let Ctrl+C end the process while a source hangs.
        for arguments in zip(synchronizers, futures, strict=True):
            Thread(target=run_sync, args=arguments, daemon=True).start()
        for future in as_completed(futures):
            yield future.result()
    finally:
        for synchronizer in synchronizers:
            synchronizer.close_source()
