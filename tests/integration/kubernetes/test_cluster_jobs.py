"""Our jobs as Jobs on a real control plane. The kubelet runs no container."""

import json
import os
import random
import signal
import time
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest

from pyscheduler.store.cluster_launches import list_launch_tokens
from tests.support.airflow.server import AirflowServer
from tests.support.kubernetes.cluster import build_job_spec, poll_until
from tests.support.recording import PYSCHED, read_full_log
from tests.support.runners import ProjectFixture

DAG_SOURCE = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("orders", schedule=None, is_paused_upon_creation=False):
    BashOperator(task_id="load", bash_command="sleep 1")
"""


class ClusterProject(ProjectFixture):
    sources: dict

    def build_target(self, name, *arguments, **options):
        """Return a job's `kubernetes` key, with a template of `build_job_spec`."""
        template = {"kind": "Job", "spec": build_job_spec(*arguments, **options)}
        (path := self.directory / "template.new").write_text(json.dumps(template))
        path.replace(path.with_name(f"{name}.json"))
        return {"source": "prod", "template": f"{name}.json"}

    def write_jobs(self, jobs, **top_level_keys):
        self.config_path.write_text(
            json.dumps({"sources": self.sources, "jobs": jobs, **top_level_keys})
        )

    def wait_for_daemon(self):
        """Until then, `pysched run` would start a runner of its own."""
        poll_until(lambda: self.store.exists() and self.count_rows("heartbeats"))

    def request_run(self, job):
        result = self.run_pysched("run", job)
        assert result.returncode == 0, result.stderr

    def read_results(self):
        return [
            (run["job"], run["state"], run["exit_code"], run["reason"]) for run in self.read_runs()
        ]

    def wait_until_finished(self, run_count, timeout_seconds=90):
        def is_finished():
            runs = self.read_runs()
            return len(runs) >= run_count and all(run["finished_at"] for run in runs)

        poll_until(lambda: is_finished() and not list_launch_tokens(self.store), timeout_seconds)

    def kill_executor(self):
        """Kill the executor of this project's store, which its runners have started."""
        arguments = f"pyscheduler.sources.kubernetes.executor\0{self.store.resolve()}\0".encode()
        for path in Path("/proc").glob("[0-9]*/cmdline"):
            with suppress(OSError):
                if path.read_bytes().endswith(arguments):
                    os.kill(int(path.parent.name), signal.SIGKILL)


@pytest.fixture
def project(settings, tmp_path):
    project = ClusterProject(tmp_path)
    project.sources = {"prod": settings | {"actions": True}}
    with project:
        yield project
    project.kill_executor()


def list_running_pods(namespace):
    return [pod for pod in namespace.list_objects("pods") if pod["status"]["phase"] == "Running"]


def test_job_needs_only_jobs_and_pods(project, cluster, namespace):
    """It talks to 1.20 directly, over TLS, as a user who cannot list CronJobs."""
    namespace.grant_reader(
        [
            {"apiGroups": ["batch"], "resources": ["jobs"], "verbs": ["create", "get", "delete"]},
            {"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]},
            {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]},
        ]
    )
    project.sources["prod"]["kubeconfig"] = str(cluster.kubeconfig.with_name("reader.kubeconfig"))
    target = {"source": "prod", "image": "shop/train:4"}
    project.write_jobs({"train": {"command": ["python", "train.py"], "kubernetes": target}})
    assert project.run_pysched("sync").returncode == 0
    project.request_run("train")
    project.wait_until_finished(1)
    assert project.read_results() == [("train", "success", 0, None)]
    assert project.run_pysched("logs", "train").stdout.endswith("\nlast line\n")
    assert namespace.list_objects("jobs") == []


def test_retries_followers_and_max_parallel(project, proxy):
    oom_target = project.build_target("oom", "OOMKilled")
    target = project.build_target("ok", "3")
    follower = {"depends_on": {"job": "train", "on": "failure"}, "success_exit_codes": [3]}
    project.write_jobs(
        {
            "train": {"kubernetes": oom_target, "retries": 1, "env": {"MODE": "full"}},
            "report": {"kubernetes": target, **follower},
            "page": {"command": "true", **follower},
        },
        max_parallel=1,
    )
    proxy.dropped_post_count = 1
    project.start_daemon_process()
    project.request_run("train")
    project.wait_until_finished(4)
    assert sorted(project.read_results()) == [
        ("page", "success", 0, None),
        ("report", "success", 3, None),
        *[("train", "failed", 137, "OOMKilled")] * 2,
    ]
    runs = project.read_runs()
    assert all(run["finished_at"] <= later["started_at"] for run, later in pairwise(runs))
    assert len(proxy.created_jobs) == 3
    [container] = proxy.created_jobs[1]["spec"]["template"]["spec"]["containers"]
    variables = {item["name"]: item["value"] for item in container["env"]}
    assert {
        "MODE": "full",
        "PYSCHED_JOB": "train",
        "PYSCHED_ATTEMPT": "2",
    }.items() <= variables.items()


def test_timeout_kill_and_a_pod_that_cannot_start(project, namespace):
    slow_target = project.build_target("slow", seconds=99, output="started")
    project.write_jobs(
        {
            "slow": {"kubernetes": slow_target, "timeout": "20s"},
            "stopped": {"kubernetes": slow_target},
            "stuck": {
                "kubernetes": project.build_target("stuck", "ImagePullBackOff"),
                "grace": "0s",
            },
        }
    )
    project.start_daemon_process()
    for job in ("slow", "stopped", "stuck"):
        project.request_run(job)
    poll_until(lambda: "cannot start (ImagePullBackOff)" in project.run_pysched("status").stdout)
    poll_until(lambda: project.run_pysched("logs", "stopped").stdout == "started\n")
    for job in ("stopped", "stuck"):
        assert project.run_pysched("kill", job).returncode == 0
    project.wait_until_finished(3)
    assert project.read_states() == ["slow timeout", "stopped killed", "stuck killed"]
    assert read_full_log(project.store, project.read_runs()[0]["log"]).startswith(b"started\n")
    assert namespace.list_objects("jobs") + namespace.list_objects("pods") == []


def test_job_that_ends_while_nothing_runs_is_recorded_afterwards(project, namespace):
    target = project.build_target("train", "2", 5, output="started", ttlSecondsAfterFinished=0)
    project.write_jobs({"train": {"kubernetes": target}})
    daemon = project.start_daemon_process()
    project.wait_for_daemon()
    project.request_run("train")
    poll_until(lambda: list_running_pods(namespace))
    daemon.kill()
    daemon.wait()
    project.kill_executor()
    namespace.wait_until_idle()
    ended_at = time.time()
    assert json.loads(project.run_pysched("runs", "--json").stdout)[0]["state"] == "running"
    project.start_daemon_process()
    project.wait_until_finished(1)
    [run] = project.read_runs()
    assert (run["state"], run["exit_code"]) == ("failed", 2) and run["finished_at"] < ended_at + 2
    assert read_full_log(project.store, run["log"]) == b"started\nlast line\n"
    assert namespace.list_objects("jobs") == []


def test_killed_daemons_create_no_job_twice_and_lose_no_result(project, namespace, proxy):
    """Two daemons are killed 50 times, and their executor with every fifth kill."""
    target = project.build_target("job", "1", 0.5, output="started")
    # Each retry is claimed by whichever daemon is alive, so attempts start throughout.
    jobs = {f"job-{index}": {"kubernetes": target, "retries": 1000} for index in range(4)}
    project.write_jobs(jobs)
    generator, daemons = random.Random(17), [project.start_daemon_process() for _ in range(2)]
    project.wait_for_daemon()
    for job in jobs:
        project.request_run(job)
    for kill_index in range(50):
        time.sleep(generator.uniform(0.2, 1.4))
        daemons[index := generator.randrange(2)].kill()
        daemons[index] = project.start_daemon_process()
        if kill_index % 5 == 4:
            project.kill_executor()
    project.build_target("job", "0", output="started")  # ends the retries
    poll_until(lambda: sum(run["state"] == "success" for run in project.read_runs()) == 4)
    project.wait_until_finished(8)
    runs = project.read_runs()
    names = Counter(job["metadata"]["name"] for job in proxy.created_jobs)
    assert names == Counter(f"{run['job']}-{run['token']}" for run in runs)
    assert len({(run["job"], run["attempt"]) for run in runs}) == len(runs)
    assert {(run["state"], run["exit_code"]) for run in runs} == {("failed", 1), ("success", 0)}
    assert {read_full_log(project.store, run["log"]) for run in runs} == {b"started\nlast line\n"}
    assert namespace.list_objects("jobs") == []


@pytest.fixture
def airflow(tmp_path, monkeypatch):
    server = AirflowServer(tmp_path / "airflow")
    for path in server.dag_directory.glob("*.py"):
        path.unlink()
    (server.dag_directory / "orders.py").write_text(DAG_SOURCE)
    try:
        server.start()
        poll_until(lambda: server.call_api("GET", "/dags")["dags"], 120)
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
    finally:
        server.stop()


def test_chain_runs_from_a_local_job_through_airflow_to_the_cluster(project, airflow):
    project.sources["etl"] = airflow.build_settings("admin", actions=True, interval="2s")
    zone = ZoneInfo(
        f"Etc/GMT{datetime.now(UTC).hour - 12:+}"
    )  # it is noon there, far from midnight
    project.sources["etl"]["timezone"] = zone.key
    firing = datetime.now(zone) - timedelta(minutes=2)
    project.write_jobs(
        {
            "export": {
                "schedule": f"{firing.minute} {firing.hour} * * *",
                "command": [*PYSCHED, "run", "etl/orders", "--yes"],
            },
            "etl/orders": {"depends_on": "export"},
            "train": {
                "depends_on": "etl/orders/load",
                "deadline": "1h",
                "kubernetes": project.build_target("train"),
            },
        },
        timezone=zone.key,
    )
    assert project.run_pysched("sync").returncode == 0
    forecast = json.loads(project.run_pysched("forecast", "--json").stdout)
    assert {entry["job"]: entry["via"] for entry in forecast} == {
        "export": None,
        "etl/orders": "export",
        "etl/orders/load": "export",
        "train": "etl/orders/load",
    }
    daemon = project.start_process([*PYSCHED, "daemon"])
    try:
        project.wait_for_daemon()
        project.request_run("export")
        poll_until(lambda: "train success" in project.read_states(), 180)
    finally:
        daemon.terminate()
        daemon.wait()
    answer = json.loads(project.run_pysched("why", "train", "--json").stdout)["answers"][0]
    upstreams = {item["job"]: item["state"] for item in answer["upstreams"] if item["critical"]}
    assert upstreams == {"etl/orders/load": "success", "export": "success"}
    # The deadline counts from the firing of the local job.
    assert f"train met {firing + timedelta(hours=1):%H:%M}" in str(answer["reasons"])
