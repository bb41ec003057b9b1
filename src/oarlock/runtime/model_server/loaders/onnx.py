"""Load an ONNX graph with ONNX Runtime."""

from pathlib import Path
from typing import Any

import onnxruntime
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

from ..errors import ModelError, RequestError, first_line, show, show_names
from ..model import Model, TensorSpec, batching_by_shape
from ..tensors import DTYPES, Tensors, to_text

_DATATYPES = {
    **{f"tensor({name.lower()})": name for name in DTYPES},
    "tensor(float16)": "FP16",
    "tensor(float)": "FP32",
    "tensor(double)": "FP64",
    "tensor(string)": "BYTES",
}
_CLASS_MAPS = ("seq(map(int64,tensor(float)))", "seq(map(string,tensor(float)))")
"""Converted classifiers give their probabilities as one mapping from class to number for each row."""
_PROVIDERS = ("CUDAExecutionProvider", "CPUExecutionProvider")


def load(file: Path) -> Model:
    providers = [name for name in _PROVIDERS if name in onnxruntime.get_available_providers()]
    session = onnxruntime.InferenceSession(str(file), providers=providers)
    takes, gives = ([_spec(each) for each in side] for side in (session.get_inputs(), session.get_outputs()))
    maps = [each.name for each in session.get_outputs() if each.type in _CLASS_MAPS]
    quiet = onnxruntime.RunOptions()
    quiet.log_severity_level = 4  # Otherwise each request that fails writes a line.

    def predict(inputs: Tensors) -> dict[str, Any]:
        feed = {name: to_text(name, array) if array.dtype.kind == "O" else array for name, array in inputs.items()}
        try:
            results = dict(zip((spec.name for spec in gives), session.run(None, feed, quiet), strict=True))
        except InvalidArgument as error:
            raise RequestError(f"The model refused {show_names(inputs)}: {first_line(error)}") from None
        return results | {name: [[row[key] for key in sorted(row)] for row in results[name]] for name in maps}

    return Model("onnx", predict, batching_by_shape([*takes, *gives]), takes, gives)


def _spec(node: Any) -> TensorSpec:
    if node.type in _CLASS_MAPS:
        return TensorSpec(node.name, "FP64", (-1, -1))
    if node.type not in _DATATYPES:
        lacks = f"The model's {show(node.name)} has the type {node.type}, which the protocol lacks."
        raise ModelError(f"{lacks} Convert it in a --handler.")
    shape = tuple(size if isinstance(size, int) else -1 for size in node.shape or ())
    return TensorSpec(node.name, _DATATYPES[node.type], shape or None)  # A scalar looks like an unknown shape here.
