import json
import shutil
import socket
from contextlib import closing

import pytest

from tests.server.quiet_network import QuietNetwork
from tests.server.support import Server
from tests.support import PATIENCE, need_module, need_program


@pytest.fixture
def server(request):
    """It serves the test's `site` or `cluster`, or else this machine."""
    request.getfixturevalue(next((each for each in ("site", "cluster") if each in request.fixturenames), "local"))
    with Server() as server:
        yield server


@pytest.fixture(scope="module")
def chromium():
    need_module("playwright")
    need_program("chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium


@pytest.fixture(scope="module")
def browser(chromium):
    return chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture(scope="module")
def quiet_browser(chromium, tmp_path_factory):
    with closing(QuietNetwork()) as network:
        launcher = network.write_launcher(shutil.which("chromium"), tmp_path_factory.mktemp("browser") / "chromium")
        yield chromium.launch(executable_path=launcher), network


@pytest.fixture
def servers_browser(request, chromium, server):
    """This browser reaches the server, and no pod of the cluster disturbs it."""
    if not request.node.get_closest_marker("cluster"):
        yield request.getfixturevalue("browser")
        return
    browser, network = request.getfixturevalue("quiet_browser")
    with network.relay(server.http.base_url.port):
        yield browser


@pytest.fixture
def expect(chromium):
    from playwright.sync_api import expect

    expect.set_options(timeout=PATIENCE * 1000)
    return expect


@pytest.fixture
def page(servers_browser, server):
    """It must raise no error, open no alert, ask nothing of another host and send no referrer."""
    faults = []
    with servers_browser.new_context() as context:
        context.set_default_timeout(PATIENCE * 1000)
        page = context.new_page()
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on(
            "request",
            lambda each: (
                (not each.url.startswith(server.link) or each.headers.get("referer")) and faults.append(each.url)
            ),
        )
        page.goto(server.link)
        yield page
    assert faults == []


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
