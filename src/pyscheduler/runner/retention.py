"""Apply the config's `keep`: decide which runs have expired, and prune them."""

import sqlite3
import time

from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import EntryRef
from pyscheduler.schedule.model.states import STUCK_STATES
from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from pyscheduler.schedule.timeutils.timezones import to_local_date
from pyscheduler.store.files import StrPath
from pyscheduler.store.pruning import prune_run_batch
from pyscheduler.store.snapshots.transaction_snapshot import TransactionSnapshot
from pyscheduler.store.tables.run_starts import find_latest_start

# The clock is trusted if it has been recording runs for this long.
_CLOCK_PROBATION_SECONDS = DAY
_MAX_START_GAP_SECONDS = DAY + 2 * HOUR  # between the runs of a daily job, across a clock change
_UPSTREAM_LOOKBACK_SECONDS = 2 * DAY  # to the start of the previous run date


def prune_expired_runs(
    connection: sqlite3.Connection,
    store_path: StrPath,
    config: Config,
    now: float,
    timeout_seconds: float = 0,
) -> bool:
    """Prune batches, at least one, for up to `timeout_seconds`. Return whether more may remain."""
    if not config.keep:
        return False
    cutoff = _get_trusted_time(connection, now) - config.keep
    forecaster = Forecaster(config, TransactionSnapshot(connection, now))
    cutoffs_by_job = _compute_problem_cutoffs(forecaster, cutoff)
    deadline = time.monotonic() + timeout_seconds
    while prune_run_batch(connection, store_path, cutoff, cutoffs_by_job):
        if time.monotonic() >= deadline:
            return True
    return False


def _get_trusted_time(connection: sqlite3.Connection, now: float) -> float:
    """Return `now`; or, if a gap in the runs may be a recent clock jump, the start of that gap."""
    probation_start = now - _CLOCK_PROBATION_SECONDS
    latest_start = find_latest_start(connection, probation_start)
    if latest_start is not None and probation_start - latest_start > _MAX_START_GAP_SECONDS:
        return latest_start
    return now


def _compute_problem_cutoffs(forecaster: Forecaster, cutoff: float) -> dict[str, float]:
    """Return earlier cutoffs for the jobs behind a clock's latest entry, if it is stuck."""
    config, cutoffs_by_job = forecaster.config, dict[str, float]()
    for job in config.jobs.values():
        if not (schedule := forecaster.run_dates.get_active_schedule(job)):
            continue
        for params in schedule.distinct_params:
            firing = schedule.find_last_with_params(params, forecaster.now)
            if firing is None or firing - _UPSTREAM_LOOKBACK_SECONDS >= cutoff:
                continue
            ref = EntryRef(job.name, to_local_date(firing, job.zone), firing, params)
            if not (entry := forecaster.find_entry(ref)) or entry.state not in STUCK_STATES:
                continue
            names, start = [job.name], firing - job.grace
            if entry.state == "blocked":
                names = config.graph.get_upstream_closure(names)
                start -= _UPSTREAM_LOOKBACK_SECONDS
            for name in names:
                cutoffs_by_job[name] = min(cutoffs_by_job.get(name, cutoff), start)
    return cutoffs_by_job
