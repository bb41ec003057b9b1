"""An elastic Horovod program that says how many ranks it has, and ends once it is alone."""

import time

import horovod.torch as hvd
import torch


@hvd.elastic.run
def count_ranks(state):
    while True:
        size = int(hvd.allreduce(torch.ones(1), name="ranks", op=hvd.Sum))
        if size != state.size and hvd.rank() == 0:
            print(f"size={size} after={state.size}")
        state.size = size
        if size == 1:
            return
        state.commit()
        time.sleep(0.3)


hvd.init()
count_ranks(hvd.elastic.TorchState(size=0))
