"""One control plane for this directory, and a namespace and a proxy for each test."""

import pytest

from tests.support.kubernetes.cluster import TranslatingProxy, run_cluster


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with run_cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def namespace(cluster):
    return cluster.create_namespace()


@pytest.fixture
def proxy(cluster):
    with TranslatingProxy(cluster) as proxy:
        yield proxy


@pytest.fixture
def settings(proxy, namespace, tmp_path):
    """An entry of `sources` that reads `namespace` as the admin."""
    kubeconfig = proxy.write_kubeconfig(tmp_path / "kubeconfig")
    return {"type": "kubernetes", "kubeconfig": str(kubeconfig), "namespaces": [namespace.name]}
