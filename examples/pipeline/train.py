"""Boost trees with the given settings. XGBoost prints the loss on the validation rows after each round."""

import argparse
import os
from pathlib import Path

import numpy
import xgboost

parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("--depth", type=int, required=True)
parser.add_argument("--eta", type=float, required=True)
arguments = parser.parse_args()

files = (numpy.load(arguments.data / f"{name}.npz") for name in ("train", "valid"))
train, valid = (xgboost.DMatrix(file["x"], file["y"]) for file in files)
settings = {"objective": "binary:logistic", "max_depth": arguments.depth, "eta": arguments.eta, "nthread": 1}
model = xgboost.train(settings, train, 40, evals=[(valid, "valid")])
model.save_model(Path(os.environ["OARLOCK_OUTPUT_DIR"], "model.json"))
