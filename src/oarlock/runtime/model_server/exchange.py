"""Read one HTTP request's body and send its response, through ASGI."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from .errors import RequestError, show
from .protocol import encode_json

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Headers = Sequence[tuple[bytes, bytes]]

JSON: Headers = ((b"content-type", b"application/json"),)
_SECONDS_TO_DISCARD = 5


class Response(NamedTuple):
    status: int
    body: bytes
    headers: Headers = JSON


def json_response(document: object, status: int = 200, headers: Headers = ()) -> Response:
    return Response(status, encode_json(document).encode(), (*JSON, *headers))


class Exchange:
    def __init__(self, scope: Message, receive: Receive, send: Send) -> None:
        self.method: str = scope["method"]
        self.path: str = scope["path"]
        self.headers: dict[bytes, bytes] = dict(scope["headers"])
        self._receive, self._send = receive, send
        self._has_more = b"transfer-encoding" in self.headers or self.headers.get(b"content-length", b"0") != b"0"

    async def read_body(self, limit: int) -> bytes:
        """Return the body. One that is too large is refused by its declared length, or once it passes the limit."""
        if (encoding := self.headers.get(b"content-encoding", b"identity")) != b"identity":
            given = show(encoding.decode("latin-1"))
            raise RequestError(f"The Content-Encoding {given} is not supported. Send the body uncompressed.", 415)
        chunks: list[bytes] = []
        size, declared = 0, int(self.headers.get(b"content-length", 0))
        while max(size, declared) <= limit:
            if not self._has_more:
                return b"".join(chunks)
            message = await self._next_message()
            if message["type"] == "http.disconnect":
                raise RequestError("The client left before it had sent the whole body.")
            chunks.append(message["body"])
            size += len(message["body"])
        raise RequestError(f"The body is over the limit of {limit} bytes. Send fewer rows, or raise --max-body.", 413)

    async def respond(self, response: Response, close: bool) -> None:
        headers = [*response.headers, (b"content-length", b"%d" % len(response.body))]
        # A client that waits for "100 Continue" never sends a refused body, so its next request would be taken for it.
        if close or response.status == 413 or (self._has_more and b"expect" in self.headers):
            headers.append((b"connection", b"close"))
        await self._send({"type": "http.response.start", "status": response.status, "headers": headers})
        await self._send({"type": "http.response.body", "body": response.body, "more_body": self._has_more})
        if self._has_more:
            # Most clients read only once they have sent all. Closing now would give them a reset, not the answer.
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self._discard_body(), _SECONDS_TO_DISCARD)
            await self._send({"type": "http.response.body"})

    async def _discard_body(self) -> None:
        while self._has_more:
            await self._next_message()

    async def _next_message(self) -> Message:
        message = await self._receive()
        self._has_more = message.get("more_body", False)
        return message
