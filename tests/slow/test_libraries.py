"""The libraries that people build on PyTorch start, and their ranks train one model.

The cases are few, since each process takes seconds to import its library. tests/unit/test_pytorch.py has the rules.
"""

from pathlib import Path

import pytest

from oarlock import Elastic, State
from tests.slow.examples import rank_results
from tests.support import eventually, need_module

pytestmark = pytest.mark.slow

PROGRAMS = str(Path(__file__).with_name("programs"))
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def assert_trains_as_one(site, command, *, replicas, processes):
    nproc = processes if processes > 1 else None
    status = site.run(command, master=1, worker=replicas - 1, nproc_per_node=nproc, code=PROGRAMS, env=OFFLINE)
    output, ranks = "\n".join(site.lines(all=True)), replicas * processes
    assert status.state is State.SUCCEEDED, output
    ends = rank_results(output)
    assert sorted((int(end["rank"]), int(end["ranks"]), int(end["total"])) for end in ends) == [
        (rank, ranks, sum(range(ranks + 1))) for rank in range(ranks)
    ]
    assert len({end["model"] for end in ends}) == 1  # Each rank began with random weights and data of its own.


@pytest.mark.cluster
def test_lightning_joins_replicas_of_one_process(cluster):
    need_module("lightning")
    assert_trains_as_one(cluster, "python with_lightning.py 2 1", replicas=2, processes=1)


def test_lightning_starts_each_replicas_processes_from_hydras_folder(local):
    need_module("lightning")
    need_module("hydra")
    assert_trains_as_one(local, "python with_hydra.py", replicas=2, processes=2)
    logs = local.client.cp("job", destination="out").glob("*/train_ddp_process_1.log")
    assert sorted(log.parent.name for log in logs) == ["master-0", "worker-0"]


def test_why_knows_that_lightning_waits_for_a_process_that_nobody_starts(local):
    need_module("lightning")
    job = local.submit("python with_lightning.py 1 2", code=PROGRAMS)
    local.until_line("Initializing distributed")
    diagnosis = eventually(lambda: (found := job.why(silence=1)).silent and found)
    assert "Lightning is waiting for 2 processes" in diagnosis.hint


def test_hugging_faces_trainer_under_torchrun(local):
    need_module("transformers")
    assert_trains_as_one(local, "torchrun with_trainer.py", replicas=1, processes=2)


def test_accelerate_launch_with_the_flags_that_the_notice_gives(local):
    """With --multi_gpu, the launcher does on CPUs what it does by itself where it finds several GPUs."""
    need_module("accelerate")
    command = "accelerate launch --multi_gpu {} with_accelerate.py"
    local.client.dry_run(local.job(command.format(""), master=1, worker=1, nproc_per_node=2))
    (flags,) = (notice[notice.index("--num_machines") :] for notice in local.notices)
    assert_trains_as_one(local, command.format(flags), replicas=2, processes=2)
    assert sum(notice.startswith("accelerate launch") for notice in local.notices) == 1


def test_a_standalone_torchrun(local):
    need_module("torch")
    command = "torchrun --no-python printenv TORCHELASTIC_RUN_ID"
    status = local.run(command, worker=1, elastic=Elastic(standalone=True, rdzv_id="given"))
    assert status.state is State.SUCCEEDED, local.lines()
    assert "given" not in local.lines()  # A standalone torchrun makes up an id of its own.
