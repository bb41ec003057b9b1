"""Metrics in the files, and in the progress bars, that the real libraries write."""

import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from oarlock import InvalidInputError, State
from tests.support import need_module

pytestmark = pytest.mark.slow

TORCH = """
import os, sys, torch
from torch.utils.tensorboard import SummaryWriter

attempt = int(os.environ["OARLOCK_ATTEMPT"])
with SummaryWriter(os.environ["OARLOCK_LOGDIR"]) as writer:
    for step in (attempt, attempt + 1):
        writer.add_scalar("Loss/train", attempt / 10, step)
        writer.add_scalar("exact", 1 / 3, step, new_style=True, double_precision=True)
        writer.add_scalars("acc", {"train": 0.5, "val": 0.25}, step)
        writer.add_histogram("weights", torch.ones(3), step)
        writer.add_text("note", "1", step)
sys.exit(attempt == 1)
"""
KERAS = """
import os, keras, numpy as np

model, x = keras.Sequential([keras.layers.Dense(1)]), np.ones((64, 2))
model.compile("sgd", "mse")
board = keras.callbacks.TensorBoard(os.environ["OARLOCK_LOGDIR"])
history = model.fit(x, x[:, 0], epochs=3, batch_size=8, validation_split=0.5, callbacks=[board]).history
print("history", *history["val_loss"])
"""
LIGHTNING = """
import lightning, torch
from lightning.pytorch import callbacks, loggers

class Model(lightning.LightningModule):
    def configure_optimizers(self):
        return torch.optim.SGD([torch.zeros(1, requires_grad=True)])
    def training_step(self, batch, index):
        self.log("loss", 10 - self.global_step - 0.0001, prog_bar=True)
    def validation_step(self, batch, index):
        self.log("val_loss", self.current_epoch + 0.0001, prog_bar=True)

data = torch.utils.data.DataLoader(torch.ones(2))
lightning.Trainer(
    max_epochs=4, check_val_every_n_epoch=2, log_every_n_steps=2, enable_checkpointing=False,
    callbacks=[callbacks.TQDMProgressBar()], logger=loggers.{}("."),
).fit(Model(), data, data)
"""


@pytest.fixture(autouse=True)
def extra():
    need_module("tensorboard")


def values(site, **options):
    return {name: metric.values for name, metric in site.client.metrics("job", **options).items()}


def test_pytorchs_events_over_two_attempts(site):
    need_module("torch")
    assert site.run([sys.executable, "-c", TORCH], run={"retry": 1}).state is State.SUCCEEDED
    assert values(site) == {
        "Loss/train": [0.1, 0.2, 0.2],
        "exact": [1 / 3] * 3,
        "acc_train/acc": [0.5] * 3,
        "acc_val/acc": [0.25] * 3,
    }


def test_keras_events_and_bars(local):
    need_module("tensorflow")
    assert local.run([sys.executable, "-c", KERAS]).state is State.SUCCEEDED
    expected, found = [float(word) for word in local.until_line("history").split()[1:]], values(local)
    assert found["validation/epoch_loss"] == pytest.approx(expected) != found["train/epoch_loss"]
    assert found["val_loss"] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("logger", ["CSVLogger", "TensorBoardLogger"])
def test_lightnings_files_and_bars(local, logger):
    need_module("lightning")
    Path("code").mkdir()
    Path("code/fit.py").write_text(LIGHTNING.format(logger))
    assert local.run([sys.executable, "fit.py"], code="code").state is State.SUCCEEDED
    assert values(local, source="log") == {"loss": [9, 7, 5, 3], "val_loss": [1, 3]}
    exact = {"loss": [8.9999, 6.9999, 4.9999, 2.9999], "val_loss": [1.0001, 3.0001]}
    assert values(local, source="files") == {name: pytest.approx(each) for name, each in exact.items()}


@pytest.fixture
def events():
    from tensorboard.summary import Writer

    writer = Writer("events")
    for step in range(3):
        writer.add_scalar("loss", step + 0.1, step)
    writer.close()
    return next(Path("events").iterdir()).read_bytes()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(0, 300), st.binary(max_size=3))
def test_events_can_be_divided_anywhere_and_damage_gives_our_error(events, at, damage):
    from oarlock.client.event_log import EventLog

    log = EventLog()
    assert [*log.feed(events[:at]), *log.feed(events[at:])] == [("loss", "step", step, step + 0.1) for step in range(3)]
    try:
        assert len(list(EventLog().feed(events[:at] + damage + events[at + len(damage) :]))) <= 3
    except InvalidInputError as error:
        assert "is damaged from byte" in str(error)
