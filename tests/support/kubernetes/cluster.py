"""A real Kubernetes 1.20 control plane on loopback. Its kubelet is fake, and runs no container."""

import json
import os
import random
import socket
import ssl
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from tests.support.integration import build_cached_directory, install_debian_packages
from tests.support.kubernetes.fake_kubelet import ApiClient
from tests.support.kubernetes.loopback import LoopbackServer, write_kubeconfig
from tests.support.recording import wait_until

_SCRIPT_PATH = Path(__file__).with_name("start_kubernetes.sh")
_API_ROOTS = {
    "cronjobs": "/apis/batch/v1beta1",
    "jobs": "/apis/batch/v1",
    "roles": "/apis/rbac.authorization.k8s.io/v1",
    "rolebindings": "/apis/rbac.authorization.k8s.io/v1",
}


def poll_until(condition, timeout_seconds=90):
    """Wait as `wait_until` does, with pauses, because each check is a request or a process."""
    return wait_until(lambda: condition() or time.sleep(0.2), timeout_seconds)


def build_job_spec(outcomes="0", seconds=0.0, restart_policy="Never", output=None, **fields):
    """Return the spec of a Job whose pods the fake kubelet ends with `outcomes`."""
    annotations = {"fake-kubelet/outcomes": outcomes, "fake-kubelet/seconds": str(seconds)}
    annotations |= {"fake-kubelet/output": output} if output else {}
    container = {"name": "main", "image": "example.invalid/job", "command": ["./work", "--all"]}
    pod_spec = {"containers": [container], "restartPolicy": restart_policy}
    template = {"metadata": {"annotations": annotations}, "spec": pod_spec}
    return {"backoffLimit": 0, "template": template, **fields}


class Cluster:
    def __init__(self, directory: Path, port: int) -> None:
        self.directory, self.port = directory, port
        self.url, self.ca_path = f"https://127.0.0.1:{port}", directory / "state/ca.crt"
        self.kubeconfig = directory / "state/admin.kubeconfig"
        self.client = ApiClient(self.kubeconfig)
        users = (line.split(",") for line in (directory / "state/tokens.csv").read_text().split())
        self.tokens = {user: token for token, user, *_ in users}  # `reader` has no role

    def restart_api_server(self) -> None:
        """Afterwards, a watch from an earlier version gets a 410."""
        subprocess.run([_SCRIPT_PATH, "restart", self.directory], check=True)

    def get_controller_pid(self) -> int:
        return int((self.directory / "state/kube-controller-manager.pid").read_text().split()[0])

    def create_namespace(self) -> Namespace:
        body = {"metadata": {"generateName": "test-"}}
        name = self.client.send_request("POST", "/api/v1/namespaces", body)["metadata"]["name"]
        return Namespace(self, name)


class Namespace:
    """Calls the API as the admin."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster, self.name = cluster, name
        self._firing_counts: dict[str, int] = {}

    def build_path(self, resource: str) -> str:
        root = _API_ROOTS.get(resource.partition("/")[0].partition("?")[0], "/api/v1")
        return f"{root}/namespaces/{self.name}/{resource}"

    def call_api(self, method: str, resource: str, body: object = None):
        return self.cluster.client.send_request(method, self.build_path(resource), body)

    def list_objects(self, plural: str) -> list[dict]:
        return self.call_api("GET", plural)["items"]

    def grant_reader(self, rules: list[dict]) -> None:
        metadata = {"name": f"role-{os.urandom(4).hex()}"}
        self.call_api("POST", "roles", {"metadata": metadata, "rules": rules})
        group = "rbac.authorization.k8s.io"
        binding = {
            "metadata": metadata,
            "roleRef": {"apiGroup": group, "kind": "Role", **metadata},
            "subjects": [{"apiGroup": group, "kind": "User", "name": "reader"}],
        }
        self.call_api("POST", "rolebindings", binding)

    def create_cron_job(self, name: str, job_spec: dict | None = None, **fields) -> dict:
        """Create a CronJob that fires daily, twelve hours from now."""
        schedule = f"0 {(datetime.now(UTC).hour + 12) % 24} * * *"
        spec = {"schedule": schedule, "jobTemplate": {"spec": job_spec or build_job_spec()}}
        body = {"metadata": {"name": name}, "spec": spec | fields}
        return self.call_api("POST", "cronjobs", body)

    def fire_cron_job(self, name: str, job_spec: dict | None = None) -> None:
        """Make the controller create a Job now, for a firing that it believes it has missed."""
        path, count = f"cronjobs/{name}", self._firing_counts.get(name, 0)
        self._firing_counts[name] = count + 1
        firing = datetime.fromtimestamp((time.time() // 60 - 30 + count) * 60, UTC)
        spec = {"schedule": f"{firing.minute} {firing.hour} * * *", "suspend": True}
        spec |= {"jobTemplate": {"spec": job_spec}} if job_spec else {}
        self.call_api("PATCH", path, {"spec": spec})
        previous_time = datetime.fromtimestamp(firing.timestamp() - 60, UTC).isoformat()
        self.call_api("PATCH", f"{path}/status", {"status": {"lastScheduleTime": previous_time}})
        # Separately, because the controller does not act at once on a changed schedule.
        self.call_api("PATCH", path, {"spec": {"suspend": False}})

        def is_scheduled():
            last_time = self.call_api("GET", path)["status"]["lastScheduleTime"]
            return datetime.fromisoformat(last_time) == firing

        poll_until(is_scheduled)

    def wait_until_idle(self) -> None:
        poll_until(
            lambda: all(job["status"].get("conditions") for job in self.list_objects("jobs"))
        )


class TranslatingProxy(LoopbackServer):
    """Serves the cluster's `batch/v1beta1` CronJobs as `batch/v1`, and injects faults."""

    def __init__(self, cluster: Cluster) -> None:
        super().__init__()
        self._cluster = cluster
        self._tls_context = ssl.create_default_context(cafile=cluster.ca_path)
        self.is_reachable = True
        self.dropped_post_count = 0  # the next POSTs are performed, but get no reply
        self.created_jobs: list[dict] = []  # the manifest of every Job that a POST has created

    def write_kubeconfig(self, path: Path, user: str = "admin", namespace: str = "default") -> Path:
        return write_kubeconfig(path, self.url, self._cluster.tokens[user], namespace)

    def handle_api_request(self, handler, body):
        if not self.is_reachable:
            return
        path = handler.path
        if "/cronjobs" in path:
            path = path.replace("/batch/v1/", "/batch/v1beta1/")
        body = body.replace(b'/v1", "kind": "CronJob"', b'/v1beta1", "kind": "CronJob"')
        headers = {name: handler.headers[name] for name in ("Authorization", "Content-Type")}
        connection = HTTPSConnection("127.0.0.1", self._cluster.port, context=self._tls_context)
        with closing(connection), suppress(HTTPException):
            connection.request(handler.command, path, body or None, headers)
            response = connection.getresponse()
            if handler.command == "POST" and response.status == 201:
                self.created_jobs.append(json.loads(body))
                if self.dropped_post_count:
                    self.dropped_post_count -= 1
                    return
            handler.send_chunks(response.status, self._iter_chunks(response))

    def _iter_chunks(self, response):
        while chunk := response.read1(2**16):
            if not self.is_reachable:
                raise ConnectionAbortedError
            yield chunk


def _find_free_ports(count: int) -> int:
    """Return the first of `count` consecutive ports, below the range of outgoing connections."""
    while True:
        first_port = random.SystemRandom().randrange(20_000, 30_000)
        with suppress(OSError), ExitStack() as servers:
            for port in range(first_port, first_port + count):
                servers.enter_context(socket.create_server(("127.0.0.1", port)))
            return first_port


def _compile_binaries(directory: Path) -> None:
    subprocess.run([_SCRIPT_PATH, "install", directory], check=True)


@contextmanager
def run_cluster(directory: Path) -> Iterator[Cluster]:
    """Yield an empty cluster whose state is in `directory`. It needs about 500 MB of memory."""
    install_debian_packages("curl", "iproute2", "openssl")
    bin_directory = build_cached_directory("kubernetes", "1.20.2", _compile_binaries) / "bin"
    environment = os.environ | {"KUBERNETES_BIN_DIRECTORY": str(bin_directory)}
    command = [_SCRIPT_PATH, "start", directory, str(port := _find_free_ports(4))]
    subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
    try:
        yield Cluster(directory, port)
    finally:
        subprocess.run([_SCRIPT_PATH, "stop", directory], check=True)
