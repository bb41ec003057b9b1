"""Classify digits with softmax regression. An actor on each node holds a shard of the data and works out gradients."""

import os
from pathlib import Path

import numpy as np
import ray
from sklearn.datasets import load_digits


@ray.remote(num_cpus=1, scheduling_strategy="SPREAD")
class Shard:
    def __init__(self, images, labels):
        self.images, self.targets = images, np.eye(10)[labels]

    def replica(self):
        return os.environ["OARLOCK_REPLICA"]

    def loss_and_gradient(self, weights):
        scores = np.exp(self.images @ weights)
        chances = scores / scores.sum(axis=1, keepdims=True)
        loss = -np.mean(np.sum(self.targets * np.log(chances), axis=1))
        return loss, self.images.T @ (chances - self.targets) / len(self.images)


ray.init()  # It finds the job's cluster in RAY_ADDRESS. All nodes have joined by now.
digits = load_digits()
images, labels = digits.data / 16, digits.target
count = sum("CPU" in node["Resources"] for node in ray.nodes())
shards = [Shard.remote(images[:1440][at::count], labels[:1440][at::count]) for at in range(count)]
print("shards on", *sorted(ray.get([shard.replica.remote() for shard in shards])))

weights = np.zeros((64, 10))
for step in range(1, 201):
    losses, gradients = zip(*ray.get([shard.loss_and_gradient.remote(weights) for shard in shards]), strict=True)
    weights = weights - 2 * np.mean(gradients, axis=0)
    if step % 20 == 0:
        print(f"step={step} loss={np.mean(losses):.4f}")

np.save(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.npy"), weights)
print(f"accuracy={((images[1440:] @ weights).argmax(1) == labels[1440:]).mean():.3f}")
