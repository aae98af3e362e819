"""Store writes of the supervisor, on a thread so that a locked store never delays a command."""

import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from pyscheduler.errors import StoreError
from pyscheduler.store.spool import spool_record, transaction_with_spool_flush
from pyscheduler.store.tables.run_records import RunRecord, save_record
from pyscheduler.store.tables.runs import (
    read_open_run_tokens,
    read_stop_requests,
    update_run_processes,
)
from pyscheduler.store.write_connection import PersistentWriteConnection

_POLL_INTERVAL_SECONDS = 0.2  # between stop-request checks, and between store retries

type _ClaimCheck = tuple[list[str], Callable[[set[str]], None]]


class ResultWriter:
    """Write run results to the store on a background thread.

    After a `StoreError`, such as a full disk, spool the pending results and retry every
    `_POLL_INTERVAL_SECONDS` until they are stored.
    """

    def __init__(
        self,
        store: str,
        notify_runner: Callable[[str], None],
        on_stop_request: Callable[[str, str], None],
        on_results_stored: Callable[[list[str]], None],
    ) -> None:
        self._store_path = store
        self._notify_runner = notify_runner
        self._on_stop_request = on_stop_request
        self._on_results_stored = on_results_stored
        self._condition = threading.Condition()
        self._pending_starts: dict[str, str] = {}
        self._pending_results: dict[str, RunRecord] = {}
        self._pending_checks: list[_ClaimCheck] = []
        self._running_tokens: set[str] = set()
        self._spooled_tokens: set[str] = set()
        self._is_finishing = False
        self._thread = threading.Thread(target=self._run_loop, daemon=True)
        self._thread.start()

    def submit_start(self, token: str, processes: str) -> None:
        with self._condition:
            self._pending_starts[token] = processes
            self._running_tokens.add(token)
            self._condition.notify()

    def submit_result(self, record: RunRecord) -> None:
        with self._condition:
            self._pending_results[record["token"]] = record
            self._pending_starts.pop(record["token"], None)
            self._running_tokens.discard(record["token"])
            self._condition.notify()

    def check_claims(self, tokens: list[str], callback: Callable[[set[str]], None]) -> None:
        """Call `callback` on the writer thread with the tokens of the open runs in the store."""
        with self._condition:
            self._pending_checks.append((tokens, callback))
            self._condition.notify()

    def flush_and_stop(self) -> None:
        with self._condition:
            self._is_finishing = True
            self._condition.notify()
        self._thread.join()

    def _has_pending_work(self) -> bool:
        return bool(self._pending_starts or self._pending_results or self._pending_checks)

    def _run_loop(self) -> None:
        store, last_error = PersistentWriteConnection(self._store_path, create=False), ""
        while True:
            with self._condition:
                if not self._has_pending_work() and not self._is_finishing:
                    self._condition.wait(_POLL_INTERVAL_SECONDS if self._running_tokens else None)
                if self._is_finishing and not self._has_pending_work():
                    break
            try:
                with store.use_connection() as connection:
                    self._write_pending(connection)
                    for token, reason in read_stop_requests(connection):
                        if token in self._running_tokens:
                            self._on_stop_request(token, reason)
                last_error = ""
            except StoreError as error:
                if last_error != (last_error := str(error)):
                    self._notify_runner(f"cannot record results, retrying: {error}")
                if self._is_finishing and store.is_store_missing():
                    break
                self._spool_pending_results()
                time.sleep(_POLL_INTERVAL_SECONDS)
        store.close()

    def _write_pending(self, connection: sqlite3.Connection) -> None:
        with self._condition:
            starts = dict(self._pending_starts)
            results = dict(self._pending_results)
            checks = list(self._pending_checks)
        if not (starts or results or checks):
            return
        with transaction_with_spool_flush(connection, self._store_path):
            update_run_processes(connection, starts)
            for record in results.values():
                save_record(connection, record)
            claimed_tokens = read_open_run_tokens(connection) if checks else set()
        with self._condition:
            for token in starts:
                self._pending_starts.pop(token, None)
            for token in results:
                del self._pending_results[token]
            del self._pending_checks[: len(checks)]
        for _, callback in checks:
            callback(claimed_tokens)
        if results:
            self._on_results_stored(list(results))
            self._notify_runner("")

    def _spool_pending_results(self) -> None:
        """Write pending results to the spool, so that they survive if this process is killed."""
        with self._condition:
            unspooled_tokens = self._pending_results.keys() - self._spooled_tokens
            results = [self._pending_results[token] for token in unspooled_tokens]
        for record in results:
            with suppress(StoreError):
                spool_record(self._store_path, record)
                self._spooled_tokens.add(record["token"])
