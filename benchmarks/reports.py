"""Latency of `status`, `forecast`, the API and `JobMonitor`, against an empty Textual app."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from statistics import median

from benchmarks.datasets import LARGE, SMALL, Dataset
from benchmarks.results import Reference, Row
from benchmarks.timeline import PYSCHED, measure_empty_app_start
from pyscheduler.analysis.what_if_impact import compute_impact, get_current_or_next_ref
from pyscheduler.monitoring.monitor import JobMonitor
from pyscheduler.schedule.forecast.what_if import WhatIf
from pyscheduler.store.read_connection import open_for_reading
from pyscheduler.workspace.workspace import Workspace

_REPEATS = 5
_LONG_OUTPUTS = ("forecast", "forecast --json")
_COMMANDS = ("status", "status --since 12h", "forecast --to +1h", *_LONG_OUTPUTS)
_PATHS = ("/api/status", "/api/forecast?end=%2B1h", "/api/forecast", "/api/runs?start=-2d")


def run_benchmarks() -> Iterator[Row]:
    for dataset in (LARGE, SMALL):
        dataset.update_store()
        empty_app_ms = median(measure_empty_app_start() for _ in range(_REPEATS))
        reference = Reference("empty Textual app", empty_app_ms)
        size = f"{dataset.job_count:,} jobs"
        for command in _COMMANDS:
            times = [measure_command_ms(command, dataset) for _ in range(_REPEATS)]
            first_line_time, end_time = map(median, zip(*times, strict=True))
            if dataset is LARGE and command in _LONG_OUTPUTS:
                yield Row(
                    f"`{command}`, {size}, first line",
                    first_line_time,
                    "ms",
                    "at most 4x",
                    reference,
                )
                yield Row(f"`{command}`, {size}, every line", end_time, "ms", reference=reference)
            else:
                target = "at most 1.5x" if command == "status" else "at most 4x"
                yield Row(f"`{command}`, {size}", end_time, "ms", target, reference)
        for label, elapsed_ms in _measure_requests(dataset):
            yield Row(f"{label}, {size}", elapsed_ms, "ms", "at most 4x", reference)
    LARGE.update_store()
    _, elapsed_ms = measure_command_ms("forecast --from -30d --to now", LARGE)
    yield Row("`forecast` of the past 30 days, large", elapsed_ms, "ms", "2,600 ms")
    yield from _measure_monitor()


def measure_call_ms(operation: Callable[..., object], *arguments: object) -> float:
    start_time = time.perf_counter()
    operation(*arguments)
    return 1000 * (time.perf_counter() - start_time)


def measure_command_ms(command: str, dataset: Dataset) -> tuple[float, float]:
    """Return the milliseconds until the first line of output and until exit.

    The first line is printed only after the result has been computed.
    """
    argv = [PYSCHED, *command.split(), "-c", dataset.config_path]
    start_time = time.perf_counter()
    with subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        first_line = process.stdout.readline()
        first_line_time = time.perf_counter()
        _, errors = process.communicate()
    assert first_line and not errors, errors
    return 1000 * (first_line_time - start_time), 1000 * (time.perf_counter() - start_time)


def _measure_requests(dataset: Dataset) -> Iterator[tuple[str, float]]:
    with start_server(dataset) as send_get_request:
        send_get_request("/healthz")
        yield "`GET /api/status`, the first time", measure_call_ms(send_get_request, "/api/status")
        for path in _PATHS:
            times = [measure_call_ms(send_get_request, path) for _ in range(_REPEATS)]
            yield f"`GET {path}`", median(times)
        rejected_ms = measure_call_ms(send_get_request, "/api/forecast?end=%2B2000d", 400)
        yield "`GET /api/forecast`, rejected", rejected_ms


@contextmanager
def start_server(dataset: Dataset) -> Iterator[Callable[..., None]]:
    argv = [PYSCHED, "serve", "--port", "0", "-c", dataset.config_path]
    with subprocess.Popen(argv, stderr=subprocess.PIPE, text=True) as server:

        def send_get_request(path: str, status: int = 200) -> None:
            with closing(HTTPConnection("127.0.0.1", port)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                assert response.read() and response.status == status

        try:
            port = int(server.stderr.readline().rpartition(":")[2])
            yield send_get_request
        finally:
            server.terminate()


def _measure_monitor() -> Iterator[Row]:
    workspace = Workspace(str(LARGE.config_path))
    monitor, graph = JobMonitor(workspace.config), workspace.config.graph
    with closing(open_for_reading(workspace.store_path)) as reader:
        start_time = time.process_time()
        monitor.refresh(reader, time.time(), has_changed=True)
        with monitor.open_transaction():
            monitor.compute_all_statuses()
            monitor.get_problems()
            elapsed_ms = 1000 * (time.process_time() - start_time)
            yield Row(
                f"the problems of {LARGE.job_count:,} jobs", elapsed_ms, "ms of CPU", "500 ms"
            )

            def evaluate_what_if(what_if: WhatIf) -> None:
                monitor.set_what_if(what_if)
                monitor.get_problems()
                compute_impact(monitor.forecaster)

            jobs_by_fan_out = sorted(
                graph.downstream, key=lambda name: -len(graph.get_downstream_closure([name]))
            )
            refs = [
                get_current_or_next_ref(monitor.forecaster, name) for name in jobs_by_fan_out[:20]
            ]
            what_ifs = [WhatIf(ref, slip, not slip) for ref in refs for slip in (600, 7200, 0)]
            max_ms = max(measure_call_ms(evaluate_what_if, what_if) for what_if in what_ifs)
    yield Row(f"a what-if and its impact, worst of {len(what_ifs)}", max_ms, "ms", "50 ms")
