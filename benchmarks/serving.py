"""Benchmark `serve model` beside KServe's ModelServer, and the storing of a large model. It exits with 1 on a miss."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx
import psutil
import xgboost
from sklearn.datasets import load_breast_cancer

from benchmarks.measure import OARLOCK, Report, chosen, output, run
from oarlock import Client, Service, ServiceStatus
from oarlock.backends.local.machine.free_ports import reserve_ports

ROOT = Path(__file__).parent.parent
BODY = (ROOT / "examples/xgboost/request.json").read_text()
ROUNDS, SECONDS, REQUESTS = 7, 3, 100_000


def train() -> None:
    rows = xgboost.DMatrix(*load_breast_cancer(return_X_y=True))
    xgboost.train({"objective": "binary:logistic"}, rows, 100).save_model("model.json")
    Path("post.lua").write_text(
        f'wrk.method = "POST"\nwrk.headers["Content-Type"] = "application/json"\nwrk.body = {json.dumps(BODY)}\n'
    )


@contextmanager
def ours() -> Iterator[ServiceStatus]:
    client = Client()
    client.services.start(Service(name="m", model=client.models.create("m", from_path="model.json").reference))
    try:
        yield client.services.wait("m")
    finally:
        client.services.delete("m")


@contextmanager
def kserve() -> Iterator[str]:
    peer = [ROOT / ".venv-kserve/bin/python", Path(__file__).with_name("kserve_peer.py")]
    with (
        reserve_ports(1) as (port,),
        subprocess.Popen(peer, env=os.environ | {"MODEL": "model.json", "PORT": str(port)}) as server,
    ):
        try:
            while not answer(url := f"http://127.0.0.1:{port}") and server.poll() is None:
                time.sleep(0.5)
            yield url
        finally:
            server.terminate()


def answer(url: str) -> float | None:
    try:
        reply = httpx.post(f"{url}/v2/models/m/infer", json=json.loads(BODY))
    except httpx.TransportError:
        return None
    return reply.json()["outputs"][0]["data"][0]


def load(url: str, connections: int) -> tuple[int, float]:
    """Return how many requests were answered, and how many a second."""
    printed = output("wrk", "-t1", f"-c{connections}", f"-d{SECONDS}s", "-s", "post.lua", f"{url}/v2/models/m/infer")
    if re.search("Non-2xx|Socket errors", printed):
        raise RuntimeError(printed)
    return int(re.findall(r"(\d+) requests in", printed)[0]), float(re.findall(r"Requests/sec: +(\S+)", printed)[0])


def requests_a_second(report: Report) -> None:
    with ours() as status, kserve() as peer:
        if abs(answer(status.url) - answer(peer)) > 1e-6:
            raise RuntimeError("The two servers predict differently.")
        sockets = psutil.Process(status.instances[0].pid).net_connections()
        (replica,) = (f"http://127.0.0.1:{each.laddr.port}" for each in sockets if each.status == psutil.CONN_LISTEN)
        service = {"": status.url}
        for connections, least, urls in ((1, 1, service | {", to the replica's port": replica}), (32, 2, service)):
            rounds = [[load(url, connections)[1] for url in (peer, *urls.values())] for _ in range(ROUNDS)]
            theirs, *rates = map(statistics.median, zip(*rounds, strict=True))
            for where, own in zip(urls, rates, strict=True):
                work = f"Requests a second, at {connections} connection{'s' * (connections > 1)}{where}"
                figures = f"{own:,.0f}", f"KServe {theirs:,.0f}", f"{own / theirs:.2f} times KServe"
                report.row(work, *figures, f"at least {least}", own >= least * theirs)


def memory(report: Report) -> None:
    with ours() as status:
        server = psutil.Process(status.instances[0].pid)
        lines = ((each, " ".join(each.info["cmdline"] or ())) for each in psutil.process_iter(["cmdline"]))
        (runner,) = (each for each, line in lines if f".run_service {os.environ['OARLOCK_HOME']}/" in line)

        def megabytes() -> float:
            return (server.memory_info().rss + runner.memory_info().rss) / 1e6

        load(status.url, 32)
        before, answered = megabytes(), 0
        while answered < REQUESTS:
            answered += load(status.url, 32)[0]
        after = megabytes()
    work = f"Memory after {answered:,} requests"
    report.row(
        work,
        f"{after:.1f} MB",
        f"before {before:.1f} MB",
        f"{after - before:.1f} MB more",
        "under 3 MB more",
        after < before + 3,
    )


def large_model(report: Report) -> None:
    costs = []
    for size in (5 * 10**6, 5 * 10**9):
        with Path("weights.bin").open("wb") as file:
            file.truncate(size)
        costs.append(run(OARLOCK, "model", "create", "--name=large", "--from=weights.bin"))
        Client().models.delete("large")
    (_, small), (seconds, large) = costs
    own, result = f"{seconds:.1f} s, {large:.0f} MB", f"{round(large - small)} MB more"
    report.row("`model create` of 5 GB", own, f"5 MB: {small:.0f} MB", result, "under 5 MB more", large < small + 5)


def main() -> bool:
    benchmarks, report = chosen(requests_a_second, memory, large_model), Report()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ.update(OARLOCK_ON="local", OARLOCK_HOME=f"{folder}/home", MLFLOW_TRACKING_URI="")
        train()
        for benchmark in benchmarks:
            benchmark(report)
    return report.has_missed


if __name__ == "__main__":
    sys.exit(main())
