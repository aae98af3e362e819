"""Start a manually requested run: through a live daemon, or else in a detached process.

The detached process starts the requested runs, their retries and the followers requested with them.
One that is started for a backfill also advances that, to its end.
"""

import json
import os
import sqlite3
import sys
import threading
import time
from contextlib import closing, suppress
from pathlib import Path

from pyscheduler.config import load_config
from pyscheduler.errors import PyschedError
from pyscheduler.runner.dispatch_loop import RUNNER_LOCK_TIMEOUT_SECONDS, run_until_idle
from pyscheduler.runner.dispatcher import Dispatcher
from pyscheduler.runner.job_definitions import get_config_key
from pyscheduler.runner.supervisor.client import SupervisorClient
from pyscheduler.runner.synced_config import load_synced_jobs
from pyscheduler.schedule.model.config import Config
from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.file_lock import FileLock
from pyscheduler.store.read_connection import open_for_reading
from pyscheduler.store.tables.backfills import read_latest_backfill
from pyscheduler.store.tables.heartbeats import read_live_runners
from pyscheduler.store.tables.job_owners import read_job_owners
from pyscheduler.store.tables.runs import has_run_for_request
from pyscheduler.store.write_connection import PersistentWriteConnection
from pyscheduler.system.descriptors import redirect_to_devnull
from pyscheduler.system.detached import spawn_detached

_DAEMON_START_TIMEOUT_SECONDS = 2  # several of the daemon's poll intervals
_POLL_INTERVAL_SECONDS = 0.02


def ensure_request_started(
    config: Config,
    store: Path,
    job_names: list[str],
    request_id: int,
    last_seen_run_id: int,
    now: float,
) -> bool:
    """Return True if request `request_id` of `job_names[0]` has started, False if it is queued."""
    deadline = time.monotonic() + _DAEMON_START_TIMEOUT_SECONDS
    with closing(open_for_reading(store)) as reader, translate_store_errors(store):
        while not has_run_for_request(reader, job_names[0], request_id, last_seen_run_id):
            if not _has_live_daemon(reader, config, job_names[0], now):
                _spawn_request_runner(config, store, job_names)
                return has_run_for_request(reader, job_names[0], request_id, last_seen_run_id)
            if time.monotonic() > deadline:
                return False
            time.sleep(_POLL_INTERVAL_SECONDS)
    return True


def ensure_backfill_runner(config: Config, store: Path, job_name: str) -> None:
    """Start a detached runner for the open backfill of `job_name`, unless a daemon runs it."""
    with closing(open_for_reading(store)) as reader, translate_store_errors(store):
        backfill = read_latest_backfill(reader, job_name)
        if _has_live_daemon(reader, config, job_name, time.time()):
            return
    if backfill and backfill.closed_at is None:
        job_names = list(
            dict.fromkeys([job_name, *config.graph.get_downstream_closure([job_name])])
        )
        _spawn_request_runner(config, store, job_names, str(backfill.id))


def _has_live_daemon(reader: sqlite3.Connection, config: Config, job_name: str, now: float) -> bool:
    """Return whether a live daemon runs `job_name`; that of another config does not."""
    owner = read_job_owners(reader).get(job_name)
    config_keys = {None, get_config_key(config), owner.config if owner else None}
    return any(
        runner.kind == "daemon" and config_key in config_keys
        for config_key, runner in read_live_runners(reader, now)
    )


def _spawn_request_runner(
    config: Config, store: Path, job_names: list[str], *arguments: str
) -> None:
    """Spawn a detached runner for `job_names`, and wait for its first dispatch."""
    process = spawn_detached(__name__, str(config.path), str(store.absolute()), *arguments)
    assert process.stdin and process.stdout
    with process.stdin, process.stdout:
        process.stdin.write(json.dumps(job_names).encode())
        process.stdin.close()
        response = process.stdout.read().decode(errors="replace")
    threading.Thread(target=process.wait, daemon=True).start()
    if response != "\n":
        reason = response or "the runner process exited immediately"
        raise PyschedError(f"cannot start {job_names[0]}; the request stays queued: {reason}")


def _main(config_path: str, store_path: str, backfill_id: str = "") -> None:
    job_names = json.load(sys.stdin)
    with (
        closing(PersistentWriteConnection(store_path, RUNNER_LOCK_TIMEOUT_SECONDS)) as store,
        closing(SupervisorClient(store_path)) as supervisor_client,
    ):
        try:
            lock = FileLock(store_path, f"backfill-{backfill_id}")
            if backfill_id and not lock.acquire(blocking=False):  # it has a runner already
                os.write(1, b"\n")
                return
            config = load_synced_jobs(load_config(config_path), Path(store_path))
            dispatcher = Dispatcher(
                config,
                store_path,
                supervisor_client,
                "run",
                only_jobs=job_names,
                backfill_id=int(backfill_id) if backfill_id else None,
            )
            with store.use_connection() as connection:
                started_runs = dispatcher.dispatch_due_runs(connection)
        except PyschedError as error:
            os.write(1, str(error).encode(errors="replace"))
            return
        with suppress(BrokenPipeError):  # The requesting process has already exited.
            os.write(1, b"\n")
        redirect_to_devnull(1)
        run_until_idle(dispatcher, store, supervisor_client, started_runs=started_runs)


if __name__ == "__main__":
    _main(*sys.argv[1:])
