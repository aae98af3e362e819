"""Create the demo's config and store in a directory, and record simulated runs in real time."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime
from math import inf
from pathlib import Path
from zoneinfo import ZoneInfo

import yaml

from pyscheduler.config import load_config
from pyscheduler.config.paths import CONFIG_FILE_NAME, resolve_store_path
from pyscheduler.demo.jobs import build_demo_config, build_demo_jobs
from pyscheduler.demo.run_generator import (
    HISTORY_DAYS,
    SimulatedRun,
    format_log,
    generate_log_lines,
    iter_daily_runs,
)
from pyscheduler.demo.source import SOURCE_DEFINITIONS
from pyscheduler.runner.daemon import Daemon
from pyscheduler.runner.run_results import build_finish_record, build_start_record
from pyscheduler.schedule.timeutils.durations import DAY
from pyscheduler.sources.synchronizer import Synchronizer
from pyscheduler.store.logs import LogWriter
from pyscheduler.store.tables.run_records import RunRecord, save_record
from pyscheduler.store.write_connection import open_for_writing, write_transaction

_SYNC_INTERVAL_SECONDS = 5


def get_demo_config_path(directory: Path) -> Path:
    return directory / "shop" / CONFIG_FILE_NAME


class DemoSimulator:
    def __init__(self, directory: Path, now: float, zone: ZoneInfo) -> None:
        self._demo_jobs = build_demo_jobs(datetime.fromtimestamp(now, zone))
        self.config_path = get_demo_config_path(directory)
        self.config_path.parent.mkdir()
        text = yaml.safe_dump(
            build_demo_config(self._demo_jobs, SOURCE_DEFINITIONS, str(zone)), sort_keys=False
        )
        self.config_path.write_text(text, encoding="utf-8")
        self.store_path = resolve_store_path(self.config_path, None)
        self._config = load_config(self.config_path)
        self._daily_runs = iter_daily_runs(self._config, self._demo_jobs, now)
        runs = sorted(run for _ in range(HISTORY_DAYS + 1) for run in next(self._daily_runs))
        self._pending_runs = deque(run for run in runs if run.finish > now)
        self._active_runs: dict[SimulatedRun, tuple[LogWriter, deque[tuple[float, str]]]] = {}
        self._write_history([run for run in runs if run.finish <= now], now)
        self._synced_at = -inf
        self.advance_to(now)

    def advance_to(self, now: float) -> None:
        """Record the starts, log lines and finishes of simulated runs up to `now`."""
        if len(self._pending_runs) < 100:
            self._pending_runs = deque(sorted([*self._pending_runs, *next(self._daily_runs)]))
        records = []
        while self._pending_runs and self._pending_runs[0].start <= now:
            run = self._pending_runs.popleft()
            if not self._config.jobs[run.job].external:
                continue  # the daemon runs this job's real command
            records.append(record := _build_record(run, is_finished=False))
            lines = deque(generate_log_lines(run, self._demo_jobs[run.job]))
            self._active_runs[run] = LogWriter(self.store_path, record["log"]), lines
        for run, (log, lines) in list(self._active_runs.items()):
            while lines and lines[0][0] <= now:
                log.write(format_log([lines.popleft()], self._config.zone))
            if not lines:
                log.close()
                del self._active_runs[run]
                records.append(_build_record(run, is_finished=True))
        self._save_records(records)
        if now - self._synced_at >= _SYNC_INTERVAL_SECONDS:
            self._sync_sources(now)

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """Record simulated runs on one thread, and run a daemon for real commands on another."""
        stop_event, daemon = threading.Event(), Daemon(self._config, self.store_path)

        def advance_until_stopped() -> None:
            while not stop_event.wait(0.5):
                self.advance_to(time.time())

        threads = [
            threading.Thread(target=target) for target in (advance_until_stopped, daemon.run)
        ]
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop_event.set()
            daemon.stop()
            for thread in threads:
                thread.join()

    def _write_history(self, runs: list[SimulatedRun], now: float) -> None:
        # To keep startup fast, most past runs with the same job and outcome share one log file.
        log_names: dict[object, str] = {}
        records = []
        for run in runs:
            has_own_log = run.job in self._config.graph.rank and run.start > now - 3 * DAY
            record = _build_record(run, is_finished=True)
            if (key := run if has_own_log else (run.job, run.is_failure)) not in log_names:
                log_names[key] = record["log"]
                lines = generate_log_lines(run, self._demo_jobs[run.job])
                log = LogWriter(self.store_path, record["log"])
                log.write(format_log(lines, self._config.zone if has_own_log else None))
                log.close()
            records.append(record | {"log": log_names[key]})
        self._save_records(records)

    def _sync_sources(self, now: float) -> None:
        for name in self._config.sources:
            with closing(
                Synchronizer(self._config, name, self.store_path, clock=lambda: now)
            ) as synchronizer:
                synchronizer.sync_once()
        self._synced_at = now

    def _save_records(self, records: list[RunRecord]) -> None:
        if records:
            with open_for_writing(self.store_path) as connection, write_transaction(connection):
                for record in records:
                    save_record(connection, record)


def _build_record(run: SimulatedRun, *, is_finished: bool) -> RunRecord:
    token = f"{run.job}-{run.start:.0f}"
    record = build_start_record(
        token=token,
        job=run.job,
        started_at=round(run.start, 3),
        source="exec",
        host="batch-1",
        processes="",
        log=f"{token}.log",
    )
    if is_finished:
        duration = run.finish - run.start
        record = build_finish_record(record, run.finish, int(run.is_failure), None)
        record["cpu_seconds"] = round(0.6 * duration, 3)
        record["peak_memory"] = round((40 + duration / 5) * 2**20)
    return record
