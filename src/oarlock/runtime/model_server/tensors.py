"""Convert between numpy arrays and the protocol's tensors, whose data is JSON or raw little-endian bytes."""

import math
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .errors import ModelError, RequestError, show

Array = NDArray[Any]
Tensors = dict[str, Array]

DTYPES: dict[str, "np.dtype[Any]"] = {
    "BOOL": np.dtype("?"),
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    "BYTES": np.dtype(object),
}
DATATYPES = {dtype: name for name, dtype in DTYPES.items()}

_JSON_TYPES: dict[str, tuple[set[type], str]] = {
    "b": ({bool}, "true or false"),
    "u": ({int}, "whole numbers"),
    "i": ({int}, "whole numbers"),
    "f": ({int, float, type(None)}, "numbers, or null for a missing value"),
    "O": ({str}, "strings"),
}


def from_json(name: str, datatype: str, shape: list[int], data: object) -> Array:
    """Return the array for a list that is flat, or nested as its shape says. No value is truncated or wrapped."""
    values, dtype = _flatten(name, shape, data), DTYPES[datatype]
    allowed, words = _JSON_TYPES[dtype.kind]
    if not allowed.issuperset(map(type, values)):
        wrong = next(value for value in values if type(value) not in allowed)
        raise RequestError(f"Input {show(name)} holds {show(wrong)}, but {datatype} takes {words}.")
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        if (wrong := min(values)) < limits.min or (wrong := max(values)) > limits.max:
            raise RequestError(f"Input {show(name)} holds {show(wrong)}, which is outside the range of {datatype}.")
    try:
        with np.errstate(over="raise"):
            return np.array([each.encode() for each in values] if dtype.kind == "O" else values, dtype).reshape(shape)
    except ArithmeticError:
        raise RequestError(f"Input {show(name)} holds a number that is outside the range of {datatype}.") from None
    except UnicodeError:
        raise RequestError(f"Input {show(name)} holds a string that is not Unicode. Send it as binary.") from None


def _flatten(name: str, shape: list[int], data: object) -> list[Any]:
    if not isinstance(data, list):
        raise RequestError(f"Input {show(name)} has the data {show(data)}, which must be a list.")
    if data and isinstance(data[0], list):
        values = [data]
        for size in shape:
            if not all(isinstance(each, list) and len(each) == size for each in values):
                raise RequestError(f"Input {show(name)} has nested data that does not fit its shape {shape}.")
            values = list(chain.from_iterable(values))
        return values
    if len(data) != (count := math.prod(shape)):
        raise RequestError(f"Input {show(name)} has the shape {shape}, which needs {count} values, not {len(data)}.")
    return data


def from_binary(name: str, datatype: str, shape: list[int], raw: memoryview) -> Array:
    """Return a writable array that shares no memory with the request."""
    count, dtype = math.prod(shape), DTYPES[datatype]
    if datatype == "BYTES":
        return np.array(_split_strings(name, count, raw), dtype).reshape(shape)
    if len(raw) != (size := count * dtype.itemsize):
        needs = f"which needs {size} bytes of {datatype}, not {len(raw)}"
        raise RequestError(f"Input {show(name)} has the shape {shape}, {needs}.")
    return np.frombuffer(raw, np.uint8 if datatype == "BOOL" else dtype).astype(dtype).reshape(shape)


def _split_strings(name: str, count: int, raw: memoryview) -> list[bytes]:
    strings: list[bytes] = []
    end = 0
    while end < len(raw) and len(strings) < count:
        start = end + 4
        end = start + int.from_bytes(raw[end:start], "little")
        strings.append(bytes(raw[start:end]))
    if end != len(raw) or len(strings) != count:
        needs = f"{count} strings, each after its length in 4 bytes"
        raise RequestError(f"Input {show(name)} has binary data that does not fit its shape, which needs {needs}.")
    return strings


def as_tensor(name: str, value: Any) -> Array:
    """Copy what a model returned into an array of one of the protocol's types. The model may then reuse its own."""
    if hasattr(value, "detach"):  # This is a tensor of PyTorch, which may be on a GPU, or of a type that numpy lacks.
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    try:
        array: Array = np.array(value)
        if array.dtype.kind in "SU":  # Strings of a fixed width would lose their trailing zero bytes.
            array = np.array(value, object)
        if array.dtype.kind in "OT":
            items = array.ravel().tolist()
            if all(isinstance(each, str | bytes) for each in items):
                strings = [each.encode() if isinstance(each, str) else bytes(each) for each in items]
                return np.array(strings, object).reshape(array.shape)
            array = np.array(array.tolist())
        if array.dtype.kind != "O" and (dtype := array.dtype.newbyteorder("<")) in DATATYPES:
            return array.astype(dtype, copy=False)
    except ValueError:
        pass
    must = "It must be a rectangular array of numbers, booleans or strings."
    raise ModelError(f"The model's output {show(name)} is a {type(value).__name__} that is not a tensor. {must}")


def to_json(name: str, array: Array) -> list[Any]:
    """Return the flat values. JSON has no NaN or infinity, so those are null."""
    values: list[Any] = array.ravel().tolist()
    if array.dtype.kind == "f" and not math.isfinite(sum(values)):
        return [value if math.isfinite(value) else None for value in values]
    try:
        return [value.decode() for value in values] if array.dtype.kind == "O" else values
    except UnicodeError:
        raise RequestError(f"Output {show(name)} is not UTF-8 text. Ask for it with binary_data.") from None


def to_binary(array: Array) -> bytes:
    if array.dtype.kind == "O":
        return b"".join(len(value).to_bytes(4, "little") + value for value in array.flat)
    return array.tobytes()


def to_text(name: str, array: Array) -> Array:
    """Decode an input of the type BYTES for a model that takes text."""
    try:
        return np.array([value.decode() for value in array.flat], object).reshape(array.shape)
    except UnicodeError:
        raise RequestError(f"Input {show(name)} is not UTF-8 text, which this model needs.") from None
