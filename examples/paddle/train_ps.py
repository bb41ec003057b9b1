"""Classify digits with PaddlePaddle's parameter servers. It needs paddlepaddle 2.6: version 3 lacks them."""

import os
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits  # Import this first: paddle 2.6's own zlib crashes libraries loaded later.

# isort: split
import paddle
from paddle.distributed import fleet

paddle.enable_static()
fleet.init()

x = paddle.static.data("x", [None, 64], "float32")
y = paddle.static.data("y", [None, 1], "int64")
scores = paddle.static.nn.fc(paddle.static.nn.fc(x, 64, activation="relu"), 10)
loss = paddle.nn.functional.cross_entropy(scores, y)

strategy = fleet.DistributedStrategy()
strategy.a_sync = True
fleet.distributed_optimizer(paddle.optimizer.Adam(0.01), strategy).minimize(loss)

if fleet.is_server():
    fleet.init_server()
    fleet.run_server()  # This never returns. Oarlock stops the servers when the trainers have finished.
else:
    rank, size = fleet.worker_index(), fleet.worker_num()
    digits = load_digits()
    images, labels = (digits.data / 16).astype("float32"), digits.target.reshape(-1, 1)

    # Gradients are exchanged with the servers only when training from a Dataset. In its file format, each input is
    # preceded by its length.
    share = Path(os.environ["OARLOCK_OUTPUT_DIR"], f"share-{rank}.txt")
    rows = zip(images[:1440][rank::size], labels[:1440][rank::size], strict=True)
    share.write_text("".join(f"64 {' '.join(map(str, image))} 1 {label[0]}\n" for image, label in rows))
    dataset = paddle.distributed.QueueDataset()
    dataset.init(batch_size=48, thread_num=1, use_var=[x, y], pipe_command="cat")
    dataset.set_filelist([str(share)])

    executor = paddle.static.Executor(paddle.CPUPlace())
    executor.run(paddle.static.default_startup_program())
    fleet.init_worker()
    program = paddle.static.default_main_program()
    parameters = sorted(program.all_parameters(), key=lambda each: each.name)
    for epoch in range(1, 21):
        executor.train_from_dataset(program, dataset)
        b1, w1, b2, w2 = (np.array(each.get_value()) for each in parameters)
        accuracy = ((np.maximum(images[1440:] @ w1 + b1, 0) @ w2 + b2).argmax(1) == labels[1440:, 0]).mean()
        print(f"epoch={epoch} accuracy={accuracy:.3f}")
    if rank == 0:
        np.savez(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.npz"), b1=b1, w1=w1, b2=b2, w2=w2)
    print(f"rank={rank} ranks={size} accuracy={accuracy:.3f}")
    fleet.stop_worker()
