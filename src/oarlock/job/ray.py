"""Define the settings of a Ray job."""

from oarlock.job.types import Model


class Ray(Model, frozen=True, kw_only=True):
    """These are a Ray job's own settings."""
