"""Count what the server does, and write it in Prometheus's text format."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator
from itertools import accumulate

_PREFIX = "oarlock_model_"


class Histogram:
    def __init__(self, *bounds: float) -> None:
        self._bounds = bounds
        self._counts = [0] * (len(bounds) + 1)
        self._sum = 0.0

    def observe(self, value: float) -> None:
        self._counts[bisect_left(self._bounds, value)] += 1
        self._sum += value

    def samples(self, labels: str) -> Iterator[str]:
        for bound, count in zip((*self._bounds, "+Inf"), accumulate(self._counts), strict=True):
            yield f'_bucket{{{labels},le="{bound}"}} {count}'
        yield f"_sum{{{labels}}} {self._sum}"
        yield f"_count{{{labels}}} {sum(self._counts)}"


class Metrics:
    """Only the thread of the event loop may use this."""

    def __init__(self, model_name: str) -> None:
        escaped = model_name.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        self._labels = f'model="{escaped}"'
        self.statuses = Counter({200: 0})
        self.seconds = Histogram(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
        self.batch_rows = Histogram(*(2**power for power in range(11)))

    def render(self, queue_length: int) -> str:
        labels = self._labels
        statuses = [f'{{{labels},status="{status}"}} {count}' for status, count in sorted(self.statuses.items())]
        families = (
            ("requests_total", "counter", "Inference requests, by HTTP status.", statuses),
            ("request_seconds", "histogram", "Time to answer an inference request.", self.seconds.samples(labels)),
            ("batch_rows", "histogram", "Rows in each batch given to the model.", self.batch_rows.samples(labels)),
            ("queue_length", "gauge", "Requests that wait for the model.", [f"{{{labels}}} {queue_length}"]),
        )
        lines = []
        for name, kind, words, samples in families:
            lines += [f"# HELP {_PREFIX}{name} {words}", f"# TYPE {_PREFIX}{name} {kind}"]
            lines += [_PREFIX + name + sample for sample in samples]
        return "\n".join(lines) + "\n"
