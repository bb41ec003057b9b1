"""`why`, on what the frameworks really print."""

import textwrap
from pathlib import Path

import pytest

from oarlock import Cause
from tests.support import EXAMPLES, need_module

pytestmark = pytest.mark.slow


def failure_of(local, program, command="python program.py", **fields):
    Path("program.py").write_text(program)
    status = local.run(
        command, env={"NO_GCE_CHECK": "true", **fields.pop("env", {})}, run={"grace_period": "3s"}, **fields
    )
    assert status.failure, status
    return status.failure


@pytest.mark.parametrize(
    ("module", "example", "before", "fields"),
    [
        ("torch", "pytorch", "        loss.backward()", {"master": 1, "worker": 2}),
        ("torch", "pytorch", "        loss.backward()", {"master": 1, "worker": 1, "command": "torchrun program.py"}),
        ("xgboost", "xgboost", "    history = {}", {"master": 1, "worker": 2}),
        ("jax", "jax", "    if rank == 0 and", {"worker": 2}),
        ("tensorflow", "tensorflow", "    if rank == 0 and", {"worker": 2}),
        (
            "paddle",
            "paddle",
            "        loss.backward()",
            {"worker": 2, "command": "python -m paddle.distributed.launch program.py"},
        ),
    ],
)
def test_a_bug_on_rank_1_is_told_from_what_it_does_to_the_others(local, module, example, before, fields):
    need_module(module)
    bug = textwrap.indent(
        "if rank == 1:\n    raise ValueError('bad batch')\n", " " * (len(before) - len(before.lstrip()))
    )
    program = (EXAMPLES / example / "train.py").read_text().replace(before, bug + before, 1)
    failure = failure_of(local, program, kind=example, **fields)
    assert failure.replica == local.client.get("job").replicas[1].name
    assert "ValueError: bad batch" in failure.message
    assert any("raise ValueError" in line for line in failure.last_lines)


TORCH = "import datetime, os, socket, time, torch, torch.distributed as dist\nrank = int(os.environ['RANK'])\n"
JOIN = "dist.init_process_group('gloo')\n"


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("held = rank or socket.create_server(('', int(os.environ['MASTER_PORT'])))\n" + JOIN, Cause.PORT_IN_USE),
        ("os.environ['GLOO_SOCKET_IFNAME'] = 'none0'\n" + JOIN, Cause.GLOO),
        ("dist.init_process_group('nccl')", Cause.NCCL),
        (
            "time.sleep(600 * rank)\ndist.init_process_group('gloo', timeout=datetime.timedelta(seconds=2))",
            Cause.TIMEOUT,
        ),
        (JOIN + "dist.barrier()\nrank and os._exit(0)\ndist.barrier()", Cause.LEFT_EARLY),
    ],
)
def test_pytorch_causes(local, program, cause):
    need_module("torch")
    assert failure_of(local, TORCH + program, master=1, worker=1).cause is cause


def test_keras_3_fit_gets_its_way_out(local):
    need_module("tensorflow")
    program = """
import tensorflow as tf
with tf.distribute.MultiWorkerMirroredStrategy().scope():
    model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
    model.compile("sgd", "mse")
model.fit(tf.data.Dataset.from_tensor_slices((tf.ones((8, 2)), tf.ones((8, 1)))).batch(4))
"""
    assert "TF_USE_LEGACY_KERAS" in failure_of(local, program, kind="tfjob", worker=2).hint


def test_parameter_servers_on_paddle_3_get_their_way_out(local):
    need_module("paddle")
    program, command = (EXAMPLES / "paddle/train_ps.py").read_text(), "python -m paddle.distributed.launch program.py"
    failure = failure_of(local, program, command, kind="paddlejob", master=1, worker=1, env={"MY_TOKEN": "hunter2"})
    assert "paddlepaddle 2.6" in failure.hint
    assert "hunter2" not in repr(failure)  # Its launcher prints the environment.
