"""Continuous syncing: one thread for each source, so that no source delays another."""

import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from pyscheduler.errors import StoreError
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.synchronizer import Synchronizer
from pyscheduler.store.file_lock import FileLock

_MAX_RETRY_DELAY_SECONDS = 300
_MIN_SYNC_GAP_SECONDS = 0.5  # a burst of change notifications causes one sync
_TAKEOVER_INTERVAL_SECONDS = 5  # how often to check whether another process still syncs a source


def compute_sync_delay(interval_seconds: float, failure_count: int) -> float:
    """Return the delay before the next sync, which doubles with each consecutive failure."""
    delay_seconds = interval_seconds * 2 ** min(max(failure_count - 1, 0), 20)
    return float(min(delay_seconds, max(interval_seconds, _MAX_RETRY_DELAY_SECONDS)))


class _SourceThread(threading.Thread):
    def __init__(
        self, config: Config, name: str, store_path: Path, log_message: Callable[[str], None]
    ) -> None:
        super().__init__(name=f"sync {name}", daemon=True)
        self.source: SourceConfig = config.sources[name]
        self._wake_event, self._stop_event = threading.Event(), threading.Event()
        self.synchronizer = Synchronizer(config, name, store_path, on_change=self._wake_event.set)
        self._lock = FileLock(store_path, f"{name}.watch")
        self._log_message = log_message
        self._last_error: str | None = None
        self._failure_count = 0

    def stop(self) -> None:
        self._stop_event.set()
        self._wake_event.set()
        self.synchronizer.close_source()

    def run(self) -> None:
        with closing(self.synchronizer):
            try:
                while not self._stop_event.is_set():
                    self._wake_event.clear()
                    delay_seconds = self._run_iteration()
                    self._stop_event.wait(min(delay_seconds, _MIN_SYNC_GAP_SECONDS))
                    self._wake_event.wait(delay_seconds - _MIN_SYNC_GAP_SECONDS)
            finally:
                self._lock.release()

    def _run_iteration(self) -> float:
        """Sync, unless another process does so continuously. Return the seconds to wait."""
        try:
            if not self._lock.acquire(blocking=False):
                return min(self.source.interval, _TAKEOVER_INTERVAL_SECONDS)
            result = self.synchronizer.sync_once()
            error, has_failed = result.status.error, not result.is_reachable
        except StoreError as store_error:
            error, has_failed = str(store_error), True
        if error != self._last_error and not self._stop_event.is_set():
            state = f"is down: {error}" if error else "has recovered"
            self._log_message(f"source {self.source.name} {state}")
        self._last_error = error
        self._failure_count = self._failure_count + 1 if has_failed else 0
        return compute_sync_delay(self.source.interval, self._failure_count)


class SyncLoop:
    """Syncs the sources of the config that it was last given, until `close` is called."""

    def __init__(self, store_path: Path, log_message: Callable[[str], None]) -> None:
        self._store_path, self._log_message = store_path, log_message
        self._threads: dict[str, _SourceThread] = {}

    def set_config(self, config: Config) -> None:
        """Start, restart or stop the thread of each source whose settings have changed."""
        for name, thread in list(self._threads.items()):
            if thread.source == config.sources.get(name):
                thread.synchronizer.config = config
            else:
                self._threads.pop(name).stop()
        for name in config.sources.keys() - self._threads.keys():
            self._threads[name] = _SourceThread(config, name, self._store_path, self._log_message)
            self._threads[name].start()

    def close(self) -> None:
        self.set_config(Config())
