"""The store's growth rate, measured from its recent runs and logs."""

import os
import time
from contextlib import closing, suppress
from functools import lru_cache
from pathlib import Path

from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE
from pyscheduler.store.error_handling import translate_store_errors
from pyscheduler.store.files import get_sidecar_path
from pyscheduler.store.read_connection import open_for_reading

_MEASUREMENT_INTERVAL_SECONDS = 5 * MINUTE
_MAX_SAMPLED_LOGS = 1000  # in each day's directory
_RUN_BYTES = 400  # a row of `runs` and its index entries
_SELECT_RECENT_RUNS = """
    SELECT
        total((SELECT count(*) FROM runs WHERE job = name AND started_at BETWEEN ?1 AND ?2)),
        min((SELECT min(started_at) FROM runs WHERE job = name))
    FROM jobs
"""
# Bounds on the same two values, from two rows.
_SELECT_RUN_BOUNDS = "SELECT (SELECT max(id) FROM runs), started_at FROM runs ORDER BY id LIMIT 1"


def estimate_daily_growth(store_path: Path, now: float, *, as_upper_bound: bool = False) -> float:
    """Return the bytes a day that runs and logs have recently added. The result is cached.

    `as_upper_bound` counts every run as recent, which is much faster.
    """
    interval_end = now - now % _MEASUREMENT_INTERVAL_SECONDS + _MEASUREMENT_INTERVAL_SECONDS
    return _measure_daily_growth(store_path, interval_end, as_upper_bound)


def read_free_bytes(store_path: Path) -> int | None:
    """Return the space available to unprivileged users, or None if it is not reported."""
    try:
        usage = os.statvfs(store_path)
    except OSError:
        return None
    return usage.f_bavail * usage.f_frsize if usage.f_blocks else None


@lru_cache(maxsize=2)
def _measure_daily_growth(store_path: Path, end: float, as_upper_bound: bool) -> float:
    start = end - DAY
    with closing(open_for_reading(store_path)) as reader, translate_store_errors(store_path):
        if as_upper_bound:
            run_count, first_start = reader.execute(_SELECT_RUN_BOUNDS).fetchone() or (0, 0)
        else:
            run_count, first_start = reader.execute(_SELECT_RECENT_RUNS, (start, end)).fetchone()
    if not run_count:
        return 0
    directory = get_sidecar_path(store_path, "logs")
    log_bytes = sum(_estimate_log_bytes(directory, instant, start) for instant in (start, end))
    measured_seconds: float = min(max(end - first_start, HOUR), DAY)
    return (int(run_count) * _RUN_BYTES + log_bytes) * DAY / measured_seconds


def _estimate_log_bytes(directory: str, instant: float, modified_after: float) -> float:
    """Return the size of the recent logs in the directory of `instant`'s date, from a sample."""
    day_directory = os.path.join(directory, time.strftime("%Y-%m-%d", time.gmtime(instant)))
    try:
        names = os.listdir(day_directory)
    except OSError:
        return 0
    step, total_bytes = len(names) // _MAX_SAMPLED_LOGS + 1, 0
    for name in names[::step]:
        with suppress(OSError):  # pruned since it was listed
            file_stat = os.stat(os.path.join(day_directory, name))
            total_bytes += file_stat.st_blocks * 512 * (file_stat.st_mtime >= modified_after)
    return total_bytes * step
