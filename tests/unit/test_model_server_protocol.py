"""The model server's parser of requests, its writer of responses, and its calls of a model."""

import json
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from oarlock.runtime.model_server.errors import ModelError, RequestError
from oarlock.runtime.model_server.model import Batching, Model, TensorSpec, table_input
from oarlock.runtime.model_server.prediction import Predictor
from oarlock.runtime.model_server.protocol import Request, parse_request, write_response
from oarlock.runtime.model_server.tensors import DTYPES, as_tensor
from tests.model_servers import body, tensor


def binary(raw, size=None, **fields):
    head = body(tensor(data=None, parameters={"binary_data_size": len(raw) if size is None else size}, **fields))
    return head + raw, b"%d" % len(head)


def refusal(content, json_length=None):
    with pytest.raises(RequestError) as caught:
        parse_request(content, json_length)
    assert caught.value.status == 400
    return str(caught.value)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"datatype": "float"}, "the datatype 'float'. Use one of BOOL"),
        ({"datatype": ["FP32"]}, "the datatype ['FP32']"),
        ({"shape": [-1]}, "the shape [-1], which must be"),
        ({"shape": [10**12, 0], "data": []}, "each 1 or more"),
        ({"shape": [True]}, "the shape [True]"),
        ({"shape": [1] * 33}, "at most 32"),
        ({"shape": [2, 2]}, "needs 4 values, not 1"),
        ({"shape": [10**18, 10**18]}, "values, not 1"),
        ({"shape": [2, 3], "data": [[1, 2], [3, 4], [5, 6]]}, "nested data that does not fit its shape [2, 3]"),
        ({"shape": [2, 2], "data": [[1, 2, 3], [4]]}, "nested data"),
        ({"shape": [1], "data": [[1]]}, "holds [1]"),
        ({"shape": [1], "data": "1"}, "must be a list"),
        ({"shape": [1], "data": None}, "either data or"),
        ({"parameters": {"binary_data_size": 4}}, "either data or"),
        ({"data": ["1.5"]}, "holds '1.5', but FP32 takes numbers"),
        ({"data": [True]}, "holds True"),
        ({"data": [1e39]}, "outside the range of FP32"),
        ({"data": [10**400], "datatype": "FP64"}, "outside the range of FP64"),
        ({"data": [1.5], "datatype": "INT32"}, "holds 1.5, but INT32 takes whole numbers"),
        ({"data": [0, 128], "datatype": "INT8"}, "holds 128, which is outside the range of INT8"),
        ({"data": [-1], "datatype": "UINT64"}, "holds -1"),
        ({"data": [1], "datatype": "BOOL"}, "true or false"),
        ({"data": [1], "datatype": "BYTES"}, "takes strings"),
        ({"data": ["\ud800"], "datatype": "BYTES"}, "not Unicode"),
    ],
)
def test_a_bad_tensor_is_refused_by_name(fields, words):
    message = refusal(body(tensor(**fields)))
    assert message.startswith("Input 'x' ") and words in message


@pytest.mark.parametrize(
    ("content", "json_length", "words"),
    [
        (b"", None, "not JSON"),
        (b"\xff\xfe\xfd", None, "not JSON"),
        pytest.param(b"[" * 100_000, None, "not JSON", id="deep"),
        (b'{"instances": [[1]]}', None, "has no inputs"),
        (b'{"inputs": {"x": 1}}', None, "must be a list"),
        (b'{"inputs": [[1]]}', None, "an object with a name"),
        (body(tensor(), tensor()), None, "'x' twice"),
        (body(tensor(), id=7), None, "the id 7"),
        (body(tensor(), parameters=[]), None, "parameters of the request"),
        (body(tensor(), parameters={"binary_data_output": "yes"}), None, "binary_data_output is 'yes'"),
        (body(tensor(), outputs=[{"name": "y", "parameters": {"classification": 2}}]), None, "classification"),
        (body(tensor()), b"-1", "Inference-Header-Content-Length is '-1'"),
        (body(tensor()), b"9999", "Inference-Header-Content-Length is '9999'"),
        (*binary(b"abc", shape=[1]), "'x' has the shape [1], which needs 4 bytes of FP32, not 3"),
        (*binary(b"abcd", 8, shape=[2]), "'x' has the binary_data_size 8, but 4 bytes are left"),
        (*binary(b"abcde", 4, shape=[1]), "1 bytes more than the binary_data_size of 'x'"),
        (*binary(b"\x09\0\0\0a", shape=[1], datatype="BYTES"), "'x' has binary data that does not fit"),
        (*binary(b"\0\0\0\0", shape=[10**15], datatype="BYTES"), "'x' has binary data that does not fit"),
    ],
)
def test_a_bad_request_is_refused(content, json_length, words):
    assert words in refusal(content, json_length)


def test_a_refusal_is_short_however_long_the_value():
    assert len(refusal(body(tensor("n" * 10**5, ["v" * 10**5])))) < 300


@st.composite
def tensors(draw):
    dtype = draw(st.sampled_from(list(DTYPES.values())))
    elements = {"O": st.text(max_size=5).map(str.encode), "f": {"allow_infinity": False}}.get(dtype.kind)
    shape = draw(arrays.array_shapes(min_dims=0, max_side=3))
    if dtype.kind != "O":
        return draw(arrays.arrays(dtype, shape, elements=elements))
    return np.array([draw(elements) for _ in range(math.prod(shape))], object).reshape(shape)


@settings(max_examples=80)
@given(st.lists(st.tuples(tensors(), st.booleans()), min_size=1, max_size=3))
def test_written_tensors_are_read_back(sent):
    written = {str(index): array for index, (array, _) in enumerate(sent)}
    wanted = {str(index): as_binary for index, (_, as_binary) in enumerate(sent)}
    content, length = write_response(Request(None, {}, wanted, False), written, {})
    head, rest = content[:length].replace(b'"outputs"', b'"inputs"', 1), content[length or len(content) :]
    read = parse_request(head + rest, b"%d" % len(head)).inputs
    assert list(read) == list(written)
    for name, array in written.items():
        assert (read[name].dtype, read[name].shape, read[name].flags.writeable) == (array.dtype, array.shape, True)
        np.testing.assert_array_equal(read[name], array)


@settings(max_examples=80)
@given(arrays.arrays("i4", arrays.array_shapes(max_dims=4, max_side=3)))
def test_nested_data_is_read_in_row_order(array):
    read = parse_request(body(tensor("x", array.tolist(), array.shape, "INT32")), None).inputs["x"]
    assert read.tolist() == array.tolist()


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*DTYPES, "x"])
KEYS = st.sampled_from(["name", "binary_data_size", "binary_data"])
JUNK = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=4)
FIELDS = st.sampled_from(["name", "datatype", "shape", "data", "parameters"])


@settings(max_examples=80)
@given(st.dictionaries(FIELDS, JUNK, max_size=2), st.sampled_from(["id", "outputs", "parameters"]), st.none() | JUNK)
def test_a_damaged_request_is_read_as_declared_or_refused(damage, field, value):
    entry = tensor() | damage
    try:
        read = parse_request(body(entry, **{field: value}), None).inputs[entry["name"]]
    except RequestError as error:
        assert error.status == 400
    else:
        assert (read.dtype, list(read.shape)) == (DTYPES[entry["datatype"]], entry["shape"])


@settings(max_examples=80)
@given(st.sampled_from(list(DTYPES)), st.integers(1, 3), st.binary(max_size=12))
def test_any_bytes_are_read_whole_or_refused(datatype, count, raw):
    try:
        read = parse_request(*binary(raw, shape=[count], datatype=datatype)).inputs["x"]
    except RequestError as error:
        assert "'x'" in str(error)
    else:
        assert len(raw) == (sum(4 + len(each) for each in read) if datatype == "BYTES" else read.nbytes)


def test_json_has_null_for_what_is_not_finite():
    request = parse_request(body(tensor(data=[None]), id="a"), None)
    content, _ = write_response(request, {"y": np.append(request.inputs["x"], [np.inf, 2])}, {})
    assert json.loads(content) == {"id": "a", "outputs": [tensor("y", [None, None, 2], datatype="FP64")]}


@pytest.mark.parametrize(("name", "words"), [("z", "no output 'z'. It has 'y'"), ("y", "'y' is not UTF-8")])
def test_an_output_that_cannot_be_given_is_refused(name, words):
    with pytest.raises(RequestError, match=words):
        write_response(Request(None, {}, {name: False}, False), {"y": as_tensor("y", [b"\xff"])}, {})


@pytest.mark.parametrize(
    ("value", "datatype", "values"),
    [
        (["é", "b"], "BYTES", ["é".encode(), b"b"]),
        ([b"a\0"], "BYTES", [b"a\0"]),
        (np.array([1.5], ">f4"), "FP32", [1.5]),
        (np.array([1, 2], object), "INT64", [1, 2]),
        (True, "BOOL", True),
    ],
)
def test_what_a_model_returns_becomes_a_tensor(value, datatype, values):
    array = as_tensor("y", value)
    assert (array.dtype, array.tolist()) == (DTYPES[datatype], values)


@pytest.mark.parametrize("value", [None, [[1], [2, 3]], [{"a": 1}], [1, "a"], [1j]])
def test_what_is_no_tensor_is_the_models_fault(value):
    with pytest.raises(ModelError, match="output 'y'"):
        as_tensor("y", value)


ROWS, MASK = np.zeros((2, 3), "i8"), np.zeros(2, "?")


@pytest.mark.parametrize(
    ("inputs", "words"),
    [
        ({"input": ROWS}, "Input 'mask' is missing"),
        ({"input": ROWS, "mask": MASK, "z": MASK}, "no input 'z'. It takes 'input', 'mask'"),
        ({"input": ROWS.T, "mask": MASK}, "Input 'input' has the shape [3, 2], but the model takes [-1, 3]"),
        ({"input": ROWS[0], "mask": MASK}, "Input 'input' has the shape [3]"),
        ({"input": ROWS, "mask": ROWS[0]}, "Input 'mask' is INT64, but the model takes BOOL"),
    ],
)
def test_inputs_are_checked_against_the_model(inputs, words):
    model = Model("test", dict, Batching.SAFE, [table_input("FP32", 3), TensorSpec("mask", "BOOL", (-1,))])
    model.check({"input": ROWS, "mask": MASK})
    with pytest.raises(RequestError) as caught:
        model.check(inputs)
    assert words in str(caught.value)


def doubled_in_place(inputs):
    inputs["x"] *= 2
    if (inputs["x"] < 0).any():
        raise ValueError("negative")
    return {"y": inputs["x"][inputs["x"] > 0]}


@settings(max_examples=80)
@given(st.lists(st.lists(st.integers(-1, 6), min_size=1, max_size=3), min_size=1, max_size=4))
def test_a_request_gets_the_same_outcome_in_a_batch_as_alone(requests):
    predictor = Predictor(Model("test", doubled_in_place, Batching.SAFE), on_broken=pytest.fail)
    outcomes = predictor.predict([{"x": np.array(rows)} for rows in requests])
    got = [str(each) if isinstance(each, RequestError) else each["y"].tolist() for each in outcomes]
    assert got == ["negative" if -1 in rows else [2 * row for row in rows if row] for rows in requests]
