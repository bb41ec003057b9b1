"""The builders. Their methods follow from the flags; kinds.pyi, which `make docs` writes, types them."""

from typing import Self

from oarlock.builders.base import JobBuilder


class TFJobBuilder(JobBuilder, kind="tfjob"):
    """Builds a TensorFlow job."""


class PyTorchJobBuilder(JobBuilder, kind="pytorchjob"):
    """Builds a PyTorch job."""


class XGBoostJobBuilder(JobBuilder, kind="xgboostjob"):
    """Builds an XGBoost job."""


class PaddleJobBuilder(JobBuilder, kind="paddlejob"):
    """Builds a PaddlePaddle job."""


class JAXJobBuilder(JobBuilder, kind="jaxjob"):
    """Builds a JAX job."""


class MPIJobBuilder(JobBuilder, kind="mpijob"):
    """Builds an MPI job."""


class SparkJobBuilder(JobBuilder, kind="sparkjob"):
    """Builds a Spark job."""


class CronTFJobBuilder(TFJobBuilder):
    """Builds a TensorFlow job that must have a schedule. Any other builder may be given one too."""

    _is_cron = True


class EvaluateJobBuilder(JobBuilder, kind="evaluatejob"):
    """Builds an evaluation."""

    def gpu(self, value: int | None) -> Self:
        """Arena's name for `gpu_count` here."""
        return self.gpu_count(value)
