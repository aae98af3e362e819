"""Latency from a failure to a webhook, and the cost of `/metrics`, on the large dataset."""

import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import closing
from statistics import median
from types import SimpleNamespace

from prometheus_client import generate_latest

from benchmarks.datasets import LARGE
from benchmarks.reports import measure_call_ms, start_server
from benchmarks.results import Reference, Row
from benchmarks.timeline import PYSCHED
from pyscheduler.monitoring.monitor import open_monitor
from pyscheduler.reports.metrics import collect_metrics
from pyscheduler.store.write_connection import open_for_writing, write_transaction
from pyscheduler.workspace.workspace import Workspace
from tests.support.alert_channels import WebhookServer
from tests.support.recording import wait_until

_FAILURE_COUNT = 8
_SCRAPE_COUNT = 15


def run_benchmarks() -> Iterator[Row]:
    LARGE.update_store()
    yield _measure_metrics()
    yield _measure_alert_latency()


def _measure_metrics() -> Row:
    with open_monitor(Workspace(str(LARGE.config_path))) as monitor:
        families = list(collect_metrics(monitor))
    collector = SimpleNamespace(collect=lambda: families)
    with start_server(LARGE) as send_get_request:
        send_get_request("/metrics")
        rounds = [
            (
                measure_call_ms(send_get_request, "/metrics"),
                measure_call_ms(generate_latest, collector),
            )
            for _ in range(_SCRAPE_COUNT)
        ]
    request_ms, render_ms = map(median, zip(*rounds, strict=True))
    reference = Reference("prometheus_client, the same samples", render_ms)
    return Row("`GET /metrics`, large, repeated", request_ms, "ms", "at most 2x", reference)


def _measure_alert_latency() -> Row:
    config_path = LARGE.config_path.with_name("alerts.yaml")
    with closing(WebhookServer()) as webhook:
        channel = f"{{url: '{webhook.url}', jobs: 'probe-*'}}"
        config_path.write_text(f"{LARGE.config_path.read_text()}\nalerts: {{hook: {channel}}}\n")
        argv = [PYSCHED, "daemon", "-c", config_path]
        with subprocess.Popen(argv, stdout=subprocess.DEVNULL) as daemon:
            try:
                # The first failure also waits for the start, and is not counted.
                _, *latencies = [_measure_failure_ms(webhook) for _ in range(_FAILURE_COUNT + 1)]
            finally:
                daemon.terminate()
    with open_for_writing(LARGE.store_path) as connection, write_transaction(connection):
        connection.execute("DELETE FROM runs WHERE job GLOB 'probe-*'")
        for table in ("alerts", "alert_events", "alert_scopes", "heartbeats"):
            connection.execute(f"DELETE FROM {table}")
    label = f"a failure reaches a webhook, large, worst of {_FAILURE_COUNT}"
    return Row(label, max(latencies), "ms", "2,000 ms")


def _measure_failure_ms(webhook: WebhookServer) -> float:
    """Time from the start of a `pysched exec` that fails until its alert arrives."""
    job_name, start_time = f"probe-{time.time_ns()}", time.perf_counter()
    subprocess.run([PYSCHED, "exec", "--store", LARGE.store_path, job_name, "--", "false"])
    wait_until(lambda: job_name in json.dumps(webhook.events), 60)
    return 1000 * (time.perf_counter() - start_time)
