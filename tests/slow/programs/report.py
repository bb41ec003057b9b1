"""Each program ends with this report, which shows whether its ranks trained one model together."""

import os

import torch
import torch.distributed as dist


def report(model):
    rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
    total = torch.tensor(rank + 1)
    if ranks > 1:
        dist.all_reduce(total)
        dist.barrier()
    weights = sum(each.detach().double().abs().sum().item() for each in model.parameters())
    # One write keeps the line whole where several processes share a log.
    os.write(1, f"\nrank={rank} ranks={ranks} total={total.item()} model={weights:.9f}\n".encode())
