"""A service that is not TensorBoard, to show that neither backend needs to know which one it runs."""

import sys
from contextlib import closing, suppress

import pytest

from oarlock import Client, Job, Resources
from oarlock.job import plan
from oarlock.job.services import Service, SharedFolder
from tests.support import eventually, write_files

BROWSER = Service(
    name="browser",
    short_name="browse",
    title="file browser",
    field=("browser",),
    command=(sys.executable, "-m", "http.server", "--bind=127.0.0.1", "--directory={folder}", "{port}"),
    port=8000,
    package="python",
    image=None,
    default_image="python:3",
    resources=Resources(cpu="10m", memory="32Mi"),
    reads=SharedFolder(("browser", "folder"), "public", local_path="public", cluster_path="/public"),
)


@pytest.fixture(autouse=True)
def every_job_asks_for_it(monkeypatch):
    monkeypatch.setattr(plan, "services_of", lambda _: [BROWSER])


def test_it_serves_from_submission_until_deletion(local):
    write_files("public", {"note": "hello"})
    job = local.submit("true", run={"suspend": True})  # A supervisor, being another process, would not know of it.
    assert (list(job.get().services), job.get().tensorboard) == (["browser"], None)
    connect = local.client._backend.connections.to_service("job", "browser")

    def fetch():
        with suppress(ConnectionRefusedError), closing(connect()) as connection:
            connection.sendall(b"GET /note HTTP/1.0\r\n\r\n")
            return b"".join(iter(lambda: connection.recv(1024), b""))

    assert eventually(fetch).endswith(b"hello")
    with closing(connect()) as connection:
        job.delete()
        with suppress(ConnectionResetError):
            assert connection.recv(1) == b""  # Its process has gone.


def test_in_a_cluster_it_is_a_deployment_that_gets_the_replicas_files():
    objects = Client("kubernetes").dry_run(Job(name="job", kind="jaxjob", command="true", image="image"))
    (root,), (deployment,) = ([each for each in objects if each["kind"] == kind] for kind in ("Job", "Deployment"))
    pod, name = deployment["spec"]["template"], deployment["metadata"]["name"]
    assert pod["spec"]["containers"][0]["command"][-2:] == ["--directory=/logs", "8000"]
    assert pod["metadata"]["labels"]["oarlock/browser"] == root["metadata"]["labels"]["oarlock/id"]
    assert root["spec"]["template"]["spec"]["initContainers"][0]["command"][-4:] == [
        "send",
        "/public",
        "*",
        f"{name}:6007",
    ]
