"""Polling of the config files, the store and the clock to keep a `JobMonitor` current."""

import asyncio
import time
from collections.abc import Callable
from math import inf
from pathlib import Path

from msgspec import Struct

from pyscheduler.config.errors import ConfigError
from pyscheduler.errors import PyschedError, StoreError
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.runner.synced_config import has_stale_listings, load_synced_jobs
from pyscheduler.schedule.model.config import Config
from pyscheduler.store.change_watcher import StoreWatcher
from pyscheduler.store.read_connection import ReadConnection, read_transaction
from pyscheduler.workspace.workspace import Workspace

_FIRST_SYNC_TIMEOUT_SECONDS = 20


class MonitorHealth(Struct):
    """The state of the store and the config, which shows whether the monitor's data is current."""

    store_path: Path
    is_replay: bool = False
    has_store: bool = False
    store_error: str | None = None
    # Age of the data; None if no poll succeeded before the error.
    stale_seconds: float | None = None
    config_error: str | None = None
    notice: str = ""


class LiveMonitor:
    def __init__(
        self, workspace: Workspace, now: float | None = None, clock: Callable[[], float] = time.time
    ) -> None:
        """Load the config of `workspace`. If `now` is given, time is frozen at that instant.

        Raises `ConfigError`, because there is no previous valid config to fall back on.
        """
        self._workspace, self._frozen_now, self._clock = workspace, now, clock
        self._first_sync_deadline = -inf
        self._store = StoreWatcher()
        self._store_identity: object = None
        self._last_success_at: float | None = None
        self._config: Config = workspace.config
        self._patterns = self._config.patterns
        self._fingerprint = workspace.read_fingerprint(self._patterns)
        self.monitor = JobMonitor(self._config)
        self.health = MonitorHealth(
            workspace.store_path, is_replay=now is not None, notice=workspace.notice
        )
        self.is_readable = False  # whether `monitor` can be queried

    @property
    def reader(self) -> ReadConnection:
        """The store connection. Run queries only inside `run_on_store_thread`."""
        return self._store.reader

    def expect_sync(self) -> None:
        """Report a stale source as syncing, not down, while a sync that has just begun runs."""
        now = self._clock() if self._frozen_now is None else -inf
        self._first_sync_deadline = now + _FIRST_SYNC_TIMEOUT_SECONDS

    async def poll_changes(self) -> None:
        await self._reload_config()
        try:
            has_changed = await self._store.poll_changes(path := self.health.store_path)
            if self._last_success_at is not None and not self.reader.exists:
                raise StoreError(f"the store {path} is missing or empty")
            if self._config.sources:
                await self._merge_synced_jobs()
            await self._refresh_monitor(has_changed or self.health.store_error is not None)
        except StoreError as error:
            self.record_store_error(error)
            if self._last_success_at is None:  # no earlier data to keep, so show only the forecast
                await self._store.use_empty_store(self.health.store_path)
                await self._refresh_monitor(True)
            return
        self.health.store_error = self.health.stale_seconds = None
        self.health.has_store = self.reader.exists
        self._last_success_at = self._clock() if self.health.has_store else None

    async def run_on_store_thread[T](self, operation: Callable[[], T]) -> T:
        """Run `operation` on the connection's thread, where `monitor` may be used."""
        return await self._store.run_in_thread(operation)

    def record_store_error(self, error: StoreError) -> None:
        self.health.store_error = str(error)
        last_success_at = self._last_success_at
        self.health.stale_seconds = last_success_at and max(0, self._clock() - last_success_at)
        if self.is_readable:
            self.is_readable = self.monitor.forecaster.snapshot.uses_connection(self.reader)

    async def close(self) -> None:
        await self._store.close()

    async def _refresh_monitor(self, has_changed: bool) -> None:
        monitor = self.monitor
        if monitor.config is not self._config or self._store_identity != self._store.file_identity:
            monitor, has_changed = JobMonitor(self._config), True

        monitor.first_sync_deadline = self._first_sync_deadline

        def refresh_monitor() -> None:
            now = self._clock() if self._frozen_now is None else self._frozen_now
            monitor.refresh(self.reader, now, has_changed=has_changed)

        await self._store.run_in_thread(refresh_monitor)
        self.monitor, self._store_identity = monitor, self._store.file_identity
        self.is_readable = True

    async def _merge_synced_jobs(self) -> None:
        def has_new_listings() -> bool:
            with read_transaction(self.reader):
                return has_stale_listings(self._config, self.reader)

        if await self._store.run_in_thread(has_new_listings):
            path = self.health.store_path
            self._config = await asyncio.to_thread(load_synced_jobs, self._config, path)

    async def _reload_config(self) -> None:
        if (fingerprint := self._workspace.read_fingerprint(self._patterns)) == self._fingerprint:
            return
        self._fingerprint = fingerprint
        try:
            config = await asyncio.to_thread(self._workspace.read_config, self._config.path)
        except PyschedError as error:
            if isinstance(error, ConfigError):
                self._patterns = tuple(dict.fromkeys(self._patterns + error.patterns))
            self.health.config_error = str(error)
            return
        self._config, self._patterns, self.health.config_error = config, config.patterns, None
        self.health.notice = self._workspace.notice
        if (path := self._workspace.store_path) != self.health.store_path:
            self.health.store_path, self._last_success_at = path, None
