"""Logs of failures for tests, all model-written, and the blame that a replica with such a log gets."""

import json

from oarlock import ReplicaStatus, State
from oarlock.core.blame import blame, signal_name
from oarlock.core.text import as_displayed
from tests.support import ROOT

KIND_EXAMPLES = json.loads((ROOT / "tests/data/failures/kinds.json").read_text())
"""For each kind's name, an `example`, and for most the public report that is its `source`."""
CASES = json.loads((ROOT / "tests/data/failures/logs.json").read_text())
UNSEEN = json.loads((ROOT / "tests/data/failures/unseen.json").read_text())
LOST = "RuntimeError: [gloo/transport/tcp/pair.cc:547] Connection closed by peer [192.0.2.1]:4000"
CAUSE = "\n\nThe above exception was the direct cause of the following exception:\n\n"
CONTEXT = "\n\nDuring handling of the above exception, another exception occurred:\n\n"
STEPS = "\n".join(f"step {step} loss=0.5" for step in range(8))


def traceback(error, prefix="", frames=1):
    frame = '  File "/app/train.py", line 9, in step\n    loss = model(batch)\n'
    text = f"Traceback (most recent call last):\n{frame * frames}{error}"
    return "\n".join(prefix + line for line in text.split("\n"))


def torchrun(code=1, said="To enable traceback see: https://pytorch.org/docs/stable/elastic/errors.html"):
    """What torchrun prints after rank 1 has failed. It then killed rank 0, which would not stop."""
    return f"""
W0312 09:14:07.118000 41 torch/distributed/elastic/multiprocessing/api.py:897] Sending process 70 closing signal SIGTERM
E0312 09:14:08.402000 41 torch/distributed/elastic/multiprocessing/api.py:869] failed (exitcode: {code}) local_rank: 1
{traceback("torch.distributed.elastic.multiprocessing.errors.ChildFailedError: ")}
{"=" * 60}
train.py FAILED
{"-" * 60}
Failures:
[1]:
  rank      : 0 (local_rank: 0)
  exitcode  : -9 (pid: 70)
  traceback : Signal 9 (SIGKILL) received by PID 70
{"-" * 60}
Root Cause (first observed failure):
[0]:
  rank      : 1 (local_rank: 1)
  exitcode  : {code} (pid: 69)
  error_file: <N/A>
  traceback : {said}
{"=" * 60}"""


def buried(error, ranks=7):
    """One rank's error, followed by some 60 lines from each of its peers."""
    peers = "\n".join(traceback(LOST, f"[rank{rank}]: ", 30) for rank in range(2, 2 + ranks))
    return f"{STEPS}\n{traceback(error, '[rank1]: ')}\n{peers}{torchrun()}\n"


def blame_logs(*logs, code=1):
    """Blame workers that failed in this order."""
    replicas = [
        ReplicaStatus(
            name=f"worker-{index}",
            role="worker",
            index=index,
            state=State.FAILED,
            exit_code=code,
            signal=signal_name(code),
            ended_at=1000 + index / 1000,
        )
        for index in range(len(logs))
    ]
    lines = {each.name: log.encode().split(b"\n") for each, log in zip(replicas, logs, strict=True)}
    return blame(replicas, lambda name: [as_displayed(line) for line in lines[name]])
