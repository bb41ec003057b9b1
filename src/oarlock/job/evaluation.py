"""The part of a job that makes it an evaluation: the model, the data, and where the results go."""

from typing import Annotated

from msgspec.structs import replace

from oarlock.core.measures import parse_requirement
from oarlock.core.text import without_credentials
from oarlock.job.options import Flag, checked, option
from oarlock.job.types import Filled, Model, Name


class Evaluation(Model, frozen=True, kw_only=True):
    """What the command evaluates. It gets the model's fields and the paths as variables, in upper case."""

    model_name: Annotated[Filled, option("The model's name, which its versions share.", Flag("--model-name", "NAME"))]
    model_version: Annotated[Filled | None, option("The model's version.", Flag("--model-version", "VERSION"))] = None
    model_path: Annotated[Filled, option("Where the command finds the model.", Flag("--model-path", "PATH"))]
    model_job: Annotated[
        Name | None,
        option("The job that saved it. The path then starts at that job's output folder.", Flag("--model-job", "NAME")),
    ] = None
    dataset_path: Annotated[
        Filled | None, option("Where the command finds the data.", Flag("--dataset-path", "PATH"))
    ] = None
    metrics_path: Annotated[
        Filled | None,
        option(
            "The JSON or CSV file, or folder of them, that it writes. By default metrics.json in its output folder.",
            Flag("--metrics-path", "PATH"),
        ),
    ] = None
    require: Annotated[
        list[Annotated[str, checked(parse_requirement)]],
        option("Fail unless the results meet this, such as 'accuracy>=0.9'.", Flag("--require", "BOUND")),
    ] = []

    def shown(self) -> "Evaluation":
        """For a status, which holds no secret."""
        paths = {"model_path": self.model_path, "dataset_path": self.dataset_path}
        return replace(self, **{field: without_credentials(path) for field, path in paths.items() if path})
