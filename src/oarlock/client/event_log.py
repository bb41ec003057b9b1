"""Read the scalars in a TensorBoard event file while it grows. Importing this needs the `tensorboard` extra.

TensorBoard's own classes decode each event. Its file reader is not used, since it takes only a path, which a file in
a cluster lacks, and imports TensorFlow wherever that is installed.
"""

import struct
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.util.tensor_util import make_ndarray

from oarlock.core.errors import InvalidInputError
from oarlock.core.metrics.csv_log import Point
from oarlock.core.text import printable

_HEAD, _CHECKSUM_SIZE = struct.Struct("<Q4x"), 4  # A record is its length, a checksum, an event and another checksum.
_SINGLE = struct.Struct("f")
_MAX_EVENT_SIZE = 2**28


class EventLog:
    def __init__(self) -> None:
        self._unfinished, self._offset = bytearray(), 0
        self._scalars: set[str] = set()  # Only a tag's first event has to say that it is a scalar.

    def feed(self, data: bytes, *, is_last: bool = False) -> Iterator[Point]:
        """Yield the points of the events that these bytes complete. An error is worded to follow the file's name.

        A job that was killed may leave half an event at the end, so `is_last` changes nothing.
        """
        self._unfinished += data
        while len(self._unfinished) >= _HEAD.size:
            end = _HEAD.size + _HEAD.unpack_from(self._unfinished)[0]
            if len(self._unfinished) < end + _CHECKSUM_SIZE and end < _MAX_EVENT_SIZE:
                return
            try:
                if end >= _MAX_EVENT_SIZE:
                    raise ValueError
                yield from list(self._points(Event.FromString(bytes(self._unfinished[_HEAD.size : end]))))
            except (DecodeError, ValueError, TypeError, KeyError):
                raise InvalidInputError(f"is damaged from byte {self._offset:,} on.") from None
            del self._unfinished[: end + _CHECKSUM_SIZE]
            self._offset += end + _CHECKSUM_SIZE

    def _points(self, event: Any) -> Iterator[Point]:
        for each in event.summary.value:
            if each.metadata.plugin_data.plugin_name == "scalars":
                self._scalars.add(each.tag)
            if each.HasField("simple_value"):
                value = each.simple_value
            elif each.tag in self._scalars and all(axis.size == 1 for axis in each.tensor.tensor_shape.dim):
                value = float(make_ndarray(each.tensor).item())
            else:
                continue
            yield printable(each.tag), "step", float(event.step), _as_written(value)


def _as_written(value: float) -> float:
    """Return 0.1 for the 0.10000000149 that single precision has made of it."""
    short = float(f"{value:.7g}")
    return short if abs(short) < 3e38 and _SINGLE.unpack(_SINGLE.pack(short))[0] == value else value
