"""Seldon Core's SeldonDeployment, as Arena writes it."""

from collections.abc import Mapping

from msgspec.structs import replace

from oarlock.frameworks.servers.base import POD_FIELDS, ServerKind, require, with_values
from oarlock.job.serving import Service
from oarlock.job.serving_plan import OperatorResource, ServicePlan, serving_labels


class Seldon(ServerKind):
    name = "seldon"
    summary = "Write a SeldonDeployment for Seldon Core."
    fields = ("implementation", "storage_uri", *POD_FIELDS)

    def with_defaults(self, service: Service) -> Service:
        require(service.storage_uri, ("storage_uri",), "Say where Seldon fetches the model, like gs://models/iris.")
        return with_values(service, implementation="TENSORFLOW_SERVER")

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        service = plan.service
        predictor = {
            "name": "default",
            "replicas": plan.replicas,
            "graph": {"name": "inference", "implementation": service.implementation, "modelUri": service.storage_uri},
            "componentSpecs": [{"spec": {"containers": [{"name": "inference"}]}}],
            "labels": serving_labels(plan),
            "annotations": service.job.annotations,
        }
        resource = {
            "apiVersion": "machinelearning.seldon.io/v1",
            "kind": "SeldonDeployment",
            "metadata": {"name": plan.name},
            "spec": {"predictors": [predictor]},
        }
        pod = ("spec", "predictors", 0, "componentSpecs", 0, "spec")
        return replace(plan, resource=OperatorResource("Seldon Core", [resource], pod, (*pod, "containers", 0)))
