"""The builders. Their methods follow from the flags; kinds.pyi, which `make docs` writes, types them."""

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
