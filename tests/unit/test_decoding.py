"""Users' files become text in one way, whichever reader gets them."""

import pytest

from oarlock import InvalidInputError, load_job
from oarlock.client.arena_settings import read_arena_settings
from oarlock.config import Config
from oarlock.core.results import read_file

READERS = {
    "config": ("# café\ngpus = '3'\n", lambda file: Config(file.parent).get("gpus"), "3"),
    "arena": ("# café\nnamespace=team\n", lambda _: read_arena_settings().namespace, "team"),
    "job": ("version: 1\nkind: jax\ncommand: echo café\n", lambda file: load_job(file).command, "echo café"),
}


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.delenv("OARLOCK_GPUS", raising=False)
    monkeypatch.setenv("ARENA_CONFIG", str(tmp_path / "config.toml"))
    return tmp_path / "config.toml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("reader", READERS)
def test_every_unicode_encoding_is_read(file, reader, encoding):
    text, read, expected = READERS[reader]
    file.write_text(text, encoding)
    assert read(file) == expected


@pytest.mark.parametrize("reader", READERS)
def test_another_encoding_is_refused_with_the_way_out(file, reader):
    text, read, _ = READERS[reader]
    file.write_text(text, "cp1252")
    with pytest.raises(InvalidInputError, match=r"config\.toml(:3)?: is not UTF-8 text\. Save the file as UTF-8\."):
        read(file)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_results_open_as_excel_saves_them(encoding):
    assert read_file("précision;coût €\r\n0,9;2\r\n".encode(encoding)) == {"précision": 0.9, "coût €": 2}
