"""Call the model for a batch of requests, so that each gets the answer that it would have had alone."""

import re
import sys
import time
import traceback
from collections.abc import Callable
from itertools import accumulate, pairwise

import numpy as np

from .errors import ModelError, RequestError, first_line
from .model import Model
from .tensors import Tensors, as_tensor

Outcome = Tensors | RequestError

_SECONDS_BETWEEN_TRACEBACKS = 10
_FEW_ROWS = 64
_QUICK_SECONDS = 0.005
_BREAKS_THE_GPU = re.compile(
    "device-side assert triggered|an illegal (memory access|instruction) was encountered|unspecified launch failure|"
    "the launch timed out|CUDA error: misaligned address|uncorrectable ECC error"
)
"""After one of these errors, CUDA fails every call of the process."""


def count_rows(inputs: Tensors) -> int | None:
    """Return the size of the first dimension, if all inputs agree on one."""
    sizes = {array.shape[0] if array.ndim else None for array in inputs.values()}
    return sizes.pop() if len(sizes) == 1 else None


class Predictor:
    def __init__(self, model: Model, on_broken: Callable[[str], None]) -> None:
        """`on_broken` gets a sentence once only a new process could answer again."""
        self._model, self._on_broken = model, on_broken
        self._last_logged: dict[type, float] = {}
        self._was_quick = False

    def is_quick(self, rows: int) -> bool:
        """Return whether a batch is sure to take only a moment, going by the last one."""
        return self._was_quick and rows <= _FEW_ROWS

    def predict(self, batch: list[Tensors]) -> list[Outcome]:
        """Return an outcome for each request. If the batch fails as a whole, each of its requests is tried alone."""
        began = time.perf_counter()
        outcomes = self._together(batch) if len(batch) > 1 else None
        outcomes = outcomes or [self._alone(inputs) for inputs in batch]
        self._was_quick = self._model.is_steady and time.perf_counter() - began < _QUICK_SECONDS
        return outcomes

    def _together(self, batch: list[Tensors]) -> list[Outcome] | None:
        edges = [0, *accumulate(len(next(iter(inputs.values()))) for inputs in batch)]
        try:
            outputs = self._call({name: np.concatenate([inputs[name] for inputs in batch]) for name in batch[0]})
        except (Exception, SystemExit):
            return None
        if count_rows(outputs) != edges[-1]:
            return None
        return [{name: array[start:end] for name, array in outputs.items()} for start, end in pairwise(edges)]

    def _alone(self, inputs: Tensors) -> Outcome:
        try:
            return self._call(inputs)
        except RequestError as error:
            return RequestError(str(error), error.status)  # The original's traceback holds the model's frames.
        except ValueError as error:
            return RequestError(first_line(error) or "The model refused the inputs.")
        except (Exception, SystemExit) as error:
            self._log(error)
            if _BREAKS_THE_GPU.search(str(error)):
                self._on_broken(f"The server ends, since it can no longer use its GPU: {first_line(error)}")
            failed = f"The model failed with {type(error).__name__}. The server's log has the traceback."
            return RequestError(str(error) if isinstance(error, ModelError) else failed, 500)

    def _call(self, inputs: Tensors) -> Tensors:
        return {name: as_tensor(name, value) for name, value in self._model.predict(inputs).items()}

    def _log(self, error: BaseException) -> None:
        """Print the traceback, unless one of its type was printed a moment ago."""
        now, last = time.monotonic(), self._last_logged.get(type(error))
        if last is None or now - last > _SECONDS_BETWEEN_TRACEBACKS:
            self._last_logged[type(error)] = now
            traceback.print_exception(error, file=sys.stderr)
