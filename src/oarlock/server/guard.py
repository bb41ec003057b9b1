"""Check the host, origin, token and size of every request before a route sees it.

No route is exempt, because this server starts commands.
"""

import hmac
import re
from collections.abc import Callable

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 5 * 2**20
_OWN_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")  # A tunnel may have any port.
_POLICY = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'"
_HEADERS = {
    "Referrer-Policy": "no-referrer",  # The token is in the page's address.
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Content-Security-Policy": f"{_POLICY}; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
}
_NO_TOKEN = "The token is missing or wrong. Open the link that 'oarlock server' printed, or send it as a bearer token."


class Guard:
    """This middleware checks requests, and takes `/t/TOKEN` off the path so that nothing can log or echo it."""

    def __init__(self, app: ASGIApp, token: str, error_response: Callable[[str, int, str], Response]) -> None:
        """`error_response` builds the response for a path, an HTTP status and a message."""
        self._app, self._token, self._error_response = app, token, error_response

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        headers, prefixed = Headers(scope=scope), re.fullmatch(r"(?s)/t/([^/]*)(.*)", scope["path"])
        path = re.sub("//+", "/", prefixed[2] if prefixed else scope["path"]).rstrip("/") or "/"
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        offered = prefixed[1] if prefixed else bearer.strip() if scheme.lower() == "bearer" else ""
        app: ASGIApp = self._app
        if problem := self._problem(headers, offered):
            app = self._error_response(path, *problem)
        elif (body := await _body(headers, receive)) is None:
            app = self._error_response(
                path, 413, f"The body is over {MAX_BODY_BYTES >> 20} MiB. Keep code and data out of it."
            )
        elif prefixed and not prefixed[2]:  # The page's links are relative.
            app = RedirectResponse(f"{offered}/")
        else:
            scope = {**scope, "path": path, "raw_path": None, "body": body}
        await app(scope, receive, send_guarded)

    def _problem(self, headers: Headers, offered: str) -> tuple[int, str] | None:
        host = headers.get("host", "").lower()
        if not _OWN_HOST.fullmatch(host):  # Any other name that resolves here may be DNS rebinding.
            return 403, "The Host header is not this machine's. Use 127.0.0.1 or localhost."
        if headers.get("origin", f"http://{host}").lower() != f"http://{host}":
            return 403, "The request comes from another site's page, which is never allowed."
        return None if hmac.compare_digest(offered.encode(errors="replace"), self._token.encode()) else (401, _NO_TOKEN)


async def _body(headers: Headers, receive: Receive) -> bytes | None:
    """Read the request's body. Return None if it is too long, or if the client disconnects."""
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        return None
    body = bytearray()
    while len(body) <= MAX_BODY_BYTES:
        message = await receive()
        body += message.get("body", b"")
        if message["type"] == "http.disconnect":
            return None
        if not message.get("more_body") and len(body) <= MAX_BODY_BYTES:
            return bytes(body)
    return None
