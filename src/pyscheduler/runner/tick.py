"""One tick: start the runs of its boundary, wait for them and report the results."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory

from msgspec import Struct

from pyscheduler.errors import PyschedError
from pyscheduler.runner.dispatch_loop import RUNNER_LOCK_TIMEOUT_SECONDS, run_until_idle
from pyscheduler.runner.dispatcher import Dispatcher, TimeFunction
from pyscheduler.runner.job_definitions import get_config_key
from pyscheduler.runner.job_ownership import JobOwnership
from pyscheduler.runner.request_runner import ensure_backfill_runner
from pyscheduler.runner.retention import prune_expired_runs
from pyscheduler.runner.supervisor.client import SupervisorClient
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef, get_entry_key
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.params import NO_PARAMS
from pyscheduler.schedule.ticks import Ticks
from pyscheduler.schedule.timeutils.durations import MINUTE
from pyscheduler.store.logs import read_log
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.tables.backfills import read_open_backfills
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.write_connection import PersistentWriteConnection, write_transaction

_PRUNE_TIMEOUT_SECONDS = 2


class TickResult(Struct, frozen=True):
    boundary: int
    runs: list[Run]  # the final state of every attempt; in a dry run, as it would be claimed
    next_boundaries: dict[str, float]  # by job, the next boundary at which it is due
    via: dict[int, str]  # by run id, the upstream job that released it
    elapsed_seconds: float

    @property
    def final_attempts(self) -> list[Run]:
        """The last attempt of each entry."""
        return list({_get_run_entry_key(run): run for run in self.runs}.values())


def run_tick(
    config: Config,
    store: Path | None,
    *,
    at: float | None = None,
    dry_run: bool = False,
    clock: TimeFunction = time.time,
    log_warning: Callable[[str], None] = lambda _: None,
    show_output: Callable[[Run, Iterator[bytes]], None] | None = None,
) -> TickResult:
    """Run the tick at the boundary nearest to `at`, which defaults to the current time.

    If `store` is None, a temporary store is used and then deleted.
    """
    if not (ticks := config.ticks):
        raise PyschedError(
            "the tick interval is not set; set tick_every in the config, or pass --every;  "
            "`pysched suggest` recommends a value"
        )
    if at is not None and at > clock() and store and not dry_run:
        raise PyschedError(
            "--now is in the future, so runs would be recorded before their scheduled time;  "
            "add --dry-run or --no-store"
        )
    monotonic_start = time.monotonic()
    boundary = ticks.get_nearest_boundary(clock() if at is None else at)
    is_persistent = store is not None and (not dry_run or os.path.exists(store))
    with (
        _use_store_or_temporary(store if is_persistent else None) as store_path,
        closing(PersistentWriteConnection(store_path, RUNNER_LOCK_TIMEOUT_SECONDS)) as writer,
        closing(SupervisorClient(store_path)) as supervisor_client,
    ):
        dispatcher = Dispatcher(
            config,
            store_path,
            supervisor_client,
            "tick",
            clock=clock,
            tick=boundary,
            is_stateless=store is None,
        )
        ownership = JobOwnership(config, store_path)
        if dry_run:
            with writer.use_connection() as connection:
                ownership.check_jobs(connection, config.jobs, clock())
                runs, via = dispatcher.simulate_dispatch(connection), dict[int, str]()
        else:
            next_call_at = clock() + ticks.get_next_boundary(boundary) - boundary
            with writer.use_connection() as connection, write_transaction(connection):
                ownership.claim_jobs(connection, clock())
                config_key = get_config_key(config)
                write_heartbeat(connection, "tick", clock(), next_call_at, config_key=config_key)
            retry_cutoff = next_call_at if store else inf  # a later tick runs the other retries
            runs = run_until_idle(
                dispatcher,
                writer,
                supervisor_client,
                retries_until=retry_cutoff,
                clock=clock,
                log_warning=log_warning,
            )
            with writer.use_connection() as connection:
                runs, via = _read_final_runs(connection, config, runs, clock())
                prune_expired_runs(connection, store_path, config, clock(), _PRUNE_TIMEOUT_SECONDS)
                open_backfills = read_open_backfills(connection)
            for backfill in open_backfills:  # its own runner may have ended with a reboot
                if backfill.job in config.runner_jobs:
                    ensure_backfill_runner(config, store_path, backfill.job)
            for run in runs:
                if show_output and run.log:
                    show_output(run, _iter_log_chunks(store_path, run.log))
    next_boundaries = _compute_next_boundaries(config, boundary)
    return TickResult(boundary, runs, next_boundaries, via, time.monotonic() - monotonic_start)


def suggest_tick_offset(ticks: Ticks, called_at: float) -> int | None:
    """Return the `tick_offset` that puts `called_at` on a boundary, or None if it is near one."""
    tolerance_seconds = min(max(ticks.period / 10, MINUTE), 10 * MINUTE)
    if abs(called_at - ticks.get_nearest_boundary(called_at)) <= tolerance_seconds:
        return None
    ticks_without_offset = Ticks(ticks.period, ticks.zone)
    return int(called_at - ticks_without_offset.get_previous_boundary(called_at)) // MINUTE * MINUTE


@contextmanager
def _use_store_or_temporary(store: Path | None) -> Iterator[Path]:
    if store:
        yield store
        return
    try:
        directory = TemporaryDirectory(prefix="pysched-", ignore_cleanup_errors=True)
    except OSError as error:
        raise PyschedError(f"cannot create a temporary directory; set TMPDIR ({error})") from None
    with directory as name:
        yield Path(name, "runs.db")


def _read_final_runs(
    connection: sqlite3.Connection, config: Config, runs: list[Run], now: float
) -> tuple[list[Run], dict[int, str]]:
    snapshot = TransactionSnapshot(connection, now)
    via = {
        run.id: edge.job
        for run in runs
        for edge in config.jobs[run.job].depends_on
        if run.via_run and snapshot.find_run_by_id(edge.job, run.via_run)
    }
    return [snapshot.find_run_by_id(run.job, run.id) or run for run in runs], via


def _iter_log_chunks(store: Path, log: str) -> Iterator[bytes]:
    offset = 0
    while True:
        data, offset = read_log(store, log, offset)
        if not data:
            return
        yield data


def _compute_next_boundaries(config: Config, boundary: int) -> dict[str, float]:
    return {
        name: schedule.get_start_time(firing)
        for name, job in config.jobs.items()
        if (schedule := job.clock_schedule)
        and not (job.external or name in config.graph.unscheduled_jobs)
        and (firing := schedule.first_after(schedule.get_firing_cutoff(boundary))) is not None
    }


def _get_run_entry_key(run: Run) -> object:
    assert run.run_date
    return get_entry_key(
        EntryRef(run.job, run.run_date, run.scheduled_for, run.params or NO_PARAMS)
    )
