"""The source against a real API server and real controllers. The kubelet runs no container."""

import re
import ssl
import subprocess
import time
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from pyscheduler.sources.kubernetes import client
from pyscheduler.sources.sync_loop import SyncLoop
from tests.support.commands import run_cli
from tests.support.kubernetes.cluster import build_job_spec, poll_until
from tests.support.kubernetes.loopback import write_kubeconfig
from tests.support.kubernetes.replay_server import CAPTURED_AT, TOKEN, ReplayServer
from tests.support.recording import PYSCHED, read_rows
from tests.support.source_contract import SourceContract, SourceHarness, SourceProject

DOCS_PATH = Path(__file__).parents[3] / "docs/kubernetes.md"


class KubernetesHarness(SourceHarness):
    has_logs = True

    def __init__(self, namespace, proxy, settings):
        self._namespace, self._proxy, self.settings = namespace, proxy, settings

    def add_job(self, name):
        self._namespace.create_cron_job(name)
        return f"{self._namespace.name}/{name}"

    def remove_job(self, name):
        self._namespace.call_api("DELETE", f"cronjobs/{name.partition('/')[2]}")

    def add_run(self, name, *, succeeds=True, output=""):
        job_spec = build_job_spec("0" if succeeds else "1", output=output.strip())
        self._namespace.fire_cron_job(name.partition("/")[2], job_spec)
        self._namespace.wait_until_idle()

    def set_reachable(self, is_reachable):
        self._proxy.is_reachable = is_reachable


class TestContract(SourceContract):
    @pytest.fixture
    def harness(self, namespace, proxy, settings):
        return KubernetesHarness(namespace, proxy, settings)


@pytest.fixture
def project(settings, tmp_path):
    return SourceProject(tmp_path, settings)


@pytest.fixture
def sync_loop(project):
    """Syncs `project` continuously. With its interval, only a watch can deliver a change."""
    with closing(SyncLoop(project.store, print)) as loop:
        yield loop


def start_watching(project, settings, sync_loop):
    project.write_config(settings | {"interval": "1h"})
    project.sync_once()
    sync_loop.set_config(project.config)


def read_results(project):
    """Omit the exit code of a deleted pod, which may come before or after its Job's result."""
    rows = read_rows(project.store, "job, state, nullif(exit_code, 143), reason")
    return sorted((job.rpartition("/")[2], *rest) for job, *rest in rows)


def wait_for_results(project, *expected_results):
    try:
        poll_until(lambda: read_results(project) == sorted(expected_results))
    except AssertionError:
        assert read_results(project) == sorted(expected_results)


def run_command(project, *arguments):
    return run_cli(*arguments, "-c", str(project.config_path))


def test_each_job_is_stored_once_although_kubernetes_deletes_it(
    project, namespace, settings, sync_loop
):
    namespace.create_cron_job("limit", successfulJobsHistoryLimit=0)
    namespace.create_cron_job("ttl", build_job_spec("OOMKilled", 1, ttlSecondsAfterFinished=8))
    namespace.create_cron_job("replace", build_job_spec(seconds=99), concurrencyPolicy="Replace")
    namespace.create_cron_job("slow", build_job_spec(seconds=99, activeDeadlineSeconds=2))
    start_watching(project, settings, sync_loop)
    for name in ("limit", "ttl", "replace", "slow", "limit"):
        namespace.fire_cron_job(name)
    poll_until(lambda: project.read_states(f"{namespace.name}/replace"))
    namespace.fire_cron_job("replace", build_job_spec())
    poll_until(lambda: len(namespace.list_objects("jobs")) == 2)
    wait_for_results(
        project,
        *[("limit", "success", 0, None)] * 2,
        ("ttl", "failed", 137, "OOMKilled, BackoffLimitExceeded"),
        ("replace", "killed", None, "the Job was deleted (concurrencyPolicy: Replace)"),
        ("replace", "success", 0, None),
        ("slow", "timeout", None, "DeadlineExceeded"),
    )
    assert "last line" in run_command(project, "logs", f"remote/{namespace.name}/ttl").stdout


def test_single_sync_finds_a_job_that_came_and_went(project, namespace):
    namespace.create_cron_job("ttl", build_job_spec("3", ttlSecondsAfterFinished=0))
    project.sync_once()
    namespace.fire_cron_job("ttl")
    poll_until(lambda: not namespace.list_objects("jobs") + namespace.list_objects("pods"))
    project.sync_once()
    assert read_results(project) == [("ttl", "failed", 3, "BackoffLimitExceeded")]


def test_first_sync_reads_every_page(project, namespace, monkeypatch):
    monkeypatch.setattr(client, "_PAGE_SIZE", 50)
    for index in range(110):
        namespace.create_cron_job(f"job-{index}", suspend=True)
    assert project.sync_once().job_count == 110


def test_actions_have_their_effects(project, namespace, settings):
    namespace.create_cron_job("dump", build_job_spec(seconds=99))
    project.sync_once()
    name = f"remote/{namespace.name}/dump"

    def perform_action(*arguments):
        result = run_command(project, *arguments, name, "--yes")
        return result.exit_code, result.output

    def is_suspended():
        return namespace.call_api("GET", "cronjobs/dump")["spec"]["suspend"]

    for kind in ("run", "kill", "hold", "release"):
        assert "is read-only" in perform_action(kind)[1]
    assert not (is_suspended() or namespace.list_objects("jobs"))
    project.write_config(settings | {"actions": True})
    assert perform_action("hold")[0] == 0 and is_suspended()
    assert perform_action("release")[0] == 0 and not is_suspended()
    assert "for a set time" in perform_action("hold", "--for", "1h")[1] and not is_suspended()
    assert "created the Job" in perform_action("run")[1]
    poll_until(lambda: project.sync_once() and read_results(project))
    assert "deleted the Job" in perform_action("kill")[1]
    assert read_results(project) == [("dump", "killed", None, "the Job was deleted")]
    poll_until(lambda: not namespace.list_objects("pods"))


def test_pod_that_cannot_start_is_late_and_can_be_killed(project, namespace, settings):
    namespace.create_cron_job("dump", build_job_spec("ImagePullBackOff"))
    namespace.fire_cron_job("dump")
    project.write_config(settings | {"actions": True})
    poll_until(
        lambda: [pod for pod in namespace.list_objects("pods") if "startTime" in pod["status"]]
    )
    project.sync_once(later := time.time() + 150)
    [problem] = project.get_problems(later)
    assert problem.kind == "late" and "ImagePullBackOff" in problem.cause.message[0]
    assert read_results(project) == []
    assert run_command(project, "kill", f"remote/{namespace.name}/dump", "--yes").exit_code == 0
    assert namespace.list_objects("jobs") == []


def test_log_is_followed_until_the_job_ends(project, namespace):
    namespace.create_cron_job("dump", build_job_spec(seconds=10, output="first line"))
    namespace.fire_cron_job("dump")
    poll_until(lambda: project.sync_once() and read_results(project))
    assert read_results(project) == [("dump", "running", None, None)]
    command = [*PYSCHED, "logs", "-f", f"remote/{namespace.name}/dump", "-c", project.config_path]
    assert subprocess.check_output(command, timeout=60) == b"first line\nlast line\n"


def test_documented_role_is_sufficient(project, namespace, proxy, settings, sync_loop):
    namespace.create_cron_job("dump", build_job_spec("1"))
    proxy.write_kubeconfig(Path(settings["kubeconfig"]), "reader", namespace.name)
    del settings["namespaces"]
    project.write_config(settings)
    error = project.sync_once().status.error
    assert 'User "reader" cannot list resource "cronjobs"' in error and "Role" in error
    [role] = re.findall(r"```yaml\n(apiVersion: rbac.*?)```", DOCS_PATH.read_text(), re.DOTALL)
    namespace.grant_reader(yaml.safe_load(role)["rules"])
    poll_until(lambda: not project.sync_once().status.error)
    start_watching(project, settings, sync_loop)
    namespace.fire_cron_job("dump")
    wait_for_results(project, ("dump", "failed", 1, "BackoffLimitExceeded"))
    assert project.sync_once().status.warnings == ()
    assert b"last line" in read_rows(project.store, "log_tail")[0][0]


def test_connection_faults_name_their_cause(project, cluster, settings):
    path, token = Path(settings["kubeconfig"]), cluster.tokens["admin"]
    trust = {"certificate-authority": str(cluster.ca_path)}
    for arguments, expected_text in [
        ({"token": token}, "is not trusted"),
        ({"token": "wrong-secret", **trust}, "rejected the credentials"),
        ({"token": token, **trust}, "needs Kubernetes 1.21"),
    ]:
        write_kubeconfig(path, cluster.url, **arguments)
        error = project.sync_once().status.error
        assert expected_text in error and arguments["token"] not in error


def test_ca_without_key_usage_is_accepted_as_by_kubectl(project, settings, tmp_path):
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for options in (
        "-subj /CN=ca -keyout ca.key -out ca.crt",
        "-subj /CN=server -keyout server.key -out server.crt -CA ca.crt -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{command} {options}".split(), cwd=tmp_path, check=True)
    tls_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls_context.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    server = ReplayServer()
    server.socket = tls_context.wrap_socket(server.socket, server_side=True)
    path, url = Path(settings["kubeconfig"]), server.url.replace("http", "https")
    with server:
        write_kubeconfig(path, url, TOKEN, **{"certificate-authority": "ca.crt"})
        assert project.sync_once(CAPTURED_AT).status.error is None
        other_name = {"certificate-authority": "ca.crt", "tls-server-name": "other.invalid"}
        write_kubeconfig(path, url, TOKEN, **other_name)
        assert "is not trusted" in project.sync_once(CAPTURED_AT).status.error


def test_server_restart_and_410_lose_nothing(project, cluster, namespace):
    """This test is last, because the controllers miss updates while they reconnect."""
    namespace.create_cron_job("dump")
    namespace.fire_cron_job("dump")
    project.sync_once()
    version = namespace.call_api("GET", "jobs")["metadata"]["resourceVersion"]
    namespace.fire_cron_job("dump")
    namespace.wait_until_idle()
    cluster.restart_api_server()
    path = namespace.build_path(f"jobs?watch=true&resourceVersion={version}")
    assert cluster.client.send_request("GET", path)["object"]["code"] == 410
    assert project.sync_once().status.error is None
    assert read_results(project) == [("dump", "success", 0, None)] * 2
