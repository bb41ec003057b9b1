"""Classify points around ten centres with Horovod. It runs as a horovodjob, or as an etjob whose workers change.

The ranks commit their state after each epoch. When one is lost, the others go back to that, and a new one is sent it.
"""

import argparse
import hashlib
import os
import time
from pathlib import Path

import horovod.torch as hvd
import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--epochs", type=int, default=10)
parser.add_argument("--pause", type=float, default=0, help="Seconds to rest after each epoch, to leave time to scale.")
options = parser.parse_args()

hvd.init()
torch.manual_seed(0)
labels = torch.randint(10, (1800,))
points = torch.randn(10, 32)[labels] + torch.randn(1800, 32)
train, test = torch.arange(1440), torch.arange(1440, 1800)
network = nn.Linear(32, 10)
optimizer = hvd.DistributedOptimizer(torch.optim.SGD(network.parameters(), lr=0.1), network.named_parameters())


@hvd.elastic.run
def fit(state):
    while state.epoch < options.epochs:
        for batch in train.split(360):
            mine = batch[hvd.rank() :: hvd.size()]
            optimizer.zero_grad()
            loss = nn.functional.cross_entropy(network(points[mine]), labels[mine])
            loss.backward()
            optimizer.step()
        state.epoch += 1
        if hvd.rank() == 0:
            print(f"epoch={state.epoch} loss={loss.item():.4f} size={hvd.size()}")
        state.commit()
        time.sleep(options.pause)


fit(hvd.elastic.TorchState(network, optimizer, epoch=0))

if hvd.rank() == 0:
    torch.save(network.state_dict(), Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.pt"))
accuracy = (network(points[test]).argmax(1) == labels[test]).float().mean().item()
weights = nn.utils.parameters_to_vector(network.parameters()).detach().numpy()
model = hashlib.sha256(weights.tobytes()).hexdigest()[:12]
print(f"rank={hvd.rank()} ranks={hvd.size()} accuracy={accuracy:.3f} model={model}\n", end="")  # One write.
