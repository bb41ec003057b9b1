"""Read the server's command line and its token."""

import argparse
import os
from dataclasses import dataclass, field
from pathlib import Path

from . import TOKEN_VARIABLE

DEFAULT_MAX_BATCH = 64
DEFAULT_MAX_QUEUE = 256
DEFAULT_MAX_BODY = 32 << 20


@dataclass(frozen=True)
class Settings:
    name: str
    host: str
    port: int
    model: Path | None
    model_version: str
    handler: Path | None
    format: str | None
    max_batch: int | None
    max_queue: int
    max_body: int
    token: bytes | None = field(repr=False)


def read_settings() -> Settings:
    """Return the settings, or end the process with a message."""
    parser = argparse.ArgumentParser(prog="model-server", description="Serve one model over HTTP.", allow_abbrev=False)
    parser.add_argument("--name", required=True, help="the name under which the model is served")
    parser.add_argument("--host", required=True, help="the address to listen on; empty for every interface")
    parser.add_argument("--port", required=True, type=int, help="0 takes a free port")
    parser.add_argument("--model", type=Path, metavar="PATH", help="the model's file or folder")
    parser.add_argument("--model-version", default="1", type=lambda label: label or "1", metavar="LABEL")
    parser.add_argument("--handler", type=Path, metavar="FILE", help="a Python file with load and predict")
    parser.add_argument("--format", help="the model's format, if its files do not tell")
    parser.add_argument("--max-batch", type=_positive, metavar="ROWS")
    parser.add_argument("--max-queue", type=_positive, default=DEFAULT_MAX_QUEUE, metavar="N")
    parser.add_argument("--max-body", type=_positive, default=DEFAULT_MAX_BODY, metavar="BYTES")
    arguments = parser.parse_args()
    if arguments.model is None and arguments.handler is None:
        parser.error("there is nothing to serve. Give --model, --handler or both.")
    if not 0 <= arguments.port <= 65535:
        parser.error(f"--port is {arguments.port}, but must be from 0 to 65535.")
    return Settings(**vars(arguments), token=_take_token())


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, 1 or more.")
    return int(text)


def _take_token() -> bytes | None:
    """Return the token, and remove it from the environment, which the model's code might print or pass on."""
    if (value := os.environ.pop(TOKEN_VARIABLE, None)) is None:
        return None
    token = os.fsencode(value).strip()  # HTTP drops the white space around a header's value.
    if not token:
        raise SystemExit(f"{TOKEN_VARIABLE} is set but empty. Give it a token, or unset it to serve without one.")
    if b"\n" in token or b"\r" in token:
        raise SystemExit(f"{TOKEN_VARIABLE} has several lines, which no client can send. Give it a token of one line.")
    return token
