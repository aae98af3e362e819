"""Synthetic benchmark datasets: a config, and a store of its runs up to the current time."""

import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from random import Random

import yaml

from pyscheduler.config import load_config
from pyscheduler.schedule.forecast import forecast
from pyscheduler.store.write_connection import open_for_writing, write_transaction

DATA_DIRECTORY = Path(".bench")
DAY = 86_400

_INSERT_RUN = """
    INSERT INTO runs (job, state, started_at, finished_at, source) VALUES (?, ?, ?, ?, 'import')
"""
_SELECT_OPEN_RUNS = (
    "SELECT id, job, started_at FROM runs INDEXED BY runs_open WHERE finished_at IS NULL"
)
_ZONES = ["UTC", "Europe/Berlin", "America/New_York", "Asia/Kolkata", "Australia/Sydney"]
# (job count out of 2,000, cron expression, maximum duration in seconds)
_JOB_KINDS = [
    (58, "* * * * *", 20),
    (140, "{five}-59/5 * * * *", 90),
    (200, "{five}-59/15 * * * *", 300),
    (450, "{minute} * * * *", 900),
    (385, "{minute} {hour} * * *", 5400),
    (70, "{minute} {hour} * * {five}", 10_000),
    (30, "{minute} {hour} {day} * *", 20_000),
    (667, None, 1800),
]


@dataclass(frozen=True)
class Dataset:
    name: str
    job_count: int
    history_days: int = 32
    seed: int = 1

    @property
    def config_path(self) -> Path:
        return DATA_DIRECTORY / self.name / "scheduler.yaml"

    @property
    def store_path(self) -> Path:
        return self.config_path.parent / ".pysched/runs.db"

    def update_store(self) -> None:
        """Create the store if it is missing, and add the runs since the last update."""
        with self.open_recorder(0):
            pass

    @contextmanager
    def open_recorder(self, seconds: float) -> Iterator[Callable[[], None]]:
        """Update the store, and yield a fast function that updates it again for up to `seconds`."""
        jobs, job_durations = self._generate_jobs()
        text = yaml.safe_dump({"defaults": {"external": True}, "jobs": jobs}, sort_keys=False)
        self.config_path.parent.mkdir(parents=True, exist_ok=True)
        if not self.config_path.exists() or self.config_path.read_text() != text:
            self.config_path.write_text(text)
        with open_for_writing(self.store_path) as connection:
            connection.execute("PRAGMA cache_size = -500000")
            now = time.time()
            latest_start_query = "SELECT started_at FROM runs ORDER BY id DESC LIMIT 1"
            latest_row = connection.execute(latest_start_query).fetchone()
            since = latest_row[0] if latest_row else now - self.history_days * DAY
            pending_runs = self._generate_runs(job_durations, since, now + seconds)

            def record_until(instant: float) -> None:
                nonlocal pending_runs
                with write_transaction(connection):
                    _finish_open_runs(connection, job_durations, instant)
                    for run in pending_runs:
                        job, _, start, finish = run
                        if start > instant:
                            pending_runs = iter([run, *pending_runs])
                            break
                        row = run if finish <= instant else (job, "running", start, None)
                        connection.execute(_INSERT_RUN, row)

            record_until(now)
            yield lambda: record_until(time.time())

    def count_runs(self) -> int:
        with closing(sqlite3.connect(f"file:{self.store_path}?mode=ro", uri=True)) as connection:
            return connection.execute("SELECT max(id) FROM runs").fetchone()[0]

    def _generate_runs(
        self, job_durations: dict[str, float], since: float, end: float
    ) -> Iterator[tuple[str, str, float, float]]:
        config, random = load_config(self.config_path), Random(self.seed)
        durations = {
            name: [timedelta(seconds=duration)] for name, duration in job_durations.items()
        }
        while since < end:
            until = min(since + DAY * min(1, 2000 / self.job_count), end)
            window = (datetime.fromtimestamp(at, UTC) for at in (since, until))
            for entry in forecast(config, *window, durations):
                if since < entry.start <= until:
                    finish = entry.start + job_durations[entry.job] * random.uniform(0.8, 1)
                    fails = entry.job not in config.graph.rank and random.random() < 0.002
                    yield entry.job, "failed" if fails else "success", entry.start, finish
            since = until

    def _generate_jobs(self) -> tuple[dict[str, dict], dict[str, float]]:
        random = Random(self.seed)
        kinds = [kind for kind in _JOB_KINDS for _ in range(kind[0])]
        random.shuffle(kinds)
        jobs, job_durations, upstreams = {}, {}, []
        for index in range(self.job_count):
            _, cron, max_duration = kinds[index % len(kinds)] if index else _JOB_KINDS[4]
            name = f"{random.choice(['etl', 'backup', 'sync', 'report'])}-{index:04}"
            job = jobs[name] = {"tags": [f"team{index % 12}"]}
            job_durations[name] = random.uniform(max_duration / 10, max_duration)
            if cron:
                job["timezone"] = random.choice(_ZONES)
                job["schedule"] = cron.format(
                    five=random.randrange(5),
                    minute=random.randrange(60),
                    hour=random.randrange(24),
                    day=random.randint(1, 28),
                )
            else:
                recent = upstreams[-30:]
                job["depends_on"] = random.sample(
                    recent, min(len(recent), random.choice([1, 1, 2]))
                )
            if index % 10 == 3 and max_duration >= 900:
                # Most deadlines have slack; a few are shorter than the job's duration.
                job["deadline"] = f"{round(job_durations[name] * 3)}s" if cron else "36h"
                if index % 200 == 3:
                    job["deadline"] = f"{round(job_durations[name] * 0.95)}s"
            if max_duration >= 900:
                upstreams.append(name)
        return jobs, job_durations


def _finish_open_runs(
    connection: sqlite3.Connection, job_durations: dict[str, float], now: float
) -> None:
    connection.executemany(
        "UPDATE runs SET finished_at = ?, state = 'success' WHERE id = ?",
        [
            (started + job_durations[job], run)
            for run, job, started in connection.execute(_SELECT_OPEN_RUNS).fetchall()
            if job in job_durations and started + job_durations[job] < now
        ],
    )


LARGE = Dataset("large", 2000)
TENFOLD = Dataset("tenfold", 20_000)
SMALL = Dataset("small", 10)
