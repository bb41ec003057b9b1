"""Define the part of a job that makes it an evaluation: the model, the data, and where the results go."""

from typing import Annotated

from msgspec.structs import replace

from oarlock.core.measures import parse_requirement
from oarlock.core.text import without_credentials
from oarlock.job.options import Flag, checked, option
from oarlock.job.types import Model, Name, NonEmpty


class Evaluation(Model, frozen=True, kw_only=True):
    """This says what is evaluated. The command gets the model's fields and the paths as upper-case variables."""

    model_name: Annotated[NonEmpty, option("The model's name, which its versions share.", Flag("--model-name", "NAME"))]
    model_version: Annotated[NonEmpty | None, option("The model's version.", Flag("--model-version", "VERSION"))] = None
    model_path: Annotated[
        NonEmpty | None,
        option(
            "Where the command finds the model. Without it, the model's version is taken from the registry.",
            Flag("--model-path", "PATH"),
        ),
    ] = None
    model_job: Annotated[
        Name | None,
        option(
            "The job that saved the model. The model's path then starts at that job's output folder.",
            Flag("--model-job", "NAME"),
        ),
    ] = None
    dataset_path: Annotated[
        NonEmpty | None, option("Where the command finds the data.", Flag("--dataset-path", "PATH"))
    ] = None
    metrics_path: Annotated[
        NonEmpty | None,
        option(
            "The JSON or CSV results file, or a folder of them. By default metrics.json in the output folder.",
            Flag("--metrics-path", "PATH"),
        ),
    ] = None
    require: Annotated[
        list[Annotated[str, checked(parse_requirement)]],
        option("Fail unless the results meet this, such as 'accuracy>=0.9'.", Flag("--require", "BOUND")),
    ] = []

    def without_credentials(self) -> "Evaluation":
        """Return a copy without credentials in its paths, since a status must hold no secret."""
        paths = {"model_path": self.model_path, "dataset_path": self.dataset_path}
        return replace(self, **{field: without_credentials(path) for field, path in paths.items() if path})


def parse_model(text: str) -> dict[str, str | None]:
    """Return the fields of an evaluation that name a registered version, in place of any path."""
    from oarlock.core.models import parse_reference  # noqa: PLC0415 (every command imports this module)

    name, version = parse_reference(text)
    return {"model_name": name, "model_version": version, "model_path": None, "model_job": None}
