"""Delivery of the outbox: in order for each problem, with one send in progress per channel."""

import sqlite3
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache
from operator import attrgetter

import msgspec

from pyscheduler.alerts.events import AlertEvent
from pyscheduler.alerts.notifiers import Notifier
from pyscheduler.errors import DeliveryError
from pyscheduler.store.tables.alerts import (
    OutboxRow,
    read_pending_events,
    record_delivery,
    record_delivery_failure,
)
from pyscheduler.store.write_connection import write_transaction

_MAX_RETRY_DELAY_SECONDS = 60
_FAILURE_PAUSE_SECONDS = 1  # before a channel's other events, since it may be rate-limited


@lru_cache(maxsize=4096)
def decode_event(payload: str) -> AlertEvent:
    return msgspec.json.decode(payload, type=AlertEvent)


class _SendThread(threading.Thread):
    def __init__(self, notifier: Notifier, row: OutboxRow, on_finish: Callable[[], None]) -> None:
        super().__init__(name=f"alert {row.channel}", daemon=True)
        self.row, self._notifier, self._on_finish = row, notifier, on_finish
        self.error_message: str | None = "the delivery raised an unexpected exception"
        self.is_finished = False

    def run(self) -> None:
        try:
            self._notifier.send_alert(decode_event(self.row.payload))
            self.error_message = None
        except DeliveryError as error:
            self.error_message = str(error)
        finally:
            self.is_finished = True
            self._on_finish()


class Outbox:
    """Only the sends run on other threads. `on_finish` is called there when one ends."""

    def __init__(self, log_message: Callable[[str], None], on_finish: Callable[[], None]) -> None:
        self._log_message, self._on_finish = log_message, on_finish
        self._threads: dict[str, _SendThread] = {}
        self._failure_times: dict[str, float] = {}

    @property
    def is_sending(self) -> bool:
        return bool(self._threads)

    def record_results(self, connection: sqlite3.Connection, now: float) -> None:
        """Record the sends that have ended. After a store error, the next call does so."""
        for name, thread in list(self._threads.items()):
            if not thread.is_finished:
                continue
            row, error_message = thread.row, thread.error_message
            with write_transaction(connection):
                if error_message is None:
                    record_delivery(connection, row.id, now)
                else:
                    delay_seconds = min(2 ** min(row.attempts, 10), _MAX_RETRY_DELAY_SECONDS)
                    record_delivery_failure(connection, row.id, error_message, now + delay_seconds)
            del self._threads[name]
            if error_message is None:
                self._log_message(f"alert sent to {name}: {decode_event(row.payload).title}")
                continue
            self._failure_times[name] = now
            if error_message != row.error:
                self._log_message(f"alert to {name} failed, and will be retried: {error_message}")

    def start_sends(
        self,
        connection: sqlite3.Connection,
        scope_id: int,
        notifiers: Mapping[str, Notifier],
        now: float,
    ) -> None:
        """Start sending the next due event of each idle channel."""
        due_rows: dict[str, list[OutboxRow]] = {}
        pending_ids: dict[str, set[str]] = {name: set() for name in notifiers}
        for row in read_pending_events(connection, scope_id):
            if row.channel not in notifiers:
                continue
            related_ids = decode_event(row.payload).related_ids
            is_first = pending_ids[row.channel].isdisjoint(related_ids)
            pending_ids[row.channel] |= related_ids
            # A `retry_at` beyond the maximum delay means that the clock was set back.
            is_due = not 0 < row.retry_at - now <= _MAX_RETRY_DELAY_SECONDS
            if is_first and is_due:
                due_rows.setdefault(row.channel, []).append(row)
        for name, rows in due_rows.items():
            # So that an event that always fails does not delay those of other problems.
            row = min(rows, key=attrgetter("attempts"))
            is_paused = 0 <= now - self._failure_times.get(name, 0) < _FAILURE_PAUSE_SECONDS
            if name not in self._threads and not is_paused:
                self._threads[name] = _SendThread(notifiers[name], row, self._on_finish)
                self._threads[name].start()
