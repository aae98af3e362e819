"""Builders of small explicit and random configs for forecast tests."""

import json
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import dedent, indent
from typing import NamedTuple

from hypothesis import strategies as st

from pyscheduler.config import load_config
from pyscheduler.schedule.forecast import forecast
from pyscheduler.schedule.forecast.queues.queue_forecaster import QueueForecaster
from pyscheduler.schedule.forecast.window import find_entries_in_window
from pyscheduler.schedule.model.config import Config
from pyscheduler.schedule.model.memory_snapshot import MemorySnapshot
from pyscheduler.schedule.model.runs import Run

MINUTE, HOUR, DAY = 60, 3600, 86400


def write_files(directory, config, other_files=None):
    """Write `config` and `other_files` under `directory`, and return the config's path."""
    for file_name, text in {"scheduler.yaml": dedent(config), **(other_files or {})}.items():
        (directory / file_name).parent.mkdir(parents=True, exist_ok=True)
        (directory / file_name).write_text(text)
    return directory / "scheduler.yaml"


def load_config_text(text):
    with TemporaryDirectory() as directory:
        return load_config(write_files(Path(directory), text))


def build_external_config(jobs):
    """Return a config of external jobs. `jobs` is the YAML under the `jobs:` key."""
    return load_config_text("defaults: {external: true}\njobs:\n" + indent(dedent(jobs), "  "))


def build_runner_config(jobs):
    """Return a config of jobs that pysched starts, so that schedules wait for upstreams."""
    return load_config_text("defaults: {command: 'true'}\njobs:\n" + indent(dedent(jobs), "  "))


def parse_test_time(text):
    """Parse `[DAY ]HH:MM` as a UTC timestamp in March 2027. DAY defaults to 2, a Tuesday."""
    day, _, clock = text.rpartition(" ")
    return datetime.fromisoformat(f"2027-03-{int(day or 2):02}T{clock}Z").timestamp()


def to_utc_datetime(instant):
    return datetime.fromtimestamp(
        parse_test_time(instant) if isinstance(instant, str) else instant, UTC
    )


def format_test_time(instant):
    """Format `instant` as the inverse of `parse_test_time`, to the minute."""
    utc_datetime = to_utc_datetime(instant)
    day_prefix = "" if utc_datetime.day == 2 else f"{utc_datetime.day} "
    return f"{day_prefix}{utc_datetime:%H:%M}"


def build_run(job, started, finished=None, state="success", **fields):
    if finished is None:
        return Run(job, "running", parse_test_time(started), **fields)
    return Run(job, state, parse_test_time(started), parse_test_time(finished), **fields)


def run_forecast(
    config, start="00:00", end="3 00:00", *, now=None, runs=(), jobs=None, first_seen=(), **minutes
):
    """Return the forecast. `minutes` maps job names to their median durations."""
    durations = {job: [timedelta(minutes=duration)] for job, duration in minutes.items()}
    snapshot = (
        None if now is None else MemorySnapshot(parse_test_time(now), runs, first_seen=first_seen)
    )
    bounds = to_utc_datetime(start), to_utc_datetime(end)
    return forecast(config, *bounds, durations, snapshot=snapshot, jobs=jobs)


def format_entries(entries):
    """Format each entry as a line such as `index 02:40 via dump, blocked, waiting on dump`."""
    lines = []
    for entry in entries:
        via_text = f" via {entry.via}" if entry.via else ""
        parts = [f"{entry.job} {format_test_time(entry.start)}{via_text}"]
        parts += [entry.state] if entry.state != "expected" else []
        parts += [f"waiting on {' '.join(entry.waiting_on)}"] if entry.waiting_on else []
        lines.append(", ".join(parts))
    return lines


# Daylight saving time starts in New York on the 14th.
REFERENCE_TIME = parse_test_time("13 00:00")

_ZONES = ["UTC", "America/New_York", "Pacific/Kiritimati", "Pacific/Pago_Pago", "Asia/Kathmandu"]
_SCHEDULES = [
    "0 0 * * *",
    "30 2 * * *",
    "50 23 * * *",
    "0 9 * * mon-fri",
    "0 18 * * sat",
    "15 */6 * * *",
    "0 3,15 * * *",
    "0 12 */3 * *",
    {"dates": ["2027-03-12 08:00", "2027-03-15 20:00"]},
    {"every": "1d", "start": "2027-03-11 22:00"},
    [{"cron": "0 7 * * *", "params": {"to": "eu"}}, {"cron": "0 7 * * *", "params": {"to": "us"}}],
    [{"cron": "0 5,11 * * *", "params": {"n": 1}}, {"cron": "0 20 * * sun", "params": {"n": 2}}],
]
_DURATIONS_SECONDS = [None, 0, 10 * MINUTE, 10 * MINUTE, HOUR, 5 * HOUR, 30 * HOUR]


class RandomConfig(NamedTuple):
    config: Config
    durations: dict[str, list[float]]
    snapshot: MemorySnapshot | None
    config_text: str

    def __repr__(self):
        snapshot_summary = self.snapshot and (
            self.snapshot.now,
            [run for job in self.config.jobs for run in self.snapshot.get_runs(job, 0, 2e9)],
        )
        return f"{self.config_text}\n{self.durations}\n{snapshot_summary}"

    def build_forecaster(self):
        return QueueForecaster(self.config, self.snapshot, durations=self.durations)

    def run_forecast(self, start, end, **options):
        durations = {
            job: [timedelta(seconds=seconds) for seconds in history]
            for job, history in self.durations.items()
        }
        bounds = to_utc_datetime(start), to_utc_datetime(end)
        return forecast(self.config, *bounds, durations, snapshot=self.snapshot, **options)


def build_random_config(random, live):
    job_names = [f"j{number}" for number in range(random.randint(2, 8))]
    jobs = {
        job_name: _build_random_job(random, job_names, index)
        for index, job_name in enumerate(job_names)
    }
    order = random.sample(job_names, len(job_names))
    config_text = "jobs:\n" + "".join(
        f"  {job_name}: {json.dumps(jobs[job_name])}\n" for job_name in order
    )
    durations = {
        job_name: [seconds]
        for job_name in job_names
        if (seconds := random.choice(_DURATIONS_SECONDS)) is not None
    }
    random_config = RandomConfig(load_config_text(config_text), durations, None, config_text)
    if live:
        return random_config._replace(snapshot=_build_random_snapshot(random, random_config))
    return random_config


def _build_random_job(random, job_names, index):
    job = {"command": "true", "timezone": random.choice(_ZONES), "external": random.random() < 0.8}
    edges = []
    for _ in range(random.choice([0, 1, 1, 1, 2, 2, 3]) if index else random.random() < 0.2):
        date_offset = random.choice([0, 0, 0, 0, -1, -1, -2])
        # An edge to a later job can create a loop, and occasionally a cycle.
        allow_any_upstream = not index or random.random() < (0.4 if date_offset else 0.05)
        upstream = random.choice(job_names if allow_any_upstream else job_names[:index])
        on = random.choice(["success"] * 4 + ["failure", "done"])
        edges.append({"job": upstream, "run_date": date_offset, "on": on})
    job["depends_on"] = edges
    if random.random() < (0.3 if edges and index else 0.93):
        job["schedule"] = random.choice(_SCHEDULES)
    if random.random() < 0.04:
        job["enabled"] = False
    return job


def _build_random_snapshot(random, random_config):
    """Return a snapshot of the forecast runs, with some missing, late, slow, failed or manual."""
    now = REFERENCE_TIME + random.randint(-DAY, 2 * DAY)
    runs = []
    jobs_with_run_dates = {job for job in random_config.config.jobs if random.random() < 0.15}
    outcomes = ["success"] * 10 + ["failed", "failed", "lost", "skipped"]
    for entry in find_entries_in_window(random_config.build_forecaster(), now - 5 * DAY, now):
        for attempt in range(random.choice([0, 1, 1, 1, 1, 1, 1, 2])):
            start = entry.start + random.choice([-3, 1, 1, 1, 20 * MINUTE, 3 * HOUR]) + 99 * attempt
            start += random.randrange(1000) / 1000
            duration = (entry.median_duration or 1) * random.choice([0.5, 1, 1, 1, 2])
            duration = 3 * DAY if random.random() < 0.04 else duration
            day = entry.run_date if entry.job in jobs_with_run_dates else None
            runs.append(
                Run(entry.job, random.choice(outcomes), start, start + duration, run_date=day)
            )
    for _ in range(random.randint(0, 3)):
        start = now - random.randint(0, 3 * DAY)
        runs.append(
            Run(random.choice(list(random_config.config.jobs)), "success", start, start + HOUR)
        )
    return MemorySnapshot(now, runs)


def random_configs(live=False):
    return st.randoms(use_true_random=True).map(lambda random: build_random_config(random, live))


@st.composite
def time_windows(draw):
    """Draw `(start, end)` near `REFERENCE_TIME`, often with a bound exactly on a firing."""
    start = REFERENCE_TIME + draw(st.integers(-4 * 96, 4 * 96)) * 15 * MINUTE
    return start, start + draw(st.sampled_from([0, 15 * MINUTE, HOUR, 6 * HOUR, DAY, 3 * DAY]))
