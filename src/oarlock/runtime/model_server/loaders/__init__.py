"""Each module here loads one format with its own library, and is imported only for a model of that format."""

import importlib
import sys
from pathlib import Path

from ..errors import ModelError
from ..formats import detect
from ..model import Model
from .handler import load_handler


def load_model(path: Path | None, format: str | None, handler: Path | None) -> Model:
    sys.dont_write_bytecode = True  # Importing a version's own code must not add to its files.
    if handler is not None:
        return load_handler(handler, path)
    assert path is not None
    try:
        format, source = detect(path, format)
    except ValueError as error:
        raise ModelError(str(error)) from None
    # A pickle may name classes of the user's, which are in the working folder or in what MLflow logged as code.
    logged = [folder / "code" for folder in source.absolute().parents[:2] if (folder / "MLmodel").is_file()]
    sys.path += map(str, [*logged, Path.cwd()])
    model: Model = importlib.import_module(f".{format}", __name__).load(source)
    return model
