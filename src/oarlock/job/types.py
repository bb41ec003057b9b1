"""Define the types of a job's fields, each with its check. A status has some of them, so this imports little."""

from typing import Annotated, Literal

import msgspec

from oarlock.core import values
from oarlock.job import options
from oarlock.job.options import Flag, checked

MAX_REPLICAS = 10_000

Count = Annotated[int, msgspec.Meta(ge=0, le=MAX_REPLICAS)]
Positive = Annotated[int, msgspec.Meta(ge=1, le=MAX_REPLICAS)]
PortNumber = Annotated[int, msgspec.Meta(ge=1, le=65535)]
NonEmpty = Annotated[str, checked(values.parse_non_empty)]
Name = Annotated[str, checked(values.parse_name, values.NAME_PATTERN)]
Duration = Annotated[str, checked(values.parse_duration, values.DURATION_PATTERN)]
Cpu = Annotated[str, checked(values.parse_cpu, values.QUANTITY_PATTERN)] | float
Memory = Annotated[str, checked(values.parse_memory, values.QUANTITY_PATTERN)] | int
Processes = Annotated[str, checked(values.parse_processes, "auto|cpu|gpu|[0-9]+")] | int
MountPath = Annotated[str, checked(values.parse_mount_path, "/.+")]
LabelKey = Annotated[str, checked(values.parse_label_key)]
Labels = dict[LabelKey, Annotated[str, checked(values.parse_label_value)]]
Devices = dict[Annotated[str, checked(values.parse_device)], Annotated[str, checked(values.parse_quantity)]]
ObjectName = Annotated[str, checked(values.parse_object_name)]
SecretKey = Annotated[str, checked(values.parse_secret_key)]
VariableName = Annotated[str, checked(values.parse_variable_name)]
Environment = dict[VariableName, str]
Command = NonEmpty | list[str]
NotifyUrl = Annotated[str, checked(values.parse_secret_url, "[Hh][Tt][Tt][Pp][Ss]?://[!-~]+")]
Namespace = Annotated[str, checked(values.parse_namespace)]
FolderName = Annotated[str, checked(values.parse_folder_name)]
RestartPolicy = Literal["Never", "OnFailure", "Always", "ExitCode"]


def pairs(names: str) -> Flag:
    return Flag(names, "KEY=VALUE", options.parse_pair)


class Model(msgspec.Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True, forbid_unknown_fields=True):
    pass
