"""Arena's whoami and logviewer, on this machine."""

import hashlib
import json
import os
import pwd

from tests.support import oarlock


def test_whoami_prints_arenas_keys():
    name = pwd.getpwuid(os.getuid()).pw_name
    expected = {"Name": name, "Id": hashlib.md5(name.encode()).hexdigest(), "IsAdminUser": False, "Groups": []}
    assert json.loads(oarlock("whoami").stdout) == expected


def test_logviewer_checks_the_job_and_says_how_to_see_its_logs(local, monkeypatch):
    monkeypatch.setenv("OARLOCK_TOKEN", "a-secret-of-the-server")
    local.run("echo hello")
    _, url, server, logs = oarlock("logviewer", "job", "-T", "pytorch", "--on", "local").stdout.splitlines()
    assert url == "http://127.0.0.1:8642/t/TOKEN/#/jobs/job" and server.endswith(": oarlock server --on local")
    assert "hello" in oarlock(*logs.partition(": oarlock ")[2].split()).stdout
    assert "Check -T" in oarlock("logviewer", "job", "-T", "tf", code=1).stderr
