"""The executor's access to the store, which its threads share."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import msgspec

from pyscheduler.errors import StoreError
from pyscheduler.runner.cluster_launcher import ClusterLaunch
from pyscheduler.runner.run_results import build_start_record
from pyscheduler.schedule.model.states import RunState
from pyscheduler.store.cluster_launches import CLUSTER_PROCESSES, write_launch
from pyscheduler.store.tables.cluster_runs import find_run_state, update_run_reason
from pyscheduler.store.tables.run_records import save_record
from pyscheduler.store.tables.runs import read_stop_requests
from pyscheduler.store.tables.sql import StoreConnection
from pyscheduler.store.write_connection import PersistentWriteConnection, write_transaction
from pyscheduler.system.processes import get_hostname
from pyscheduler.text import sanitize_text

_MAX_REASON_LENGTH = 500


class RunResult(msgspec.Struct, frozen=True):
    state: RunState
    reason: str | None = None
    exit_code: int | None = None
    finished_at: float | None = None  # by the cluster's clock; None is now


class RunStore:
    def __init__(self, path: str) -> None:
        self.path = path
        self._thread = ThreadPoolExecutor(1)  # a connection is bound to its thread
        self._connection = PersistentWriteConnection(path, create=False)

    @property
    def is_missing(self) -> bool:
        return self._connection.is_store_missing()

    def find_state(self, token: str) -> tuple[str, str | None] | None:
        """Return the state and the stop request of a run, once any claim in progress has ended."""
        return self._run_query(lambda connection: find_run_state(connection, token))

    def read_stop_requests(self) -> list[tuple[str, str]]:
        return self._run_query(read_stop_requests, needs_lock=False)

    def write_reason(self, token: str, reason: str) -> None:
        self._run_query(
            lambda connection: update_run_reason(connection, token, _clean_reason(reason))
        )

    def write_result(self, launch: ClusterLaunch, result: RunResult) -> None:
        spec, now = launch.spec, time.time()
        record = build_start_record(
            **{key: spec[key] for key in ("token", "job", "started_at", "source", "log")},
            host=get_hostname(),
            processes=CLUSTER_PROCESSES,
        )
        record["state"], record["exit_code"] = result.state, result.exit_code
        record["reason"] = _clean_reason(result.reason or "")
        record["finished_at"] = max(min(result.finished_at or now, now), spec["started_at"])
        self._run_query(lambda connection: save_record(connection, record))

    def write_launch(self, launch: ClusterLaunch, *, sync: bool = True) -> None:
        try:
            write_launch(self.path, launch.spec["token"], msgspec.json.encode(launch), sync=sync)
        except OSError as error:
            raise StoreError(f"cannot write beside {self.path}: {error.strerror}") from None

    def _run_query[T](self, query: Callable[[StoreConnection], T], *, needs_lock: bool = True) -> T:
        def run_on_thread() -> T:
            with (
                self._connection.use_connection() as connection,
                write_transaction(connection) if needs_lock else nullcontext(),
            ):
                return query(connection)

        return self._thread.submit(run_on_thread).result()


def _clean_reason(reason: str) -> str | None:
    return sanitize_text(reason[:_MAX_REASON_LENGTH]) or None
