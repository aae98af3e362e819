"""Accuracy of overruns and deadline verdicts, on the public run histories."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from random import Random
from statistics import median
from tempfile import TemporaryDirectory

from benchmarks.results import Row
from pyscheduler.analysis.scoring.backtest import iter_runs_with_samples
from pyscheduler.analysis.scoring.deadline_backtest import (
    MAX_ENTRIES_PER_JOB,
    Outcome,
    iter_outcomes,
    score_outcomes,
)
from pyscheduler.schedule.model.duration_history import select_history
from pyscheduler.schedule.model.duration_model import DurationModel
from pyscheduler.schedule.model.estimates import MIN_SAMPLES_FOR_RANGE, SAMPLE_SIZE
from pyscheduler.schedule.model.runs import Run
from pyscheduler.schedule.timeutils.durations import DAY, HOUR
from pyscheduler.schedule.timeutils.timezones import UTC_ZONE
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.workspace.workspace import Workspace
from tests.support.real_data import REAL_DATA_DIRECTORY

_CHAIN_LENGTHS = (1, 3, 6)
_MIN_RUNS = 60
_FIRST_START = 20_000 * DAY
_INSERT_RUN = """
    INSERT INTO runs (job, state, started_at, finished_at, source)
    VALUES (?, 'success', ?, ?, 'import')
"""


def run_benchmarks() -> Iterator[Row]:
    histories = [_read_successes(path) for path in sorted(REAL_DATA_DIRECTORY.glob("*/*.csv"))]
    if not histories:
        return
    flags = [flag for jobs in histories for runs in jobs for flag in _iter_doubled_flags(runs)]
    yield Row("doubled runs reported as overrunning", 100 * sum(flags) / len(flags), "%", "50%")
    random = Random(1)
    result = score_outcomes(
        outcome
        for jobs in histories
        for length in _CHAIN_LENGTHS
        for outcome in _replay_chain(_choose_durations(jobs, length, random))
    )
    yield Row(f"deadlines missed, of {result.entries:,}", result.missed, "")
    for verdict in ("will_miss", "will_miss_before_start", "at_risk", "at_risk_before_start"):
        score, target = getattr(result, verdict), "75%" if verdict == "will_miss" else ""
        yield Row(f"`{verdict}`, precision of {score.warned:,}", 100 * score.precision, "%", target)
        yield Row(f"`{verdict}`, recall", 100 * score.recall, "%")


def _read_successes(path: Path) -> list[list[Run]]:
    runs_by_job = defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        if row["state"] == "success":
            times = (datetime.fromisoformat(row[key]) for key in ("started_at", "finished_at"))
            runs_by_job[row["job"]].append(Run("", "success", *map(datetime.timestamp, times)))
    return [sorted(runs, key=lambda run: run.started) for runs in runs_by_job.values()]


def _iter_doubled_flags(runs: list[Run]) -> Iterator[bool]:
    for (start, duration), _, samples in iter_runs_with_samples(runs):
        if len(samples) >= MIN_SAMPLES_FOR_RANGE:
            yield DurationModel(select_history(samples), UTC_ZONE).is_overrun(start, 2 * duration)


def _choose_durations(jobs: list[list[Run]], length: int, random: Random) -> list[list[float]]:
    """Return the durations of a chain's jobs for each day, from consecutive recorded runs."""
    chain = random.choices([runs for runs in jobs if len(runs) >= _MIN_RUNS], k=length)
    day_count = min(MAX_ENTRIES_PER_JOB + SAMPLE_SIZE, *map(len, chain))
    columns = [runs[random.randint(0, len(runs) - day_count) :][:day_count] for runs in chain]
    days = [[run.finished - run.started for run in day] for day in zip(*columns, strict=True)]
    # Every chain must end within its day.
    scale = min(4 * HOUR / median(map(sum, days)), 22 * HOUR / max(map(sum, days)))
    return [[duration * scale for duration in day] for day in days]


def _replay_chain(days: list[list[float]]) -> list[Outcome]:
    """Return the outcomes of a nightly chain whose deadline one run in eight misses."""
    totals = sorted(map(sum, days[SAMPLE_SIZE:]))
    last_index, deadline = len(days[0]) - 1, round(totals[len(totals) * 7 // 8])
    jobs = ["schedule: '0 0 * * *'", *(f"depends_on: j{index}" for index in range(last_index))]
    jobs[-1] += f", deadline: {deadline}s"
    with TemporaryDirectory() as directory:
        config_path = Path(directory, "scheduler.yaml")
        lines = [f"  j{index}: {{external: true, {job}}}" for index, job in enumerate(jobs)]
        config_path.write_text("\n".join(["timezone: UTC", "jobs:", *lines]))
        workspace = Workspace(str(config_path), str(Path(directory, "runs.db")))
        with open_for_writing(workspace.store_path) as connection, write_transaction(connection):
            for day, durations in enumerate(days):
                start = _FIRST_START + day * DAY
                for index, duration in enumerate(durations):
                    connection.execute(_INSERT_RUN, (f"j{index}", start, start := start + duration))
        with workspace.open_forecaster(_FIRST_START + len(days) * DAY - 1) as forecaster:
            since = _FIRST_START + SAMPLE_SIZE * DAY
            return list(iter_outcomes(forecaster, f"j{last_index}", since))
