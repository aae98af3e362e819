"""When a run in progress becomes an overrun, and when that becomes critical."""

from math import inf

from msgspec import Struct

from pyscheduler.analysis.causes import Message
from pyscheduler.schedule.forecast.external_firings import get_observed_until
from pyscheduler.schedule.forecast.forecaster import Forecaster
from pyscheduler.schedule.model.entries import Entry, EntryRef
from pyscheduler.schedule.model.jobs import Job
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, format_duration

_DISPLACED_FIRING_COUNT = 3


class OverrunTimes(Struct, frozen=True, gc=False):
    warning_at: float
    critical_at: float


def compute_overrun_times(forecaster: Forecaster, entry: Entry) -> OverrunTimes:
    """Return the times after which the running `entry` is overrunning.

    A time is inf if it never comes, or if no sync of the job's source has covered it yet.
    """
    job, start = forecaster.config.get_job(entry.job), entry.start
    durations = forecaster.get_duration_estimate(entry, start).samples
    displaced_starts = find_displaced_starts(forecaster, entry)
    displaced_at = displaced_starts[-1] if len(displaced_starts) == _DISPLACED_FIRING_COUNT else inf
    warning_at = start + forecaster.compute_overrun_threshold(entry)
    if start + max(durations, default=0) < displaced_at:  # no run is known to take that long
        warning_at = min(warning_at, displaced_at)
    if displaced_starts and not durations:  # three weekly firings are too long to wait
        warning_at = min(warning_at, max(displaced_starts[0], start + DAY))
    critical_at = max(warning_at, min(max(displaced_at, start + HOUR), start + DAY))
    # pysched terminates its own runs at their timeout, but not those of another scheduler.
    timeout_at = start + job.timeout if job.external and job.timeout else inf
    times = min(warning_at, timeout_at), min(critical_at, timeout_at)
    # A synced run may have finished since its source's last sync.
    observed_until = get_observed_until(forecaster.snapshot, job) if job.origin else inf
    return OverrunTimes(*(time if time < observed_until else inf for time in times))


def describe_exceeded_limit(forecaster: Forecaster, entry: Entry) -> Message:
    """Return why the running `entry` is an overrun, beyond its duration; it may be empty."""
    job, now = forecaster.config.get_job(entry.job), forecaster.now
    if job.external and job.timeout and now > entry.start + job.timeout:
        return (f", past its {format_duration(job.timeout)} timeout",)
    starts = find_displaced_starts(forecaster, entry)
    return (", displacing its firings since ", starts[0]) if starts and starts[0] <= now else ()


def find_displaced_starts(forecaster: Forecaster, entry: Entry) -> list[float]:
    """Return the first three starts, past or future, that the running `entry` prevents."""
    job, starts = forecaster.config.get_job(entry.job), list[float]()
    if job.overlap == "allow":
        return []
    if schedule := forecaster.run_dates.get_active_schedule(job):
        instant = schedule.get_firing_cutoff(max(entry.start, entry.firing or -inf))
        while len(starts) < _DISPLACED_FIRING_COUNT and (firing := schedule.first_after(instant)):
            starts.append(schedule.get_start_time(instant := firing))
    elif job.name in forecaster.config.graph.triggering_edges:
        starts = _find_follower_starts(forecaster, entry)
    if job.external and starts and _has_later_run(forecaster, job, starts[0], starts[-1]):
        return []  # its scheduler allows overlaps
    return starts


def _find_follower_starts(forecaster: Forecaster, entry: Entry) -> list[float]:
    starts = []
    for offset in range(1, _DISPLACED_FIRING_COUNT + 1):
        day = forecaster.run_dates.shift_date(entry.job, entry.run_date, offset)
        later_entry = day and forecaster.find_entry(EntryRef(entry.job, day))
        if later_entry and not later_entry.conditional and later_entry.start > entry.start:
            starts.append(later_entry.start)
    return sorted(starts)


def _has_later_run(forecaster: Forecaster, job: Job, first: float, last: float) -> bool:
    runs = forecaster.snapshot.get_runs(job.name, first, last + job.jitter + job.grace)
    return any(run.state != "skipped" for run in runs)
