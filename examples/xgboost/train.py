"""Boost trees on the breast cancer data, with each rank holding a share of the rows."""

import argparse
import hashlib
import os
import socket
import warnings
from pathlib import Path

import xgboost
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split
from xgboost.tracker import RabitTracker

parser = argparse.ArgumentParser()
parser.add_argument("--rounds", type=int, default=20)
rounds = parser.parse_args().rounds
rank, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
host, port = socket.gethostbyname(os.environ["MASTER_ADDR"]), int(os.environ["MASTER_PORT"])

warnings.filterwarnings("ignore", "(?s).*connect.* to")  # Workers may start before the tracker, and try again.
if rank == 0:
    tracker = RabitTracker(host_ip=host, port=port, n_workers=size, sortby="task")
    tracker.start()

x, x_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
with xgboost.collective.CommunicatorContext(
    dmlc_tracker_uri=host,
    dmlc_tracker_port=port,
    dmlc_task_id=os.environ["DMLC_TASK_ID"],
    dmlc_retry=int(os.environ["DMLC_RETRY"]),
):
    share = xgboost.DMatrix(x[rank::size], y[rank::size])
    history = {}
    settings = {"objective": "binary:logistic", "max_depth": 3}
    model = xgboost.train(settings, share, rounds, evals=[(share, "train")], evals_result=history, verbose_eval=False)
    rank, size = xgboost.collective.get_rank(), xgboost.collective.get_world_size()

if rank == 0:
    tracker.wait_for()
    for number, loss in enumerate(history["train"]["logloss"], 1):
        print(f"round={number} loss={loss:.4f}")
    model.save_model(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.json"))
accuracy = ((model.inplace_predict(x_test) > 0.5) == y_test).mean()
print(f"rank={rank} ranks={size} accuracy={accuracy:.3f} model={hashlib.sha256(model.save_raw()).hexdigest()[:12]}")
