"""The cost of one dispatch as the number of open run requests grows."""

import tempfile
import time
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.results import Reference, Row
from pyscheduler.config import load_config
from pyscheduler.runner.dispatcher import Dispatcher
from pyscheduler.runner.supervisor.protocol import LaunchSpec
from pyscheduler.schedule.model.entries import EntryRef, RunRequest
from pyscheduler.store.tables.requests import insert_request
from pyscheduler.store.write_connection import open_for_writing, write_transaction

SMALL_COUNT, LARGE_COUNT, ROUNDS = 500, 2000, 5
CONFIG = 'jobs: {dump: {schedule: "0 2 * * *", command: "true"}}'
NOW = datetime(2027, 3, 2, 12, tzinfo=UTC)


class _NullStarter:
    """Starts no process, so that only planning and the store are measured."""

    def get_process_ids(self) -> str:
        return ""

    def prepare_batch(self, launch_specs: Sequence[LaunchSpec], now: float) -> None: ...

    def commit_batch(self) -> None: ...

    def recover_batch(self) -> None: ...


def run_benchmarks() -> list[Row]:
    rounds = [list(map(_measure_dispatch, (SMALL_COUNT, LARGE_COUNT))) for _ in range(ROUNDS)]
    small_ms, large_ms = map(min, zip(*rounds, strict=True))
    label = f"one dispatch, {LARGE_COUNT:,} open requests"
    target = f"linear: {LARGE_COUNT // SMALL_COUNT}x"
    return [Row(label, large_ms, "ms", target, Reference(f"{SMALL_COUNT} requests", small_ms))]


def _measure_dispatch(request_count: int) -> float:
    """Return the CPU time in milliseconds."""
    with tempfile.TemporaryDirectory() as directory:
        config_path, store = Path(directory, "scheduler.yaml"), Path(directory, "runs.db")
        config_path.write_text(CONFIG)
        dispatcher = Dispatcher(
            load_config(config_path), store, _NullStarter(), "daemon", clock=NOW.timestamp
        )
        with open_for_writing(store) as connection:
            with write_transaction(connection):
                for age in range(request_count):
                    firing = NOW.replace(hour=2) - timedelta(age)
                    ref = EntryRef("dump", firing.date(), firing.timestamp())
                    insert_request(connection, RunRequest(ref, NOW.timestamp()))
            start = time.process_time()
            runs = dispatcher.dispatch_due_runs(connection)
            elapsed = time.process_time() - start
    if len(runs) != 1:
        raise RuntimeError(f"the dispatch recorded {len(runs)} runs, not 1")
    return elapsed * 1000
