"""Classify digits with PaddlePaddle's collective mode. Start it with `python -m paddle.distributed.launch`."""

import hashlib
import os

import paddle
import paddle.distributed as dist
from sklearn.datasets import load_digits

dist.init_parallel_env()
rank, size = dist.get_rank(), dist.get_world_size()

digits = load_digits()
images, labels = (digits.data / 16).astype("float32"), digits.target

paddle.seed(0)
network = paddle.nn.Sequential(paddle.nn.Linear(64, 64), paddle.nn.ReLU(), paddle.nn.Linear(64, 10))
model = paddle.DataParallel(network)
optimizer = paddle.optimizer.Adam(0.01, parameters=model.parameters())

for epoch in range(1, 11):
    for start in range(0, 1440, 96):
        mine = slice(start + rank, start + 96, size)
        loss = paddle.nn.functional.cross_entropy(model(paddle.to_tensor(images[mine])), paddle.to_tensor(labels[mine]))
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
    if rank == 0:
        print(f"epoch={epoch} loss={float(loss):.4f}")

if rank == 0:
    paddle.save(network.state_dict(), f"{os.environ['OARLOCK_OUTPUT_DIR']}/model.pdparams")
accuracy = (network(paddle.to_tensor(images[1440:])).numpy().argmax(1) == labels[1440:]).mean()
weights = b"".join(parameter.numpy().tobytes() for parameter in network.parameters())
print(f"rank={rank} ranks={size} accuracy={accuracy:.3f} model={hashlib.sha256(weights).hexdigest()[:12]}")
dist.barrier()
