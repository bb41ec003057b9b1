"""Every command in the manual's shell blocks, run as it is written, from top to bottom of its page."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from oarlock import State
from tests.cluster.support import IMAGE, PATH
from tests.manual import PAGES, commands, saved_files
from tests.server.support import Server
from tests.slow.examples import assert_demo_has_run, assert_one_good_model, rank_results
from tests.slow.horovod import HOROVOD
from tests.slow.spark import QUICK_JVM, build_pi, link_spark
from tests.support import EXAMPLES, PATIENCE, ROOT, LocalSite, need_module, need_program, write_files

pytestmark = [pytest.mark.slow, pytest.mark.timeout(600)]

READERS_FILES = {
    "train.py": "print('step=1 loss=0.5')",
    "predict.py": "def load(path): return 2\ndef predict(factor, inputs): return inputs['x'] * factor",
    "evaluate.py": "import os; print('accuracy,0.95', file=open(os.environ['METRICS_PATH'], 'w'))",
}
# What a page takes to have happened before one of its commands.
BEFORE = {
    "oarlock metrics cancer-1 cancer-2": 'for n in 1 2; do oarlock submit jax --name cancer-$n --wait "python train.py'
    '"; done',
    "oarlock evaluate model --model-name cancer": "oarlock submit jax --name cancer-2 --wait"
    " 'touch $OARLOCK_OUTPUT_DIR/model.json'",
}
# What stands for what, where a test cannot do as a reader does. test_install.py installs Oarlock for real.
HERE = {
    r"^source .*": "true",
    r"^make demo": "examples/demo.sh",
    r"^make test": f"make --dry-run --directory {shlex.quote(str(ROOT))} test",
    r"^pip install -e( '?)\.": r"pip install\1oarlock",
    r"^pip install": "pip install --dry-run --no-index",
    r"^micromamba create .*": "true",  # The Makefile has made that environment.
    r"^micromamba run -n horovod (\S+)": rf"PATH={HOROVOD}/bin:$PATH {LocalSite.programs}/\1",
    r"^oarlock submit sparkjob": rf"\g<0> {QUICK_JVM}",
}
LINK = "http://127.0.0.1:8642/t/TOKEN/"


def is_for_a_cluster(command):
    return command.startswith("arena ") or (command.startswith("oarlock ") and "--on kubernetes" in command)


def pages(*, in_cluster):
    having = [page for page in PAGES if any(is_for_a_cluster(line) == in_cluster for line, _ in commands(page))]
    return pytest.mark.parametrize("page", having, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def clone():
    need_module("torch")
    need_program("curl")
    shutil.copytree(EXAMPLES, "examples")
    write_files(".", READERS_FILES)


def shell(command, page, replacements):
    for pattern, replacement in replacements.items():
        command = re.sub(pattern, replacement, command)
    aliases = [line for line, _ in commands(page) if line.startswith("alias ")]
    script = "\n".join(["shopt -s expand_aliases", *aliases, command])
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, timeout=PATIENCE * 2)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def shape(text):
    return re.sub(r"\d[\d.]*", "N", text).split()


def assert_all_succeed(site, but=()):
    ended = [site.client.wait(each.name, timeout=PATIENCE * 2, check=False) for each in site.client.list()]
    assert [each.reason for each in ended if each.state is not State.SUCCEEDED and each.name not in but] == []


@pages(in_cluster=False)
def test_the_commands_for_this_machine(local, page, monkeypatch):
    write_files(".", saved_files(page))
    if page.name == "tutorial.md":
        monkeypatch.delenv("TEST_RARE_GC", raising=False)  # These training runs exit exactly as a reader's do.
    with ExitStack() as stack:
        server = stack.enter_context(Server()) if re.search("oarlock server", page.read_text()) else None
        replacements = HERE | ({LINK: server.link, "^curl": "curl --fail"} if server else {})
        for command, shown in commands(page):
            if command == "oarlock server":  # That is running.
                assert server.call("GET v1/about")
            elif not is_for_a_cluster(command):
                shell(BEFORE.get(command.partition(" --model-version")[0], ""), page, {})
                printed = shell(command, page, replacements)
                assert shown is None or shape(printed) == shape(shown)
                if command == "make demo":
                    assert_demo_has_run(local, printed)
                if command.startswith("oarlock submit") and "--follow" in command and (ends := rank_results(printed)):
                    assert_one_good_model(printed, int(ends[0]["ranks"]))
                if command.startswith("oarlock serve request line"):
                    assert json.loads(printed)["outputs"][0]["data"] == [pytest.approx(7, abs=0.01)]
    assert_all_succeed(local, but=["starved"])


@pytest.mark.cluster
@pages(in_cluster=True)
def test_the_commands_for_a_cluster(cluster, page):
    write_files(".", saved_files(page))
    if page.name == "spark.md":
        link_spark(cluster)
        build_pi("pi.jar")
    replacements = HERE | {
        "--image IMAGE": shlex.join(cluster.flags),
        "--storage CLAIM": "--storage work",
        r"^arena submit \S+": r"\g<0> --code .",  # The reader's image has train.py.
        "--tensorboard": f"--tensorboard --tensorboard-image={IMAGE}",
        r"--image spark:\S+": "--image test.local/spark:1 --image-pull-policy=IfNotPresent --cpu=100m",
    }
    for command in (line for line, _ in commands(page) if is_for_a_cluster(line)):
        shell(command, page, replacements)
    assert len(cluster.client.list()) == 1
    assert_all_succeed(cluster)


@pytest.mark.cluster
def test_the_readmes_path_to_a_served_model_needs_only_the_edit_role_and_one_claim(cluster, monkeypatch):
    """This leaves out the sweep, which needs a Role. The demo has one."""
    monkeypatch.setenv("KUBECONFIG", str(cluster.write_kubeconfig({"token": cluster.token_for("edit")}, "editor")))
    lines = [line for line, _ in commands("README.md") if re.match("(! )?oarlock (?!sweep)", line)]
    replacements = {
        "^oarlock submit": rf"\g<0> {shlex.join(cluster.flags)}",
        r"\$\(oarlock sweep best \w+\)": "train",
        "^oarlock (evaluate|serve) model": rf"\g<0> --env=PATH={PATH}",  # The test image lacks that.
    }
    printed = [shell(line, ROOT / "README.md", replacements) for line in lines]
    assert any("master-0 ran out of memory" in each for each in printed)
    assert any('"outputs"' in each for each in printed)
    assert [each.job for each in cluster.client.models.version("tumours@champion").evaluations] == ["test"]
    assert not cluster.objects("roles", "app.kubernetes.io/managed-by")
