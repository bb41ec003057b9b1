"""Define a builder for each kind of job.

Their methods are derived from the flags. `make docs` writes their types to kinds.pyi.
"""

from typing import Self

from oarlock.builders.base import JobBuilder


class TFJobBuilder(JobBuilder, kind="tfjob"):
    """Build a TensorFlow job."""


class PyTorchJobBuilder(JobBuilder, kind="pytorchjob"):
    """Build a PyTorch job."""


class XGBoostJobBuilder(JobBuilder, kind="xgboostjob"):
    """Build an XGBoost job."""


class PaddleJobBuilder(JobBuilder, kind="paddlejob"):
    """Build a PaddlePaddle job."""


class JAXJobBuilder(JobBuilder, kind="jaxjob"):
    """Build a JAX job."""


class MPIJobBuilder(JobBuilder, kind="mpijob"):
    """Build an MPI job."""


class DeepSpeedJobBuilder(JobBuilder, kind="deepspeedjob"):
    """Build a DeepSpeed job."""


class HorovodJobBuilder(JobBuilder, kind="horovodjob"):
    """Build a Horovod job."""


class ETJobBuilder(JobBuilder, kind="etjob"):
    """Build an elastic Horovod job."""


class SparkJobBuilder(JobBuilder, kind="sparkjob"):
    """Build a Spark job."""


class RayJobBuilder(JobBuilder, kind="rayjob"):
    """Build a Ray job."""

    def shutdown_after_job_finishes(self, value: bool) -> Self:
        """Set --shutdown-after-finished, which is on unless this turns it off."""
        self._values["shutdown_after_finished"] = value
        return self


class VolcanoJobBuilder(JobBuilder, kind="volcanojob"):
    """Build a job of Volcano's tasks."""


class PlainJobBuilder(JobBuilder, kind="job"):
    """Build a job of one replica, for a script that belongs to no framework."""


class CronTFJobBuilder(TFJobBuilder):
    """Build a TensorFlow job that must have a schedule. Any other builder may be given one too."""

    _is_cron = True


class EvaluateJobBuilder(JobBuilder, kind="evaluatejob"):
    """Build an evaluation."""

    def gpu(self, value: int | None) -> Self:
        """Set the number of GPUs. This is Arena's name for an evaluation's `gpu_count`."""
        return self.gpu_count(value)
