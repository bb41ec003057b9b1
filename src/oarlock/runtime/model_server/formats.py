"""Tell a model's format, and which file or folder to load, without importing its library."""

import re
from pathlib import Path

from .errors import show, show_names
from .mlmodel import read_flavors

FORMATS = ("xgboost", "lightgbm", "sklearn", "onnx", "pytorch", "huggingface")

_BY_SUFFIX = {
    **dict.fromkeys((".ubj", ".xgb", ".bst"), "xgboost"),
    ".lgb": "lightgbm",
    **dict.fromkeys((".joblib", ".pkl", ".pickle", ".skops"), "sklearn"),
    ".onnx": "onnx",
    **dict.fromkeys((".pt2", ".pt", ".pth", ".torchscript"), "pytorch"),
}
# These two libraries save under suffixes that many other files have, such as .json, .txt and .bin.
_BY_START = {
    "xgboost": re.compile(rb'\s*\{\s*"learner"\s*:|\{L\x00{7}\x07learner'),
    "lightgbm": re.compile(rb"tree\r?\nversion="),
}
_BY_FLAVOR = {**{name: name for name in FORMATS}, "transformers": "huggingface"}
_DEEPEST = 3
_HANDLER = "load it with your own code by --handler"
_WAY_OUT = f"Name its format with --model-format ({', '.join(FORMATS)}), or {_HANDLER}."


def detect(path: Path, format: str | None = None) -> tuple[str, Path]:
    """Return the model's format and the file or folder to load, or raise a ValueError that says what to do."""
    if format is not None and format not in FORMATS:
        raise ValueError(
            f"--model-format {show(format)} is not one of {', '.join(FORMATS)}. Choose one, or {_HANDLER}."
        )
    try:
        if path.is_dir():
            return _search(path, format)
        if not path.is_file():
            raise ValueError(f"There is no model at {path}. Give the path of a model's file or folder.")
        if path.name == "MLmodel":
            return _search(path.parent, format)
        return _identify_file(path, format)
    except OSError as error:
        raise ValueError(f"The model cannot be read: {error.filename or path}: {error.strerror}.") from error


def _identify_file(file: Path, format: str | None) -> tuple[str, Path]:
    found = format or _format_of_file(file)
    if found in (None, "huggingface") and _is_huggingface(file.parent):
        if found or file.name == "config.json" or _is_weights(file):
            return "huggingface", file.parent
    elif found == "huggingface":
        raise ValueError(f"{file} is not in a folder that save_pretrained wrote. {_WAY_OUT}")
    if found is None:
        raise ValueError(f"The format of {file} is not known from its name or its content. {_WAY_OUT}")
    return found, file


def _search(folder: Path, format: str | None) -> tuple[str, Path]:
    """Return the one model that is nearest to the top of the folder."""
    level = [folder]
    for _ in range(_DEEPEST):
        found = [model for each in level for model in _models_in(each, format)]
        if len(found) == 1:
            return found[0]
        if found:
            names = show_names(str(path.relative_to(folder)) for _, path in found)
            choose = "Give the path of one, choose by --model-format,"
            raise ValueError(f"{folder} holds several models: {names}. {choose} or {_HANDLER}.")
        level = [child for each in level for child in _entries(each) if child.is_dir()]
    entries = _entries(folder)
    if format not in (None, "huggingface") and len(entries) == 1 and entries[0].is_file():
        return str(format), entries[0]
    holds = show_names(each.name for each in entries) or "nothing"
    what = f"{format} model" if format else "model of a known format"
    raise ValueError(f"{folder} has no {what}: it holds {holds}. {_WAY_OUT}")


def _models_in(folder: Path, format: str | None) -> list[tuple[str, Path]]:
    if (flavors := read_flavors(folder)) and (logged := _logged_model(folder, flavors, format)):
        return [logged]
    if format in (None, "huggingface") and _is_huggingface(folder):
        return [("huggingface", folder)]
    files = ((_format_of_file(each), each) for each in _entries(folder) if each.is_file())
    return [(found, file) for found, file in files if found and format in (None, found)]


def _logged_model(folder: Path, flavors: dict[str, dict[str, str]], format: str | None) -> tuple[str, Path] | None:
    """Return the model that an MLmodel file names. With a format of another flavor, the files decide."""
    for flavor, settings in flavors.items():
        found = _BY_FLAVOR.get(flavor)
        if found is None or format not in (None, found):
            continue
        keys = ("data", "pickled_model", "model_data", "model_binary")
        name = next((settings[key] for key in keys if settings.get(key)), "model")
        path = folder / name
        if Path(name).is_absolute() or ".." in Path(name).parts or not path.exists() or path == folder:
            lacks = f"{folder} was logged with the flavor {flavor}, but does not hold {show(name)}."
            raise ValueError(f"{lacks} Log the model with its files, or {_HANDLER}.")
        if path.is_dir():
            return (found, path) if found == "huggingface" else _search(path, found)
        # MLflow pickles LightGBM's estimators, such as LGBMClassifier, under the flavor lightgbm.
        return "sklearn" if _BY_SUFFIX.get(path.suffix.lower()) == "sklearn" else found, path
    if format is None:
        logged = f"{folder} was logged by MLflow with no flavor that can be served, only {show_names(flavors)}."
        raise ValueError(f"{logged} {_WAY_OUT}")
    return None


def _format_of_file(file: Path) -> str | None:
    if found := _BY_SUFFIX.get(file.suffix.lower()):
        return found
    with file.open("rb") as stream:
        start = stream.read(256)
    return next((name for name, pattern in _BY_START.items() if pattern.match(start)), None)


def _is_huggingface(folder: Path) -> bool:
    return (folder / "config.json").is_file() and any(map(_is_weights, _entries(folder)))


def _is_weights(file: Path) -> bool:
    name = file.name.lower()
    return name.endswith(".safetensors") or (name.startswith("pytorch_model") and name.endswith(".bin"))


def _entries(folder: Path) -> list[Path]:
    return sorted(each for each in folder.iterdir() if not each.name.startswith(".") and each.name != "lost+found")
