"""`make chaos` runs these with many more jobs. CHAOS_SEED picks another run."""

import os
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from msgspec.structs import replace

from oarlock import Client, Mount, Schedule
from tests.chaos.cluster import ClusterChaos
from tests.chaos.loads import Scaling, Serving
from tests.chaos.local import LocalChaos
from tests.cluster.faults import FaultyServer, FaultyServerForPods
from tests.cluster.support import FLAGS, OWN_KINDS
from tests.support import eventually

pytestmark = pytest.mark.timeout(7200)

SEED, SCALE = int(os.environ.get("CHAOS_SEED", 1)), int(os.environ.get("CHAOS_SCALE", 1))


@pytest.mark.slow
def test_on_this_machine(small_disk, local):
    subprocess.run(["mount", "-o", f"remount,size={96 + 3 * SCALE}m", small_disk], check=True)
    chaos = LocalChaos(local, Path("ledger").absolute(), SEED, 20 * SCALE)
    local.submit(chaos.program(0.1), name="cron", schedule=Schedule(cron="*/2 * * * * *", history_limit=10_000))
    chaos.start_groups(max(12, SCALE))
    chaos.loads += [Scaling(chaos), Serving(chaos)]
    chaos.run()
    local.client.crons.delete("cron", keep_runs=True)
    print(chaos.check())

    eventually(lambda: not chaos.processes())
    with closing(sqlite3.connect(small_disk / "state/jobs.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert sorted(db.execute("SELECT folder FROM jobs")) == sorted(
            (each.name,) for each in small_disk.glob("state/jobs/*")
        )
    chaos.delete_groups(local.client)
    local.client.prune(0)
    assert list(small_disk.glob("state/*/*")) == []


@pytest.mark.cluster
@pytest.mark.nodes
def test_in_a_cluster(cluster):
    """In the short form, a node is back before Kubernetes notices. tests/cluster/test_nodes.py has longer losses."""
    outages = [10] if SCALE == 1 else [10, 80]
    chaos = ClusterChaos(cluster, cluster.volume / "ledger", SEED, max(6, 2 * SCALE), outages=outages)
    on_the_volume = {"storage": None, "mounts": [Mount(host_path=str(cluster.volume))]}
    cron = cluster.job(chaos.program(0.1), name="cron", kind="jaxjob", **on_the_volume)
    cluster.client.submit(replace(cron, schedule=Schedule(cron="* * * * *", history_limit=10_000)))
    chaos.start_groups(max(2, SCALE // 10), **on_the_volume)
    chaos.loads += [Scaling(chaos, **on_the_volume), Serving(chaos)]
    with FaultyServer(cluster.folder) as proxy, FaultyServerForPods(cluster.folder) as pods_proxy:
        proxy.fault, pods_proxy.fault = partial(chaos.api_fault, "client"), partial(chaos.api_fault, "pod")
        kubeconfig = cluster.write_kubeconfig({"token": "none"}, "faulty", server=proxy.url)
        chaos.flags = [*FLAGS, f"--data-dir={cluster.volume}", f"--config={kubeconfig}"]
        chaos.run()
        cluster.client.crons.delete("cron", keep_runs=True)
        print(chaos.check())
        assert pods_proxy.requests

        eventually(lambda: {pod["status"]["phase"] for pod in cluster.objects("pods")} <= {"Succeeded", "Failed"}, 1)
        through_faults = Client(kubeconfig=kubeconfig)
        chaos.delete_groups(through_faults)
        for job in cluster.client.list():
            through_faults.delete(job.name)
    eventually(lambda: not cluster.objects(OWN_KINDS, "app.kubernetes.io/managed-by=oarlock"), 1)
    assert cluster.has_nothing_of_services()
