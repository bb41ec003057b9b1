"""A real JupyterLab, on both backends."""

import json
import uuid
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
import websocket

from oarlock import Notebook, Service, State
from tests.serving import add_version, replica
from tests.support import PATIENCE, eventually, need_module, write_files

pytestmark = pytest.mark.slow


def run_cell(link, code):
    """Run the code in a new kernel, as JupyterLab's page does, and return what it prints."""
    url, token = urlsplit(link), parse_qs(urlsplit(link).query)["token"][0]
    headers = {"Authorization": f"token {token}"}
    kernel = httpx.post(f"http://{url.netloc}/api/kernels", headers=headers, timeout=PATIENCE).json()["id"]
    header = {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request", "session": "test", "version": "5.3"}
    request = {"header": header, "parent_header": {}, "metadata": {}, "content": {"code": code, "silent": False}}
    address, printed = f"ws://{url.netloc}/api/kernels/{kernel}/channels", ""
    with closing(websocket.create_connection(address, PATIENCE, header=headers)) as channel:
        channel.send(json.dumps(request | {"channel": "shell"}))
        for message in map(json.loads, channel):
            if message["parent_header"].get("msg_id") == header["msg_id"]:
                assert message["msg_type"] != "error", message["content"]
                printed += message["content"].get("text", "")
                if message["content"].get("execution_state") == "idle":
                    return printed
    raise AssertionError("the kernel did not answer")


@pytest.mark.timeout(400)
def test_a_notebook_like_a_job_runs_cells_keeps_its_work_and_stops_when_idle(site):
    need_module("jupyterlab")
    notebooks, code = site.client.notebooks, write_files("code", {"helper.py": "WORD = 'from the snapshot'"})
    site.run('echo weights > "$OARLOCK_OUTPUT_DIR/model.txt"', kind="job", code=str(code), env={"RATE": "0.1"})
    (code / "helper.py").write_text("WORD = 'edited since'")
    add_version(site, "7")

    status = notebooks.start(Service(notebook=Notebook(like="job"), model="scale:1"))
    assert status.name == "job-notebook"
    with notebooks.connect(status.name) as link:
        assert link.startswith("http://127.0.0.1:")
        assert httpx.get(link.partition("lab?")[0] + "api/contents", timeout=PATIENCE).status_code == 403
        assert "JupyterLab" in httpx.get(link, follow_redirects=True, timeout=PATIENCE).text
        cell = """import os, helper
print(helper.WORD, os.environ["RATE"], open("output/model.txt").read().strip(), open("model").read())
open("helper.py", "w").write("WORD = 'edited in the notebook'")"""
        assert run_cell(link, cell) == "from the snapshot 0.1 weights 7\n"
    assert notebooks.attach(status.name, command=["grep", "-q", "in the notebook", "helper.py", "model"]) == 0
    site.check_listens_on_loopback(notebooks.get(status.name))
    assert link.partition("token=")[2] not in repr([list(notebooks.logs(status.name)), notebooks.list(), site.notices])
    assert site.client.services.list() == []
    assert [each.name for each in site.client.list()] == ["job"]

    assert (notebooks.stop(status.name).state, notebooks.get(status.name).instances) == (State.STOPPED, ())
    site.client.delete("job")
    notebooks.start(Service(name=status.name))
    with notebooks.connect(status.name) as link:
        assert run_cell(link, "import helper; print(helper.WORD)") == "edited in the notebook\n"

    idle = Service(name=status.name, notebook=Notebook(idle_timeout="3s"), job=replica(site))
    notebooks.start(idle, replace=True)
    stopped = eventually(lambda: (now := notebooks.get(status.name)).state is State.STOPPED and now)
    assert [each.status for each in stopped.instances] == ["Completed"]
    assert "idle" in site.client.why(status.name).summary

    assert site.notebook_folder(status.name).joinpath("helper.py").exists()
    notebooks.delete(status.name, purge=True)
    assert not site.notebook_folder(status.name).exists()
    eventually(site.has_nothing_of_services)
