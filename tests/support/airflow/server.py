"""A real Airflow 3 on loopback, with the DAGs of `dags/`, for the tests in tests/integration."""

import os
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote

import httpx2

from tests.support.integration import find_free_port, install_python_packages

AIRFLOW_VERSION = "3.4.1"
PASSWORD_VARIABLES = {"admin": "AIRFLOW_ADMIN_PASSWORD", "viewer": "AIRFLOW_VIEWER_PASSWORD"}

_SCRIPT_PATH = Path(__file__).with_name("start_airflow.sh")
_SAMPLE_DAG_DIRECTORY = Path(__file__).with_name("dags")
_AIRFLOW_PYTHON = "python3.14"  # Airflow excludes 3.15


def install_airflow() -> Path:
    """Return the `bin` directory of a virtual environment with Airflow."""
    requirement = f"apache-airflow=={AIRFLOW_VERSION}"
    return install_python_packages("airflow", requirement, python=_AIRFLOW_PYTHON)


def _find_free_port_pair() -> int:
    while True:
        with suppress(OSError, OverflowError):
            socket.create_server(("127.0.0.1", (port := find_free_port()) + 1)).close()
            return port


class AirflowServer:
    """Controls the server, and calls its API as the admin."""

    def __init__(self, directory: Path) -> None:
        self.directory, self.dag_directory = directory, directory / "dags"
        self.database_path = directory / "home/airflow.db"
        self._port = _find_free_port_pair()
        self.url = f"http://127.0.0.1:{self._port}"
        self.environment: dict[str, str] = {}  # the variables of `PASSWORD_VARIABLES`
        self._client = httpx2.Client(base_url=self.url, timeout=60, trust_env=False)
        shutil.copytree(_SAMPLE_DAG_DIRECTORY, self.dag_directory, dirs_exist_ok=True)

    def start(self, **variables: str) -> None:
        """Start the components that are not running, with `variables`; wait until all are up."""
        environment = (
            os.environ
            | variables
            | {
                "AIRFLOW_VERSION": AIRFLOW_VERSION,
                "AIRFLOW_VENV": str(install_airflow().parent),
                "AIRFLOW_DAGS": str(self.dag_directory),
            }
        )
        command = [_SCRIPT_PATH, "start", self.directory, str(self._port)]
        output = subprocess.check_output(command, env=environment, text=True)
        values = dict(line.split("=", 1) for line in output.splitlines())
        self.environment = {name: values[name] for name in PASSWORD_VARIABLES.values()}
        self._client.headers["Authorization"] = f"Bearer {self.create_token('admin')}"

    def stop(self, component: str | None = None) -> None:
        """Stop `component`, such as `scheduler` or `api-server`, or else all of them."""
        subprocess.run(
            [_SCRIPT_PATH, "stop", self.directory, *filter(None, [component])], check=True
        )

    def build_settings(self, username: str = "viewer", **settings: object) -> dict[str, object]:
        """Return an entry of `sources`. The variables of `environment` must be set."""
        credentials = {"username": username, "password_env": PASSWORD_VARIABLES[username]}
        return {"type": "airflow", "url": self.url, **credentials, **settings}

    def create_token(self, username: str) -> str:
        body = {"username": username, "password": self.environment[PASSWORD_VARIABLES[username]]}
        return self._client.post("/auth/token", json=body).raise_for_status().json()["access_token"]

    def call_api(self, method: str, path: str, body: object = None, **query: object):
        """Send a request for `path`, which is in `/ui` or under `/api/v2`, and decode its reply."""
        path = path if path.startswith("/ui/") else f"/api/v2{path}"
        response = self._client.request(method, path, json=body, params=query)
        if response.status_code in (401, 403):  # a test may shorten the lifetime of tokens
            self._client.headers["Authorization"] = f"Bearer {self.create_token('admin')}"
            response = self._client.request(method, path, json=body, params=query)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def trigger_dag(self, dag_id: str, **conf: object) -> str:
        """Trigger `dag_id`, and return the path of its DAG run."""
        body = {"logical_date": None, "conf": conf}
        run_id = self.call_api("POST", f"/dags/{dag_id}/dagRuns", body)["dag_run_id"]
        return f"/dags/{dag_id}/dagRuns/{quote(run_id, safe='')}"

    def wait_for_state(self, path: str, *states: str, timeout_seconds: float = 120) -> dict:
        """Poll the DAG run or task instance at `path` until it has one of `states`."""
        deadline = time.monotonic() + timeout_seconds
        while (resource := self.call_api("GET", path))["state"] not in states:
            assert time.monotonic() < deadline, f"{path} is {resource['state']}, not in {states}"
            time.sleep(0.5)
        return resource

    def wait_for_sample_runs(self, timeout_seconds: float = 240) -> None:
        """Wait for the DAG runs that creating the sample DAGs causes."""
        deadline = time.monotonic() + timeout_seconds
        expected_ids = {"publish", "consume_all", "consume_any", "weekday_interval", "tokyo_close"}
        while True:
            dag_runs = self.call_api("GET", "/dags/~/dagRuns")["dag_runs"]
            states = {dag_run["dag_id"]: dag_run["state"] for dag_run in dag_runs}
            if expected_ids <= states.keys() and set(states.values()) <= {"success", "failed"}:
                return
            assert time.monotonic() < deadline, f"the DAG runs are {states}"
            time.sleep(1)


@contextmanager
def run_airflow(directory: Path) -> Iterator[AirflowServer]:
    """Yield a started server whose state is in `directory`. It needs about 1.2 GB of memory."""
    server = AirflowServer(directory)
    try:
        server.start()
        yield server
    finally:
        server.stop()
