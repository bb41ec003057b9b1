"""Classify digits with softmax regression, on an array that is sharded over all processes."""

import hashlib
import os
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from sklearn.datasets import load_digits

jax.distributed.initialize(  # It finds the coordinator in JAX_COORDINATOR_ADDRESS.
    num_processes=int(os.environ["NUM_PROCESSES"]),
    process_id=int(os.environ["PROCESS_ID"]),
    cluster_detection_method="deactivate",
    shutdown_timeout_seconds=20,  # A failed rank waits this long for the others before it exits. The default is 300.
)
rank, size = jax.process_index(), jax.process_count()

digits = load_digits()
images, labels = (digits.data / 16).astype("float32"), digits.target
by_rows = NamedSharding(Mesh(np.array(jax.devices()), ("data",)), PartitionSpec("data"))
x, y = (jax.make_array_from_process_local_data(by_rows, each[:1440][rank::size]) for each in (images, labels))


def loss_of(weights, x, y):
    return -jnp.mean(jnp.sum(jax.nn.log_softmax(x @ weights) * jax.nn.one_hot(y, 10), axis=1))


@jax.jit
def step(weights, x, y):
    loss, gradient = jax.value_and_grad(loss_of)(weights, x, y)
    return weights - 2 * gradient, loss


weights = np.zeros((64, 10), "float32")
for number in range(1, 201):
    weights, loss = jax.block_until_ready(step(weights, x, y))
    if rank == 0 and number % 20 == 0:
        print(f"step={number} loss={float(loss):.4f}")

weights = np.asarray(weights)
if rank == 0:
    np.save(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.npy"), weights)
accuracy = ((images[1440:] @ weights).argmax(1) == labels[1440:]).mean()
print(f"rank={rank} ranks={size} accuracy={accuracy:.3f} model={hashlib.sha256(weights.tobytes()).hexdigest()[:12]}")
