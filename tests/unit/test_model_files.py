import io
import json
import os
import tempfile
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import BackendError, InvalidInputError, ModelVersion
from oarlock.core.models import parse_alias, parse_reference, parse_tags
from oarlock.core.values import path_in_output
from oarlock.runtime.models import files
from oarlock.runtime.models.registry import DocumentRegistry
from tests.support import write_files

WORDS = st.from_regex(r"[a-z][a-z0-9_.]{0,8}", fullmatch=True)


@pytest.mark.parametrize(
    ("text", "parts"),
    [("m:2", ("m", "2")), ("m:v02", ("m", "2")), ("My.m@champion", ("My.m", "@champion")), ("m", ("m", "@latest"))],
)
def test_a_reference_names_a_version(text, parts):
    assert parse_reference(text) == parts
    assert parse_reference(str(parse_reference(text))) == parts


@pytest.mark.parametrize("text", ["", "m:", "m@", "m:champion", "m:1@a", ":1", "./model.json", "m:\u0663", "m:1\n"])
def test_anything_else_is_no_reference(text):
    with pytest.raises(InvalidInputError, match="Write it like cancer:2 or cancer@champion"):
        parse_reference(text)


@pytest.mark.parametrize("text", ["latest", "LATEST", "v1", "2", "a b", ""])
def test_an_alias_cannot_be_mistaken_for_a_version(text):
    with pytest.raises(InvalidInputError, match="cannot be an alias"):
        parse_alias(text)


@given(st.dictionaries(WORDS, st.none() | st.from_regex(r"([-=.\w]*)", fullmatch=True)))
def test_tags_are_read_as_they_are_written(tags):
    """Arena loses a value with a dot or a hyphen."""
    assert parse_tags(",".join(f"{key}-" if value is None else f"{key}={value}" for key, value in tags.items())) == tags


@pytest.mark.parametrize(
    ("source", "path"),
    [
        *((each, "model.pt") for each in ("model.pt", "./model.pt", "a/../model.pt", "$OARLOCK_OUTPUT_DIR/model.pt")),
        ("${OARLOCK_OUTPUT_DIR}/best/", "best"),
        ("$OARLOCK_OUTPUT_DIR", "."),
        *(
            (each, None)
            for each in ("", "/data/m", "pvc://a/b", "s3:bucket", "../m", "~/m", "$HOME/m", "$OARLOCK_OUTPUT_DIRS/m")
        ),
    ],
)
def test_which_sources_lie_in_the_output_folder(source, path):
    assert path_in_output(source) == path


def packed(source):
    return b"".join(files.pack(files.list_files(Path(source)), lambda done, total: None))


@given(
    st.dictionaries(st.text("ab é\n'", min_size=1, max_size=4), st.binary(max_size=20), min_size=1, max_size=3),
    st.data(),
)
def test_a_stream_is_stored_whole_or_not_at_all(contents, data):
    with tempfile.TemporaryDirectory() as folder:
        (source := Path(folder, "source")).mkdir()
        for name, content in contents.items():
            (source / name).write_bytes(content)
        stream, root = packed(source), Path(folder, "models")
        with pytest.raises(files.SourceError, match="cut short"):
            files.store(io.BytesIO(stream[: data.draw(st.integers(0, len(stream) - 1))]), root / "id")
        assert list(root.iterdir()) == []
        files.store(files.as_stream(stream[at : at + 3] for at in range(0, len(stream), 3)), root / "id")
        assert {file.name: file.read_bytes() for file in (root / "id").iterdir()} == contents


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "a/../../out"])
def test_a_stream_writes_nothing_outside_its_folder(name):
    with pytest.raises(files.SourceError, match="leads outside"):
        files.store(io.BytesIO(json.dumps([name, 0]).encode() + b"\nnull\n"), Path("models/id"))


@pytest.mark.parametrize(
    ("target", "problem"), [("missing", "a link to nothing"), (".", "a link to a folder that holds it")]
)
def test_a_link_that_leads_nowhere_is_named(target, problem):
    (write_files("model", {"a": ""}) / "link").symlink_to(target)
    with pytest.raises(files.SourceError, match=f"model/link is {problem}"):
        packed("model")


def test_a_file_that_is_still_being_written_is_refused():
    file = write_files(".", {"model": "half"}) / "model"
    with pytest.raises(files.SourceError, match="grew while it was read"):
        list(files.pack(files.list_files(file), lambda done, total: os.truncate(file, 100)))


def test_memory_does_not_grow_with_a_models_size(local):
    with Path("large").open("wb") as file:
        file.truncate(64 * 2**20)
    models = local.client.models
    tracemalloc.start()
    models.download(models.create("m", from_path="large").reference, "copy")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 12 * 2**20
    assert Path("copy/large").stat().st_size == 64 * 2**20


class Documents(dict):
    def read(self, name):
        return [(number, text) for (_, number), text in self.items()]

    def change(self, name, number, edit):
        self[name, number] = edit(self.get((name, number)))


def test_a_record_of_a_newer_release_is_refused():
    registry = DocumentRegistry(documents := Documents())
    registry.add(ModelVersion("m"))
    documents["m", 1] = documents["m", 1].replace('"version":1', '"version":2')
    with pytest.raises(BackendError, match="newer Oarlock"):
        registry.models()
