"""Classify digits by softmax regression, with the ranks' gradients summed by MPI."""

import argparse
import hashlib
import os
from pathlib import Path

import numpy as np
from mpi4py import MPI
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser()
parser.add_argument("--steps", type=int, default=200)
steps = parser.parse_args().steps
world = MPI.COMM_WORLD

x, y = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(x / 16, y, random_state=0)
share, labels = x[world.rank :: world.size], np.eye(10)[y[world.rank :: world.size]]

weights = np.zeros((64, 10))
for step in range(1, steps + 1):
    scores = np.exp(share @ weights)
    chances = scores / scores.sum(axis=1, keepdims=True)
    weights -= world.allreduce(share.T @ (chances - labels)) / len(x)
    loss = world.allreduce(-np.log((chances * labels).sum(axis=1)).sum()) / len(x)
    if world.rank == 0 and step % 20 == 0:
        print(f"step={step} loss={loss:.4f}")

if world.rank == 0:
    np.save(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.npy"), weights)
accuracy = ((x_test @ weights).argmax(axis=1) == y_test).mean()
model = hashlib.sha256(weights.tobytes()).hexdigest()[:12]
line = f"rank={world.rank} ranks={world.size} accuracy={accuracy:.3f} model={model} host={MPI.Get_processor_name()}"
for each in world.gather(line) or ():  # mpirun may mix the lines that ranks print at once.
    print(each)
