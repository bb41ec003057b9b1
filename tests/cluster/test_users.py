"""Images and jobs whose user is not root, and users with few rights."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from oarlock import Client, Pod, Sync, TensorBoard
from tests.cluster.support import IMAGE, manifest
from tests.hanging import ODD_ONE, ODD_ONE_OUT
from tests.support import eventually, git, need, write_files

pytestmark = pytest.mark.cluster

NOT_ROOT = "test.local/spark:1"


@pytest.fixture
def served(cluster, tmp_path):
    """This folder, which every container sees, holds the repository project.git."""
    repository = write_files(tmp_path / "project", {"file": "cloned\n"})
    for arguments in (["init"], ["add", "."], ["commit", "-m", "First"]):
        git(repository, *arguments)
    folder = cluster.folder / "shared" / cluster.namespace
    git(".", "clone", "--bare", repository, folder / "project.git")
    return folder


def closed_home():
    """Return a template that closes /root to other users, as real images do and the test images do not."""
    Path("closed").mkdir(mode=0o700, exist_ok=True)
    volume = {"name": "home", "hostPath": {"path": str(Path("closed").absolute())}}
    return {"spec": {"volumes": [volume], "containers": [{"volumeMounts": [{"name": "home", "mountPath": "/root"}]}]}}


def test_an_image_whose_user_is_not_root_works_in_a_folder_that_it_can_write_to(cluster, served):
    command = "touch made && echo $(id -u) $PWD $(cat code/project/file 2>/dev/null)"
    fields = {"image": NOT_ROOT, "storage": None}
    cluster.submit(command, name="plain", **fields)
    sync = Sync(source=f"file://{served}/project.git", image=IMAGE)
    cluster.submit(command, name="closed", template=closed_home(), sync=sync, **fields)
    for name, line in (("plain", "185 /oarlock/work"), ("closed", "185 /oarlock/work cloned")):
        cluster.client.wait(name)
        assert cluster.lines(name=name) == [line]


def test_a_logdir_that_such_a_user_cannot_reach_fails_the_job_with_advice(cluster):
    board = TensorBoard(enabled=True, logdir="logs", image=IMAGE)
    status = cluster.run("true", image=NOT_ROOT, template=closed_home(), tensorboard=board)
    assert "Give --logdir a path outside it." in status.failure.last_lines[-1]


def test_git_clones_over_ssh_as_any_user(cluster, served):
    need(sshd := shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin"), "sshd")
    shutil.copy(sshd, served)
    for name in ("host", "client"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", served / name], check=True)
    options = f"-h {served}/host -o AuthorizedKeysFile={served}/client.pub -o StrictModes=no -o UseDNS=no"
    prepare = "echo sshd:x:100:100::/:/bin/false >>/etc/passwd; mkdir -p /run/sshd"
    cluster.submit(f"{prepare}; exec {served}/sshd -D -e -f /dev/null {options}", name="server")
    eventually(lambda: any("listening" in line for line in cluster.lines(name="server")))
    address = cluster.client.get("server").lead.address.partition(":")[0]
    keys = {
        "ssh": (served / "client").read_text().strip(),
        "known_hosts": f"{address} {(served / 'host.pub').read_text()}",
    }
    cluster.create(manifest("Secret", "keys", stringData=keys))
    sync = Sync(source=f"root@{address}:{served}/project.git", image=IMAGE, ssh_secret="keys")
    users = {
        "root": {},
        "flag": {"pod": Pod(run_as_user=1234)},
        "template": {"template": {"spec": {"securityContext": {"runAsUser": 1234}}}},
        "group": {"template": {"spec": {"securityContext": {"fsGroup": 7}}}},
    }
    for name, fields in users.items():
        cluster.submit("cat code/project/file", name=name, sync=sync, storage=None, **fields)
    for name in users:
        cluster.client.wait(name)
        assert cluster.lines(name=name) == ["cloned"]


def test_stacks_need_the_edit_role_and_no_more(cluster):
    cluster.submit(["python", "-c", ODD_ONE_OUT], master=1, worker=2, storage=None)
    cluster.until_up()
    editor, viewer = (
        Client(kubeconfig=cluster.write_kubeconfig({"token": cluster.token_for(role)}, role))
        for role in ("edit", "view")
    )
    eventually(lambda: editor.why("job", stacks=True).summary == f"{ODD_ONE}.")
    assert "needs pods/exec" in viewer.why("job", stacks=True).details[-1]
