"""The cost of a timeline that syncs 20 sources while nothing changes."""

import os
import subprocess
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.results import Row
from benchmarks.timeline import PYSCHED
from tests.support.pty_driver import PtyApp

_SOURCE_COUNT, _JOBS_PER_SOURCE, _HISTORY_DAYS = 20, 10, 30
_IDLE_SECONDS = 60  # two syncs of each source
_DAY = 86_400


def run_benchmarks() -> Iterator[Row]:
    with TemporaryDirectory() as directory:
        config_path = _write_config(Path(directory))
        subprocess.run([PYSCHED, "sync", "-c", config_path], check=True, capture_output=True)
        with PtyApp([PYSCHED, "tui", "-c", str(config_path)], env={"HOME": directory}) as app:
            app.wait_for("no problems", timeout=60)
            app.measure_idle(15)  # the syncing process starts, and reads each source once
            cpu_seconds = _read_tree_cpu_seconds(app.process.pid)
            idle = app.measure_idle(_IDLE_SECONDS)
            cpu_seconds = _read_tree_cpu_seconds(app.process.pid) - cpu_seconds
    label = f"{_SOURCE_COUNT} `system` sources"
    yield Row(f"idle output, {label}", idle.bytes_per_second, "B/s", "300 B/s")
    cpu_percent = 100 * cpu_seconds / _IDLE_SECONDS
    yield Row(f"idle CPU, {label}, with every child process", cpu_percent, "% of a core", "2%")


def _write_config(directory: Path) -> Path:
    lines = ["sources:"]
    for index in range(_SOURCE_COUNT):
        _write_root(root := directory / f"root-{index}", index)
        lines.append(f"  host-{index}: {{type: system, root: {root}}}")
    (config_path := directory / "scheduler.yaml").write_text("\n".join(lines))
    return config_path


def _write_root(root: Path, index: int) -> None:
    """Write daily cron jobs and their syslog history. None is due during the measurement."""
    last_firing = (time.time() // 3600 - 2) * 3600
    hour = datetime.fromtimestamp(last_firing, UTC).hour
    commands = [f"/opt/job-{index}-{number}" for number in range(_JOBS_PER_SOURCE)]
    log_lines = []
    for days_ago in reversed(range(_HISTORY_DAYS)):
        for offset_seconds, verb in ((1, "CMD"), (300, "END")):
            instant = datetime.fromtimestamp(last_firing - days_ago * _DAY + offset_seconds, UTC)
            log_lines += [
                f"{instant.isoformat()} host CRON[{pid}]: (root) {verb} ([{pid + 500}] {command})\n"
                for pid, command in enumerate(commands, 100)
            ]
    files = {
        "etc/crontab": "".join(f"0 {hour} * * * root {command}\n" for command in commands),
        "etc/timezone": "UTC\n",
        "var/log/syslog": "".join(log_lines),
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def _read_tree_cpu_seconds(pid: int) -> float:
    """Return the CPU time of the process `pid` and of its descendants, alive or reaped."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = " ".join(map(Path.read_text, Path(f"/proc/{pid}/task").glob("*/children")))
    except OSError:  # it has just exited
        return 0
    own_seconds = sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK")
    return own_seconds + sum(map(_read_tree_cpu_seconds, map(int, children.split())))
