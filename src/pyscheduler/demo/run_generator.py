"""Generate the demo's runs and logs by forecasting each day with simulated durations."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import count
from random import Random
from typing import NamedTuple

from pyscheduler.demo.jobs import FAILING_JOB, SLOW_JOB, SLOWING_JOB, DemoJob
from pyscheduler.schedule.forecast import forecast
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.timeutils.durations import DAY, HOUR, MINUTE

HISTORY_DAYS = 31

_FAILURE_RATE = 0.004
_SLOWDOWN_SECONDS_PER_DAY = 3.3 * MINUTE
_FAILURE_LINES = [
    "WARN  ledger-db:5432 closed the connection",
    *(f"WARN  retry {number} of 3" for number in (1, 2, 3)),
    "ERROR could not connect to ledger-db:5432: connection timed out",
]


class SimulatedRun(NamedTuple):
    start: float
    finish: float
    job: str
    is_failure: bool


def iter_daily_runs(
    config: Config, demo_jobs: Mapping[str, DemoJob], now: float
) -> Iterator[list[SimulatedRun]]:
    """Yield each day's runs, indefinitely, starting `HISTORY_DAYS` before `now`."""
    random = Random(7)
    blocked_jobs = set(config.graph.get_downstream_closure([FAILING_JOB])[1:])
    seen_keys: set[object] = set()
    for day_offset in count(-HISTORY_DAYS):
        start = datetime.fromtimestamp(now + 12 * HOUR + (day_offset - 1) * DAY, UTC)
        # Durations repeat every ten days, so that estimates do not depend on the demo's start time.
        day_random = Random(day_offset % 10)
        duration_seconds = {
            name: demo_job.median_duration * day_random.uniform(0.75, 1.25)
            for name, demo_job in demo_jobs.items()
        }
        duration_seconds[SLOWING_JOB] = day_random.uniform(0.96, 1.04) * (
            demo_jobs[SLOWING_JOB].median_duration + day_offset * _SLOWDOWN_SECONDS_PER_DAY
        )
        is_failure_day = day_offset in (0, -12)
        duration_seconds[FAILING_JOB] *= 0.6 if is_failure_day else 1
        duration_seconds[SLOW_JOB] = 80 * MINUTE if day_offset == 0 else duration_seconds[SLOW_JOB]
        durations = {
            name: [timedelta(seconds=duration)] for name, duration in duration_seconds.items()
        }
        runs = []
        for entry in forecast(config, start, start + timedelta(1), durations):
            name, key = entry.job, (entry.job, entry.run_date, entry.firing)
            if key in seen_keys or (name in blocked_jobs and entry.conditional != is_failure_day):
                continue
            seen_keys.add(key)
            duration, is_failure = duration_seconds[name], is_failure_day and name == FAILING_JOB
            if name not in config.graph.rank:
                duration = demo_jobs[name].median_duration * random.uniform(0.8, 1.2)
                # Only short jobs fail: they run often enough to have succeeded again by `now`.
                may_fail = day_offset < -1 and 30 < duration < 15 * MINUTE
                is_failure = may_fail and random.random() < _FAILURE_RATE
            runs.append(SimulatedRun(entry.start + 0.3, entry.start + duration, name, is_failure))
        yield runs


def generate_log_lines(run: SimulatedRun, demo_job: DemoJob) -> list[tuple[float, str]]:
    """Return the log lines of `run` as `(timestamp, text)` pairs."""
    batch_count = max(3, min(int(demo_job.median_duration / 4), 120))
    done_count = 2 * batch_count // 3 if run.is_failure else batch_count
    random = Random(f"{run.job}{run.start}")
    texts = [f"INFO  {demo_job.description}: starting"]
    texts += [
        f"INFO  batch {number} of {batch_count}: {random.randint(1000, 9999):,} rows"
        for number in range(1, done_count + 1)
    ]
    texts += _FAILURE_LINES if run.is_failure else ["INFO  done"]
    step_seconds = (run.finish - run.start) / (len(texts) - 1)
    return [
        (run.finish - step_seconds * (len(texts) - number), text)
        for number, text in enumerate(texts, 1)
    ]


def format_log(lines: Iterable[tuple[float, str]], zone: tzinfo | None) -> bytes:
    """Return the output for `lines`, with their times in `zone`; with None, without times."""
    return "".join(
        f"{datetime.fromtimestamp(timestamp, zone):%H:%M:%S} {text}\n" if zone else f"{text}\n"
        for timestamp, text in lines
    ).encode()
