"""A loaded model, as the server sees it whatever its format."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from .errors import RequestError, show, show_names
from .tensors import DATATYPES, DTYPES, Array, Tensors

NUMBERS = frozenset(DTYPES) - {"BYTES"}


class Batching(Enum):
    """This says whether the rows of several requests may be joined into one call of the model."""

    SAFE = auto()
    ON_REQUEST = auto()
    """The model takes any number of rows, but only its author knows whether they affect each other."""
    NEVER = auto()


class TensorSpec(NamedTuple):
    """A model's input or output. A size of -1 stands for any size, and a shape of None for any shape."""

    name: str
    datatype: str
    shape: tuple[int, ...] | None
    also_takes: frozenset[str] = frozenset()

    def describe(self) -> dict[str, object]:
        return {"name": self.name, "datatype": self.datatype, "shape": [-1] if self.shape is None else self.shape}

    def check(self, array: Array) -> None:
        datatype = DATATYPES[array.dtype]
        if datatype != self.datatype and datatype not in self.also_takes:
            raise RequestError(f"Input {show(self.name)} is {datatype}, but the model takes {self.datatype}.")
        if self.shape is None:
            return
        sizes = zip(self.shape, array.shape, strict=False)
        if len(self.shape) != array.ndim or any(wanted not in (-1, given) for wanted, given in sizes):
            takes = f"the model takes {list(self.shape)}" + (", where -1 is any size" if -1 in self.shape else "")
            raise RequestError(f"Input {show(self.name)} has the shape {list(array.shape)}, but {takes}.")


@dataclass(frozen=True)
class Model:
    platform: str
    predict: Callable[[Tensors], Mapping[str, Any]]
    batching: Batching
    inputs: Sequence[TensorSpec] = ()
    """If this is empty, the model does not say what it takes, and is given whatever is sent."""
    outputs: Sequence[TensorSpec] = ()
    other_inputs: Sequence[TensorSpec] = ()
    """A request may have these in place of `inputs`."""
    is_steady: bool = False
    """The time of a call depends only on its number of rows, and any thread may make it. Trees are like this."""

    def check(self, inputs: Tensors) -> None:
        """Raise a RequestError that names the first input that the model cannot take."""
        if not self.inputs:
            return
        is_other = any(spec.name in inputs for spec in self.other_inputs)
        specs = {spec.name: spec for spec in (self.other_inputs if is_other else self.inputs)}
        for name in inputs:
            if name not in specs:
                raise RequestError(f"The model has no input {show(name)}. It takes {show_names(specs)}.")
        for name, spec in specs.items():
            if name not in inputs:
                raise RequestError(f"Input {show(name)} is missing. The model takes {show_names(specs)}.")
            spec.check(inputs[name])


def table_input(datatype: str, columns: int) -> TensorSpec:
    """Describe the one input of a model that takes rows of numbers, of whatever type."""
    return TensorSpec("input", datatype, (-1, columns), NUMBERS)


def output_like(name: str, example: Array) -> TensorSpec:
    """Describe an output from what the model gave for some rows."""
    return TensorSpec(name, DATATYPES[example.dtype], (-1, *example.shape[1:]))


def batching_by_shape(specs: Sequence[TensorSpec]) -> Batching:
    """A graph can take joined requests only if all its inputs and outputs have a first dimension of any size."""
    return (
        Batching.ON_REQUEST if all(spec.shape is None or spec.shape[:1] == (-1,) for spec in specs) else Batching.NEVER
    )
