"""The forecast API: when each entry starts, and why. docs/forecast.md gives the rules."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta

from pyscheduler.errors import InvalidValue
from pyscheduler.schedule.forecast.estimates.entry_estimates import add_estimates
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.forecast.queues.queue_forecaster import QueueForecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.entries import Entry
from pyscheduler.schedule.model.estimates import SAMPLE_SIZE
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.schedule.model.snapshot import Snapshot
from pyscheduler.schedule.timeutils.limits import MAX_INPUT_INSTANT, MIN_INPUT_INSTANT

__all__ = ["Entry", "MemorySnapshot", "forecast"]


def forecast(
    config: Config,
    start: datetime,
    end: datetime,
    durations: Mapping[str, Sequence[timedelta]] | None = None,
    *,
    snapshot: Snapshot | None = None,
    jobs: Collection[str] | None = None,
    resolution: timedelta | None = None,
) -> list[Entry]:
    """Return the entries that start in `(start, end]`, by start time and upstreams first.

    `durations` maps each job to its past durations, newest first. `snapshot` corrects the forecast
    with the recorded runs. `jobs` selects the jobs to return, and `resolution` keeps one firing per
    job in each interval of that size; neither changes an entry's times.
    """
    for name, bound in (("start", start), ("end", end)):
        if bound.utcoffset() is None:
            raise InvalidValue(f"{name} ({bound.isoformat()}) has no time zone")
        if not MIN_INPUT_INSTANT <= bound.timestamp() <= MAX_INPUT_INSTANT:
            raise InvalidValue(f"{name} ({bound.isoformat()}) is outside the years 1900 to 8999")
    since, until = start.timestamp(), end.timestamp()
    if until < since:
        raise InvalidValue(f"end ({end.isoformat()}) is before start ({start.isoformat()})")
    duration_seconds = {
        job_name: [duration.total_seconds() for duration in history[:SAMPLE_SIZE]]
        for job_name, history in (durations or {}).items()
    }
    forecaster = QueueForecaster(config, snapshot, durations=duration_seconds)
    if (resolution_seconds := resolution.total_seconds() if resolution else 0) < 0:
        raise InvalidValue(f"resolution ({resolution_seconds:g} seconds) is negative")
    return compute_forecast(forecaster, since, until, jobs, resolution_seconds)


def compute_forecast(
    forecaster: Forecaster,
    since: float,
    until: float,
    jobs: Collection[str] | None,
    resolution_seconds: float = 0,
) -> list[Entry]:
    """Return the entries in `(since, until]`, an already validated window in Unix seconds."""
    # A datetime is rounded to microseconds, so a bound derived from `now` can differ from it.
    contains_now = since - 1e-6 <= forecaster.now <= until + 1e-6
    entries = find_entries_in_window(
        forecaster, since, until, jobs, resolution=resolution_seconds, overdue=contains_now
    )
    return add_estimates(forecaster, entries)
