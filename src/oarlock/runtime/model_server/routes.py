"""Answer the routes of the Open Inference Protocol, and /metrics."""

import hmac
import time
import traceback
from collections.abc import Callable

from .batching import Batcher
from .errors import RequestError, show
from .exchange import Exchange, Headers, Response, json_response
from .metrics import Metrics
from .model import Model
from .protocol import parse_request, write_response
from .settings import Settings

_SERVER = {"name": "oarlock", "version": "2", "extensions": ["binary_tensor_data"]}
_JSON_LENGTH = b"inference-header-content-length"
_ERROR_HEADERS: dict[int, Headers] = {401: [(b"www-authenticate", b"Bearer")], 503: [(b"retry-after", b"1")]}


class Routes:
    def __init__(self, settings: Settings, model: Model, batcher: Batcher, metrics: Metrics) -> None:
        self.is_draining = False
        self._settings, self._model, self._batcher, self._metrics = settings, model, batcher, metrics
        self._about = {"model_name": settings.name, "model_version": settings.model_version}
        self._base = f"/v2/models/{settings.name}"
        bases = (self._base, f"{self._base}/versions/{settings.model_version}")
        self._infer_paths = {f"{base}/infer" for base in bases}
        self._probes: dict[str, Callable[[], Response]] = {
            "/v2/health/live": lambda: json_response({"live": True}),
            **dict.fromkeys(("/v2/health/ready", *(f"{base}/ready" for base in bases)), self._readiness),
        }
        self._pages: dict[str, Callable[[], Response]] = {
            **self._probes,
            "/v2": lambda: json_response(_SERVER),
            "/metrics": self._metrics_page,
            **dict.fromkeys(bases, self._metadata),
        }

    async def answer(self, exchange: Exchange) -> Response:
        began, path = time.perf_counter(), exchange.path.rstrip("/")
        is_inference = path in self._infer_paths
        try:
            if path not in self._probes:
                self._check_token(exchange)
            response = await self._infer(exchange) if is_inference else self._page(exchange, path)
        except RequestError as error:
            response = json_response({"error": str(error)}, error.status, _ERROR_HEADERS.get(error.status, ()))
        except Exception:
            traceback.print_exc()
            response = json_response({"error": "The server failed. Its log has the traceback."}, 500)
        if is_inference:
            self._metrics.statuses[response.status] += 1
            self._metrics.seconds.observe(time.perf_counter() - began)
        return response

    def _check_token(self, exchange: Exchange) -> None:
        if self._settings.token is None:
            return
        scheme, _, given = exchange.headers.get(b"authorization", b"").partition(b" ")
        if not hmac.compare_digest(given.strip(), self._settings.token) or scheme.lower() != b"bearer":
            raise RequestError("The token is missing or wrong. Send the header Authorization: Bearer TOKEN.", 401)

    async def _infer(self, exchange: Exchange) -> Response:
        if exchange.method != "POST":
            return _wrong_method(exchange, "POST")
        self._batcher.check_room()
        request = parse_request(await exchange.read_body(self._settings.max_body), exchange.headers.get(_JSON_LENGTH))
        self._model.check(request.inputs)
        body, json_length = write_response(request, await self._batcher.predict(request.inputs), self._about)
        if json_length is None:
            return Response(200, body)
        headers = ((b"content-type", b"application/octet-stream"), (_JSON_LENGTH, b"%d" % json_length))
        return Response(200, body, headers)

    def _page(self, exchange: Exchange, path: str) -> Response:
        if path not in self._pages:
            has = f"This server has the model {self._settings.name}, version {self._settings.model_version}"
            raise RequestError(f"There is nothing at {show(exchange.path)}. {has}: POST to {self._base}/infer.", 404)
        return self._pages[path]() if exchange.method in ("GET", "HEAD") else _wrong_method(exchange, "GET")

    def _readiness(self) -> Response:
        return json_response(
            {"name": self._settings.name, "ready": not self.is_draining}, 503 if self.is_draining else 200
        )

    def _metadata(self) -> Response:
        model = self._model
        about = {"name": self._settings.name, "versions": [self._settings.model_version], "platform": model.platform}
        inputs, outputs = ([spec.describe() for spec in specs] for specs in (model.inputs, model.outputs))
        return json_response({**about, "inputs": inputs, "outputs": outputs})

    def _metrics_page(self) -> Response:
        text = self._metrics.render(self._batcher.queue_length)
        return Response(200, text.encode(), [(b"content-type", b"text/plain; version=0.0.4; charset=utf-8")])


def _wrong_method(exchange: Exchange, allowed: str) -> Response:
    error = f"{exchange.path} takes {allowed}, not {show(exchange.method)}."
    return json_response({"error": error}, 405, [(b"allow", allowed.encode())])
