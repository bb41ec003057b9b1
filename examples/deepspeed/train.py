"""Classify digits with DeepSpeed, which shares the optimizer's state out among the ranks (ZeRO stage 1)."""

import argparse
import hashlib
import os
from pathlib import Path

import deepspeed
import torch
from sklearn.datasets import load_digits
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--local_rank", type=int, help="The deepspeed command passes this.")
epochs = parser.parse_args().epochs

# On CPUs, DeepSpeed would first spend minutes compiling a faster all-reduce.
deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
deepspeed.init_distributed()
rank, size = torch.distributed.get_rank(), torch.distributed.get_world_size()

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
config = {"train_micro_batch_size_per_gpu": 96 // size, "zero_optimization": {"stage": 1, "reduce_bucket_size": 5000}}
engine, *_ = deepspeed.initialize(model=network, optimizer=torch.optim.Adam(network.parameters(), 0.01), config=config)

digits = load_digits()
images = torch.tensor(digits.data / 16, dtype=torch.float32, device=engine.device)
labels = torch.tensor(digits.target, device=engine.device)
train, test = torch.arange(1440), torch.arange(1440, len(labels))

for epoch in range(1, epochs + 1):
    for batch in train.split(96):
        mine = batch[rank::size]
        loss = nn.functional.cross_entropy(engine(images[mine]), labels[mine])
        engine.backward(loss)
        engine.step()
    if rank == 0:
        print(f"epoch={epoch} loss={loss.item():.4f}")

if rank == 0:
    torch.save(network.state_dict(), Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.pt"))
accuracy = (network(images[test]).argmax(1) == labels[test]).float().mean().item()
weights = nn.utils.parameters_to_vector(network.parameters()).detach().cpu().numpy()
model = hashlib.sha256(weights.tobytes()).hexdigest()[:12]
print(f"rank={rank} ranks={size} accuracy={accuracy:.3f} model={model}\n", end="")  # One write, so that no lines mix.
torch.distributed.barrier()
torch.distributed.destroy_process_group()
