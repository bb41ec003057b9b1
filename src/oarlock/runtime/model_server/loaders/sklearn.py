"""Load an estimator of scikit-learn's kind that joblib, pickle or skops wrote. Loading runs the file's code."""

import importlib
import warnings
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import ModelError, RequestError, show
from ..model import NUMBERS, Batching, Model, TensorSpec, output_like, table_input
from ..tensors import DTYPES, Array, Tensors, as_tensor, to_text

_ANY_TYPE = frozenset(DTYPES)


def load(file: Path) -> Model:
    estimator = _read(file)
    warnings.filterwarnings("ignore", "X does not have valid feature names")  # It would come with every request.
    kind, library = type(estimator).__name__, type(estimator).__module__.partition(".")[0]
    if kind == "Booster" and library in ("xgboost", "lightgbm"):
        model: Model = importlib.import_module(f".{library}", __package__).from_booster(estimator)
        return model
    methods = [name for name in ("predict", "predict_proba") if hasattr(estimator, name)]
    if not methods and not hasattr(estimator, "transform"):
        raise ModelError(f"{file} holds a {kind}, which has no predict or transform. Serve it with --handler.")
    if library == "sklearn":
        importlib.import_module("sklearn.utils.validation").check_is_fitted(estimator)
    methods = methods or ["transform"]
    names = [str(name) for name in getattr(estimator, "feature_names_in_", ())] if find_spec("pandas") else []

    def predict(inputs: Tensors) -> dict[str, Any]:
        rows = _rows(inputs, names)
        return {name: array for method in methods for name, array in _named(method, getattr(estimator, method)(rows))}

    if (columns := getattr(estimator, "n_features_in_", None)) is None:  # A pipeline that starts with text has none.
        whole = TensorSpec("input", "BYTES", None, NUMBERS)
        outputs = _describe_outputs(predict, np.array([b"a", b"b"], object))
    else:
        whole = table_input("FP64", int(columns))._replace(also_takes=_ANY_TYPE if _has_steps(estimator) else NUMBERS)
        outputs = _describe_outputs(predict, np.zeros((2, columns)))
    by_column = [TensorSpec(name, "FP64", (-1,), _ANY_TYPE) for name in names if "input" not in names]
    return Model("sklearn", predict, Batching.SAFE, [whole], outputs, by_column)


def _read(file: Path) -> Any:
    if file.suffix.lower() == ".skops":
        skops = importlib.import_module("skops.io")
        return skops.load(file, trusted=skops.get_untrusted_types(file=file))
    return importlib.import_module("joblib").load(file)  # It reads plain pickles too.


def _has_steps(estimator: Any) -> bool:
    """A pipeline may encode strings, where a bare estimator takes only numbers."""
    return hasattr(getattr(estimator, "best_estimator_", estimator), "steps")


def _rows(inputs: Tensors, names: list[str]) -> Any:
    """Return what the estimator was fitted on: a data frame if it knows its columns' names, and else an array."""
    arrays = {name: to_text(name, array) if array.dtype.kind == "O" else array for name, array in inputs.items()}
    if not names:
        return arrays["input"]
    pandas = importlib.import_module("pandas")
    if "input" in arrays:
        return pandas.DataFrame(arrays["input"], columns=names)
    for name in names:
        if len(arrays[name]) != len(arrays[names[0]]):
            other = f"{show(names[0])} has {len(arrays[names[0]])}"
            raise RequestError(f"Input {show(name)} has {len(arrays[name])} rows, but {other}. They must be equal.")
    return pandas.DataFrame({name: arrays[name] for name in names})


def _named(method: str, result: Any) -> list[tuple[str, Any]]:
    if method == "predict_proba" and isinstance(result, list):  # A classifier of several targets gives one for each.
        return [(f"{method}_{index}", each) for index, each in enumerate(result)]
    return [(method, result.toarray() if hasattr(result, "toarray") else result)]


def _describe_outputs(predict: Any, example: Array) -> list[TensorSpec]:
    try:
        return [output_like(name, as_tensor(name, value)) for name, value in predict({"input": example}).items()]
    except Exception:  # An estimator may refuse made-up rows, as an encoder of categories does.
        return []
