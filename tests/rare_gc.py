"""Spare the tests most of Python's garbage collection, which takes a quarter of a short training run's CPU time.

The Makefile copies this file into each environment, where Python imports it at start-up if TEST_RARE_GC is set.
"""

import atexit
import gc
import sys

_FRAMEWORKS = ("jax", "mlflow", "paddle", "sklearn", "tensorflow", "torch")


@atexit.register
def _skip_the_last_collections():
    """These would also close a file that a program has left open, so only the processes that gain much skip them."""
    if any(name in sys.modules for name in _FRAMEWORKS):
        gc.freeze()


gc.set_threshold(100_000)
