"""Serve the user's own functions `load(path)` and `predict(model, inputs)`."""

import importlib.util
import inspect
import sys
from collections.abc import Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from ..errors import ModelError, RequestError, show, show_names
from ..model import Batching, Model
from ..tensors import Array, Tensors


class _MissingInputError(KeyError):
    """This tells an input that the request lacks from any other KeyError of the handler's."""


class _Inputs(dict[str, Array]):
    def __missing__(self, name: str) -> Array:
        raise _MissingInputError(name)


def load_handler(file: Path, path: Path | None) -> Model:
    if not file.is_file():
        raise ModelError(f"There is no handler at {file}. Give --handler a Python file with load and predict.")
    if path is not None and not path.exists():
        raise ModelError(f"There is no model at {path}. Give the path of a model's file or folder.")
    module = _import(file.absolute())
    _check_function(module, file, "load", "path")
    _check_function(module, file, "predict", "model", "inputs")
    if not isinstance(batches := getattr(module, "BATCHING", False), bool):
        raise ModelError(f"The handler {file} sets BATCHING to {show(batches)}, which must be True or False.")
    loaded = module.load(None if path is None else str(path))

    def predict(inputs: Tensors) -> dict[str, Any]:
        try:
            result = module.predict(loaded, _Inputs(inputs))
        except _MissingInputError as error:
            raise RequestError(
                f"Input {show(error.args[0])} is missing. The request has {show_names(inputs)}."
            ) from None
        if isinstance(result, Mapping):
            return {str(name): value for name, value in result.items()}
        return {"output": result}

    return Model("python", predict, Batching.SAFE if batches else Batching.NEVER)


def _import(file: Path) -> ModuleType:
    """Import the file under its own name where that is free, so that pickles can find its classes."""
    is_taken = file.stem in sys.modules or file.stem in sys.stdlib_module_names or "." in file.stem
    name = "oarlock_handler" if is_taken else file.stem
    sys.path[:0] = [str(file.parent), str(Path.cwd())]
    loader = SourceFileLoader(name, str(file))
    spec = importlib.util.spec_from_file_location(name, file, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _check_function(module: ModuleType, file: Path, name: str, *parameters: str) -> None:
    function: Any = getattr(module, name, None)
    must = f"The handler {file} must define the function {name}({', '.join(parameters)})"
    if inspect.iscoroutinefunction(function):
        raise ModelError(f"{must} without async.")
    try:
        inspect.signature(function).bind(*parameters)
    except TypeError:
        raise ModelError(f"{must}.") from None
    except ValueError:  # A built-in function may have no signature.
        return
