"""Read what an operator has made of a custom resource: its pods, and how it ended."""

from oarlock.core.kubeflow import MPI_API_VERSION, SPARK_API_VERSION, TRAINING_API_VERSION
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.api import Api
from oarlock.runtime.kubernetes.objects import PODS, Kind, Object, is_batch_job, kind_of, labels_of
from oarlock.runtime.kubernetes.operators.arena import ArenaEvaluation, ArenaMpiOperator, ElasticTrainingOperator
from oarlock.runtime.kubernetes.operators.base import Operator, PlainOperator
from oarlock.runtime.kubernetes.operators.jobset import JobSetOperator, Trainer
from oarlock.runtime.kubernetes.operators.ray import RayOperator
from oarlock.runtime.kubernetes.operators.training import SparkOperator, TrainingOperator
from oarlock.runtime.kubernetes.operators.volcano import VolcanoOperator

_CUSTOM = (ArenaMpiOperator(), ElasticTrainingOperator(), Trainer(), JobSetOperator(), RayOperator(), VolcanoOperator())
PLAIN_OPERATORS: dict[Kind, PlainOperator] = {each.resource: each for each in (*_CUSTOM, ArenaEvaluation())}

KUBEFLOW_VERSIONS = (TRAINING_API_VERSION, MPI_API_VERSION, SPARK_API_VERSION)
"""The resources of these API versions are described by the frameworks."""
API_VERSIONS = (*(each.resource.api_version for each in _CUSTOM), *KUBEFLOW_VERSIONS)
"""Where a cluster serves one resource in several of these, the last is read."""
DEPLOYMENT_NAME = "(training|mpi|spark|kuberay)-operator|(trainer|jobset|volcano)-controller"
"""This pattern matches the Deployments that the operators' own charts make."""


def operator_of(root: Object) -> Operator:
    if plain := PLAIN_OPERATORS.get(kind_of(root)):
        return plain
    return SparkOperator() if root["apiVersion"] == SPARK_API_VERSION else TrainingOperator()


def plain_operator_of(root: Object) -> PlainOperator | None:
    """Return the root's operator if its pods have nothing of Oarlock's, whoever made the root."""
    is_own_job = is_batch_job(root) and keys.ID in labels_of(root)
    return None if is_own_job else PLAIN_OPERATORS.get(kind_of(root))


def pods_of(api: Api, root: Object, selector: str) -> list[Object]:
    """Return the pods of a job of ours. The selector finds them, unless they are plain."""
    operator = plain_operator_of(root)
    return operator.find_pods(api, root) if operator else api.list(PODS, selector)
