"""A synced job's details and log, fetched on threads so that no key waits for a source."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread

from pyscheduler.errors import PyschedError
from pyscheduler.schedule.model.runs import Run
from pyscheduler.sources.job_access import JobAccess, SourceLogReader
from pyscheduler.sources.records import LogChunk
from pyscheduler.tui.state import UiState

_FOLLOW_INTERVAL_SECONDS = 1
_RETRY_INTERVAL_SECONDS = 10


def _start_fetch[T](ui_state: UiState, fetch: Callable[[], T]) -> Future[T]:
    """Call `fetch` on a daemon thread, which cannot delay quitting, and redraw when it returns."""
    future = Future[T]()

    def run_fetch() -> None:
        try:
            future.set_result(fetch())
        except PyschedError as error:
            future.set_exception(error)
        ui_state.request_frame()

    Thread(target=run_fetch, daemon=True).start()
    return future


def _bind_access(ui_state: UiState, job_name: str) -> Callable[[], JobAccess]:
    config, store_path = ui_state.monitor.config, ui_state.health.store_path
    return lambda: JobAccess(config, store_path, job_name)


class SourceDetails:
    """The details that are read from the source when asked for, and never stored."""

    def __init__(self, ui_state: UiState, job_name: str) -> None:
        open_access = _bind_access(ui_state, job_name)
        self._future = _start_fetch(ui_state, lambda: open_access().read_details())

    def get_items(self) -> Sequence[tuple[str, str]]:
        if not self._future.done():
            return ()
        error = self._future.exception()
        return [("details", f"cannot be read from {error}")] if error else self._future.result()


class SourceLogStream:
    """The log of a synced run, as a stream that never blocks."""

    def __init__(self, ui_state: UiState, run: Run) -> None:
        self._ui_state, self._run = ui_state, run
        self._open_access = _bind_access(ui_state, run.job)
        self._reader: SourceLogReader | None = None
        self._future: Future[LogChunk] | None = None
        self._next_fetch_at = 0.0
        self._is_final_fetch = self._is_complete = False
        self._error: BaseException | None = None
        self.is_running = run.finished is None  # the page keeps it current
        self.is_loading = True
        self.is_at_end = False  # whether the last fetch found no more output
        self.origin = ""

    def read_data(self) -> bytes:
        """Return the output that has arrived since the last call. Raises the last fetch's error."""
        data = b""
        if self._future and self._future.done():
            data = self._consume_result(self._future)
            self._future, self.is_loading = None, False
        if not (self._future or self._is_complete) and time.monotonic() >= self._next_fetch_at:
            # Decided before the read, so that a run's last output is not lost.
            self._is_final_fetch = not self.is_running
            self._future = _start_fetch(self._ui_state, self._fetch_chunk)
        if self._error:
            raise self._error
        return data

    def _consume_result(self, future: Future[LogChunk]) -> bytes:
        self._error = future.exception()
        if self._error:
            self._next_fetch_at = time.monotonic() + _RETRY_INTERVAL_SECONDS
            return b""
        chunk = future.result()
        self.origin = chunk.origin or self.origin
        self.is_at_end = not chunk.data
        if not chunk.data:
            self._next_fetch_at = time.monotonic() + _FOLLOW_INTERVAL_SECONDS
            self._is_complete = self._is_final_fetch
        return chunk.data

    def _fetch_chunk(self) -> LogChunk:
        self._reader = self._reader or SourceLogReader(self._open_access(), self._run)
        return self._reader.read_chunk()
