"""Train with Lightning. The arguments are its num_nodes and devices."""

import sys

import lightning
import torch
from report import report


class Line(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)

    def training_step(self, batch):
        return (self.layer(batch) - 1).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)

    def on_train_end(self):
        report(self)


def fit(nodes, devices):
    trainer = lightning.Trainer(accelerator="cpu", num_nodes=nodes, devices=devices, max_epochs=1, barebones=True)
    trainer.fit(Line(), torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=4))


if __name__ == "__main__":
    fit(*map(int, sys.argv[1:]))
