"""Compare the schemas that Oarlock types by hand with the API server's own OpenAPI document, in both directions."""

import json

import pytest

from oarlock.core.values import parse_quantity
from oarlock.job.kubernetes_schema import ELASTIC_POLICY, POD_TEMPLATE, SPARK_OPERATOR_FIELDS
from oarlock.job.schema import IGNORED, INT_OR_STRING, MapOf

pytestmark = pytest.mark.cluster

# A template may not have ephemeral containers, and this part of its metadata has no effect on the pods made from it.
LEFT_OUT = {
    "PodSpec": {"ephemeralContainers"},
    "ObjectMeta": {"deletionGracePeriodSeconds", "deletionTimestamp", "generateName", "ownerReferences"},
}
SCALARS = {"string": str, "integer": int, "boolean": bool, "IntOrString": INT_OR_STRING, "Quantity": parse_quantity}


def differences(ours, theirs, definitions, path):
    """Yield a line for each way in which our schema differs from an OpenAPI schema.

    Plain text is accepted in place of an enum, because the API server checks those values itself. Where we do list
    choices, they must be exactly the server's.
    """
    name, choices = "", theirs.get("enum")
    while "$ref" in theirs or "allOf" in theirs:
        if "allOf" in theirs:
            (theirs,) = theirs["allOf"]
        else:
            key = theirs["$ref"].rpartition("/")[2]
            name, theirs = key.rpartition(".")[2], definitions[key]
    if ours is IGNORED:
        return
    if isinstance(ours, MapOf) and "additionalProperties" in theirs:
        yield from differences(ours.value, theirs["additionalProperties"], definitions, f"{path}.*")
    elif isinstance(ours, list) and "items" in theirs:
        yield from differences(ours[0], theirs["items"], definitions, f"{path}[]")
    elif isinstance(ours, dict) and "properties" in theirs:
        expected = theirs["properties"].keys() - LEFT_OUT.get(name, set())
        yield from (f"{path}.{key} is missing" for key in sorted(expected - ours.keys()))
        yield from (f"{path}.{key} is not the server's" for key in sorted(ours.keys() - expected))
        for key in sorted(ours.keys() & expected):
            yield from differences(ours[key], theirs["properties"][key], definitions, f"{path}.{key}")
    elif type(ours) is tuple:
        if sorted(ours) != sorted(choices or theirs.get("enum", ())):
            yield f"{path} has the choices {ours}, and the server has {choices}"
    elif ours is not SCALARS.get(name, SCALARS.get(theirs.get("type"))):
        yield f"{path} is {ours}, and the server has {name or theirs.get('type')}"


@pytest.mark.parametrize(
    ("ours", "group", "name"),
    [
        (POD_TEMPLATE, "api/v1", "core.v1.PodTemplateSpec"),
        (ELASTIC_POLICY["metrics"][0], "apis/autoscaling/v2", "autoscaling.v2.MetricSpec"),
        (
            SPARK_OPERATOR_FIELDS["sparkUIOptions"]["ingressTLS"][0],
            "apis/networking.k8s.io/v1",
            "networking.v1.IngressTLS",
        ),
    ],
    ids=["pod template", "autoscaling metric", "ingress TLS"],
)
def test_a_schema_typed_by_hand_is_the_api_servers(cluster, ours, group, name):
    definitions = json.loads(cluster.kubectl("get", "--raw", f"/openapi/v3/{group}"))["components"]["schemas"]
    theirs = {"$ref": f"#/components/schemas/io.k8s.api.{name}"}
    assert list(differences(ours, theirs, definitions, name)) == []
