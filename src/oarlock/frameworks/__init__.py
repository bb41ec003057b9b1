"""This package says what each framework needs, in one file for each, as pure functions of the job."""

from oarlock.core.errors import InvalidJobError
from oarlock.core.text import near_match, quote, spelling_hint
from oarlock.frameworks.base import Framework
from oarlock.frameworks.deepspeed import DeepSpeed
from oarlock.frameworks.etjob import ElasticTraining
from oarlock.frameworks.evaluate import Evaluate
from oarlock.frameworks.horovod import Horovod
from oarlock.frameworks.jax import JAX
from oarlock.frameworks.jobset import JobSet
from oarlock.frameworks.mpi import MPI
from oarlock.frameworks.paddle import Paddle
from oarlock.frameworks.plain import Plain
from oarlock.frameworks.pytorch import PyTorch
from oarlock.frameworks.ray import Ray
from oarlock.frameworks.spark import Spark
from oarlock.frameworks.tensorflow import TensorFlow
from oarlock.frameworks.trainjob import TrainJob
from oarlock.frameworks.volcano import Volcano
from oarlock.frameworks.xgboost import XGBoost

FRAMEWORKS: tuple[Framework, ...] = (
    TensorFlow(),
    PyTorch(),
    XGBoost(),
    Paddle(),
    JAX(),
    MPI(),
    DeepSpeed(),
    Horovod(),
    ElasticTraining(),
    Spark(),
    Ray(),
    Volcano(),
    JobSet(),
    TrainJob(),
    Evaluate(),
    Plain(),
)
_BY_NAME = {name: each for each in FRAMEWORKS for name in (each.kind, *each.aliases)}


def find_framework(kind: str) -> Framework | None:
    return _BY_NAME.get(kind.lower())


def framework_for(kind: str) -> Framework:
    if framework := find_framework(kind):
        return framework
    kinds = [each.kind for each in FRAMEWORKS]
    # Nearly every kind ends in "job", so that ending alone is no sign that the plain one was meant.
    names = [name for name in _BY_NAME if not kind.lower().endswith(name) or name != Plain.kind]
    meant = _BY_NAME[near].kind if (near := near_match(kind, names)) else kind
    raise InvalidJobError(("kind",), f"{quote(kind)} is not a kind of job. {spelling_hint(meant, kinds)}")
