"""Load what LightGBM's `save_model` wrote."""

from pathlib import Path
from typing import Any

import lightgbm
import numpy as np

from ..model import Batching, Model, output_like, table_input
from ..tensors import Tensors

_ROWS_WORTH_THREADS = 256


def load(file: Path) -> Model:
    # Reading it as text undoes Windows line ends, which would put the file's byte offsets of its trees out of step.
    return from_booster(lightgbm.Booster(model_str=file.read_text("utf-8-sig")))


def from_booster(booster: Any) -> Model:
    def predict(inputs: Tensors) -> Tensors:
        rows = inputs["input"].astype(np.float64, copy=False)
        return {"output": booster.predict(rows, num_threads=1 if len(rows) < _ROWS_WORTH_THREADS else 0)}

    columns = booster.num_feature()
    example = predict({"input": np.zeros((2, columns))})["output"]
    takes, gives = table_input("FP64", columns), output_like("output", example)
    return Model("lightgbm", predict, Batching.SAFE, [takes], [gives], is_steady=True)
