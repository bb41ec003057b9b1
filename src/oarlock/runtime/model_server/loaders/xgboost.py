"""Load what XGBoost's `save_model` wrote."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import xgboost

from ..model import Batching, Model, output_like, table_input
from ..tensors import Tensors

_ROWS_WORTH_THREADS = 256


def load(file: Path) -> Model:
    # Given a path, XGBoost would choose its parser by the suffix. Given bytes, it looks at them.
    if not (content := bytearray(file.read_bytes().lstrip())):
        raise ValueError("the file is empty")
    return from_booster(xgboost.Booster(model_file=content))


def from_booster(booster: Any) -> Model:
    is_linear = json.loads(booster.save_config())["learner"]["gradient_booster"]["name"] == "gblinear"
    # After early stopping, an estimator such as XGBClassifier predicts with its best round, and a Booster with all.
    best = booster.attr("best_iteration") if booster.attr("scikit_learn") else None
    rounds = (0, 0 if best is None else int(best) + 1)
    threads = None

    def predict(inputs: Tensors) -> Tensors:
        nonlocal threads
        rows = inputs["input"].astype(np.float32, copy=False)
        if threads != (wanted := 1 if len(rows) < _ROWS_WORTH_THREADS else 0):
            booster.set_param("nthread", threads := wanted)
        if is_linear:
            return {"output": booster.predict(xgboost.DMatrix(rows), validate_features=False)}
        return {"output": booster.inplace_predict(rows, iteration_range=rounds, validate_features=False)}

    columns = booster.num_features()
    example = predict({"input": np.zeros((2, columns))})["output"]
    takes, gives = table_input("FP32", columns), output_like("output", example)
    return Model("xgboost", predict, Batching.SAFE, [takes], [gives], is_steady=True)
