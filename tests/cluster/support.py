"""Each test gets a namespace of its own in the test cluster."""

import errno
import http.client
import json
import os
import socket
import ssl
import subprocess
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import pytest
import yaml
from msgspec.structs import replace

from oarlock import Client, Pod
from tests.cluster.faults import API_SERVER
from tests.support import UPSTREAM, LocalSite, eventually, need, need_shared

IMAGE = "test.local/host:1"
FLAGS = ["--image", IMAGE, "--image-pull-policy", "IfNotPresent"]
PATH = f"{LocalSite.programs}:/usr/local/bin:/usr/bin"  # Every container sees this environment.
CRDS = UPSTREAM / "crds"
OWN_KINDS = "jobs,deployments,pods,services,configmaps,secrets"
API_VERSIONS = {"cronjobs": "batch/v1", "jobs": "batch/v1", "deployments": "apps/v1"}
API_VERSIONS |= dict.fromkeys(("pods", "services", "configmaps", "secrets"), "v1")


def cluster_folder():
    need(os.environ.get("TESTCLUSTER"), "the test cluster")
    return Path(os.environ["TESTCLUSTER"])  # Set by `testcluster run`, which made the kubeconfig in it.


def kubectl(kubeconfig, *arguments, check=True, input=None):
    command = [os.environ["TESTCLUSTER_KUBECTL"], f"--kubeconfig={kubeconfig}", f"--cache-dir={kubeconfig}.cache"]
    done = subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True, input=input)
    assert not check or done.returncode == 0, done.stderr
    return done.stdout


@cache
def admins_tls():
    tls = ssl.create_default_context(cafile=cluster_folder() / "ca.crt")
    tls.load_cert_chain(cluster_folder() / "admin.crt", cluster_folder() / "admin.key")
    return tls


@contextmanager
def admins_requests():
    """Give a function that makes requests as the admin. Starting kubectl costs far more than a request does."""

    def request(method, path, body=None):
        connection.request(method, path, body and json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read()
        assert response.status < 300, text
        return json.loads(text)

    with closing(http.client.HTTPSConnection(*API_SERVER, context=admins_tls())) as connection:
        yield request


class ClusterSite(LocalSite):
    """Jobs get the test image and, unless they say `storage=None`, a claim."""

    settling = 12
    period, schedule = 60, "* * * * *"
    flags = (*FLAGS, "--storage=work", f"--env=PATH={PATH}", "--cpu=100m", "--cpu-limit=1")  # The node has 2 CPUs.

    def __init__(self, monkeypatch):
        self.folder = cluster_folder()
        self.namespace = f"test-{os.urandom(4).hex()}"
        self.kubeconfig = self.write_kubeconfig()
        for name, value in {
            "KUBECONFIG": self.kubeconfig,
            "OARLOCK_ON": "kubernetes",
            "OARLOCK_HELPER_IMAGE": IMAGE,
        }.items():
            monkeypatch.setenv(name, str(value))
        self.notices = []
        self.client = Client(notify=self.notices.append)
        self.volume = self.folder / "volumes" / self.namespace
        self.create_namespace()

    def create_namespace(self):
        """Return once it has its account and a bound claim. The scheduler can miss the binding of a claim that a pod
        already waits for, and then leaves that pod for five minutes (kubernetes#93552).
        """
        self.volume.mkdir(parents=True)
        self.volume.chmod(0o777)
        access = {"accessModes": ["ReadWriteMany"], "storageClassName": ""}
        volume = {"capacity": {"storage": "1Gi"}, "hostPath": {"path": str(self.volume)}, **access}
        claim = {"resources": {"requests": {"storage": "1Gi"}}, **access}
        claims = self.path("persistentvolumeclaims")
        with admins_requests() as request:
            request("POST", "/api/v1/namespaces", manifest("Namespace", self.namespace))
            created = request("POST", claims, manifest("PersistentVolumeClaim", "work", spec=claim))["metadata"]
            # The volume names its claim. The other way round, they are often bound only 15 s later.
            volume["claimRef"] = {key: created[key] for key in ("namespace", "name", "uid")}
            request("POST", "/api/v1/persistentvolumes", manifest("PersistentVolume", self.namespace, spec=volume))
            eventually(lambda: request("GET", f"{claims}/work")["status"]["phase"] == "Bound", 0.02)
            eventually(lambda: request("GET", self.path("serviceaccounts"))["items"], 0.02)

    def create_quota(self, name, hard):
        """Return once the quota holds, which is when its controller has counted what is in use."""
        with admins_requests() as request:
            request("POST", self.path("resourcequotas"), manifest("ResourceQuota", name, spec={"hard": hard}))
            eventually(lambda: "used" in request("GET", f"{self.path('resourcequotas')}/{name}")["status"], 0.02)

    def path(self, kind):
        version = API_VERSIONS.get(kind, "v1")
        return f"/{'api' if version == 'v1' else 'apis'}/{version}/namespaces/{self.namespace}/{kind}"

    def write_kubeconfig(self, user=None, name="kubeconfig", **cluster):
        config = yaml.safe_load((self.folder / "kubeconfig").read_text())
        config["contexts"][0]["context"]["namespace"] = self.namespace
        config["clusters"][0]["cluster"] |= {key.replace("_", "-"): value for key, value in cluster.items()}
        config["users"][0]["user"] = user or config["users"][0]["user"]
        file = Path("..", name).resolve()
        file.write_text(yaml.safe_dump(config))
        return file

    def token_for(self, role):
        """Return a token of a new account that has that ClusterRole in this namespace, and no other right."""
        self.kubectl("create", "serviceaccount", role)
        self.kubectl(
            "create", "rolebinding", role, f"--clusterrole={role}", f"--serviceaccount={self.namespace}:{role}"
        )
        return self.kubectl("create", "token", role).strip()

    def kubectl(self, *arguments, **options):
        return kubectl(self.kubeconfig, *arguments, **options)

    def create(self, *items, validate="strict"):
        listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
        self.kubectl("create", f"--validate={validate}", "-f", "-", input=listed)

    def objects(self, kinds=OWN_KINDS, selector="oarlock/job"):
        if not API_VERSIONS.keys() >= set(kinds.split(",")):
            return json.loads(self.kubectl("get", kinds, "-l", selector, "-o", "json"))["items"]
        found = []
        with admins_requests() as request:
            for kind in kinds.split(","):
                listed = request("GET", f"{self.path(kind)}?{urlencode({'labelSelector': selector})}")
                for item in listed["items"]:  # They get the form that kubectl gives them.
                    item["metadata"].pop("managedFields", None)
                    found.append({"apiVersion": listed["apiVersion"], "kind": listed["kind"][: -len("List")], **item})
        return found

    def job(self, command=None, **fields):
        pod = replace(fields.pop("pod", Pod()), image_pull_policy="IfNotPresent")
        env = {"PATH": PATH} | fields.pop("env", {})
        return super().job(command, **{"storage": "work", "image": IMAGE, "pod": pod, "env": env, **fields})

    def adapt(self, job):
        fitted, resources = self.job(env=job.env), replace(job.resources, cpu="100m", cpu_limit=1)
        return replace(job, storage="work", image=IMAGE, pod=fitted.pod, env=fitted.env, resources=resources)

    def pod(self, replica, name="job"):
        return eventually(lambda: next(each.pod for each in self.client.get(name).replicas if each.name == replica))

    def kill(self, replica, name="job"):
        self.kubectl("exec", self.pod(replica, name), "--", "sh", "-c", "kill -KILL -1", check=False)

    def until_reason(self, text, name="job"):
        try:
            return eventually(lambda: text in (status := self.client.get(name)).reason and status)
        except AssertionError:
            pytest.fail(f"The reason never held {text!r}: {self.client.get(name)}")

    def shared_folder(self, tmp_path):
        return self.folder / "shared" / self.namespace

    def has_no_tensorboard(self):
        return not self.objects("deployments,pods", "oarlock/tensorboard") and not self.objects("deployments")

    def has_nothing_of_crons(self):
        return not self.objects(f"cronjobs,{OWN_KINDS}", "oarlock/cron")

    def kill_runner(self):
        (pod,) = eventually(lambda: [each for each in self.runners() if each["status"]["phase"] == "Running"])
        self.kubectl("delete", "pod", pod["metadata"]["name"], "--grace-period=1")

    def runners(self):
        return self.objects("pods", "oarlock/part=runner")

    def has_nothing_of_workflows(self):
        return not self.objects(OWN_KINDS, "oarlock/workflow")

    def has_nothing_of_services(self):
        return not self.objects(OWN_KINDS, "servingName") and not self.objects(OWN_KINDS, "oarlock/serving")

    def model_folders(self):
        return sorted(self.volume.glob("oarlock/models/*"))

    def notebook_folder(self, name):
        return self.volume / "oarlock/notebooks" / name

    def provide_secret(self, monkeypatch, name, token):
        self.create(manifest("Secret", name, stringData={"token": f"{token}\n"}))

    def check_listens_on_loopback(self, status):
        assert not self.answers(f"{status.instances[0].address}:{status.endpoints[0].port}")
        assert not self.objects("services", "servingName")

    def kill_instance(self, instance):
        self.kubectl("exec", instance.name, "--", "sh", "-c", "kill -KILL -1", check=False)

    def reach(self, url):
        host, port = urlsplit(url).hostname.partition(".")[0], urlsplit(url).port
        return f"{self.kubectl('get', 'service', host, '-o', 'jsonpath={.spec.clusterIP}')}:{port}"

    def check_tensorboard_is_private(self):
        (pod,) = self.objects("pods", "oarlock/tensorboard")
        assert socket.socket().connect_ex((pod["status"]["podIP"], 6006)) == errno.ECONNREFUSED
        assert {each["spec"]["type"] for each in self.objects("services")} == {"ClusterIP"}

    def clean_up(self):
        """End what runs. The namespace goes with the cluster, since deleting one takes hundreds of requests."""
        with admins_requests() as request:
            for kind in ("cronjobs", "jobs", "deployments", "pods"):
                request("DELETE", f"{self.path(kind)}?propagationPolicy=Background&gracePeriodSeconds=1")


def manifest(kind, name, api_version="v1", **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **fields.pop("metadata", {})}, **fields}


@contextmanager
def installed(crds):
    """Install a file or folder of upstream CRDs for the block. Each costs the API server seconds of CPU time."""
    need_shared(CRDS)
    with crds_applied(CRDS / crds):
        yield


@contextmanager
def crds_applied(file, input=None):
    """Keep the CRDs of a file or folder installed for the block. With the file `-`, `input` holds them."""
    admin = partial(kubectl, cluster_folder() / "kubeconfig")
    names = admin("apply", "--server-side", "-o", "name", "-f", file, input=input).split()
    try:
        wait = ("wait", "--for=condition=Established", *names)  # Fails on a CRD with no condition yet.
        eventually(lambda: len(admin(*wait, check=False).splitlines()) == len(names))
        resources = {name.partition("/")[2] for name in names}  # Discovery follows a moment later.
        eventually(lambda: resources <= set(admin("api-resources", "-o", "name", check=False).split()))
        yield
    finally:
        admin("delete", *names)
