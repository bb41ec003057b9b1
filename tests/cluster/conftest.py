import pytest

from tests.cluster.faults import FaultyServer


@pytest.fixture
def faulty(cluster, monkeypatch):
    """From here on, new clients and commands reach the cluster through a server that can misbehave."""
    with FaultyServer(cluster.folder) as server:
        monkeypatch.setenv("KUBECONFIG", str(cluster.write_kubeconfig({"token": "none"}, "faulty", server=server.url)))
        yield server
