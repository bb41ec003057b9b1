"""Queue requests for the model, and join those that wait into batches.

Nothing waits for a batch to fill: a batch is whatever arrived while the model was busy. A batch that is sure
to be quick runs in the event loop, since handing it to the model's thread would take longer than the batch does.
"""

import asyncio
from collections import deque
from queue import SimpleQueue
from typing import NamedTuple

from .errors import RequestError
from .metrics import Metrics
from .prediction import Outcome, Predictor, count_rows
from .tensors import Tensors


class _Waiting(NamedTuple):
    inputs: Tensors
    rows: int
    layout: object
    """Requests can be joined if this is equal, and is not None."""
    outcome: "asyncio.Future[Outcome]"


class Batcher:
    """The model's thread calls `work`. All else belongs to the thread of the event loop."""

    def __init__(self, predictor: Predictor, metrics: Metrics, max_rows: int, max_queue: int) -> None:
        self._predictor, self._metrics = predictor, metrics
        self._max_rows, self._max_queue = max_rows, max_queue
        self._queue: deque[_Waiting] = deque()
        self._batches: SimpleQueue[list[_Waiting] | None] = SimpleQueue()
        self._is_busy = False

    @property
    def queue_length(self) -> int:
        return len(self._queue)

    def check_room(self) -> None:
        if len(self._queue) >= self._max_queue:
            full = f"The server is overloaded: its queue is full, at --max-queue {self._max_queue}."
            raise RequestError(f"{full} Try again shortly, or add replicas.", 503)

    async def predict(self, inputs: Tensors) -> Tensors:
        self.check_room()
        loop, rows = asyncio.get_running_loop(), count_rows(inputs)
        layout = rows and {name: (array.dtype, array.shape[1:]) for name, array in inputs.items()}
        waiting = _Waiting(inputs, rows or 1, layout, loop.create_future())
        self._queue.append(waiting)
        self._advance()
        if isinstance(outcome := await waiting.outcome, RequestError):
            raise RequestError(str(outcome), outcome.status)  # Raising the outcome itself would make a cycle.
        return outcome

    def work(self) -> None:
        """Run the model on each batch, until `stop` is called."""
        while batch := self._batches.get():
            outcomes = self._predictor.predict([each.inputs for each in batch])
            batch[0].outcome.get_loop().call_soon_threadsafe(self._finish_batch, batch, outcomes)
            del batch, outcomes

    def stop(self) -> None:
        self._batches.put(None)

    def _advance(self) -> None:
        if self._is_busy or not self._queue:
            return
        self._is_busy = True
        if self._predictor.is_quick(self._queue[0].rows):
            asyncio.get_running_loop().call_soon(self._start_batch)  # Requests that are already read join it.
        else:
            self._start_batch()

    def _start_batch(self) -> None:
        """Run the oldest request, with those right behind it that fit, so that none is overtaken."""
        queue = self._queue
        batch = [queue.popleft()]
        rows, layout = batch[0].rows, batch[0].layout
        while layout and queue and queue[0].layout == layout and rows + queue[0].rows <= self._max_rows:
            rows += queue[0].rows
            batch.append(queue.popleft())
        self._metrics.batch_rows.observe(rows)
        if self._predictor.is_quick(rows):
            self._finish_batch(batch, self._predictor.predict([each.inputs for each in batch]))
        else:
            self._batches.put(batch)

    def _finish_batch(self, batch: list[_Waiting], outcomes: list[Outcome]) -> None:
        self._is_busy = False
        for waiting, outcome in zip(batch, outcomes, strict=True):
            if not waiting.outcome.cancelled():
                waiting.outcome.set_result(outcome)
        self._advance()
