"""Terminate runs that have no supervisor: wrapped runs and orphans."""

import os
import signal
import sqlite3
import time
from contextlib import suppress

from pyscheduler.errors import PyschedError
from pyscheduler.runner.supervisor.protocol import KILL_GRACE_SECONDS
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.cluster_launches import CLUSTER_PROCESSES
from pyscheduler.store.tables.runs import read_open_runner_runs
from pyscheduler.system.processes import (
    find_lock_name,
    format_process_ids,
    get_hostname,
    has_live_supervisor,
    has_verifiable_identity,
    list_command_pids,
)

_POLL_INTERVAL_SECONDS = 0.05


def get_unkillable_reason(run: Run) -> str | None:
    """Return why this host cannot kill `run`, judging by its record alone, or None."""
    if run.is_runner_recorded or run.host == get_hostname():
        return None
    location_text = f"is running on {run.host}" if run.host else "was imported as running"
    return f"{run.job} {location_text}; stop it there, or set its state with `pysched mark`"


def check_killable(run: Run, processes: str | None) -> None:
    if run.is_runner_recorded and (run.host != get_hostname() or has_live_supervisor(processes)):
        return  # its supervisor reads the stop request from the store
    if processes == CLUSTER_PROCESSES:
        return  # so does the executor
    if not processes:
        raise PyschedError(
            f"{run.job} has no recorded process id; set its state with `pysched mark`"
        )
    # A run whose liveness lock is released has been marked lost by now.
    # The lock of an orphan may be held by a descendant alone, so it does not identify its PID.
    has_wrapper_lock = find_lock_name(processes) and not run.is_runner_recorded
    if not (has_verifiable_identity(processes) or has_wrapper_lock):
        raise PyschedError(
            f"the process ids of {run.job} cannot be verified here; "
            "stop it yourself, and set its state with `pysched mark`"
        )
    try:
        for pid in list_command_pids(processes):
            with suppress(ProcessLookupError):
                os.kill(pid, 0)
    except PermissionError:
        raise PyschedError(f"{run.job} runs as another user; kill it as that user") from None


def terminate_unsupervised_run(run: Run, processes: str | None) -> None:
    """Send SIGTERM to an unsupervised `run`, wait up to the grace period, then send SIGKILL."""
    if run.host != get_hostname() or (run.is_runner_recorded and has_live_supervisor(processes)):
        return
    # Identify the processes now, while they can still be found through their parents.
    process_ids = [format_process_ids(pid) for pid in list_command_pids(processes)]
    _signal_processes(process_ids, signal.SIGTERM)
    deadline = time.monotonic() + KILL_GRACE_SECONDS
    while any(map(list_command_pids, process_ids)) and time.monotonic() < deadline:
        time.sleep(_POLL_INTERVAL_SECONDS)
    _signal_processes(process_ids, signal.SIGKILL)


def terminate_timed_out_orphans(connection: sqlite3.Connection, config: Config, now: float) -> None:
    """Enforce `timeout` on runs whose supervisor was killed."""
    for job, started_at, processes in read_open_runner_runs(connection, get_hostname()):
        timeout = config.get_job(job).timeout
        if not timeout:
            continue
        overrun_seconds = now - started_at - timeout
        if (
            overrun_seconds > 0
            and has_verifiable_identity(processes)
            and not has_live_supervisor(processes)
        ):
            is_grace_over = overrun_seconds > KILL_GRACE_SECONDS
            _signal_processes([processes], signal.SIGKILL if is_grace_over else signal.SIGTERM)


def _signal_processes(process_ids: list[str], signal_number: int) -> None:
    for pid in {pid for process_id in process_ids for pid in list_command_pids(process_id)}:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal_number)
