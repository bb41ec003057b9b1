"""Benchmark a job of many replicas on fake nodes, under `testcluster with`. REPLICAS=N changes their number."""

import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from benchmarks.cluster import IMAGE, namespace
from benchmarks.fake_nodes import LABEL, Kubelets, fake_nodes
from benchmarks.measure import OARLOCK, Report, medians, run
from oarlock import Client, Job, Placement, Role, RunPolicy
from oarlock.core.values import parse_memory
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS

REPLICAS = int(os.environ.get("REPLICAS", 1000))
_MEGABYTE = 2**20


def until(has_happened: Callable[[], object]) -> None:
    while not has_happened():
        time.sleep(0.2)


def submit(api: Api, kubelets: Kubelets, name: str, retry: int) -> tuple[float, float]:
    """Return the seconds from the job's first pod until its last exists, and until all of them run."""
    created, running = kubelets.created[name], kubelets.running[name]
    fields = {"roles": {"worker": Role(replicas=REPLICAS)}, "placement": Placement(selector=LABEL)}
    job = Job(name=name, kind="jaxjob", image=IMAGE, command="true", run=RunPolicy(retry=retry), **fields)
    Client("kubernetes", namespace=api.namespace, notify=lambda _: None).submit(job)
    until(lambda: len(running) == REPLICAS)
    first = min(created.values())
    return max(created.values()) - first, max(running.values()) - first


def driver_peak(api: Api) -> float:
    """Return the most memory that the job's driver has used, in MiB."""
    (pod,) = api.list(PODS, "oarlock/part=driver")
    everything = psutil.process_iter(["environ"])
    (driver,) = (
        each for each in everything if (each.info["environ"] or {}).get("OARLOCK_POD") == pod["metadata"]["name"]
    )
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{driver.pid}/status").read_text())[0]) / 1024


def fail_the_attempt(api: Api, kubelets: Kubelets, attempt: int) -> float:
    """Return the seconds until all pods of the next attempt run."""
    began, (pod,) = time.monotonic(), api.list(PODS, f"oarlock/attempt={attempt},oarlock/index=1")
    kubelets.set_state(pod, 1)
    until(lambda: len(kubelets.running["driven"]) == (attempt + 1) * REPLICAS)
    return time.monotonic() - began


def main() -> bool:
    os.environ.update(OARLOCK_ON="kubernetes", OARLOCK_HELPER_IMAGE=IMAGE)
    report, api, size = Report(), namespace(f"scale-{os.urandom(2).hex()}"), f"{REPLICAS:,}"
    place = f"-n={api.namespace}"
    with fake_nodes(api) as kubelets:
        by_controller = submit(api, kubelets, "plain", retry=0)
        run(OARLOCK, place, "delete", "plain")
        by_driver = submit(api, kubelets, "driven", retry=2)
        for what, ours, theirs in zip(("are created", "run"), by_driver, by_controller, strict=True):
            cells = f"{ours:.1f} s", f"the Job controller {theirs:.1f} s", f"{ours / theirs:.2f} times"
            report.row(f"Until a driver's {size} pods {what}", *cells, "at most 1.5", ours <= 1.5 * theirs)
        peaks, retries, whys = [], [], []
        for attempt in (1, 2, 3):
            whys.append(medians(3, {"why": [OARLOCK, place, "why", "driven"]}, warm_up=False)["why"].seconds)
            peaks.append(driver_peak(api))
            retries += [fail_the_attempt(api, kubelets, attempt)] if attempt < 3 else []
        shown = ", ".join(f"{each:.1f}" for each in whys)
        report.row(f"`why` on {size} replicas, in attempts 1 to 3", f"{shown} s", "", "", "at most 5 s", max(whys) <= 5)
        (driver,) = api.list(PODS, "oarlock/part=driver")
        request = parse_memory(driver["spec"]["containers"][0]["resources"]["requests"]["memory"]) / _MEGABYTE
        cells = ", ".join(f"{each:.0f}" for each in peaks) + " MiB", f"its request {request:.0f} MiB", ""
        is_met = peaks[-1] <= min(request, 100 * REPLICAS / 1000)
        report.row(
            "The driver's peak memory by each attempt", *cells, "under 100 MB for 1,000, and its request", is_met
        )
        print(f"\nA retry took {' and '.join(f'{each:.0f}' for each in retries)} s until all pods ran.")
    return report.has_missed


if __name__ == "__main__":
    sys.exit(main())
