"""Classify digits by softmax regression, averaging the weights that executors train on their shares of the rows."""

import argparse
import os
from pathlib import Path

import numpy as np
from pyspark import SparkContext
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

parser = argparse.ArgumentParser()
parser.add_argument("--rounds", type=int, default=8)
rounds = parser.parse_args().rounds


def improve(share, weights):
    """Take 25 gradient steps on one share of the rows. Return the new weights, the loss and the replica's name."""
    x, labels = share
    for _ in range(25):
        scores = np.exp(x @ weights)
        chances = scores / scores.sum(axis=1, keepdims=True)
        weights = weights - x.T @ (chances - labels) / len(x)
    return weights, -np.log((chances * labels).sum(axis=1)).mean(), os.environ["OARLOCK_REPLICA"]


x, y = load_digits(return_X_y=True)
x, x_test, y, y_test = train_test_split(x / 16, y, random_state=0)
spark = SparkContext()
spark.setLogLevel("WARN")
count = spark.defaultParallelism
shares = spark.parallelize([(x[at::count], np.eye(10)[y[at::count]]) for at in range(count)], count).cache()

weights, executors = np.zeros((64, 10)), set()
for number in range(1, rounds + 1):
    results = shares.map(lambda share, start=weights: improve(share, start)).collect()
    weights = np.mean([each[0] for each in results], axis=0)
    executors |= {each[2] for each in results}
    print(f"round={number} loss={np.mean([each[1] for each in results]):.4f}")
spark.stop()

np.save(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.npy"), weights)
accuracy = ((x_test @ weights).argmax(axis=1) == y_test).mean()
print(f"accuracy={accuracy:.3f} executors={','.join(sorted(executors))}")
