"""TensorFlow Serving, with the command line that Arena gives it."""

import shlex
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from oarlock.frameworks.servers.base import POD_FIELDS, ServerKind, require, with_image, with_values
from oarlock.job.serving import Service
from oarlock.job.serving_plan import ServicePlan


class TensorFlowServing(ServerKind):
    name, aliases = "tensorflow", ("tf",)
    summary = "Run TensorFlow Serving."
    fields = ("model", "model_path", "tensorflow", "restful_port", "port", *POD_FIELDS)

    def with_defaults(self, service: Service) -> Service:
        if not service.tensorflow.model_config_file and service.job.command is None:
            fix = "or give --model-config-file."
            require(service.model_name or service.model, ("model_name",), f"Name the model, {fix}")
            require(service.model_path or service.model, ("model_path",), f"Say where its versions are, {fix}")
        return with_image(with_values(service, port=8500, restful_port=8501), "tensorflow/serving:latest")

    def notices(self, service: Service) -> Iterator[str]:
        if service.tensorflow.version_policy:
            yield "As in Arena, --version-policy has no effect. Put the policy in a --model-config-file."

    def command(self, service: Service, model_path: str | None) -> str:
        model = replace(
            service, model_name=service.model_name or (service.model or "").partition(":")[0], model_path=model_path
        )
        given = {"port": service.port, "rest_api_port": service.restful_port, **self.changed_flags(model)}
        flags = (f"--{flag}={value}" for flag, value in given.items() if value)
        return shlex.join(["/usr/bin/tensorflow_model_server", *flags])

    def changed_flags(self, changes: Service) -> dict[str, object]:
        return {
            "model_name": changes.model_name,
            "model_base_path": changes.model_path,
            "model_config_file": changes.tensorflow.model_config_file,
            "monitoring_config_file": changes.tensorflow.monitoring_config_file,
        }

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        return replace(plan, suffix="tensorflow-serving", container="serving")
