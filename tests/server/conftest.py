import json
import socket

import pytest

from tests.server.support import Server


@pytest.fixture
def server(local):
    with Server() as server:
        yield server


@pytest.fixture
def cluster_that_is_away(tmp_path):
    """Yield a kubeconfig for a loopback port of ours that takes no connection."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        cluster = {"name": "a", "cluster": {"server": f"http://127.0.0.1:{closed.getsockname()[1]}"}}
        config = {
            "current-context": "a",
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "clusters": [cluster],
        }
        (tmp_path / "away").write_text(json.dumps(config))
        yield tmp_path / "away"
