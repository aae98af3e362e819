"""The alerting loop: polls the store, evaluates the alerts and delivers the outbox."""

import asyncio
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from math import inf

import msgspec

from pyscheduler.alerts.evaluator import AlertState, Evaluation
from pyscheduler.alerts.heartbeat import HeartbeatSender
from pyscheduler.alerts.notifiers import SEND_TIMEOUT_SECONDS, Notifier, build_notifier
from pyscheduler.alerts.outbox import Outbox
from pyscheduler.errors import StoreError
from pyscheduler.monitoring.live_monitor import LiveMonitor
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.store.file_lock import FileLock
from pyscheduler.store.tables import alerts as alert_tables
from pyscheduler.store.write_connection import PersistentWriteConnection, write_transaction
from pyscheduler.workspace.workspace import Workspace

_POLL_INTERVAL_SECONDS = 0.5
_EVENT_RETENTION_SECONDS = 90 * DAY
# A daemon that has just started or reloaded ends these problems by itself within seconds.
_STARTUP_KINDS = ("silent", "source_down")
_STARTUP_SECONDS = 15


class AlertService:
    """Of the processes that share a config and a store, the one with the lock does the work."""

    def __init__(
        self,
        workspace: Workspace,
        log_message: Callable[[str], None],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._clock, self._log_message = clock, log_message
        self._store_path = workspace.store_path
        # A config edit must not move the alerts to a store that the daemon does not use.
        pinned_workspace = Workspace.from_config(workspace.config, self._store_path)
        self._live_monitor = LiveMonitor(pinned_workspace, clock=clock)
        self._event_loop = asyncio.Runner()
        self._store = PersistentWriteConnection(self._store_path, create=False)
        self._wake_event = threading.Event()
        self._outbox = Outbox(log_message, self._wake_event.set)
        self._heartbeat = HeartbeatSender(log_message)
        self._config: Config | None = None
        self._configured_at = -inf
        self._notifiers: dict[str, Notifier] = {}
        self._scope_id = self._store_open_count = 0
        self._lock: FileLock | None = None
        self._states: dict[str, AlertState] | None = None  # None: read them from the store
        self._channel_names: set[str] = set()
        self._is_stopping = False

    def stop(self) -> None:
        """Make `run` return. Safe in a signal handler."""
        self._is_stopping = True

    def run(self) -> None:
        last_error = ""
        while not self._is_stopping:
            self._wake_event.clear()
            try:
                self.run_pass(defer_startup_problems=True)
                last_error = ""
            except StoreError as error:
                if last_error != (last_error := str(error)):
                    self._log_message(f"alerts cannot be evaluated: {error}")
            self._wake_event.wait(_POLL_INTERVAL_SECONDS)

    def run_once(self) -> None:
        """Evaluate the alerts, and send each channel its events until one fails."""
        if self.run_pass():
            self._wait_for_sends(start_more=True)

    def run_pass(self, *, defer_startup_problems: bool = False) -> bool:
        """Evaluate the alerts and start sends. Return False if another process has the lock."""
        self._event_loop.run(self._live_monitor.poll_changes())
        health, config = self._live_monitor.health, self._live_monitor.monitor.config
        if health.store_error or not health.has_store:
            raise StoreError(health.store_error or f"the store {self._store_path} is missing")
        with self._store.use_connection() as connection:
            if config is not self._config or self._store_open_count != self._store.open_count:
                self._apply_config(connection, config)
            assert self._lock
            if not self._lock.acquire(blocking=False):
                return False
            now = self._clock()
            self._outbox.record_results(connection, now)
            is_starting = 0 <= now - self._configured_at < _STARTUP_SECONDS
            self._evaluate_alerts(connection, defer_startup_problems and is_starting)
            self._outbox.start_sends(connection, self._scope_id, self._notifiers, self._clock())
        if config.heartbeat_url:
            self._heartbeat.send_if_due(config.heartbeat_url, now)
        return True

    def close(self) -> None:
        """Wait for the sends in progress and record them, so that a restart repeats none."""
        with suppress(StoreError):
            self._wait_for_sends(start_more=False)
        self._heartbeat.wait_for_request()
        self._event_loop.run(self._live_monitor.close())
        self._event_loop.close()
        self._store.close()
        if self._lock:
            self._lock.release()

    def _wait_for_sends(self, *, start_more: bool) -> None:
        timeout_at = time.monotonic() + SEND_TIMEOUT_SECONDS + 1
        now = self._clock()  # fixed, so that a failed event is not retried here
        while self._outbox.is_sending and time.monotonic() < timeout_at:
            self._wake_event.wait(_POLL_INTERVAL_SECONDS)
            self._wake_event.clear()
            with self._store.use_connection() as connection:
                self._outbox.record_results(connection, now)
                if start_more:
                    self._outbox.start_sends(connection, self._scope_id, self._notifiers, now)

    def _apply_config(self, connection: sqlite3.Connection, config: Config) -> None:
        with write_transaction(connection):
            names = {*config.jobs, *(f"{name}/" for name in config.sources)}
            scope_id = alert_tables.register_scope(
                connection, str(config.path), names, config.alerts.keys()
            )
        if scope_id != self._scope_id:
            if self._lock:
                self._lock.release()
            self._scope_id, self._lock = scope_id, FileLock(self._store_path, f"alerts.{scope_id}")
        if self._config is None or config.sources != self._config.sources:
            self._configured_at = self._clock()
        self._notifiers = {
            name: build_notifier(channel, self._store_path)
            for name, channel in config.alerts.items()
        }
        self._config, self._store_open_count, self._states = config, self._store.open_count, None

    def _evaluate_alerts(self, connection: sqlite3.Connection, is_starting: bool) -> None:
        """Commit the new states and their events together, so that a kill loses neither."""
        scope_id, monitor = self._scope_id, self._live_monitor.monitor
        if self._states is None:
            self._channel_names = alert_tables.read_channel_names(connection, scope_id)
            self._states = {
                key: msgspec.json.decode(text, type=AlertState)
                for key, text in alert_tables.read_alert_states(connection, scope_id).items()
            }
        states, notifiers = self._states, self._notifiers

        def evaluate_problems() -> Evaluation:
            with monitor.open_transaction():
                monitor.compute_all_statuses()
                return Evaluation(
                    monitor,
                    states,
                    paging_channels=[name for name in notifiers if notifiers[name].is_paging],
                    new_channels=notifiers.keys() - self._channel_names,
                    deferred_kinds=_STARTUP_KINDS if is_starting else (),
                )

        evaluation = self._event_loop.run(self._live_monitor.run_on_store_thread(evaluate_problems))
        changed_states: dict[str, str | None] = dict.fromkeys(states.keys() - evaluation.states)
        for key, state in evaluation.states.items():
            if state != states.get(key):
                changed_states[key] = _encode_json(state)
        if not changed_states and self._channel_names == notifiers.keys():
            return
        events = [
            (name, _encode_json(event))
            for name, channel_events in evaluation.events.items()
            for event in channel_events
        ]
        self._states = None  # a failed commit leaves the store's state unknown
        with write_transaction(connection):
            alert_tables.write_channel_names(connection, scope_id, notifiers, monitor.now)
            alert_tables.write_alert_states(connection, scope_id, changed_states)
            alert_tables.insert_events(connection, scope_id, monitor.now, events)
            alert_tables.delete_closed_events(connection, monitor.now - _EVENT_RETENTION_SECONDS)
        self._states, self._channel_names = evaluation.states, set(notifiers)


def _encode_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
