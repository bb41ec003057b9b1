"""The rendered objects of a job, from which a group's runner makes each of its children."""

import base64
import json
import os
import time
import zlib
from collections.abc import Callable

from oarlock.core.records import encode
from oarlock.runtime.kubernetes import keys
from oarlock.runtime.kubernetes.objects import Object, annotations_of

Fill = Callable[[str], str]
"""Puts a child's own values into JSON text."""


def pack(objects: list[Object]) -> bytes:
    return zlib.compress(json.dumps(objects).encode())


class JobTemplate:
    def __init__(self, packed: bytes) -> None:
        self.text = zlib.decompress(packed).decode()
        self.root: Object = json.loads(self.text)[0]

    def objects(self, fill: Fill, fill_stored_job: Fill) -> list[Object]:
        """Return a child's objects, the root first. The job as it was submitted may need its values escaped less."""
        objects: list[Object] = json.loads(fill(self.text))
        notes = annotations_of(objects[0])
        notes[keys.LAYOUT] = encode(json.loads(notes[keys.LAYOUT]) | {"created": round(time.time(), 3)})
        fills = {keys.JOB_KEY: fill_stored_job, keys.DRIVER_CONFIG_KEY: fill}
        for data in (each["data"] for each in objects if each["kind"] == "Secret"):
            for key in data.keys() & fills.keys():
                data[key] = base64.b64encode(fills[key](base64.b64decode(data[key]).decode()).encode()).decode()
            if keys.TOKEN_KEY in data:
                data[keys.TOKEN_KEY] = base64.b64encode(os.urandom(32).hex().encode()).decode()
        return objects
