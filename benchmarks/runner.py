"""The daemon's start latency for a burst of jobs, and its idle CPU use."""

import compileall
import json
import os
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pyscheduler
from benchmarks.results import HEADER, Reference, Row, format_row

PYSCHED = Path(sys.executable).with_name("pysched")
BURST_SIZE, ROUNDS, IDLE_JOBS, IDLE_SECONDS = 200, 7, 2000, 30
# The command prints its own start time, under both the daemon and the `Popen` baseline.
COMMAND = ["date", "+%s.%N"]


def run_benchmarks() -> list[Row]:
    compileall.compile_dir(Path(pyscheduler.__file__).parent, quiet=1)
    with tempfile.TemporaryDirectory() as directory:
        rounds = [_measure_burst(Path(directory, str(index))) for index in range(ROUNDS)]
        pysched_ms, baseline_ms = map(statistics.median, zip(*rounds, strict=True))
        idle_cpu_percent = _measure_idle_cpu(Path(directory, "idle"))
    label = f"{BURST_SIZE} jobs scheduled at once: last start"
    return [
        Row(label, pysched_ms, "ms", "at most 1.5x", Reference("a bare `Popen` loop", baseline_ms)),
        Row(f"idle daemon, {IDLE_JOBS:,} jobs", idle_cpu_percent, "% of a core", "under 1%"),
    ]


def _measure_burst(directory: Path) -> tuple[float, float]:
    scheduled_for = int(time.time()) + 3
    job = {"command": COMMAND, "schedule": {"dates": [_format_timestamp(scheduled_for)]}}
    with _start_daemon(directory, {f"job-{index}": job for index in range(BURST_SIZE)}):
        time.sleep(scheduled_for + 1.5 - time.time())
    with closing(sqlite3.connect(directory / "runs.db")) as connection:
        logs = connection.execute("SELECT log FROM runs WHERE state = 'success'").fetchall()
    if len(logs) != BURST_SIZE:
        raise RuntimeError(f"{len(logs)} of {BURST_SIZE} jobs succeeded")
    starts = [float((directory / "runs.db-logs" / log).read_text()) for (log,) in logs]
    if min(starts) < scheduled_for:
        raise RuntimeError(f"a job started {scheduled_for - min(starts):.3f} s early")
    return (max(starts) - scheduled_for) * 1000, _measure_popen_loop()


def _measure_popen_loop() -> float:
    with tempfile.TemporaryFile("a+") as output:
        start_time = time.time()
        for process in [subprocess.Popen(COMMAND, stdout=output) for _ in range(BURST_SIZE)]:
            process.wait()
        output.seek(0)
        return (max(map(float, output)) - start_time) * 1000


def _measure_idle_cpu(directory: Path) -> float:
    """Return the CPU percentage of the daemon and its supervisor.

    One job in three is a follower.
    """
    jobs = {}
    for index in range(IDLE_JOBS):
        at = datetime.now(UTC) + timedelta(minutes=10 + index % 1400)
        if index % 3 == 2:
            trigger = {"depends_on": f"job-{index - 1}"}
        else:
            trigger = {"schedule": f"{at.minute} {at.hour} * * *"}
        jobs[f"job-{index}"] = {"command": "true"} | trigger
    with _start_daemon(directory, jobs) as pid:
        time.sleep(5)
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        before = _read_cpu_seconds([pid, *children])
        time.sleep(IDLE_SECONDS)
        return 100 * (_read_cpu_seconds([pid, *children]) - before) / IDLE_SECONDS


def _read_cpu_seconds(pids: list[int | str]) -> float:
    fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
    return sum(int(stat[11]) + int(stat[12]) for stat in fields) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _start_daemon(directory: Path, jobs: object) -> Iterator[int]:
    directory.mkdir()
    config = directory / "scheduler.yaml"
    config.write_text(json.dumps({"store": "runs.db", "keep": "90d", "jobs": jobs}))
    command = [PYSCHED, "daemon", "-c", config, "--store", directory / "runs.db"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        try:
            yield process.pid
        finally:
            process.terminate()
    if process.returncode:
        raise RuntimeError(f"the daemon ended with status {process.returncode}")


def _format_timestamp(instant: float) -> str:
    return f"{datetime.fromtimestamp(instant, UTC):%Y-%m-%d %H:%M:%S}"


if __name__ == "__main__":
    print(HEADER, *map(format_row, run_benchmarks()), sep="\n")
