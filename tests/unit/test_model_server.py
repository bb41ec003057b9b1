"""The real bundle of the model server, serving a handler."""

import ast
import io
import signal
import zipfile
from contextlib import ExitStack, contextmanager
from importlib import metadata

import pytest
from packaging.specifiers import SpecifierSet

from oarlock.backends.kubernetes.render import runtime_files
from oarlock.frameworks.server_bundle import LIBRARIES, model_server_bundle
from tests.model_servers import INFER, ModelServer, answer, body, outputs, tensor
from tests.support import PATIENCE, eventually, write_files

HANDLER = """
import os, time
from pathlib import Path
import click, h11
from beside import FACTOR
from working import OFFSET

BATCHING = True

def load(path):
    return {"path": str(path), "libraries": click.__file__ + h11.__file__, "variables": " ".join(os.environ)}

def predict(model, inputs):
    if "about" in inputs:
        return model
    x = inputs["x"]
    if (x == 0).any():
        Path("holding").touch()
        while Path("hold").exists():
            time.sleep(0.01)
    if (x == -1).any():
        raise ValueError("x must not be -1")
    if (x == -2).any():
        raise KeyError("private detail")
    return {"y": x * FACTOR + OFFSET, "rows": [len(x)] * len(x)}
"""
FILES = {"code/predict.py": HANDLER, "code/beside.py": "FACTOR = 2", "working.py": "OFFSET = 1"}
LIMIT = 100_000


def start(folder, files=None, **flags):
    return ModelServer(write_files(folder, FILES | (files or {})), **{"handler": "code/predict.py", **flags})


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with start(tmp_path_factory.mktemp("server"), max_batch=4, max_queue=4, max_body=LIMIT, model_version=7) as server:
        yield server


def x(*values, **fields):
    return body(tensor("x", values, **fields))


@contextmanager
def held(server, headers=None):
    """Keep the model busy with a request, whose connection is given."""
    (server.folder / "hold").touch()
    connection = server.send(x(0), headers=headers)
    eventually((server.folder / "holding").exists, every=0.005)
    try:
        yield connection
    finally:
        (server.folder / "holding").unlink()
        (server.folder / "hold").unlink()


def enqueue(server, *contents):
    connections = []
    for content in contents:
        connections.append(server.send(content))
        eventually(lambda: server.metric("queue_length") == len(connections), every=0.005)
    return connections


def test_the_bundle_is_small_and_the_same_each_time():
    assert model_server_bundle.__wrapped__() == model_server_bundle()
    assert len(model_server_bundle()) < 600_000
    archive = zipfile.ZipFile(io.BytesIO(model_server_bundle()))
    assert {each.date_time for each in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}
    assert {name.split("/")[1] for name in archive.namelist() if name.startswith("licenses/")} == set(LIBRARIES)


def test_the_bundle_suits_python_3_10():
    assert [each for each in LIBRARIES if "3.10" not in SpecifierSet(metadata.metadata(each)["Requires-Python"])] == []
    archive = zipfile.ZipFile(io.BytesIO(model_server_bundle()))
    for name in (name for name in archive.namelist() if name.startswith("oarlock_model_server/")):
        ast.parse(archive.read(name), name, feature_version=(3, 10))


def test_helper_pods_do_not_get_the_server():
    assert [key for key in runtime_files.code() if "model_server" in key] == []


def test_a_handler_gets_no_path_without_a_model_and_its_own_libraries(server):
    about = outputs(server.ask(body(tensor("about"))))
    assert about["path"] == ["None"]
    assert ".pyz" not in about["libraries"][0]


@pytest.mark.parametrize("base", ["/v2/models/m", "/v2/models/m/versions/7"])
def test_the_model_has_its_routes(server, base):
    assert server.ask(path=base).json["versions"] == ["7"]
    assert server.ask(path=f"{base}/ready").json["ready"] is True
    response = server.ask(body(tensor(data=[3]), id="a", outputs=[{"name": "y"}]), f"{base}/infer")
    assert response.json == {"model_name": "m", "model_version": "7", "id": "a", "outputs": [tensor("y", [7])]}


@pytest.mark.parametrize(
    ("content", "path", "headers", "status", "words"),
    [
        (x(1), "/v2/models/other/infer", {}, 404, "POST to /v2/models/m/infer"),
        (None, "/v2/models/m/versions/8/ready", {}, 404, "version 7"),
        (None, INFER, {}, 405, "takes POST"),
        (x(1), "/v2", {}, 405, "takes GET"),
        (x(1), INFER, {"Content-Encoding": "gzip"}, 415, "uncompressed"),
        (b"{", INFER, {}, 400, "not JSON"),
        (body(tensor("z")), INFER, {}, 400, "Input 'x' is missing. The request has 'z'."),
        (x(-1), INFER, {}, 400, "x must not be -1"),
    ],
)
def test_an_error_leaves_the_connection_usable(server, content, path, headers, status, words):
    connection = server.send(content, path, headers)
    response = answer(connection)
    assert response.status == status and words in response.json["error"] and not response.will_close
    assert outputs(answer(server.send(x(1), connection=connection)))["y"] == [3]


def test_a_failure_of_the_model_is_detailed_only_in_the_log(server):
    responses = [server.ask(x(-2)) for _ in range(2)]
    assert {each.status for each in responses} == {500}
    assert "KeyError" in responses[0].json["error"] and "private" not in responses[0].text
    assert "KeyError: 'private detail'" in server.log


def test_an_error_after_which_cuda_cannot_go_on_ends_the_server(tmp_path):
    """The handler stands in for a GPU."""
    error = "CUDA error: device-side assert triggered"
    broken = HANDLER.replace('KeyError("private detail")', f'RuntimeError("{error}\\nIt may be reported late.")')
    with start(tmp_path, {"code/predict.py": broken}) as server:
        with pytest.raises(ConnectionError):
            server.ask(x(-2))
        assert server.last_words() == f"The server ends, since it can no longer use its GPU: {error}"


def test_a_body_may_be_as_large_as_the_limit(server):
    assert [server.ask(x(1).ljust(size)).status for size in (LIMIT, LIMIT + 1)] == [200, 413]


def test_a_client_that_sends_a_whole_oversized_body_gets_the_answer(server):
    assert "--max-body" in server.ask(bytes(20 << 20)).json["error"]


@pytest.mark.parametrize(
    ("headers", "sent"),
    [
        ({"Content-Length": 10**12}, b""),
        ({"Content-Length": 10**12, "Expect": "100-continue"}, b""),
        pytest.param({"Transfer-Encoding": "chunked"}, b"ffffff\r\n" + bytes(LIMIT + 1), id="chunked"),
    ],
)
def test_an_oversized_body_is_refused_before_its_end(server, headers, sent):
    response = server.ask(sent, headers=headers)
    assert (response.status, response.will_close) == (413, True)


def test_waiting_requests_are_joined_up_to_the_limit_if_they_are_alike(server):
    with held(server):
        waiting = enqueue(server, x(1), x(2, 3), x(4, 5), x(6, datatype="INT8"))
    got = [outputs(answer(each)) for each in waiting]
    assert [each["y"] for each in got] == [[3], [5, 7], [9, 11], [13]]
    assert [each["rows"][0] for each in got] == [3, 3, 2, 1]


def test_a_bad_request_does_not_harm_its_batch(server):
    with held(server):
        waiting = enqueue(server, x(1), x(-1), x(-2), x(2))
    first, refused, failed, last = map(answer, waiting)
    assert (outputs(first)["y"], refused.status, failed.status, outputs(last)["y"]) == ([3], 400, 500, [5])


def test_a_full_queue_refuses_requests_but_not_probes(server):
    counters = ('requests_total{model="m",status="200"', "request_seconds_count", "batch_rows_sum")
    before = [server.metric(name) for name in counters]
    with held(server):
        waiting = enqueue(server, *[x(1)] * 4)
        refused = server.ask(x(1))
        assert [server.ask(path=f"/v2/health/{each}").status for each in ("live", "ready")] == [200, 200]
    assert (refused.status, refused.getheader("Retry-After")) == (503, "1")
    assert [answer(each).status for each in waiting] == [200] * 4
    assert [server.metric(name) - old for name, old in zip(counters, before, strict=True)] == [5, 6, 5]


def test_a_handler_is_not_batched_unless_it_says_so(tmp_path):
    with start(tmp_path, {"code/predict.py": HANDLER.replace("BATCHING", "_")}, max_batch=8) as server:
        with held(server):
            waiting = enqueue(server, x(1), x(2))
        assert [outputs(answer(each))["rows"] for each in waiting] == [[1], [1]]
        assert "does not set BATCHING" in server.log


def test_all_but_the_probes_need_the_token(tmp_path):
    with start(tmp_path, token="s3cret\n") as server:
        for path in ("/v2/health/live", "/v2/health/ready", "/v2/models/m/ready"):
            assert server.ask(path=path).status == 200
        for content, path in ((x(1), INFER), (None, "/v2"), (None, "/v2/models/m"), (None, "/metrics")):
            given = ("", "Bearer s3cre", "Basic s3cret", "Bearer é", "bearer s3cret")
            statuses = [server.ask(content, path, {"Authorization": each}).status for each in given]
            assert statuses == [401, 401, 401, 401, 200]
        about = server.ask(body(tensor("about")), headers={"Authorization": "Bearer s3cret"})
        assert "OARLOCK_SERVING_TOKEN" not in outputs(about)["variables"][0]
        assert len(server.log.splitlines()) == 1 and "s3cret" not in server.log


def test_sigterm_drops_no_request(tmp_path):
    with start(tmp_path) as server:
        kept, idle = server.send(x(1)), server.send(x(1))
        assert [answer(each).will_close for each in (kept, idle)] == [False, False]
        with held(server) as running:
            (queued,) = enqueue(server, x(2))
            server.process.send_signal(signal.SIGTERM)
            eventually(lambda: server.ask(path="/v2/health/ready").status == 503)
            server.send(x(3), connection=kept)
        responses = [answer(each) for each in (running, queued, kept)]
        assert [(outputs(each)["y"], each.will_close) for each in responses] == [([1], True), ([5], True), ([7], True)]
        assert server.process.wait(PATIENCE) == 0
        assert idle.sock.recv(1) == b"" and "unanswered" not in server.log


def test_a_server_that_cannot_start_says_why_in_its_last_line(tmp_path, server):
    files = {"lacks.py": "import no_such_library", "half.py": "def load(path): pass", "fails.py": "1 / 0"}
    cases = {
        "ModuleNotFoundError: No module named 'no_such_library'": {"handler": "lacks.py"},
        "must define the function predict(model, inputs)": {"handler": "half.py"},
        "could not be loaded from fails.py: ZeroDivisionError": {"handler": "fails.py"},
        "OARLOCK_SERVING_TOKEN is set but empty": {"token": "\n"},
        f"cannot listen on port {server.port}": {"port": server.port},
    }
    write_files(tmp_path, FILES | files)
    with ExitStack() as stack:
        every = ({"handler": "code/predict.py", **flags} for flags in cases.values())
        started = [stack.enter_context(ModelServer(tmp_path, **flags)) for flags in every]
        for words, each in zip(cases, started, strict=True):
            assert words in each.last_words()
