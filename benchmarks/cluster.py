"""Benchmark the Kubernetes backend. Run this under `testcluster with`. It exits with 1 if a target is missed."""

import itertools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path

from benchmarks.measure import ARENA, OARLOCK, Cost, Report, chosen, many_files, medians, output, run
from oarlock import Client, Job, RunPolicy
from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.protocols import Cluster
from oarlock.runtime.kubernetes.api import Api, in_parallel
from oarlock.runtime.kubernetes.objects import JOBS, PODS, Kind, owner_reference

IMAGE = "test.local/host:1"
FLAGS = [f"--image={IMAGE}", "--image-pull-policy=IfNotPresent", "--workers=3"]
KUBECTL = os.environ.get("TESTCLUSTER_KUBECTL", "")
CRD = os.environ.get("PYTORCHJOB_CRD")
names = (f"job-{number}" for number in itertools.count())


def namespace(name: str) -> Api:
    run(KUBECTL, "create", "namespace", name)
    return open_api(Cluster(namespace=name))


def submitting(report: Report) -> None:
    """Time `submit`. Oarlock's pods are made unschedulable, because no operator is there to start Arena's either."""
    namespace("submit")
    works = {
        "oarlock": lambda: run(
            OARLOCK, "-n=submit", "submit", "pytorchjob", f"--name={next(names)}", *FLAGS, "--selector=no=node", "id"
        ),
        "Arena": ARENA
        and (lambda: run(ARENA, "-n=submit", "submit", "pytorchjob", f"--name={next(names)}", *FLAGS, "id")),
        "an empty kubectl get": [KUBECTL, "-n=submit", "get", "cronjobs"],
    }
    report.ratio("`submit`", medians(15, works), "Arena", 0.25)


def code(report: Report) -> None:
    namespace("code")
    many_files("many")
    works = {
        "oarlock": [OARLOCK, "-n=code", "submit", "job", FLAGS[0], "--selector=no=node", "--code=many", "id"],
        "tar czf": ["tar", "czf", "many.tar.gz", "many"],
    }
    report.ratio("`--code` of 50,000 files", medians(5, works), "tar czf", 2)


def starting(report: Report) -> None:
    api, command = namespace("start"), "date +%s.%N; sleep 600"

    def until_all_run(submit: Callable[[str], object], pause: float) -> tuple[float, float]:
        """Return the seconds until the API server shows three running pods, and until their last command began."""
        time.sleep(pause)
        began, running, events = time.time(), set(), api.stream(api.path(PODS), {"watch": "1"}, 60)
        submit(name := next(names))
        while len(running) < 3:
            pod = json.loads(next(events))["object"]
            running |= {pod["metadata"]["name"]} if pod["status"]["phase"] == "Running" else set()
        shown = time.time()
        time.sleep(3)
        starts = [float(b"".join(api.stream(f"{api.path(PODS, pod)}/log", {}, 20)).split()[-1]) for pod in running]
        run(KUBECTL, "-n=start", "delete", "job", name)
        run(KUBECTL, "-n=start", "delete", "pods", "--all", "--grace-period=1")
        return shown - began, max(starts) - began

    def bare(name: str) -> None:
        pod = {
            "restartPolicy": "Never",
            "containers": [{"name": "a", "image": IMAGE, "command": ["sh", "-c", command]}],
        }
        pod["terminationGracePeriodSeconds"] = 1
        spec = {"completionMode": "Indexed", "completions": 3, "parallelism": 3, "template": {"spec": pod}}
        Path("bare.json").write_text(
            json.dumps({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
        )
        run(KUBECTL, "-n=start", "create", "-f", "bare.json")

    def ours(name: str) -> None:
        run(OARLOCK, "-n=start", "submit", "pytorchjob", f"--name={name}", *FLAGS, command)

    # The kubelet polls its containers once a second, and each round ends on a poll. So start the rounds at each
    # tenth of a second after a poll, to cover the whole interval.
    rounds = [(*until_all_run(ours, at / 10), *until_all_run(bare, at / 10)) for at in range(11)][1:]
    times = list(map(statistics.median, zip(*rounds, strict=True)))
    for what, own, peer in zip(("pods are `Running`", "commands have begun"), times[:2], times[2:], strict=True):
        beside, more = f"a bare Indexed Job {peer:.2f} s", own - peer
        report.row(f"Until three {what}", f"{own:.2f} s", beside, f"{more:.2f} s more", "at most 0.5", more <= 0.5)


def looking(report: Report) -> None:
    api, _ = namespace("look"), namespace("empty")
    run(OARLOCK, "-n=look", "submit", "pytorchjob", "--name=ours", *FLAGS, "--wait", "id")
    if ARENA:  # No operator runs, so create the pods of Arena's job here.
        run(ARENA, "-n=look", "submit", "pytorchjob", "--name=theirs", *FLAGS, "id")
        owner = owner_reference(api.get(Kind("kubeflow.org/v1", "pytorchjobs"), "theirs") or {}, controller=True)
        for role, index in (("master", 0), ("worker", 0), ("worker", 1)):
            labels = {"training.kubeflow.org/replica-type": role, "training.kubeflow.org/replica-index": str(index)}
            labels |= {"release": "theirs", "app": "pytorchjob", "training.kubeflow.org/job-name": "theirs"}
            labels |= {"group-name": "kubeflow.org"}
            spec = {"restartPolicy": "Never", "containers": [{"name": "pytorch", "image": IMAGE, "command": ["id"]}]}
            api.create(
                {
                    "apiVersion": "v1",
                    "kind": "Pod",
                    "metadata": {"name": f"theirs-{role}-{index}", "labels": labels, "ownerReferences": [owner]},
                    "spec": spec,
                }
            )
        run(KUBECTL, "-n=look", "wait", "pods", "--all", "--for=jsonpath={.status.phase}=Succeeded")
    for work, words in (
        ("`get`", ["-n=look", "get"]),
        ("`logs`", ["-n=look", "logs"]),
        ("An empty `list`", ["-n=empty", "list"]),
    ):
        named = words[1] != "list"
        works = {
            "oarlock": [OARLOCK, *words, *["ours"] * named],
            "Arena": ARENA and [ARENA, *words, *["theirs"] * named],
        }
        report.ratio(work, medians(11, works), "Arena", 1)


def listing(report: Report) -> None:
    def fill(api: Api, via: str, numbers: range) -> None:
        job = Job(name="blank", kind="pytorchjob", via=via, image=IMAGE, command="id", run=RunPolicy(suspend=True))
        root = json.dumps(Client().dry_run(job)[0])
        in_parallel(lambda number: api.create(json.loads(root.replace("blank", f"job-{number}"))), list(numbers))
        while not all(each["status"].get("conditions") for each in api.list(JOBS)):  # Wait for the Job controller.
            time.sleep(10)
        assert output(OARLOCK, f"-n={api.namespace}", "list").count("SUSPENDED") == numbers.stop

    def compare(api: Api, via: str, kind: str) -> Cost:
        fill(api, via, range(1000))
        place = f"-n={api.namespace}"
        costs = medians(15, {"oarlock": [OARLOCK, place, "list"], "kubectl get": [KUBECTL, place, "get", kind]})
        report.ratio(f"`list` of 1,000 {kind}", costs, "kubectl get", 0.7)
        return costs["oarlock"]

    if CRD:
        compare(namespace("operated"), "operator", "PyTorchJobs")
    small = compare(api := namespace("many"), "jobs", "Jobs")
    fill(api, "jobs", range(1000, 10_000))
    report.growth("`list` of 10,000 Jobs", small, medians(3, {"all": [OARLOCK, "-n=many", "list"]})["all"])


def main() -> bool:
    if not KUBECTL:
        sys.exit("Run this under tests/cluster/testcluster, as `make bench` does.")
    if ARENA and not CRD:
        sys.exit("Arena needs the PyTorchJob CRD. Set PYTORCHJOB_CRD to its file.")
    benchmarks, report = chosen(submitting, code, starting, looking, listing), Report()
    if CRD:
        run(KUBECTL, "apply", "--server-side", "-f", CRD)
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        Path("arena-kubectl").symlink_to(KUBECTL)
        Path("charts").symlink_to(os.environ.get("ARENA_CHARTS", "/charts"))
        os.environ.update(
            HOME=folder, OARLOCK_HOME=folder, OARLOCK_ON="kubernetes", PATH=f"{folder}:{os.environ['PATH']}"
        )
        for benchmark in benchmarks:
            benchmark(report)
    return report.has_missed


if __name__ == "__main__":
    sys.exit(main())
