"""The `airflow` source, on a real Airflow 3 whose history is copied from one real DAG run."""

import http.client
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from unittest.mock import patch
from urllib.parse import urlencode, urlsplit

from httpx2 import Client

from benchmarks.results import Reference, Row
from tests.support.airflow.database import insert_history
from tests.support.airflow.server import AirflowServer, run_airflow
from tests.support.pty_driver import PtyApp
from tests.support.recording import PYSCHED, read_rows
from tests.support.source_contract import SourceProject

INSTANCE_COUNT = 30_000
_TASKS_PER_RUN = 3
_ROUND_COUNT = 2
_INTERVAL_SECONDS = 5


def run_benchmarks() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name, run_airflow(Path(name) / "airflow") as server:
        server.wait_for_sample_runs()
        os.environ.update(server.environment)
        small = _create_project(server, Path(name) / "small")
        yield _measure_latency(server, small)
        small_ms, _ = _measure_repeated_sync(small)
        insert_history(server.database_path, "nightly_orders", INSTANCE_COUNT // _TASKS_PER_RUN)
        rounds = []
        for index in range(_ROUND_COUNT):
            large = _create_project(server, Path(name) / f"large{index}")
            rounds.append((_time_sync_command(large), _time_paging(server)))
        [(run_count,)] = read_rows(large.store, "count(*)")
        if run_count < INSTANCE_COUNT + INSTANCE_COUNT // _TASKS_PER_RUN:
            raise RuntimeError(f"the sync stored only {run_count:,} runs")
        seconds, paging_seconds = map(statistics.mean, zip(*rounds, strict=True))
        label = f"first Airflow sync, {INSTANCE_COUNT:,} task instances"
        reference = Reference("paging and discarding", paging_seconds)
        yield Row(label, seconds, "s", "at most 1.25x", reference)
        large_ms, request_count = _measure_repeated_sync(large)
        reference = Reference("with the sample runs only", small_ms)
        yield Row("an Airflow sync with nothing new", large_ms, "ms", "flat", reference)
        yield Row("its requests, login included", request_count, "requests", "at most 5")


def _create_project(server: AirflowServer, directory: Path) -> SourceProject:
    directory.mkdir()
    return SourceProject(directory, server.build_settings(interval=f"{_INTERVAL_SECONDS}s"))


def _time_sync_command(project: SourceProject) -> float:
    start = time.perf_counter()
    subprocess.run([*PYSCHED, "sync", "-c", project.config_path], check=True, capture_output=True)
    return time.perf_counter() - start


def _time_paging(server: AirflowServer) -> float:
    """Page through all DAG runs and task instances, with no filter, on one connection."""
    headers = {"Authorization": f"Bearer {server.create_token('viewer')}"}
    start = time.perf_counter()
    with closing(http.client.HTTPConnection(urlsplit(server.url).netloc)) as connection:
        for path in ("dagRuns", "dagRuns/~/taskInstances"):
            cursor = ""
            while cursor is not None:
                query = urlencode({"limit": 100, "order_by": "id", "cursor": cursor})
                connection.request("GET", f"/api/v2/dags/~/{path}?{query}", headers=headers)
                cursor = json.load(connection.getresponse())["next_cursor"]
    return time.perf_counter() - start


def _measure_repeated_sync(project: SourceProject) -> tuple[float, float]:
    """Return the median milliseconds and requests. Airflow's own log omits health requests."""
    samples = []
    for _ in range(9):
        start = time.perf_counter()
        with patch.object(Client, "send", autospec=True, side_effect=Client.send) as send:
            if error := project.sync_once().status.error:
                raise RuntimeError(error)
        samples.append((1000 * (time.perf_counter() - start), send.call_count))
    milliseconds, request_count = map(statistics.median, zip(*samples, strict=True))
    return milliseconds, request_count


def _measure_latency(server: AirflowServer, project: SourceProject) -> Row:
    """Time each change from just after the previous one has shown, which is the worst case."""
    samples = []
    with PtyApp([*PYSCHED, "tui", "-c", str(project.config_path)], rows=60) as app:
        app.wait_for("weekday_interval", 60)
        for is_paused in (True, False, True, False):
            server.call_api("PATCH", "/dags/tokyo_close", {"is_paused": is_paused})
            start = time.perf_counter()
            while bool(re.search(r"tokyo_close[ 0-9]+held", app.text)) != is_paused:
                if time.perf_counter() - start > 60:
                    raise RuntimeError(f"is_paused={is_paused} is not on screen:\n{app.text}")
                app.read_until_quiet(0.05, 0.2)
            samples.append(time.perf_counter() - start)
    label = f"a change in Airflow reaches the screen, `interval: {_INTERVAL_SECONDS}s`"
    return Row(label, max(samples), "s", f"{_INTERVAL_SECONDS + 2} s")
