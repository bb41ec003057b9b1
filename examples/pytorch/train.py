"""Classify digits with DistributedDataParallel. It runs with plain python, under torchrun, or as an elastic job.

Rank 0 saves a checkpoint after each epoch, and every start resumes from it. That is all it takes to survive
--retry, suspension and the loss of an elastic worker.
"""

import argparse
import hashlib
import os
from pathlib import Path

import torch
import torch.distributed as dist
from sklearn.datasets import load_digits
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10)
epochs = parser.parse_args().epochs
checkpoint = Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.pt")

dist.init_process_group("gloo")  # Reads RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT.
rank, size = dist.get_rank(), dist.get_world_size()

digits = load_digits()
images, labels = torch.tensor(digits.data / 16, dtype=torch.float32), torch.tensor(digits.target)
train, test = torch.arange(1440), torch.arange(1440, len(labels))

torch.manual_seed(0)
network = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 10))
optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
done = 0
if checkpoint.exists():
    saved = torch.load(checkpoint)
    network.load_state_dict(saved["network"])
    optimizer.load_state_dict(saved["optimizer"])
    done = saved["epoch"]
    print(f"rank={rank} resumed_after_epoch={done}")
if rank == 0:
    print(f"starting at epoch {done + 1} with {size} ranks")
model = nn.parallel.DistributedDataParallel(network)


def held_out_accuracy():
    return (network(images[test]).argmax(1) == labels[test]).float().mean().item()


for epoch in range(done + 1, epochs + 1):
    for batch in train.split(96):
        mine = batch[rank::size]
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[mine]), labels[mine])
        loss.backward()
        optimizer.step()
    if rank == 0:
        draft = checkpoint.with_suffix(".draft")  # Write, then rename, so that a kill leaves no partial checkpoint.
        torch.save({"network": network.state_dict(), "optimizer": optimizer.state_dict(), "epoch": epoch}, draft)
        draft.replace(checkpoint)
        print(f"epoch={epoch} loss={loss.item():.4f} accuracy={held_out_accuracy():.3f}")

accuracy = held_out_accuracy()
weights = nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
print(f"rank={rank} ranks={size} accuracy={accuracy:.3f} model={hashlib.sha256(weights.tobytes()).hexdigest()[:12]}")
dist.barrier()
dist.destroy_process_group()
