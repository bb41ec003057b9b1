"""Let a package offer names whose modules are imported on first use (PEP 562)."""

import sys
from collections.abc import Callable, Collection, Mapping
from importlib import import_module


def lazy_exports(package: str, exports: Mapping[str, str]) -> Callable[[str], object]:
    """Return a `__getattr__` for the package. `exports` maps each module to its names, separated by spaces."""
    modules = {name: module for module, names in exports.items() for name in names.split()}

    def load(name: str) -> object:
        if name not in modules:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        value = getattr(import_module(modules[name]), name)
        setattr(sys.modules[package], name, value)
        return value

    return load


def lazy_submodules(package: str, names: Collection[str]) -> Callable[[str], object]:
    """Return a `__getattr__` for the package that imports those of its modules."""

    def load(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return load
