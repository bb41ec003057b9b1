"""Telling a model's format from its files."""

import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.runtime.model_server.formats import FORMATS, detect
from tests.support import write_files

XGBOOST, LIGHTGBM = '{\n "learner": {}}', "tree\nversion=v4\n"
TRANSFORMER = {"config.json": "{}", "model.safetensors": ""}
KNOWN = {".ubj": "xgboost", ".lgb": "lightgbm", ".skops": "sklearn", ".onnx": "onnx", ".pt2": "pytorch"}


def mlmodel(flavor, setting):
    return {"MLmodel": f"flavors:\n  python_function:\n    data: no\n  {flavor}:\n    {setting}\nmodel_id: null\n"}


def inside(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


@pytest.mark.parametrize(
    ("files", "format", "found"),
    [
        ({"a.json": XGBOOST, "metrics.json": '{"auc": 1}'}, None, ("xgboost", "a.json")),
        ({"a.bin": "{L\0\0\0\0\0\0\0\7learner"}, None, ("xgboost", "a.bin")),
        ({"a.txt": LIGHTGBM, "requirements.txt": "lightgbm"}, None, ("lightgbm", "a.txt")),
        ({"a.json": XGBOOST, "scaler.pkl": ""}, "xgboost", ("xgboost", "a.json")),
        ({"weights": ""}, "onnx", ("onnx", "weights")),
        ({"a.onnx": "", "old/b.onnx": "", "._a.onnx": ""}, None, ("onnx", "a.onnx")),
        (TRANSFORMER | {"optimizer.pt": ""} | inside("checkpoint-1", TRANSFORMER), None, ("huggingface", ".")),
        (mlmodel("sklearn", "pickled_model: a.skops") | {"a.skops": "", "b.pkl": ""}, None, ("sklearn", "a.skops")),
        (mlmodel("lightgbm", "data: 'a.skops'") | {"a.skops": ""}, "lightgbm", ("sklearn", "a.skops")),
        (mlmodel("pytorch", "model_data: data") | {"data/a.pt2": ""}, None, ("pytorch", "data/a.pt2")),
        (mlmodel("transformers", "model_binary: a") | inside("a", TRANSFORMER), None, ("huggingface", "a")),
        (inside("run", mlmodel("onnx", "data: a") | {"a": ""}), None, ("onnx", "run/a")),
    ],
)
def test_a_folder_is_searched(files, format, found):
    assert detect(write_files("m", files), format) == (found[0], Path("m", found[1]))


@pytest.mark.parametrize("name", TRANSFORMER)
def test_a_file_of_a_transformer_stands_for_its_folder(name):
    assert detect(write_files("m", TRANSFORMER) / name) == ("huggingface", Path("m"))


@pytest.mark.parametrize(
    ("files", "path", "format", "words"),
    [
        ({"a.h5": ""}, "a.h5", None, "a.h5 is not known .*--model-format"),
        ({"a.h5": "", "b.json": "{}"}, ".", None, "it holds 'a.h5', 'b.json'.*--model-format"),
        ({"a.onnx": "", "b.pkl": ""}, ".", None, "several models: 'a.onnx', 'b.pkl'"),
        ({"a.onnx": "", "b.pkl": ""}, ".", "xgboost", "no xgboost model"),
        ({"a.onnx": ""}, "a.onnx", "keras", "'keras' is not one of xgboost"),
        ({"a.onnx": ""}, "a.onnx", "huggingface", "save_pretrained"),
        ({}, ".", None, "it holds nothing"),
        (mlmodel("keras", "data: a") | {"a.pkl": ""}, ".", None, "only 'python_function', 'keras'"),
        (mlmodel("onnx", "data: a.onnx"), ".", None, "does not hold 'a.onnx'"),
        (mlmodel("onnx", "data: .."), ".", None, "does not hold '..'"),
        (mlmodel("onnx", "data: ."), ".", None, "does not hold '.'"),
    ],
)
def test_a_refusal_names_what_was_found_and_the_way_out(files, path, format, words):
    with pytest.raises(ValueError, match=f"{words}.*--handler"):
        detect(write_files(".", files) / path, format)


def test_a_missing_path_is_named():
    with pytest.raises(ValueError, match="no model at gone"):
        detect(Path("gone"))


@settings(max_examples=40)
@given(st.sampled_from(list(KNOWN)), st.text("aB. é-", max_size=5), st.integers(0, 2), st.randoms())
def test_a_lone_model_is_found_in_any_letter_case_and_depth(suffix, stem, depth, random):
    name = "in/" * depth + f"m{stem}" + "".join(random.choice([each, each.upper()]) for each in suffix)
    with tempfile.TemporaryDirectory() as top:
        folder = write_files(top, {name: "", "README.md": "tree", "metrics.json": "{}"})
        assert detect(folder) == detect(folder / name) == (KNOWN[suffix], folder / name)


LINES = st.tuples(
    st.sampled_from(["", "  ", "    ", "\t"]),
    st.sampled_from(["flavors:", "onnx:", "transformers:", "data: a.onnx", "data: /", "data: in", "data: \0", "- a"]),
).map("".join)


@settings(max_examples=60)
@given(st.lists(LINES, max_size=5), st.sampled_from([None, *FORMATS]))
def test_any_mlmodel_file_gives_a_path_inside_its_folder_or_a_way_out(lines, format):
    with tempfile.TemporaryDirectory() as top:
        text = "\n".join(["flavors:", "  onnx:", *lines])
        folder = write_files(top, {"MLmodel": text, "a.onnx": "", "in/b.pkl": ""})
        try:
            found, path = detect(folder, format)
        except ValueError as error:
            assert "--handler" in str(error)
        else:
            assert found in FORMATS and path.exists() and path.is_relative_to(folder)


def test_detection_needs_only_the_standard_library():
    runtime = Path(sys.modules[detect.__module__].__file__).parents[1]
    program = "from model_server.formats import FORMATS; print(*FORMATS)"
    printed = subprocess.check_output([sys.executable, "-S", "-B", "-c", program], cwd=runtime, text=True)
    assert tuple(printed.split()) == FORMATS
