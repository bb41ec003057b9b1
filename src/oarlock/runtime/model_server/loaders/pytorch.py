"""Load a PyTorch model: a program of `torch.export`, TorchScript, or a whole pickled module."""

import inspect
import zipfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from torch.utils import _pytree as pytree

from ..errors import ModelError, RequestError, first_line, show_names
from ..model import NUMBERS, Batching, Model, TensorSpec, batching_by_shape
from ..tensors import DATATYPES, Tensors, as_tensor

_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
_REFUSALS = (AssertionError, IndexError, RuntimeError, torch.jit.Error)
"""PyTorch raises these for a size, a type or an index that does not fit."""


def load(file: Path) -> Model:
    records = set()
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            records = {name.rpartition("/")[2] for name in archive.namelist()}
    if records & {"archive_format", "serialized_exported_program.json"}:
        with file.open("rb") as stream:  # Given a path, PyTorch insists on the suffix .pt2.
            return _from_program(torch.export.load(stream))
    if "constants.pkl" in records:
        module = torch.jit.load(str(file), map_location=_DEVICE)
        arguments = module.forward.schema.arguments[1:]
        return _from_module(module, [each.name for each in arguments if not each.has_default_value()])
    module = torch.load(file, map_location=_DEVICE, weights_only=False)
    if not isinstance(module, torch.nn.Module):
        what = "only weights (a state_dict or a checkpoint)" if isinstance(module, Mapping) else "no module"
        way_out = "Save it with torch.export.save, or build it in a --handler."
        raise ModelError(f"{file} holds {what}, without the code of the model. {way_out}")
    parameters = inspect.signature(module.forward).parameters.values()
    needed = [each for each in parameters if each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD]
    return _from_module(module, [each.name for each in needed] or ["input"])


def _from_program(program: Any) -> Model:
    if _DEVICE != "cpu":
        program = torch.export.passes.move_to_device_pass(program, _DEVICE)
    examples = {node.name: node.meta.get("val") for node in program.graph.nodes}
    signature, module = program.graph_signature, program.module()
    # The export may have fixed some arguments, such as a flag. The signature then has their values for names.
    arguments = [each.arg for each in signature.input_specs if each.kind.name == "USER_INPUT"]
    fixed = {each.name: each.value for each in arguments if hasattr(each, "value")}
    types = {each.name: examples[each.name].dtype for each in arguments if each.name not in fixed}
    takes = [_spec(name, examples[name]) for name in types]
    results = pytree.tree_unflatten([examples.get(name) for name in signature.user_outputs], program.call_spec.out_spec)
    gives = [_spec(name, example) for name, example in _named(results).items()]

    def call(tensors: dict[str, Any]) -> Any:
        values = fixed | {name: tensor.to(types[name]) for name, tensor in tensors.items()}
        args, kwargs = pytree.tree_unflatten([values[each.name] for each in arguments], program.call_spec.in_spec)
        return module(*args, **kwargs)

    return Model("pytorch", _predictor(call), batching_by_shape([*takes, *gives]), takes, gives)


def _from_module(module: Any, names: list[str]) -> Model:
    """Such a module tells only the names of its inputs. Floating-point ones are given the type of its weights."""
    module.eval()
    dtype = next((each.dtype for each in module.parameters() if each.is_floating_point()), None)

    def call(tensors: dict[str, Any]) -> Any:
        ordered = (tensors[name] for name in names)
        return module(*(each.to(dtype) if dtype and each.is_floating_point() else each for each in ordered))

    takes = [TensorSpec(name, "FP32", None, NUMBERS) for name in names]
    return Model("pytorch", _predictor(call), Batching.ON_REQUEST, takes)


def _predictor(call: Callable[[dict[str, Any]], Any]) -> Callable[[Tensors], dict[str, Any]]:
    def predict(inputs: Tensors) -> dict[str, Any]:
        try:
            with torch.inference_mode():
                return _named(call({name: torch.from_numpy(array).to(_DEVICE) for name, array in inputs.items()}))
        except _REFUSALS as error:
            reason = str(error).strip().rpartition("\n")[2] if "TorchScript" in str(error) else first_line(error)
            if "CUDA" in reason or "memory" in reason:  # That is the server's trouble, and not the request's.
                raise
            raise RequestError(f"The model refused {show_names(inputs)}: {reason}") from None

    return predict


def _named(result: Any, name: str = "output") -> dict[str, Any]:
    """Name each tensor of a result by its key, or else `output` with its position."""
    if hasattr(result, "_asdict"):
        result = result._asdict()
    if isinstance(result, Mapping):
        parts = [(str(key) if name == "output" else f"{name}_{key}", value) for key, value in result.items()]
    elif isinstance(result, list | tuple):
        parts = [(f"{name}_{index}", value) for index, value in enumerate(result)]
    else:
        return {name: result} if isinstance(result, torch.Tensor) else {}
    return {key: tensor for part, value in parts for key, tensor in _named(value, part).items()}


def _spec(name: str, example: Any) -> TensorSpec:
    datatype = DATATYPES[as_tensor(name, torch.empty(0, dtype=example.dtype)).dtype]
    return TensorSpec(name, datatype, tuple(size if isinstance(size, int) else -1 for size in example.shape))
