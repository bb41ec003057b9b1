"""The InferenceService of KFServing, which KServe has replaced."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from oarlock.frameworks.servers.base import POD_FIELDS, ServerKind, require, with_values
from oarlock.job.serving import Service
from oarlock.job.serving_plan import OperatorResource, ServicePlan


class KFServing(ServerKind):
    name, aliases = "kfserving", ("kfs", "kf")
    summary = "Write an InferenceService for KFServing, which KServe has replaced."
    fields = ("model_type", "storage_uri", "canary_percent", "port", *POD_FIELDS)

    def with_defaults(self, service: Service) -> Service:
        service = with_values(service, model_type="custom")
        if service.model_type == "custom":
            require(service.job.image, ("job", "image"), "A custom predictor needs one.")
        else:
            require(service.storage_uri, ("storage_uri",), "Say where KFServing fetches the model.")
        return service

    def notices(self, service: Service) -> Iterator[str]:
        if service.canary_percent:
            yield "As in Arena, --canary-percent has no effect. KServe has --canary-traffic-percent."

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        service, kind = plan.service, str(plan.service.model_type)
        storage = [{"name": "STORAGE_URI", "value": service.storage_uri}] if service.storage_uri else []
        own = (
            {"container": {"name": plan.title, "env": storage}}
            if kind == "custom"
            else {"storageUri": service.storage_uri}
        )
        resource = {
            "apiVersion": "serving.kubeflow.org/v1alpha2",
            "kind": "InferenceService",
            "metadata": {"name": plan.title},
            "spec": {"default": {"predictor": {kind: own, "minReplicas": plan.replicas}}},
        }
        container = ("spec", "default", "predictor", kind, *(["container"] if kind == "custom" else ()))
        return replace(plan, resource=OperatorResource("KFServing", [resource], (), container))
