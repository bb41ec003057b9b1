"""This package reads and writes the files that describe a job.

The readers below are imported on first use, so that a plain job file does not load those of other projects' formats.
"""

from typing import TYPE_CHECKING

from oarlock.core.lazy import lazy_exports

if TYPE_CHECKING:
    from oarlock.formats.arena.reader import read_arena as read_arena
    from oarlock.formats.manifests import is_meant_as_job as is_meant_as_job
    from oarlock.formats.manifests import read_manifest as read_manifest
    from oarlock.formats.resource_layout import job_kind_of as job_kind_of
    from oarlock.formats.resource_layout import layout_of_resource as layout_of_resource
    from oarlock.formats.submarine import read_spec as read_spec
    from oarlock.formats.submarine_stored import fill_template as fill_template
    from oarlock.formats.submarine_stored import parse_template_request as parse_template_request
    from oarlock.formats.sweeps.wandb import read_wandb as read_wandb
else:
    __getattr__ = lazy_exports(
        __name__,
        {
            "oarlock.formats.resource_layout": "job_kind_of layout_of_resource",
            "oarlock.formats.arena.reader": "read_arena",
            "oarlock.formats.manifests": "is_meant_as_job read_manifest",
            "oarlock.formats.submarine": "read_spec",
            "oarlock.formats.submarine_stored": "fill_template parse_template_request",
            "oarlock.formats.sweeps.wandb": "read_wandb",
        },
    )
