import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import settings

from tests.cluster.support import ClusterSite
from tests.support import LocalSite, need

pytest.register_assert_rewrite(
    "tests.chaos.loads",
    "tests.chaos.run",
    "tests.cluster.resource_checks",
    "tests.cluster.validation",
    "tests.slow.examples",
    "tests.unit.damaged_files",
)

settings.register_profile("quick", derandomize=True, max_examples=150, deadline=None, database=None)
settings.load_profile("quick")


def pytest_configure(config):
    config.addinivalue_line("markers", "missing(what): stands for cases that could not be collected without that")
    config.addinivalue_line("markers", "local_only: takes `site`, but other rows or a table test cover the cluster")


def pytest_collection_modifyitems(config, items):
    dropped = {item for item in items if item.get_closest_marker("local_only") and item.get_closest_marker("cluster")}
    config.hook.pytest_deselected(items=list(dropped))
    items[:] = [item for item in items if item not in dropped]
    items.sort(key=lambda item: not item.get_closest_marker("timeout"))  # Long tests go first, so that none ends alone.


def pytest_runtest_setup(item):
    for mark in item.iter_markers("missing"):
        need(False, *mark.args)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A test that fails in the cluster shows its namespace, which is gone by the time anyone reads the report."""
    report = yield
    site = next((each for each in getattr(item, "funcargs", {}).values() if isinstance(each, ClusterSite)), None)
    if site and report.failed and report.when == "call":
        shown = site.kubectl("get", "jobs,pods,persistentvolumeclaims,resourcequotas,events", check=False)
        report.sections.append(("The test's namespace", shown))
    return report


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path):
    """No test sees the developer's jobs, settings, clusters, GPUs or git configuration."""
    for name in list(os.environ):
        if name.startswith(("OARLOCK_", "CUDA_", "GIT_", "MLFLOW_", "KUBERNETES_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OARLOCK_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setenv("ARENA_CONFIG", str(tmp_path / "no-arena-settings"))
    monkeypatch.setenv("RAY_START_HOOK", "only_in_a_network_namespace.hook")  # With this, `ray start` fails at once.
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.setenv("PATH", f"{LocalSite.programs}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "cwd").mkdir()
    monkeypatch.chdir(tmp_path / "cwd")


@pytest.fixture
def small_disk(clean_environment):
    need(os.geteuid() == 0, "root, to mount a small disk")
    home = Path(os.environ["OARLOCK_HOME"])
    home.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", home], check=True)
    yield home
    subprocess.run(["umount", "--lazy", home], check=True)


@pytest.fixture
def local(clean_environment):
    site = LocalSite()
    yield site
    site.clean_up()


@pytest.fixture
def cluster(clean_environment, monkeypatch):
    site = ClusterSite(monkeypatch)
    yield site
    site.clean_up()


@pytest.fixture(params=["local", pytest.param("cluster", marks=pytest.mark.cluster)])
def site(request):
    """A test that takes this runs once for each backend."""
    return request.getfixturevalue(request.param)
