import pytest

from tests.support.kubernetes.loopback import write_kubeconfig
from tests.support.kubernetes.replay_server import TOKEN, ReplayServer
from tests.support.source_contract import SourceProject


@pytest.fixture
def server():
    with ReplayServer() as server:
        yield server


@pytest.fixture
def kubeconfig(server, tmp_path):
    return write_kubeconfig(tmp_path / "kubeconfig", server.url, TOKEN)


@pytest.fixture
def settings(kubeconfig):
    return {"type": "kubernetes", "kubeconfig": str(kubeconfig)}


@pytest.fixture
def project(settings, tmp_path):
    return SourceProject(tmp_path, settings)
