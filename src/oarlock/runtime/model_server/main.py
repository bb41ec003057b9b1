"""Load the model, and serve it until the process is told to stop."""

import asyncio
import io
import os
import signal
import sys
import traceback
from collections.abc import Callable
from threading import Thread
from typing import NoReturn

from .batching import Batcher
from .errors import ModelError, first_line
from .loaders import load_model
from .metrics import Metrics
from .model import Batching, Model
from .prediction import Predictor
from .routes import Routes
from .server import STOP_SIGNALS, Server, catch_stop_signals, listen, log
from .settings import DEFAULT_MAX_BATCH, Settings, read_settings


def main(before_loading: Callable[[], None]) -> None:
    """The model loads and predicts in the main thread, as it would in a script, and HTTP has a thread of its own."""
    for number in STOP_SIGNALS:  # The first process of a container ignores a signal that has no handler.
        signal.signal(number, lambda *_: os._exit(0))
    settings, server = read_settings(), Server()
    before_loading()
    if isinstance(sys.stdout, io.TextIOWrapper):  # What a handler prints should reach the log at once.
        sys.stdout.reconfigure(line_buffering=True)
    model = _load(settings)
    metrics, max_rows = Metrics(settings.name), _max_rows(settings, model)
    batcher = Batcher(Predictor(model, on_broken=_fail), metrics, max_rows, settings.max_queue)
    routes, signals = Routes(settings, model, batcher, metrics), catch_stop_signals()
    try:
        listener = listen(settings.host, settings.port)
    except OSError as error:
        _fail(f"The server cannot listen on port {settings.port} of {settings.host or 'every interface'}: {error}.")

    def serve() -> None:
        try:
            asyncio.run(server.serve_until_drained(routes, listener, signals))
        except BaseException as error:
            traceback.print_exc()
            _fail(f"The server failed: {type(error).__name__}: {first_line(error)}")
        batcher.stop()

    Thread(target=serve, name="http", daemon=True).start()
    batches = f"in batches of up to {max_rows} rows" if max_rows > 1 else "one request at a time"
    log(f"Serving {settings.name} ({model.platform}) on port {listener.getsockname()[1]}, {batches}.")
    batcher.work()


def _load(settings: Settings) -> Model:
    try:
        return load_model(settings.model, settings.format, settings.handler)
    except ModelError as error:
        _fail(str(error))
    except (Exception, SystemExit) as error:
        traceback.print_exc()
        cause = f"{type(error).__name__}: {first_line(error)}"
        if isinstance(error, ImportError):
            _fail(f"{cause}. The model needs that to load, so install it where the server runs.")
        _fail(f"The model could not be loaded from {settings.handler or settings.model}: {cause}")


def _max_rows(settings: Settings, model: Model) -> int:
    if model.batching is not Batching.NEVER:
        return settings.max_batch or (DEFAULT_MAX_BATCH if model.batching is Batching.SAFE else 1)
    if (settings.max_batch or 1) > 1:
        reason = "the handler does not set BATCHING = True" if settings.handler else "this model cannot join requests"
        log(f"--max-batch has no effect, since {reason}.")
    return 1


def _fail(sentence: str) -> NoReturn:
    """Exit at once, so that no thread or exit hook of the model's library can hang, or write after the sentence."""
    sys.stdout.flush()
    log(sentence)
    os._exit(1)
