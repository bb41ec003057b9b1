"""Train in a loop of our own, with Accelerate."""

import torch
from accelerate import Accelerator
from report import report

accelerator = Accelerator(cpu=True)
model = torch.nn.Linear(4, 1)
batches = torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=4)
model, optimizer, batches = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1), batches)
for batch in batches:
    optimizer.zero_grad()
    accelerator.backward((model(batch) - 1).square().mean())
    optimizer.step()
report(model)
accelerator.end_training()
