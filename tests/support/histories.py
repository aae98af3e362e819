"""Seeded run histories whose durations follow a calendar pattern."""

from datetime import UTC, datetime, timedelta
from random import Random

from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import DAY, HOUR

BASE_SECONDS = 1800
FIRST_START = datetime(2027, 1, 1, 1, tzinfo=UTC).timestamp()


def is_month_end(time):
    return (time + timedelta(days=1)).day == 1


def is_last_weekday(time):
    return time.weekday() < 5 and (time + timedelta(3 if time.weekday() == 4 else 1)).day < time.day


# By name: the seconds between runs, and the duration factor at a time. A factor of 0 is no run.
PATTERNS = {
    "sunday": (DAY, lambda time: 8 if time.weekday() == 6 else 1),
    "short_weekend": (DAY, lambda time: 0.3 if time.weekday() >= 5 else 1),
    "three_weekdays": (DAY, lambda time: 3 if time.weekday() in (0, 2, 4) else 1),
    "twice_a_week": (DAY, lambda time: {2: 1, 6: 5}.get(time.weekday(), 0)),
    "month_end": (DAY, lambda time: 3 if is_month_end(time) else 1),
    "last_weekday": (DAY, lambda time: 3 if is_last_weekday(time) else time.weekday() < 5),
    "two_month_days": (DAY, lambda time: 3 if time.day in (1, 15) else 1),
    "sunday_and_month_end": (
        DAY,
        lambda time: (8 if time.weekday() == 6 else 1) * (3 if is_month_end(time) else 1),
    ),
    "two_clocks": (12 * HOUR, lambda time: 6 if time.hour == 1 else 1),
    "office_hours": (HOUR, lambda time: 3 if 9 <= time.hour < 18 else 1),
    "hourly_sunday": (HOUR, lambda time: 4 if time.weekday() == 6 else 1),
    "hourly_month_end": (HOUR, lambda time: 3 if is_month_end(time) else 1),
}


def list_expected_samples(pattern, start, days):
    """Return `(start, duration)` without noise for each run in `days` days from `start`."""
    interval, compute_factor = PATTERNS[pattern]
    starts = (start + index * interval for index in range(int(days * DAY / interval)))
    samples = ((at, compute_factor(datetime.fromtimestamp(at, UTC))) for at in starts)
    return [(at, BASE_SECONDS * factor) for at, factor in samples if factor]


def add_noise(samples, seed):
    random = Random(seed)
    return [(start, duration * random.gauss(1, 0.1)) for start, duration in samples]


def build_runs(job, samples):
    return [Run(job, "success", start, start + duration) for start, duration in samples]


def format_run_rows(runs):
    """Return `runs` as rows for `write_project`."""
    return [
        f"{run.job},{_format_instant(run.started)},{_format_instant(run.finished)},{run.state}"
        for run in runs
    ]


def _format_instant(instant):
    return datetime.fromtimestamp(instant, UTC).isoformat(timespec="seconds")
