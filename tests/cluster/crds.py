"""These CRDs only make their kinds exist. They validate nothing, so they cost the API server little."""

import json

from tests.cluster.support import crds_applied, manifest


def crd(api_version, kind):
    group, version = api_version.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema, "subresources": {"status": {}}}
    names = {"kind": kind, "singular": kind.lower(), "plural": f"{kind.lower()}s"}
    spec = {"group": group, "scope": "Namespaced", "names": names, "versions": [served]}
    metadata = {"annotations": {"api-approved.kubernetes.io": "unapproved"}}  # Groups under k8s.io must have this.
    name = f"{names['plural']}.{group}"
    return manifest("CustomResourceDefinition", name, "apiextensions.k8s.io/v1", metadata=metadata, spec=spec)


TRAINING_OPERATOR = [
    crd("kubeflow.org/v1", kind) for kind in ("JAXJob", "MPIJob", "PaddleJob", "PyTorchJob", "TFJob", "XGBoostJob")
]
SPARK_OPERATOR = crd("sparkoperator.k8s.io/v1beta2", "SparkApplication")
VOLCANO = crd("scheduling.volcano.sh/v1beta1", "PodGroup")
SCHEDULER_PLUGINS = crd("scheduling.x-k8s.io/v1alpha1", "PodGroup")


def defined(*crds):
    """Return a context in which the cluster has these CRDs."""
    return crds_applied("-", json.dumps({"apiVersion": "v1", "kind": "List", "items": crds}))
