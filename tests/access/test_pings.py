"""An idle stream pings. The server here says nothing until it has been pinged twice."""

from contextlib import closing

import pytest

from oarlock.backends.kubernetes.connection import streams
from tests.access.servers import api_of


@pytest.fixture
def api(server, monkeypatch):
    server.awaits_pings = True
    monkeypatch.setattr(streams, "_PING_SECONDS", 0.01)
    return api_of(server.write_kubeconfig())


def test_an_idle_command_pings(api):
    assert list(streams.ExecSession(api, "pod", "main", ["sh"]).stdout()) == [b"pinged"]


def test_an_idle_port_pings(api):
    with closing(streams.PodPort(api, "pod", 80)) as port:
        assert port.recv(100) == b"pinged"
