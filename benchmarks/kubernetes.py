"""A first sync of a large cluster, and the delay from a change there to the screen.

The server replays copies of objects captured from Kubernetes 1.36, and encodes each page once.
"""

import json
import multiprocessing
import re
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from kubernetes import client, config

from benchmarks.results import Reference, Row
from benchmarks.timeline import PYSCHED
from pyscheduler.sources.synchronizer import Synchronizer
from pyscheduler.workspace.workspace import Workspace
from tests.support.kubernetes.loopback import write_kubeconfig
from tests.support.kubernetes.replay_server import TOKEN, ReplayServer
from tests.support.pty_driver import PtyApp

_CRON_JOB_COUNT, _JOBS_PER_CRON_JOB = 2000, 4
_FAILURE_PERIOD = 20  # one Job in this many has failed, and has its log saved
_ROUND_COUNT = 3


def run_benchmarks() -> Iterator[Row]:
    yield from _measure_first_sync()
    yield _measure_change_delay()


def _write_config(directory: Path, server: ReplayServer) -> Path:
    write_kubeconfig(directory / "kubeconfig", server.url, TOKEN)
    (path := directory / "scheduler.yaml").write_text(
        "sources: {prod: {type: kubernetes, kubeconfig: kubeconfig}}"
    )
    return path


class _ObjectFactory:
    def __init__(self, server: ReplayServer) -> None:
        self._captures = dict(server.objects)
        server.objects = {plural: [] for plural in server.objects}

    def build_object(self, plural: str, prefix: str, name: str, owner: str = "") -> dict:
        """Copy the first captured object whose name has `prefix`, as of a minute ago."""
        items = self._captures[plural]
        original = next(item for item in items if item["metadata"]["name"].startswith(prefix))
        minute = f"{datetime.fromtimestamp(time.time() - 60, UTC):%Y-%m-%dT%H:%M}"
        item = json.loads(re.sub(r"2027-01-08T\d\d:\d\d", minute, json.dumps(original)))
        item["metadata"] |= {"name": name, "uid": name}
        if owner:
            item["metadata"]["ownerReferences"][0] |= {"name": owner, "uid": owner}
        else:
            item["spec"]["schedule"] = f"{len(name)} {int(name.rpartition('-')[2]) % 24} 1 1 *"
        return item


def _fill_server(server: ReplayServer) -> None:
    factory, objects = _ObjectFactory(server), server.objects
    for index in range(_CRON_JOB_COUNT * _JOBS_PER_CRON_JOB):
        owner, name = f"cron-{index // _JOBS_PER_CRON_JOB}", f"job-{index}"
        if not index % _JOBS_PER_CRON_JOB:
            objects["cronjobs"].append(factory.build_object("cronjobs", "success", owner))
        prefix = "success" if index % _FAILURE_PERIOD else "oom"
        objects["jobs"].append(factory.build_object("jobs", prefix, name, owner))
        objects["pods"].append(factory.build_object("pods", prefix, f"{name}-pod", name))

    @cache
    def encode_page(plural: str, start: int, limit: int) -> bytes:
        end = start + limit
        token = str(end) if end < len(objects[plural]) else ""
        metadata = {"resourceVersion": "1", "continue": token}
        return json.dumps({"metadata": metadata, "items": objects[plural][start:end]}).encode()

    def send_page(handler, resource, query) -> bool:
        if is_list := resource in objects:
            start, limit = int(query.get("continue", 0)), int(query.get("limit", 10**6))
            handler.send_chunks(200, [encode_page(resource, start, limit)])
        return is_list

    server.intercept = send_page


def _time_call(function: Callable[[], object], clock: Callable[[], float]) -> float:
    started_at = clock()
    function()
    return clock() - started_at


@contextmanager
def _serve_large_cluster() -> Iterator[ReplayServer]:
    """Serve from a child process, so that this one's CPU time is only the client's."""

    def run_server() -> None:
        _fill_server(server)
        server.serve_forever()

    server = ReplayServer()
    process = multiprocessing.get_context("fork").Process(target=run_server)
    process.start()
    try:
        yield server
    finally:
        process.kill()
        server.server_close()


def _measure_first_sync() -> Iterator[Row]:
    with _serve_large_cluster() as server, TemporaryDirectory() as name:
        workspace = Workspace(str(_write_config(directory := Path(name), server)))
        api_client = config.new_client_from_config(str(directory / "kubeconfig"))

        def sync_cluster() -> None:
            store_path = Path(mkdtemp(dir=directory), "runs.db")
            with closing(Synchronizer(workspace.config, "prod", store_path)) as syncer:
                assert syncer.sync_once().changed_run_count == _CRON_JOB_COUNT * _JOBS_PER_CRON_JOB

        def list_jobs() -> None:
            client.BatchV1Api(api_client).list_cron_job_for_all_namespaces()
            client.BatchV1Api(api_client).list_job_for_all_namespaces()

        functions = (
            sync_cluster,
            list_jobs,
            client.CoreV1Api(api_client).list_pod_for_all_namespaces,
        )
        rounds = [
            [_time_call(function, time.process_time) for function in functions]
            for _ in range(_ROUND_COUNT)
        ]
    sync_seconds, job_seconds, pod_seconds = map(statistics.median, zip(*rounds, strict=True))
    label = "first Kubernetes sync, 2,000 CronJobs, 8,000 Jobs and their pods, CPU time"
    reference = Reference("the official client's three lists", job_seconds + pod_seconds)
    yield Row(label, sync_seconds, "s", "0.5x", reference)
    reference = Reference("its lists without the pods", job_seconds)
    yield Row("the same sync", sync_seconds, "s", "", reference)


def _measure_change_delay() -> Row:
    delays = []
    with ReplayServer() as server, TemporaryDirectory() as name:
        factory = _ObjectFactory(server)
        server.objects["cronjobs"] = [
            factory.build_object("cronjobs", "success", f"cron-{index}") for index in range(5)
        ]
        command = [PYSCHED, "tui", "-c", str(_write_config(Path(name), server))]
        with PtyApp(command, env={"HOME": name}) as app:
            app.wait_for("no problems", timeout=60)
            for index in range(5):
                app.measure_idle(1.3)
                job = factory.build_object("jobs", "oom", f"job-{index}", f"cron-{index}")
                server.events["jobs"].append({"type": "ADDED", "object": job})
                delays.append(
                    _time_call(
                        partial(app.wait_for, f"{index + 1} failed", timeout=60), time.perf_counter
                    )
                )
    return Row("a failed Kubernetes Job reaches the screen, worst of 5", max(delays), "s", "2 s")
