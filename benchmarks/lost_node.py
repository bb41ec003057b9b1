"""Time what follows the death of a node. Run this under `testcluster with`, with TESTCLUSTER_NODES=3."""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.cluster import IMAGE, KUBECTL, namespace
from benchmarks.measure import OARLOCK, Report, run
from benchmarks.scale import until
from oarlock import Client, State

TESTCLUSTER = Path(__file__).parents[1] / "tests/cluster/testcluster"
SPREAD = ["--workers=3", "--worker-affinity-policy=spread", "--worker-affinity-constraint=required"]


def main() -> bool:
    os.environ.update(OARLOCK_ON="kubernetes", OARLOCK_HELPER_IMAGE=IMAGE, TESTCLUSTER_DIR=os.environ["TESTCLUSTER"])
    report, api = Report(), namespace(f"lost-{os.urandom(2).hex()}")
    client, oarlock = Client(namespace=api.namespace), [OARLOCK, f"-n={api.namespace}"]
    flags = ["jax", f"--image={IMAGE}", "--image-pull-policy=IfNotPresent", *SPREAD, "echo up; sleep 900"]
    commands = {"get": [], "why": [], "logs": ["--all"], "stop": [], "delete": []}
    for name in (*commands, "plain"):
        run(*oarlock, "submit", *flags, f"--name={name}")
    run(*oarlock, "submit", *flags, "--name=retried", "--retry=1")
    until(lambda: all(job.state is State.RUNNING for job in client.list()))
    time.sleep(5)

    def seconds_until_the_attempt_is_over(name: str) -> float:
        while not (job := client.get(name)).state.finished and job.attempt == 1:
            time.sleep(1)
        return time.monotonic() - died

    run(TESTCLUSTER, "node", "kill", 2)
    died = time.monotonic()
    with ThreadPoolExecutor() as pool:
        ends = [pool.submit(seconds_until_the_attempt_is_over, name) for name in ("plain", "retried")]
        for verb, options in commands.items():
            seconds = run(*oarlock, verb, verb, *options).seconds
            work = f"`{' '.join([verb, *options])}`, before Kubernetes has noticed"
            report.row(work, f"{seconds:.1f} s", "", "", "at most 10 s", seconds <= 10)
        for end, what, most in zip(
            ends, ("a job with no driver has failed", "attempt 2 begins"), (120, 100), strict=True
        ):
            report.row(f"Until {what}", f"{end.result():.0f} s", "", "", f"at most {most} s", end.result() <= most)
    run(TESTCLUSTER, "node", "start", 2)
    run(KUBECTL, "delete", "namespace", api.namespace, "--wait=false")
    return report.has_missed


if __name__ == "__main__":
    sys.exit(main())
