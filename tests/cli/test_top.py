import json
import os
from pathlib import Path

import psutil

from oarlock import Resources
from tests.support import FOREVER, eventually, write_files

BUSY = ["python3", "-c", "kept = b'x' * 200 * 2**20; print('up', flush=True)\nwhile True: pass"]
SMI = "#!/bin/sh\necho '0, GPU-a, 50, 1024, 8192'; echo '1, GPU-b, [N/A], 0, 8192'"


def test_the_machine_and_what_its_jobs_really_use(cli, local, monkeypatch):
    """No GPU is here, so a script answers for nvidia-smi."""
    write_files("bin", {"nvidia-smi": SMI}).joinpath("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}:{os.environ['PATH']}")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,1,2")
    local.run("true", name="done", resources=Resources(cpu=1))
    local.submit(BUSY, master=1, worker=FOREVER, resources=Resources(gpus=1, cpu="250m", memory="1Gi"))
    local.until_up()

    (node,) = json.loads(cli("top node -o json").stdout)["gpuExclusiveNodes"]
    assert (node["totalGPUs"], node["allocatedGPUs"], node["free"]["gpus"]) == (3, 2, 1)
    assert (node["requested"], node["total"]["memory"]) == (
        {"gpus": 2, "cpu": 0.5, "memory": 2**31},
        psutil.virtual_memory().total,
    )
    shown = cli(f"top node {node['name']} -d --metric -m exclusive").stdout
    assert "Allocated/Total GPUs: 2/3 (67%)" in shown and "50%, 1Gi of 8Gi" in shown and " job " in shown
    assert json.loads(cli("top node -m none -o json").stdout) == {"gpuExclusiveNodes": [], "normalNodes": []}
    assert "No node is named" in cli("top node absent", code=2).stderr

    def replicas():
        (job,) = json.loads(cli("top job -o json").stdout)
        return job["instances"] if job["instances"][0]["used"]["cpu"] > 0.05 else None

    busy, idle = eventually(replicas)
    assert 200 * 2**20 <= busy["used"]["memory"] < 300 * 2**20 and idle["used"]["memory"] < 20 * 2**20
    assert (idle["used"]["cpu"], idle["gpuMetrics"], busy["gpuMetrics"]["0"]["gpuDutyCycle"]) == (0, {}, 50)
    assert [line.split()[0] for line in cli("top job job -i worker").stdout.splitlines()] == ["NAME", "worker-0"]


def test_only_a_cluster_has_claims(cli):
    done = cli("data list -o json")
    assert done.stdout == "[]\n" and "Only a cluster has claims" in done.stderr
