"""Classify digits with ParameterServerStrategy: the chief schedules steps, and the other replicas run as servers."""

import os
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

cluster = tf.distribute.cluster_resolver.TFConfigClusterResolver()
if cluster.task_type in ("worker", "ps"):
    # This never returns. Oarlock stops these replicas when the chief has finished.
    tf.distribute.Server(cluster.cluster_spec(), cluster.task_type, cluster.task_id, protocol="grpc").join()

strategy = tf.distribute.ParameterServerStrategy(cluster)
coordinator = tf.distribute.coordinator.ClusterCoordinator(strategy)

digits = load_digits()
images, labels = (digits.data / 16).astype("float32"), digits.target

with strategy.scope():
    weights = tf.Variable(tf.zeros((64, 10)))
print(f"weights_on={weights.device}")


def step():
    batch = tf.random.uniform([128], maxval=1440, dtype=tf.int32)
    x, y = tf.gather(images, batch), tf.gather(labels, batch)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, x @ weights))
    weights.assign_sub(0.5 * tape.gradient(loss, weights))
    return loss


train_step = tf.function(lambda: strategy.run(step))
for epoch in range(1, 11):
    losses = [coordinator.schedule(train_step) for _ in range(50)]
    coordinator.join()
    print(f"epoch={epoch} loss={losses[-1].fetch():.4f}")

model = weights.numpy()
np.save(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.npy"), model)
print(f"accuracy={((images[1440:] @ model).argmax(1) == labels[1440:]).mean():.3f}")
