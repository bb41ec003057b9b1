"""NVIDIA's Triton Inference Server, with the command line that Arena gives it."""

import shlex
from collections.abc import Mapping

from msgspec.structs import replace

from oarlock.frameworks.servers.base import POD_FIELDS, ServerKind, require, with_image, with_values
from oarlock.job.serving import Service
from oarlock.job.serving_plan import ServicePlan

_IMAGE = "nvcr.io/nvidia/tritonserver:24.01"
_TAGS = {None: "py3", "vllm": "vllm-python-py3", "trt-llm": "trtllm-python-py3"}


class Triton(ServerKind):
    name = "triton"
    summary = "Run the Triton Inference Server."
    fields = ("model", "triton", "restful_port", "port", "metrics_port", *POD_FIELDS)

    def with_defaults(self, service: Service) -> Service:
        has_models = service.triton.model_repository or service.model or service.job.command
        require(has_models, ("triton", "model_repository"), "Say where its models are.")
        metrics = {"metrics_port": 8002} if service.triton.allow_metrics else {}
        service = with_values(service, restful_port=8000, port=8001, **metrics)
        return with_image(service, f"{_IMAGE}-{_TAGS[service.triton.backend]}")

    def command(self, service: Service, model_path: str | None) -> str:
        triton = service.triton
        flags = [f"--http-port={service.restful_port}", f"--grpc-port={service.port}"]
        flags += [f"--allow-metrics={str(bool(triton.allow_metrics)).lower()}"]
        flags += [f"--metrics-port={service.metrics_port}"] if triton.allow_metrics else []
        flags += [f"--model-repository={triton.model_repository or model_path}"]
        flags += [f"--load-model={name}" for name in triton.load_models]
        return f"{shlex.join(['tritonserver', *flags])} {triton.extend_command or ''}".rstrip()

    def changed_flags(self, changes: Service) -> dict[str, object]:
        allows = changes.triton.allow_metrics
        return {
            "model-repository": changes.triton.model_repository,
            "allow-metrics": None if allows is None else str(allows).lower(),
        }

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        """Triton opens its port before it has loaded its models."""
        check = {"path": "/v2/health/ready", "port": plan.service.restful_port}
        probes = {"readinessProbe": {"httpGet": check, "periodSeconds": 2}}
        return replace(plan, probes=probes, suffix="tritoninferenceserver", container="tritonserver")
