"""Overhead of `pysched exec`, and throughput of `pysched import runs`."""

import compileall
import csv
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyscheduler
from benchmarks.results import HEADER, Reference, Row, format_row

PYSCHED = Path(sys.executable).with_name("pysched")
ROUNDS = 60
IMPORTED_RUNS = 200_000

type Command = Sequence[str | Path]


def run_benchmarks() -> list[Row]:
    compileall.compile_dir(Path(pyscheduler.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as directory:
        return [*_measure_exec(Path(directory)), _measure_import(Path(directory))]


def _measure_exec(directory: Path) -> list[Row]:
    config = directory / "scheduler.yaml"
    config.write_text("store: runs.db\njobs:\n  j: {external: true, schedule: '@daily'}\n")
    large_config = directory / "large.yaml"
    job_lines = (f"  j{index}: {{external: true, schedule: '@daily'}}\n" for index in range(1999))
    large_config.write_text(config.read_text() + "".join(job_lines))
    commands: list[Command] = [
        [sys.executable, "-c", "pass"],
        [PYSCHED, "exec", "--store", directory / "runs.db", "j", "--", "true"],
        [PYSCHED, "exec", "-c", config, "j", "--", "true"],
        [PYSCHED, "exec", "-c", large_config, "j", "--", "true"],
    ]
    # Interleaved, so that background load affects all commands equally.
    rounds = [[_measure_command_ms(command) for command in commands] for _ in range(ROUNDS)]
    _check_run_count(directory / "runs.db", 3 * ROUNDS)
    baseline_ms, by_store, by_config, by_large_config = map(
        statistics.median, zip(*rounds, strict=True)
    )
    reference = Reference("`python -c pass`", baseline_ms)
    return [
        Row("`pysched exec --store S j -- true`", by_store, "ms", "at most 4x", reference),
        Row("`pysched exec -c CONFIG j -- true`", by_config, "ms", "at most 4x", reference),
        Row("the same, 2,000 jobs", by_large_config, "ms", "at most 4x", reference),
    ]


def _measure_import(directory: Path) -> Row:
    history, store = directory / "history.csv", directory / "imported.db"
    with history.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["job", "started_at", "finished_at", "state"])
        for index in range(IMPORTED_RUNS):
            start = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=index)
            end = start + timedelta(seconds=index % 900)
            writer.writerow([f"job-{index % 200}", start.isoformat(), end.isoformat(), "success"])
    pysched_ms = _measure_command_ms([PYSCHED, "import", "runs", history, "--store", store])
    _check_run_count(store, IMPORTED_RUNS)
    name = "unchecked, unindexed csv to sqlite3"
    return Row(
        f"`import runs`, {IMPORTED_RUNS:,} rows",
        pysched_ms,
        "ms",
        "at most 4x",
        Reference(name, _measure_raw_csv_load(history)),
    )


def _measure_raw_csv_load(history: Path) -> float:
    start_time = time.perf_counter()
    with history.open(newline="") as file, closing(sqlite3.connect(f"{history}.db")) as connection:
        connection.execute("CREATE TABLE runs (job, started_at, finished_at, state)")
        connection.executemany("INSERT INTO runs VALUES (?, ?, ?, ?)", csv.reader(file))
        connection.commit()
    return (time.perf_counter() - start_time) * 1000


def _measure_command_ms(command: Command) -> float:
    environment = {name: value for name, value in os.environ.items() if "PYSCHED" not in name}
    start_time = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, env=environment, check=True)
    return (time.perf_counter() - start_time) * 1000


def _check_run_count(store: Path, expected: int) -> None:
    """Raise unless `store` has `expected` runs: a command that records nothing would seem fast."""
    with closing(sqlite3.connect(store)) as connection:
        (count,) = connection.execute("SELECT count(*) FROM runs").fetchone()
    if count != expected:
        raise RuntimeError(f"{store} has {count:,} runs, not {expected:,}")


if __name__ == "__main__":
    print(HEADER, *map(format_row, run_benchmarks()), sep="\n")
