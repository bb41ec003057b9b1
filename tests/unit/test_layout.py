"""Tests share code through helper modules, so that any test module can be moved or removed by itself."""

import ast

import pytest

from tests.support import ROOT


def imported_test_modules(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [getattr(node, "module", None) or "", *(alias.name for alias in node.names)]
            yield from (part for name in names for part in name.split(".") if part.startswith("test_"))


@pytest.mark.parametrize(
    "source",
    ["from tests.cli.test_a import b", "from tests.cli import test_a", "import tests.test_a", "from .test_a import b"],
)
def test_each_way_to_import_a_test_module_is_found(source):
    assert list(imported_test_modules(f"def f(): {source}")) == ["test_a"]


def test_no_module_imports_a_test_module():
    files = list(ROOT.glob("tests/**/*.py"))
    assert ROOT / "tests/unit/test_layout.py" in files
    assert [(file.name, name) for file in files for name in imported_test_modules(file.read_text())] == []
