import base64
import functools
import http.server
import threading
from pathlib import Path

import pytest

from oarlock import Cause, State, Sync
from tests.support import git, need_program, write_files


@pytest.fixture
def repository():
    """main has versions 1 and 2 of a file, and the branch `next` has version 3."""
    folder = Path("my project.git").absolute()
    folder.mkdir()
    git(folder, "init")
    for version in "123":
        if version == "3":
            git(folder, "switch", "-c", "next")
        write_files(folder, {"version": f"{version}\n"})
        git(folder, "add", ".")
        git(folder, "commit", "-m", version)
    git(folder, "switch", "main")
    return folder


SHOW = "cat 'code/my project/version'"


def test_git_code_lands_where_arena_puts_it(local, repository):
    first = git(repository, "rev-parse", "--short", "main~1")
    cases = {
        "2": {"sync": Sync(source=repository.name)},
        "3": {"sync": Sync(source=str(repository), branch="next")},
        "1": {"sync": Sync(source=str(repository), revision=first)},
    }
    for version, fields in cases.items():
        local.run(SHOW, name=f"v{version}", **fields)
        assert local.lines(name=f"v{version}") == [version]
    local.run(SHOW, sync=Sync(source=str(repository)), env={"GIT_SYNC_BRANCH": "next"})
    assert local.lines() == ["3"]
    assert not Path("code").exists()


def test_a_clone_that_fails_fails_the_job_with_gits_words(local, repository):
    failure = local.run(SHOW, sync=Sync(source=str(repository), branch="nope")).failure
    assert failure.cause is Cause.SETUP
    assert "nope" in failure.message


@pytest.fixture
def server(repository):
    """Serves the repository on loopback to the user `me` with the password `p@ss`."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            if self.headers["Authorization"] == f"Basic {base64.b64encode(b'me:p@ss').decode()}":
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            return self.end_headers()

    git(".", "clone", "--bare", repository, "served/private.git")
    git("served/private.git", "update-server-info")
    handler = functools.partial(Handler, directory=Path("served").absolute())
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as serving:
        threading.Thread(target=serving.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{serving.server_port}"
        serving.shutdown()


def test_credentials_work_and_are_shown_nowhere(local, server):
    show = "cat code/private/version code/private/.git/config"
    in_url = local.job(show, sync=Sync(source=f"http://me:p%40ss@{server}/private.git", revision="main"))
    assert "p@ss" not in str(local.client.dry_run(in_url))
    local.client.submit(in_url).wait()
    assert local.lines()[0] == "2"
    assert "p%40ss" not in str(local.lines())

    sync = Sync(source=f"http://{server}/private.git", revision="main")
    login = {"GIT_SYNC_USERNAME": "me", "GIT_SYNC_PASSWORD": "p@ss"}
    assert local.run(show, name="by-env", sync=sync, env=login).state is State.SUCCEEDED
    wrong = local.run(show, name="wrong", sync=Sync(source=f"http://me:hunter2@{server}/private.git"))
    assert wrong.failure.cause is Cause.SETUP
    assert "hunter2" not in repr(wrong)


def test_rsync(local):
    need_program("rsync")
    write_files("project", {"file": "copied\n"})
    local.run("cat code/project/file", sync=Sync(mode="rsync", source="project"))
    assert local.lines() == ["copied"]
