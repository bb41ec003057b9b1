"""KServe's InferenceService, as Arena writes it."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from oarlock.frameworks.servers.base import POD_FIELDS, ServerKind, require
from oarlock.job.schema import JsonObject
from oarlock.job.serving import Service
from oarlock.job.serving_plan import OperatorResource, ServicePlan, kserve_predictor

_OWN_METRICS = (None, "cpu", "memory", "rps", "concurrency")
_SCALING = ("minReplicas", "maxReplicas", "scaleTarget", "scaleMetric")


class KServe(ServerKind):
    name = "kserve"
    summary = "Write an InferenceService for KServe."
    fields = ("kserve", "storage_uri", "port", "metrics_port", *POD_FIELDS)

    def default_version(self) -> str:
        return ""

    def with_defaults(self, service: Service) -> Service:
        require(service.kserve.model_format or service.job.image, ("kserve", "model_format"), "Give it, or --image.")
        if service.kserve.scale_metric not in _OWN_METRICS:
            require(service.kserve.max_replicas, ("kserve", "max_replicas"), "A metric of your own needs it.")
        return service

    def notices(self, service: Service) -> Iterator[str]:
        if service.version:
            yield "An InferenceService has no version, so --version is only a label."

    def finish(self, plan: ServicePlan, earlier_files: Mapping[str, bytes]) -> ServicePlan:
        service, kserve = plan.service, plan.service.kserve
        predictor = kserve_predictor(service)
        if not kserve.model_format:
            storage = [{"name": "STORAGE_URI", "value": service.storage_uri}] if service.storage_uri else []
            predictor.pop("model", None)
            predictor["containers"] = [{"name": "kserve-container", "env": storage}]
        annotations, others = {}, []
        if kserve.scale_metric not in _OWN_METRICS:
            annotations["serving.kserve.io/autoscalerClass"] = "external"
            others.append(_autoscaler(plan.name, {key: predictor.pop(key, None) for key in _SCALING}))
        if kserve.enable_prometheus:
            annotations["serving.kserve.io/enable-prometheus-scraping"] = "true"
            others += _monitoring(plan.name, service.metrics_port or 8080)
        resource = {
            "apiVersion": "serving.kserve.io/v1beta1",
            "kind": "InferenceService",
            "metadata": {"name": plan.name, "annotations": annotations},
            "spec": {"predictor": predictor},
        }
        pod = ("spec", "predictor")
        container = (*pod, "model") if kserve.model_format else (*pod, "containers", 0)
        return replace(plan, resource=OperatorResource("KServe", [resource, *others], pod, container))


def _autoscaler(name: str, scaling: JsonObject) -> JsonObject:
    target = {"type": "AverageValue", "averageValue": str(scaling["scaleTarget"] or 1)}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": f"{name}-predictor"},
        "minReplicas": scaling["minReplicas"] or 1,
        "maxReplicas": scaling["maxReplicas"],
        "metrics": [{"type": "Pods", "pods": {"metric": {"name": scaling["scaleMetric"]}, "target": target}}],
    }
    metadata = {"name": f"{name}-hpa"}
    return {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": spec}


def _monitoring(name: str, port: int) -> list[JsonObject]:
    served = {"selector": {"serving.kserve.io/inferenceservice": name}, "ports": [{"name": "metric", "port": port}]}
    scraped = {"selector": {"matchLabels": {"isvc": name}}, "endpoints": [{"port": "metric", "interval": "15s"}]}
    return [
        {
            "apiVersion": "v1",
            "kind": "Service",
            "metadata": {"name": f"{name}-metric-svc", "labels": {"isvc": name}},
            "spec": served,
        },
        {
            "apiVersion": "monitoring.coreos.com/v1",
            "kind": "ServiceMonitor",
            "metadata": {"name": f"{name}-svcmonitor"},
            "spec": scraped,
        },
    ]
