"""Ways in to a cluster, limited rights, and an API server that misbehaves."""

import base64
import json
import socket
import ssl
import subprocess
import sys
import threading
import zlib
from contextlib import closing
from pathlib import Path

import pytest
import yaml

from oarlock import BackendError, Client, InvalidInputError, JobExistsError, Pod, Resources, State
from oarlock.backends.kubernetes.connection import streams
from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.protocols import Cluster
from oarlock.runtime.kubernetes import api
from tests.access.servers import EXPIRED, Certificates, Issuer
from tests.cluster import crds
from tests.cluster.faults import ConnectProxy
from tests.cluster.support import FLAGS, IMAGE, kubectl, manifest
from tests.support import FOREVER, PATIENCE, ROOT, eventually, oarlock, oarlock_json, write_files

pytestmark = pytest.mark.cluster

SUSPENDED = {"run": {"suspend": True}}


def names(client=None, **options):
    return [status.name for status in (client or Client(**options)).list()]


def test_the_edit_role_is_enough_to_submit_follow_diagnose_and_delete(cluster):
    """trainer#2588"""
    as_editor = ["--config", cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor")]
    write_files(".", {"train.py": "import os, time\nprint('rank', os.environ['RANK'])\ntime.sleep(2)\nimport absent"})
    submit = ["submit", "pytorchjob", *as_editor, *FLAGS, "--code=.", "--workers=3", "--storage=work"]
    done = oarlock(*submit, "--name=job", "--follow", "python3 train.py", code=1)
    assert {"[master-0] rank 0", "[worker-1] rank 2"} <= set(done.stdout.splitlines())
    assert "No module named 'absent'" in oarlock("why", "job", *as_editor).stdout

    oarlock(*submit, "--name=big", "--cpu=1000", "true")
    cluster.until_reason("Insufficient cpu", "big")
    why = oarlock("why", "big", *as_editor).stdout
    assert "Insufficient cpu" in why and "a node has" not in why
    assert "403" in oarlock("list", "-A", *as_editor, code=1).stderr
    checks = {check["name"]: check["ok"] for check in oarlock_json("doctor", *as_editor)}
    assert (checks["jobs"], checks["logs"], checks["nodes"], checks["driver"]) == (True, True, False, False)
    oarlock("delete", "job", "big", *as_editor)
    assert cluster.objects() == []


def test_a_driver_needs_an_admin_once(cluster):
    editor = cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor")
    submit = ["submit", "jax", "--config", editor, *FLAGS, "--retry=1", "--wait", "true"]
    refusal = oarlock(*submit, code=1).stderr
    assert cluster.objects() == []
    cluster.kubectl("apply", "-f", "-", input=refusal.split("<<'END'\n")[1].removesuffix("END\n"))
    oarlock(*submit)


def test_a_viewer_sees_jobs_and_changes_nothing(cluster):
    cluster.run("echo hello; exit 1", storage=None)
    viewer = ["--config", cluster.write_kubeconfig({"token": cluster.token_for("view")}, "viewer")]
    assert oarlock("logs", "job", *viewer).stdout == "hello\n"
    assert "oarlock doctor" in oarlock("delete", "job", *viewer, code=1).stderr
    oarlock("doctor", *viewer, code=1)


def test_namespaces(cluster):
    cluster.submit("true", **SUSPENDED)
    assert oarlock_json("-n", "default", "list") == []
    assert f"{cluster.namespace}  job" in oarlock("list", "-A", "-n", "default").stdout
    assert "none named 'absent'" in oarlock("list", "-n", "absent", code=2).stderr
    assert "none named 'absent'" in oarlock("submit", "jax", "-n", "absent", *FLAGS, "true", code=2).stderr


def test_files_are_merged_and_the_first_to_name_something_wins(cluster, monkeypatch):
    cluster.submit("true", **SUSPENDED)
    whole = yaml.safe_load(cluster.kubeconfig.read_text())
    user = {
        f"{key}-data": base64.b64encode(Path(file).read_bytes()).decode()
        for key, file in whole["users"][0]["user"].items()
    }
    server = {"server": "https://127.0.0.1:6443", "certificate-authority": "ca.crt"}
    first = {
        "current-context": "mine",
        "contexts": [{"name": "mine", "context": {"cluster": "c", "user": "u", "namespace": cluster.namespace}}],
    }
    second = {
        "current-context": "other",
        "contexts": [{"name": name, "context": {"cluster": "c", "user": "u"}} for name in ("mine", "other")],
        "clusters": [{"name": "c", "cluster": server}],
        "users": [{"name": "u", "user": user}],
    }
    write_files(".", {"a": json.dumps(first), "deep/b": "\ufeff" + yaml.safe_dump(second).replace("\n", "\r\n")})
    Path("deep/ca.crt").write_bytes((cluster.folder / "ca.crt").read_bytes())
    monkeypatch.setenv("KUBECONFIG", "a:absent:deep/b")
    monkeypatch.delenv("OARLOCK_ON")
    assert (names(on="kubernetes"), names(context="other")) == (["job"], [])
    with pytest.raises(InvalidInputError, match=r"no context named 'mien'. Did you mean 'mine'"):
        names(context="mien")


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
@pytest.mark.parametrize(
    ("credential", "expiry", "calls"), [("token", "2999", 1), ("token", "2000", None), ("certificate", "2999", 1)]
)
def test_an_exec_plugin_is_run_again_only_when_its_credential_expires(cluster, version, credential, expiry, calls):
    files = {"clientCertificateData": "admin.crt", "clientKeyData": "admin.key"}
    status = {key: (cluster.folder / name).read_text() for key, name in files.items()}
    status = {"token": cluster.token_for("edit")} if credential == "token" else status
    answer = {"kind": "ExecCredential", "status": status | {"expirationTimestamp": f"{expiry}-01-01T00:00:00Z"}}
    plugin = {"apiVersion": f"client.authentication.k8s.io/{version}", "command": "sh", "provideClusterInfo": True}
    plugin |= {
        "args": ["-c", 'echo "$KUBERNETES_EXEC_INFO" >> calls; printf %s "$ANSWER"'],
        "env": [{"name": "ANSWER", "value": json.dumps(answer)}],
    }
    client = Client(kubeconfig=cluster.write_kubeconfig({"exec": plugin}, "plugin"))
    assert names(client) == names(client) == []
    asked = [json.loads(line) for line in Path("calls").read_text().splitlines()]
    assert len(asked) == calls if calls else len(asked) > 1
    assert (asked[0]["apiVersion"], asked[0]["spec"]["cluster"]["server"]) == (
        plugin["apiVersion"],
        "https://127.0.0.1:6443",
    )


def test_a_rejected_token_is_renewed_once_and_never_shown(cluster):
    answers = [json.dumps({"status": {"token": token}}) for token in ("hunter2", cluster.token_for("edit"))]
    script = f"[ -e asked ] && echo '{answers[1]}' || {{ touch asked; echo '{answers[0]}'; }}"
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
    assert names(kubeconfig=cluster.write_kubeconfig({"exec": plugin}, "plugin")) == []
    error = oarlock("list", "--config", cluster.write_kubeconfig({"token": "hunter2"}, "stale"), code=1).stderr
    assert "401" in error and "hunter2" not in error


def test_proxy_url_and_tls_server_name(cluster):
    cluster.submit(FOREVER)
    cluster.until_up()
    with ConnectProxy() as proxy:
        behind = {"server": "https://hidden.invalid:6443", "proxy_url": proxy.url}
        with pytest.raises(BackendError, match=r"not valid for 'hidden\.invalid'"):
            names(kubeconfig=cluster.write_kubeconfig(name="mismatch", **behind))
        config = cluster.write_kubeconfig(name="proxied", tls_server_name="kubernetes.default.svc", **behind)
        assert oarlock("attach", "job", "--config", config, "echo $RANK", input="").stdout == "0\n"
        assert set(proxy.requests) == {"hidden.invalid:6443"}


def test_streams_pass_an_https_proxy_and_the_kubelet_takes_their_pings(cluster, monkeypatch):
    cluster.submit("echo up; python3 -m http.server 8000")
    cluster.until_up()
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cluster.folder / "server.crt", cluster.folder / "server.key")
    monkeypatch.setattr(streams, "_PING_SECONDS", 0.01)
    with ConnectProxy(tls=tls) as proxy:
        config, text = cluster.write_kubeconfig(name="proxied", proxy_url=proxy.url), "a line\n" * 300_000
        assert oarlock("attach", "job", "--config", config, "cat", input=text).stdout == text
        client, (pod,) = open_api(Cluster(str(config))), cluster.objects("pods")
        name, container = pod["metadata"]["name"], pod["spec"]["containers"][0]["name"]
        wait = "until python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", 8000))'; do sleep 1; done"
        session = streams.ExecSession(client, name, container, ["sh", "-c", f"{wait}; sleep 1; echo up"])
        assert b"".join(session.stdout()) == b"up\n"
        with closing(streams.PodPort(client, name, 8000)) as port:
            threading.Timer(0.5, port.sendall, [b"HEAD / HTTP/1.0\r\n\r\n"]).start()
            assert port.recv(2**10).startswith(b"HTTP/1.0 200")
        assert proxy.requests


def test_kubectl_and_oarlock_take_turns_to_refresh_an_oidc_login(cluster, tmp_path):
    token = cluster.token_for("view")  # It is a JWT that the server accepts.
    with Issuer(Certificates(tmp_path)) as issuer:
        config, issuer.changes = cluster.write_kubeconfig(issuer.user(), "oidc"), {"id_token": token}
        for use in (lambda: names(kubeconfig=config), lambda: kubectl(config, "get", "pods")) * 2:
            config.write_text(config.read_text().replace(token, EXPIRED))
            use()
        assert len(issuer.issued) == 4


def test_a_token_file_and_the_environments_proxy(cluster, monkeypatch):
    Path("../token").write_text(cluster.token_for("view") + "\n")
    behind = {"server": "https://hidden.invalid:6443", "tls_server_name": "kubernetes.default.svc"}
    with ConnectProxy() as proxy, monkeypatch.context() as patch:
        patch.setenv("HTTPS_PROXY", proxy.url)
        assert names(kubeconfig=cluster.write_kubeconfig({"tokenFile": "token"}, "proxied", **behind)) == []
        through_proxy = len(proxy.requests)
        assert names() == []  # Loopback is never proxied.
        assert len(proxy.requests) == through_proxy > 0


def test_in_a_pod_its_service_account_is_used(cluster):
    cluster.token_for("view")
    env = {"PYTHONPATH": "/oarlock/work", "OARLOCK_ON": "kubernetes"}
    cluster.run("python -m oarlock list", code=str(ROOT / "src"), env=env, pod=Pod(service_account="view"))
    assert cluster.lines()[1].split()[0] == "job"


@pytest.mark.parametrize("listening", [False, True])
def test_an_unreachable_server_is_named_by_its_context(cluster, listening):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listening:
            silent.listen()
        config = cluster.write_kubeconfig(name="silent", server=f"https://127.0.0.1:{silent.getsockname()[1]}")
        assert "Cannot reach context 'test'" in oarlock("list", "--config", config, code=1).stderr
        assert oarlock_json("doctor", "--config", config, code=1)[0]["ok"] is False


def test_a_kubernetes_that_is_too_old_is_refused(cluster, faulty):
    faulty.fault = lambda _, path: {"gitVersion": "v1.30.9-eks-1"} if path.startswith("/version") else None
    assert "needs 1.31" in oarlock("submit", "jax", *FLAGS, "true", code=1).stderr
    assert cluster.objects() == []


def test_lists_are_paged_and_survive_an_expired_page(cluster, faulty, monkeypatch):
    for number in range(5):
        cluster.submit("true", name=f"job-{number}", **SUSPENDED)
    monkeypatch.setattr(api, "_PAGE", 2)
    assert len(names()) == 5
    assert sum("continue=" in path for _, path in faulty.requests) == 2
    faulty.fault = lambda _, path: 410 if "continue=" in path else None
    assert len(names()) == 5


@pytest.mark.alone
def test_a_long_list_of_resources_comes_from_the_cache_unless_that_lacks_one(cluster, faulty, monkeypatch):
    monkeypatch.setattr(api, "_SHORT_PAGE", 2)
    with crds.defined(crds.crd("kubeflow.org/v1", "PyTorchJob"), crds.crd("kubeflow.org/v1", "MXJob")):
        cluster.create(manifest("MXJob", "unknown", "kubeflow.org/v1"))
        for number in range(4):
            cluster.submit("true", name=f"job-{number}", via="operator", storage=None, **SUSPENDED)
            assert len(names()) == number + 1
        assert sum("resourceVersion=0" in path for _, path in faulty.requests) == 2
        stale = {"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJobList", "metadata": {}, "items": []}
        faulty.fault = lambda _, path: stale if "resourceVersion=0" in path else None
        assert len(names()) == 4


@pytest.mark.parametrize("verb", ["get", "logs"])
def test_a_command_that_only_looks_finds_its_job_once(cluster, faulty, verb):
    cluster.submit("true", **SUSPENDED)
    faulty.requests.clear()
    oarlock(verb, "job")
    assert sum("/jobs?" in path for _, path in faulty.requests) == 1


def test_an_answer_that_is_large_enough_to_come_compressed_is_read(cluster, monkeypatch):
    notes, sizes, decompress = {"notes": "x" * 200_000}, [], zlib.decompress
    cluster.submit("true", annotations=notes, **SUSPENDED)
    monkeypatch.setattr(zlib, "decompress", lambda data, wbits: sizes.append(len(data)) or decompress(data, wbits))
    assert [job.annotations for job in cluster.client.list()] == [notes]
    assert 0 < sum(sizes) < 20_000


def test_list_makes_no_request_for_each_job_and_never_shortens_on_an_error(cluster, faulty):
    counts = []
    for number in range(3):
        cluster.submit("true", name=f"job-{number}", resources=Resources(cpu=1000))
        cluster.until_reason("Insufficient", f"job-{number}")
        faulty.requests.clear()
        names()
        counts.append(len(faulty.requests))
    assert len(set(counts)) == 1
    faulty.fault = lambda _, path: 500 if "/pods" in path else None
    done = oarlock("list", code=1)
    assert (done.stdout, "500" in done.stderr) == ("", True)


@pytest.mark.parametrize("fault", [429, 500, 503, "lose"])
def test_each_request_failing_once_creates_nothing_twice(cluster, faulty, fault):
    met, lock = {}, threading.Lock()

    def every_other(method, path):
        with lock:
            met[method, path] = met.get((method, path), 0) + 1
            return fault if met[method, path] % 2 and "watch=" not in path else None

    faulty.fault = every_other
    oarlock("submit", "pytorch", "--name=job", "--workers=2", "--wait", *FLAGS, "true")
    kinds = sorted(each["kind"] for each in cluster.objects())
    assert kinds == ["ConfigMap", "Job", "Pod", "Pod", "Secret", "Service", "Service", "Service"]


def test_a_kept_connection_that_has_gone_silent_is_replaced_once(cluster, faulty, monkeypatch):
    """As when a load balancer has forgotten it."""
    cluster.submit("true", **SUSPENDED)
    monkeypatch.setattr(api, "_READ_TIMEOUT", 5)
    job = (client := Client()).get("job")
    faults = iter(["ignore"])
    faulty.fault = lambda *_: next(faults, None)
    assert client.get("job").uid == job.uid
    faulty.fault, faulty.requests = lambda *_: "ignore", []
    with pytest.raises(BackendError, match="Lost the connection to context 'test': timed out"):
        client.get("job")
    assert len(faulty.requests) == 2


def test_a_watch_recovers_from_410(cluster, faulty):
    expired = {"type": "ERROR", "object": {"kind": "Status", "code": 410}}
    faults = iter([expired] * 4)
    faulty.fault = lambda _, path: next(faults, None) if "watch=" in path else None
    job = cluster.submit("sleep 5")
    assert Client().wait(job.name, timeout=PATIENCE).state is State.SUCCEEDED
    assert sum("watch=" in path for _, path in faulty.requests) > 4


def test_a_submit_that_is_refused_half_way_leaves_nothing(cluster):
    cluster.create_quota("none", {"services": 0})
    assert "exceeded quota" in oarlock("submit", "pytorch", "--workers=2", *FLAGS, "true", code=1).stderr
    assert cluster.objects() == []


def test_a_submit_that_is_killed_half_way_is_listed_and_can_be_deleted(cluster, faulty):
    def kill(method, path):
        if method == "POST" and "/secrets" in path:
            submit.kill()

    faulty.fault = kill
    with subprocess.Popen(
        [sys.executable, "-m", "oarlock", "submit", "pytorch", "--name=job", "--workers=2", *FLAGS, "true"]
    ) as submit:
        assert submit.wait() < 0
    eventually(lambda: cluster.objects("secrets"))
    assert "interrupted" in cluster.client.why("job").hint
    assert not cluster.objects("pods")
    cluster.client.delete("job")
    eventually(lambda: cluster.objects() == [])


def test_what_oarlock_did_not_create_is_never_replaced(cluster):
    cluster.kubectl("create", "job", "job", f"--image={IMAGE}", "--", "true")
    with pytest.raises(JobExistsError, match="did not create"):
        cluster.client.submit(cluster.job("true"), replace=True)
    assert (names(), cluster.objects()) == ([], [])
    assert "job" in cluster.kubectl("get", "jobs")
