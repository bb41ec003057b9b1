"""Parse the body of an inference request, and write the body of its response."""

import json
from typing import Any, NamedTuple

from . import tensors
from .errors import RequestError, show, show_names
from .tensors import DATATYPES, DTYPES, Array, Tensors

_MOST_DIMENSIONS = 32
_EXAMPLE = '{"inputs": [{"name": ..., "datatype": ..., "shape": [...], "data": [...]}]}'

encode_json = json.JSONEncoder(separators=(",", ":")).encode


class Request(NamedTuple):
    id: str | None
    inputs: Tensors
    outputs: dict[str, bool]
    """This says whether each output that was asked for is wanted as binary. If it is empty, all are wanted."""
    binary: bool


def parse_request(body: bytes, json_length: bytes | None) -> Request:
    """Parse a body, which has binary data after its JSON if the header Inference-Header-Content-Length is given."""
    end = len(body) if json_length is None else _parse_length(json_length, len(body))
    try:
        document = json.loads(body[:end])
    except (ValueError, RecursionError) as error:
        raise RequestError(f"The body is not JSON ({error}). Send {_EXAMPLE}.") from None
    if not isinstance(document, dict) or not document.get("inputs"):
        raise RequestError(f"The request has no inputs. Send {_EXAMPLE}.")
    if not isinstance(request_id := document.get("id"), str | None):
        raise RequestError(f"The request has the id {show(request_id)}, which must be a string.")
    inputs, rest = {}, memoryview(body)[end:]
    for name, entry in _by_name(document, "inputs").items():
        inputs[name], rest = _parse_input(name, entry, rest)
    if rest:
        raise RequestError(f"The body has {len(rest)} bytes more than the binary_data_size of {show_names(inputs)}.")
    binary = _flag(document, "binary_data_output", default=False)
    outputs = {name: _wants_binary(name, entry, binary) for name, entry in _by_name(document, "outputs").items()}
    return Request(request_id, inputs, outputs, binary)


def write_response(request: Request, outputs: Tensors, about: dict[str, str]) -> tuple[bytes, int | None]:
    """Return the body, and the length of its JSON if binary data follows that."""
    entries, blobs = [], []
    for name, binary in (request.outputs or dict.fromkeys(outputs, request.binary)).items():
        if name not in outputs:
            raise RequestError(f"The model has no output {show(name)}. It has {show_names(outputs)}.")
        array = outputs[name]
        entry: dict[str, object] = {"name": name, "datatype": DATATYPES[array.dtype], "shape": array.shape}
        if binary:
            blobs.append(tensors.to_binary(array))
            entry["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            entry["data"] = tensors.to_json(name, array)
        entries.append(entry)
    echo = {} if request.id is None else {"id": request.id}
    head = encode_json({**about, **echo, "outputs": entries}).encode()
    return (b"".join([head, *blobs]), len(head)) if blobs else (head, None)


def _parse_length(header: bytes, most: int) -> int:
    if not header.isdigit() or len(header) > 20 or int(header) > most:
        given = f"Inference-Header-Content-Length is {show(header.decode('latin-1'))}"
        raise RequestError(f"{given}, but must be the length of the JSON at the start of the body's {most} bytes.")
    return int(header)


def _by_name(document: dict[str, Any], field: str) -> dict[str, dict[str, Any]]:
    entries, named = document.get(field), {}
    if not isinstance(entries, list | None):
        raise RequestError(f"The request has the {field} {show(entries)}, which must be a list.")
    for entry in entries or ():
        if not isinstance(entry, dict) or not isinstance(name := entry.get("name"), str):
            raise RequestError(f"Each of the {field} must be an object with a name, which {show(entry)} is not.")
        if name in named:
            raise RequestError(f"The {field} have {show(name)} twice. Give it once.")
        named[name] = entry
    return named


def _parse_input(name: str, entry: dict[str, Any], rest: memoryview) -> tuple[Array, memoryview]:
    """Return the input's array, and the binary data that is left for later inputs."""
    datatype, shape = entry.get("datatype"), entry.get("shape")
    if not isinstance(datatype, str) or datatype not in DTYPES:
        raise RequestError(f"Input {show(name)} has the datatype {show(datatype)}. Use one of {', '.join(DTYPES)}.")
    if not isinstance(shape, list) or len(shape) > _MOST_DIMENSIONS or not all(map(_is_size, shape)):
        must = f"a list of at most {_MOST_DIMENSIONS} whole numbers, each 1 or more"
        raise RequestError(f"Input {show(name)} has the shape {show(shape)}, which must be {must}.")
    size, data = _parameters(entry).get("binary_data_size"), entry.get("data")
    if (size is None) == (data is None):
        raise RequestError(f"Input {show(name)} must have either data or the parameter binary_data_size.")
    if size is None:
        return tensors.from_json(name, datatype, shape, data), rest
    if not _is_size(size) or size > len(rest):
        left = f"{len(rest)} bytes are left for it after the JSON, whose length is Inference-Header-Content-Length"
        raise RequestError(f"Input {show(name)} has the binary_data_size {show(size)}, but {left}.")
    return tensors.from_binary(name, datatype, shape, rest[:size]), rest[size:]


def _is_size(value: Any) -> bool:
    return type(value) is int and 0 < value < 1 << 63


def _wants_binary(name: str, entry: dict[str, Any], default: bool) -> bool:
    for parameter in ("classification", "shared_memory_region"):
        if _parameters(entry).get(parameter):
            raise RequestError(f"Output {show(name)} has the parameter {parameter}, which is not supported. Drop it.")
    return _flag(entry, "binary_data", default)


def _flag(entry: dict[str, Any], parameter: str, default: bool) -> bool:
    if not isinstance(value := _parameters(entry).get(parameter, default), bool):
        raise RequestError(f"The parameter {parameter} is {show(value)}, but must be true or false.")
    return value


def _parameters(entry: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(parameters := entry.get("parameters"), dict | None):
        owner = show(entry["name"]) if "name" in entry else "the request"
        raise RequestError(f"The parameters of {owner} are {show(parameters)}, but must be an object.")
    return parameters or {}
