"""Classify digits with MultiWorkerMirroredStrategy.

The loop is written out because Keras 3's `fit` does not work under this strategy.
"""

import hashlib
import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

strategy = tf.distribute.MultiWorkerMirroredStrategy()  # Reads TF_CONFIG.
rank, size = strategy.cluster_resolver.task_id or 0, strategy.num_replicas_in_sync

digits = load_digits()
images, labels = (digits.data / 16).astype("float32"), digits.target
x, y = tf.constant(images[:1440][rank::size]), tf.constant(labels[:1440][rank::size])

with strategy.scope():
    weights = tf.Variable(tf.zeros((64, 10)), aggregation=tf.VariableAggregation.MEAN)


def step():
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, x @ weights))
    weights.assign_sub(2 * tape.gradient(loss, weights))  # The workers' updates are averaged.
    return loss


train_step = tf.function(lambda: strategy.reduce("MEAN", strategy.run(step), axis=None))
for number in range(1, 201):
    loss = train_step()
    if rank == 0 and number % 20 == 0:
        print(f"step={number} loss={loss:.4f}")

model = weights.numpy()
if rank == 0:
    np.save(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.npy"), model)
accuracy = ((images[1440:] @ model).argmax(1) == labels[1440:]).mean()
print(f"rank={rank} ranks={size} accuracy={accuracy:.3f} model={hashlib.sha256(model.tobytes()).hexdigest()[:12]}")
