"""The long-running runner."""

import os
import sqlite3
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import fields
from math import inf
from pathlib import Path

from msgspec.structs import replace

from pyscheduler.config import ConfigError, load_config
from pyscheduler.config.paths import compute_config_fingerprint
from pyscheduler.errors import PyschedError, StoreLocked
from pyscheduler.runner.dispatch_loop import POLL_INTERVAL_SECONDS, RECONCILE_INTERVAL_SECONDS
from pyscheduler.runner.dispatcher import Dispatcher, TimeFunction
from pyscheduler.runner.job_definitions import get_config_key
from pyscheduler.runner.job_ownership import JobOwnership, JobOwnershipError
from pyscheduler.runner.retention import prune_expired_runs
from pyscheduler.runner.supervisor.client import SupervisorClient
from pyscheduler.runner.synced_config import load_synced_jobs, merge_synced_jobs
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.tables.heartbeats import write_heartbeat
from pyscheduler.store.tables.runs import read_open_run_ids
from pyscheduler.store.write_connection import PersistentWriteConnection, write_transaction
from pyscheduler.system.processes import format_process_ids
from pyscheduler.text import format_count

_HEARTBEAT_INTERVAL_SECONDS = 15
_RELOAD_INTERVAL_SECONDS = 1
_PRUNE_INTERVAL_SECONDS = 600
_ERROR_RETRY_DELAY_SECONDS = 1
# A burst of jobs is planned in advance, so that only the commit remains at the start time.
_LEAD_TIME_PER_JOB_SECONDS = 0.0006
_MAX_LEAD_TIME_SECONDS = 0.6
_MIN_BURST_JOB_COUNT = 10


class Daemon:
    """Dispatch runs continuously. `run` blocks until `stop` is called.

    `report_run` is called for each run when it starts, finishes or is skipped. `log_message`
    receives all other messages.
    """

    def __init__(
        self,
        config: Config,
        store: Path,
        *,
        clock: TimeFunction = time.time,
        report_run: Callable[[Run], None] = lambda _: None,
        log_message: Callable[[str], None] = lambda _: None,
    ) -> None:
        self._store_path, self._clock = store, clock
        self._report_run, self._log_message = report_run, log_message
        self._supervisor_client = SupervisorClient(store)
        self._dispatcher = Dispatcher(config, store, self._supervisor_client, "daemon", clock=clock)
        self._ownership = JobOwnership(config, store)
        self._reloaded_config: Config | None = None  # applied once its jobs are claimed
        self._ownership_error = ""
        self._process_ids = format_process_ids(os.getpid())
        self._config_patterns = config.patterns
        self._observed_fingerprint: object = None  # detects edits since `config` was loaded
        self._loaded_fingerprint: object = None
        self._running_jobs_by_run_id: dict[int, str] = {}
        self._task_due_times: dict[str, float] = {}
        self._last_heartbeat_at = -inf
        self._is_stopping = False

    @property
    def config(self) -> Config:
        return self._dispatcher.config

    def stop(self) -> None:
        """Make `run` return. Safe on any thread and in a signal handler.

        Active runs continue, and their results are recorded.
        """
        self._is_stopping = True
        self._supervisor_client.wake()

    def run(self) -> None:
        """Dispatch until `stop` is called.

        Raise if the store cannot be opened at startup, or if a live runner of another config runs
        one of the jobs. Other errors are logged and retried.
        """
        with (
            closing(PersistentWriteConnection(self._store_path)) as store,
            closing(self._supervisor_client),
        ):
            with suppress(StoreLocked), store.use_connection():
                pass
            last_error, open_count = "", store.open_count
            while not self._is_stopping:
                try:
                    self._reload_if_changed()
                    with store.use_connection() as connection:
                        if open_count != (open_count := store.open_count):
                            self._dispatcher.reset_state()
                        wait_seconds = self._run_iteration(connection)
                    if last_error:
                        self._log_message("resumed starting jobs")
                    last_error = ""
                except JobOwnershipError:
                    raise
                except PyschedError as error:
                    if last_error != (last_error := str(error)):
                        self._log_message(f"cannot start jobs: {error}")
                    wait_seconds = _ERROR_RETRY_DELAY_SECONDS
                for line in self._supervisor_client.wait_for_messages(wait_seconds):
                    self._log_message(line)
            with suppress(PyschedError), store.use_connection() as connection:
                self._write_heartbeat(connection, stopped=True)

    def _run_iteration(self, connection: sqlite3.Connection) -> float:
        """Run one dispatch iteration, and return the seconds to wait before the next."""
        dispatcher = self._dispatcher
        if self._reloaded_config and self._claim_periodic_task("apply", _RELOAD_INTERVAL_SECONDS):
            self._apply_reloaded_config(connection, self._reloaded_config)
        # Another config may have taken over the jobs while this daemon's heartbeat was overdue.
        if not 0 <= self._clock() - self._last_heartbeat_at < 2 * _HEARTBEAT_INTERVAL_SECONDS:
            self._write_heartbeat(connection)
        self._supervisor_client.get_process_ids()  # starts the supervisor in advance
        if self._claim_periodic_task("reconcile", RECONCILE_INTERVAL_SECONDS):
            dispatcher.reconcile_runs(connection)
        if (config := merge_synced_jobs(self.config, connection)) is not self.config:
            dispatcher.set_config(config)
        self._report_finished_runs(connection)
        seconds_until_wake = dispatcher.next_wake_at - self._clock()
        is_early = 0 < seconds_until_wake <= self._compute_lead_time(seconds_until_wake)
        plan_at = dispatcher.next_wake_at if is_early else None
        runs = dispatcher.dispatch_due_runs(connection, plan_at=plan_at)
        for run in runs:
            self._report_run(run)
            if run.state == "running":
                self._running_jobs_by_run_id[run.id] = run.job
        if not 0 <= self._clock() - self._last_heartbeat_at < _HEARTBEAT_INTERVAL_SECONDS:
            self._write_heartbeat(connection)
        seconds_until_wake = dispatcher.next_wake_at - self._clock()
        if not runs and seconds_until_wake > _MAX_LEAD_TIME_SECONDS:
            self._prune_if_due(connection)
        lead_time = self._compute_lead_time(seconds_until_wake)
        return min(POLL_INTERVAL_SECONDS, seconds_until_wake - lead_time)

    def _prune_if_due(self, connection: sqlite3.Connection) -> None:
        if self.config.keep and self._claim_periodic_task("prune", _PRUNE_INTERVAL_SECONDS):
            has_more = prune_expired_runs(connection, self._store_path, self.config, self._clock())
            self._task_due_times["prune"] -= _PRUNE_INTERVAL_SECONDS if has_more else 0

    def _compute_lead_time(self, seconds_until_wake: float) -> float:
        if seconds_until_wake > _MAX_LEAD_TIME_SECONDS + POLL_INTERVAL_SECONDS:
            return 0
        due_job_count = self._dispatcher.count_jobs_due_by(self._dispatcher.next_wake_at)
        if due_job_count < _MIN_BURST_JOB_COUNT:
            return 0
        return min(due_job_count * _LEAD_TIME_PER_JOB_SECONDS, _MAX_LEAD_TIME_SECONDS)

    def _report_finished_runs(self, connection: sqlite3.Connection) -> None:
        if not self._running_jobs_by_run_id:
            return
        if finished_run_ids := self._running_jobs_by_run_id.keys() - read_open_run_ids(connection):
            snapshot = TransactionSnapshot(connection, self._clock())
            for run_id in sorted(finished_run_ids):
                if run := snapshot.find_run_by_id(self._running_jobs_by_run_id.pop(run_id), run_id):
                    self._report_run(run)

    def _write_heartbeat(self, connection: sqlite3.Connection, *, stopped: bool = False) -> None:
        now = self._clock()
        next_at = now + _HEARTBEAT_INTERVAL_SECONDS
        with write_transaction(connection):
            if not stopped:
                self._ownership.claim_jobs(connection, now)
            write_heartbeat(
                connection,
                "daemon",
                now,
                next_at,
                self._process_ids,
                stopped=stopped,
                config_key=get_config_key(self.config),
            )
        self._last_heartbeat_at = now

    def _apply_reloaded_config(self, connection: sqlite3.Connection, config: Config) -> None:
        ownership = JobOwnership(config, self._store_path)
        try:
            with write_transaction(connection):
                ownership.claim_jobs(connection, self._clock())
        except JobOwnershipError as error:
            if self._ownership_error != str(error):
                self._log_message(f"keeping the last valid config: {error}")
            self._ownership_error = str(error)
            return
        self._ownership, self._reloaded_config, self._ownership_error = ownership, None, ""
        self._dispatcher.set_config(config)
        self._log_message(f"reloaded the config: {format_count(len(config.jobs), 'job')}")

    def _reload_if_changed(self) -> None:
        """Reload the config once its fingerprint is the same in two consecutive polls.

        A partially written file can be a valid config, so a single poll is not enough.
        """
        path = self.config.path
        if not path or not self._claim_periodic_task("reload", _RELOAD_INTERVAL_SECONDS):
            return
        previous_fingerprint = self._observed_fingerprint
        self._observed_fingerprint = compute_config_fingerprint(self._config_patterns)
        if self._observed_fingerprint == self._loaded_fingerprint:
            return
        if self._observed_fingerprint != previous_fingerprint:
            self._task_due_times["reload"] = time.monotonic() + POLL_INTERVAL_SECONDS
            return
        is_first_load = self._loaded_fingerprint is None
        self._loaded_fingerprint = self._observed_fingerprint
        try:
            config = load_synced_jobs(load_config(path), self._store_path)
        except ConfigError as error:
            self._config_patterns = tuple(dict.fromkeys([*self._config_patterns, *error.patterns]))
            self._log_message("the config has errors; keeping the last valid config:")
            for line in str(error).splitlines():
                self._log_message(line)
            return
        self._config_patterns = config.patterns
        if is_first_load and _has_same_settings(config, self.config):
            return
        if config.store != self.config.store:
            self._log_message(
                f"store changed to {config.store or 'the default'}; restart the daemon to use it"
            )
        self._reloaded_config, self._task_due_times["apply"] = config, -inf

    def _claim_periodic_task(self, task_name: str, interval_seconds: float) -> bool:
        """Return whether `task_name` is due. If it is, schedule it again in `interval_seconds`."""
        if is_due := (now := time.monotonic()) >= self._task_due_times.get(task_name, -inf):
            self._task_due_times[task_name] = now + interval_seconds
        return is_due


def _has_same_settings(config: Config, other_config: Config) -> bool:
    return _get_comparable_settings(config) == _get_comparable_settings(other_config)


def _get_comparable_settings(config: Config) -> dict[str, object]:
    """Omit the file names, which are relative or absolute depending on how `config` was loaded."""
    return {field.name: getattr(config, field.name) for field in fields(config)} | {
        "jobs": [replace(job, location="") for job in config.jobs.values()],
        "alerts": [replace(channel, file="") for channel in config.alerts.values()],
    }
