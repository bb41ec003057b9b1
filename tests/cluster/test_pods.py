"""Everything a pod can be given."""

import json
import os
import random
import re
import subprocess
from pathlib import Path

import pytest

from oarlock import InvalidJobError, Resources, State
from oarlock.core.values import parse_quantity
from tests.cluster.support import FLAGS, IMAGE, manifest
from tests.support import FOREVER, eventually, git, need_program, oarlock, oarlock_json, write_files

pytestmark = pytest.mark.cluster


def run(*flags, kind="pytorchjob"):
    return oarlock("submit", kind, "--name=job", "--follow", *FLAGS, *flags).stdout.splitlines()


def test_data_files_secrets_and_shared_memory_reach_the_process(cluster):
    write_files(cluster.volume, {"rows": "on the claim\n"})
    write_files(".", {"host/rows": "on the host\n", "app.conf": "setting\n"})
    cluster.kubectl("create", "secret", "generic", "keys", "--from-literal=ONE=1", "--from-literal=two=2")
    flags = ["--data=work:/a", "--data=work:/b", "--storage=work", f"--data-dir={Path('host').absolute()}:/host"]
    flags += ["--config-file=app.conf:/etc/app.conf", "--env-from-secret=keys", "--secret-env=TWO=keys/two"]
    command = "cat /a/rows /b/rows /host/rows /etc/app.conf; ls /etc/passwd; echo $ONE $TWO $OMP_NUM_THREADS $PWD"
    lines = run(*flags, "--share-memory=64Mi", "--cpu=100m", f"{command}; df -m /dev/shm | awk 'END {{print $2}}'")
    assert lines == ["on the claim", "on the claim", "on the host", "setting", "/etc/passwd", "1 2 1 /root", "64"]


def test_placement_and_identity_reach_the_pod(cluster):
    cluster.create(manifest("ServiceAccount", "trainer"))
    flags = ["--service-account=trainer", "--image-pull-secret=registry", "--priority=system-node-critical"]
    flags += ["--label=team=a", "--annotation=note=1e3", "--toleration=all", "--toleration=gpu=yes:NoSchedule,Equal"]
    flags += ["--selector=kubernetes.io/os=linux", "--ps-selector=kubernetes.io/hostname=node", "--ps=1"]
    flags += [
        "--worker-affinity-policy=spread",
        "--worker-affinity-constraint=required",
        "--ps-affinity-policy=binpack",
    ]
    run(*flags, "--role-sequence=ps,worker", "true", kind="tfjob")
    pods = {pod["metadata"]["labels"]["oarlock/role"]: pod for pod in cluster.objects("pods", "oarlock/part=replica")}
    worker, ps, metadata = pods["worker"]["spec"], pods["ps"]["spec"], pods["worker"]["metadata"]
    assert (worker["serviceAccountName"], worker["imagePullSecrets"]) == ("trainer", [{"name": "registry"}])
    assert (worker["nodeSelector"], ps["nodeSelector"]) == (
        {"kubernetes.io/os": "linux"},
        {"kubernetes.io/hostname": "node"},
    )
    assert worker["tolerations"][1:] == [
        {"operator": "Exists"},
        {"key": "gpu", "operator": "Equal", "value": "yes", "effect": "NoSchedule"},
    ]
    assert worker["priority"] > 0
    assert worker["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert ps["affinity"]["podAffinity"]["preferredDuringSchedulingIgnoredDuringExecution"]
    assert (metadata["labels"]["team"], metadata["annotations"]["sidecar.istio.io/inject"]) == ("a", "false")
    status = cluster.client.get("job")
    assert (status.labels, status.annotations) == ({"team": "a"}, {"note": "1e3"})


def test_a_job_in_the_hosts_namespaces_stops_only_its_own_processes(cluster):
    command = "echo up $$ $(hostname); sleep 600"
    oarlock("submit", "jax", "--name=job", "--hostPID", "--hostIPC", "--hostNetwork", *FLAGS, command)
    _, pid, host = cluster.until_line("up").split()
    assert int(pid) > 100
    assert not host.startswith("job")
    assert cluster.client.stop("job").lead.signal == "SIGTERM"
    assert cluster.run("true", name="after").state is State.SUCCEEDED


def check_top_against_kubectl(cluster):
    """Beside the job that holds the GPUs, one whose init containers and sidecar change what it counts as."""

    def step(name, cpu, memory, **more):
        command = ["sleep", "600"] if more else ["true"]
        return {
            "name": name,
            "image": IMAGE,
            "command": command,
            "resources": {"requests": {"cpu": cpu, "memory": memory}},
            **more,
        }

    steps = [step("side", "50m", "10Mi", restartPolicy="Always"), step("big", "300m", "1Mi")]
    cluster.submit(
        FOREVER,
        name="steps",
        resources=Resources(cpu="100m", memory="100Mi"),
        template={"spec": {"initContainers": steps}},
    )
    cluster.until_up("steps")

    def agrees():  # Earlier tests' pods may still be going.
        described = cluster.kubectl("describe", "node", "node")
        (node,) = oarlock_json("top", "node")["gpuExclusiveNodes"]
        for key, start in (("total", "Allocatable:"), ("requested", "Allocated resources:")):
            names = {"gpus": "nvidia.com/gpu", "cpu": "cpu", "memory": "memory"}
            part = described.partition(start)[2]
            theirs = {ours: parse_quantity(re.search(rf"\n +{name}:? +(\S+)", part)[1]) for ours, name in names.items()}
            if node[key] != pytest.approx(theirs):
                return None
        return node

    node = eventually(agrees, 0.5)
    assert (node["allocatedGPUs"], node["free"]["gpus"]) == (2, 0)
    assert {"gpus": 0, "cpu": 0.35, "memory": 110 * 2**20} in [each["requested"] for each in node["instances"]]
    jobs = oarlock("top", "job")
    assert re.search(r"\njob +RUNNING +JAXJOB +\S+ +2 +2 +node +N/A", jobs.stdout) and "metrics server" in jobs.stderr
    cluster.kubectl("annotate", "pvc", "work", "owner=me", "description=Scratch space")
    assert re.search(r"\nwork +ReadWriteMany +Scratch space +me +\S+ +Bound +1Gi", oarlock("data", "list").stdout)


@pytest.mark.alone
def test_gpus_devices_and_rdma_are_scheduled(cluster):
    """The node has none, so it is told that it has."""

    def advertise(count):
        capacity = dict.fromkeys(("nvidia.com/gpu", "example.org/fpga", "rdma/hca"), count)
        status = {"status": {"capacity": capacity, "allocatable": capacity}}
        cluster.kubectl("patch", "node", "node", "--subresource=status", "--type=merge", "-p", json.dumps(status))

    advertise("2")
    try:
        flags = ["--gpus=2", "--device=example.org/fpga=1", "--rdma"]
        oarlock("submit", "jax", "--name=job", *flags, *FLAGS, 'echo "up [$NVIDIA_VISIBLE_DEVICES]"; sleep 600')
        assert cluster.until_line("up") == "up []"
        container = cluster.objects("pods")[0]["spec"]["containers"][0]
        assert container["resources"]["limits"] == {"nvidia.com/gpu": "2", "example.org/fpga": "1", "rdma/hca": "1"}
        assert container["securityContext"]["capabilities"]["add"] == ["IPC_LOCK"]
        second = cluster.submit("true", name="second", resources=Resources(gpus=1))
        cluster.until_reason("Insufficient nvidia.com/gpu", "second")
        check_top_against_kubectl(cluster)
        cluster.client.stop("job")
        second.wait()
    finally:
        advertise("0")


def test_an_image_with_nothing_but_busybox_will_do(cluster):
    programs = cluster.folder / "shared" / cluster.namespace
    programs.mkdir()
    for name in subprocess.check_output(["busybox", "--list"], text=True).split():
        (programs / name).symlink_to("/busybox")
    write_files(".", {"file": "shipped\n"})
    fields = {"code": ".", "env": {"PATH": str(programs)}}
    assert cluster.run("cat file; exit 7", **fields).failure.exit_code == 7
    assert cluster.lines() == ["shipped"]
    job = cluster.submit("trap 'sleep 1; echo saved; exit 0' TERM; echo up; sleep 600 & wait", name="saver", **fields)
    cluster.until_up("saver")
    assert (job.stop().lead.exit_code, cluster.lines(name="saver")[-1]) == (143, "saved")


def test_git_code_lands_under_the_working_folder_and_its_password_in_a_secret(cluster, tmp_path):
    repository = write_files(tmp_path / "project", {"file": "cloned\n"})
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(repository, *arguments)
    served = Path(os.environ["TESTCLUSTER"], "shared", cluster.namespace)  # Every container sees this folder.
    git(".", "clone", "--bare", repository, served / "project.git")
    flags = [f"--sync-source=file://{served}/project.git", f"--sync-image={IMAGE}", "--env=GIT_SYNC_PASSWORD=hunter2"]
    assert run(*flags, "--working-dir=/work", "cat code/project/file; pwd") == ["cloned", "/work"]
    assert "hunter2" not in json.dumps(cluster.objects("jobs,pods,configmaps"))


def test_rsync_copies_from_a_daemon(cluster):
    need_program("rsync")
    configuration = "use chroot = no\nuid = 0\ngid = 0\nreverse lookup = no\n[code]\npath = /root/served"
    serve = 'mkdir served; echo copied > served/file; echo "$CONF" > c; echo up; rsync --daemon --no-detach --config c'
    cluster.submit(serve, name="server", env={"CONF": configuration})
    source = f"rsync://{cluster.until_up('server').lead.address}/code/"
    assert run("--sync-mode=rsync", f"--sync-source={source}", f"--sync-image={IMAGE}", "cat code/file") == ["copied"]


def test_code_larger_than_one_secret_arrives_whole(cluster):
    Path("blob").write_bytes(random.Random(0).randbytes(7 * 2**20))
    write_files(".", {"bin/run": "#!/bin/sh\nwc -c < link; ls", ".oarlockignore": "*.tmp", "x.tmp": ""})
    Path("bin/run").chmod(0o755)
    Path("link").symlink_to(Path("blob").absolute())
    assert run("--code=.", "--run-as-user=1234", "bin/run") == [str(7 * 2**20), "bin", "blob", "link"]


def test_code_over_the_limit_is_refused_with_its_largest_files(cluster):
    for name, megabytes in (("model.pt", 6), ("data.npy", 3)):
        Path(name).write_bytes(random.Random(name).randbytes(megabytes * 2**20))
    with pytest.raises(InvalidJobError, match=r"over 8Mi compressed.* 'model.pt' \(6Mi\) and 'data.npy' \(3Mi\)"):
        cluster.submit("true", code=".")
    assert cluster.objects() == []


@pytest.mark.parametrize("flags", [[], ["--retry=1"], ["-o", "json"]], ids=str)
def test_kubectl_creates_what_a_dry_run_prints_and_it_runs(cluster, flags):
    if "--retry=1" in flags:  # A driver needs its rights, which an earlier job leaves in the namespace.
        cluster.submit("true", name="first", via="driver", run={"suspend": True})
    write_files(".", {"file": "shipped\n"})
    words = ["submit", "xgboost", "--name=job", "--workers=2", "--code=.", "--env=A=1e3", "--env=B=y", *FLAGS, *flags]
    printed = oarlock(*words, "--dry-run", "echo $A $B; cat file", env=os.environ | {"KUBECONFIG": "/absent"}).stdout
    assert not re.search(r'(?m)^ *"?ownerReferences"?:', printed)
    cluster.kubectl("create", "--validate=strict", "-f", "-", input=printed)
    cluster.until_state(State.SUCCEEDED)
    assert cluster.lines("worker-0") == ["1e3 y", "shipped"]
    cluster.client.delete("job")
    eventually(lambda: not cluster.objects(selector="oarlock/job=job"))
