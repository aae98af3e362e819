"""The dispatch loop of runners that exit when idle: a tick and a request runner."""

import time
from collections.abc import Callable, Sequence
from math import inf

from pyscheduler.runner.dispatcher import Dispatcher, TimeFunction
from pyscheduler.runner.supervisor.client import SupervisorClient
from pyscheduler.schedule.model.runs import Run
from pyscheduler.store.tables.runs import read_open_run_ids
from pyscheduler.store.write_connection import PersistentWriteConnection

POLL_INTERVAL_SECONDS = 0.2
RECONCILE_INTERVAL_SECONDS = 2
RUNNER_LOCK_TIMEOUT_SECONDS = 30


def run_until_idle(
    dispatcher: Dispatcher,
    store: PersistentWriteConnection,
    supervisor_client: SupervisorClient,
    *,
    started_runs: Sequence[Run] = (),
    retries_until: float = inf,
    clock: TimeFunction = time.time,
    log_warning: Callable[[str], None] = lambda _: None,
) -> list[Run]:
    """Dispatch until no run is active or queued and no retry is due before `retries_until`.

    Return the runs as they were first recorded, `started_runs` included.
    """
    recorded_runs = list(started_runs)
    running_ids = {run.id for run in started_runs}
    next_reconcile_at = -inf
    while True:
        with store.use_connection() as connection:
            if time.monotonic() >= next_reconcile_at:
                dispatcher.reconcile_runs(connection)
                next_reconcile_at = time.monotonic() + RECONCILE_INTERVAL_SECONDS
            # Query first, so that the dispatch below sees every run that is counted as finished.
            running_ids &= read_open_run_ids(connection)
            runs = dispatcher.dispatch_due_runs(connection)
        recorded_runs += runs
        running_ids.update(run.id for run in runs if run.state == "running")
        if runs:
            continue
        has_pending_rerun = dispatcher.next_resume_at < retries_until
        if not (running_ids or dispatcher.waiting_jobs or has_pending_rerun):
            return recorded_runs
        timeout_seconds = min(POLL_INTERVAL_SECONDS, dispatcher.next_wake_at - clock())
        for error_message in supervisor_client.wait_for_messages(timeout_seconds):
            log_warning(error_message)
