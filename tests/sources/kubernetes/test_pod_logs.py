from contextlib import closing

import msgspec
import pytest

from pyscheduler.runner.cluster_launcher import ClusterLaunch
from pyscheduler.schedule.model.sources import SourceConfig
from pyscheduler.sources.kubernetes.client import KubernetesClient
from pyscheduler.sources.kubernetes.executor.log_copier import LogCopier
from pyscheduler.sources.kubernetes.pod_logs import LogPosition, iter_log_chunks
from pyscheduler.sources.kubernetes.resources import Pod
from pyscheduler.sources.secrets import SecretReader
from tests.support.recording import read_full_log


@pytest.fixture
def client(kubeconfig):
    return KubernetesClient(str(kubeconfig), None, SecretReader(SourceConfig("", "kubernetes")))


@pytest.fixture
def read_more(server, client):
    """Return a function that takes the log's `(second, text)` lines, and returns the new output."""
    pods = {item["status"]["phase"]: msgspec.convert(item, Pod) for item in server.objects["pods"]}
    running_pod = pods["Running"]
    finished_pod = msgspec.structs.replace(running_pod, status=pods["Succeeded"].status)
    positions = [LogPosition()]

    def read_more(*lines, is_finished=False):
        def send_log(handler, _, query):
            stamped = (f"2027-01-08T11:00:{second:02}.5Z {text}" for second, text in lines)
            since = query.get("sinceTime", "").removesuffix("Z")
            handler.send_chunks(200, [line.encode() for line in stamped if line >= since])
            return True

        server.intercept = send_log
        pod = finished_pod if is_finished else running_pod
        chunks = list(iter_log_chunks(client, pod, positions[-1]))
        positions.extend(position for _, position in chunks)
        return b"".join(data for data, _ in chunks)

    return read_more


def test_reading_resumes_within_a_second(read_more):
    lines = [(1, "a\n"), (2, "b\n"), (1, "from stderr\n"), (2, "b\n")]
    assert read_more(*lines) == b"a\nb\nfrom stderr\nb\n"
    assert read_more(*lines) == b""
    assert read_more(*lines, (2, "b\n"), (3, "c\n")) == b"b\nc\n"


def test_incomplete_line_waits_for_the_containers_exit(read_more):
    assert read_more((1, "a\n"), (1, "50%")) == b"a\n"
    assert read_more((1, "a\n"), (1, "50% 100%"), is_finished=True) == b"50% 100%"


def test_rotation_skips_no_new_line(read_more):
    read_more((1, "a\n"), (1, "b\n"))
    assert read_more((5, "c\n"), (6, "d\n")) == b"c\nd\n"


def test_output_is_not_doubled_if_its_position_was_not_saved(server, client, tmp_path):
    pod, store = msgspec.convert(server.objects["pods"][0], Pod), str(tmp_path / "runs.db")
    for _ in range(2):
        launch = ClusterLaunch({"log": "run.log"}, "", None, None, None, None, None)
        with closing(LogCopier(store, launch, lambda: None)) as copier:
            copier.copy_output(client, pod)
    assert read_full_log(store, "run.log") == f"output of {pod.metadata.name}\n".encode()
