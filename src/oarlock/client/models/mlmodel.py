"""Write the `MLmodel` file by which MLflow's own `load_model` opens a model that Oarlock has registered."""

import platform
from pathlib import Path

from oarlock.formats.document import to_yaml
from oarlock.runtime.model_server.formats import detect


def mlmodel_for(source: Path) -> str | None:
    """Return None for a model that MLflow cannot load as it is. Its files can still be downloaded."""
    try:
        format, file = detect(source)
    except ValueError:
        return None
    path = file.name if file == source else file.relative_to(source).as_posix()
    flavor = {
        "xgboost": {"data": path, "model_class": "xgboost.core.Booster", "model_format": file.suffix[1:]},
        "lightgbm": {"data": path, "model_class": "lightgbm.basic.Booster"},
        "onnx": {"data": path, "providers": ["CPUExecutionProvider"]},
        "sklearn": {"pickled_model": path, "serialization_format": "pickle"},
    }.get(format)
    if not flavor or (format == "sklearn" and file.suffix.lower() not in (".pkl", ".pickle")):
        return None
    function = {"loader_module": f"mlflow.{format}", "python_version": platform.python_version()}
    function |= {"model_path": path} if format == "sklearn" else {"data": path}
    return to_yaml({"flavors": {"python_function": function, format: flavor}})
