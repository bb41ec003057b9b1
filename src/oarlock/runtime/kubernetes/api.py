"""A small client for the Kubernetes API, on plain JSON. Helper pods use it too, so it needs no other library."""

import builtins
import http.client
import json
import math
import re
import socket
import ssl
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, TypeVar
from urllib.parse import quote, urlencode, urlsplit

from oarlock.core.errors import BackendError
from oarlock.core.text import Notify, output_text, printable, shorten
from oarlock.runtime.kubernetes.objects import Kind, Object, kind_of

_T = TypeVar("_T")
_R = TypeVar("_R")

CONNECT_TIMEOUT = 4
_READ_TIMEOUT = 20
_TRIES = 6
_PAGE, _SHORT_PAGE = 500, 50
_WARNING = r'\d{3} \S+ "((?:[^"\\]|\\.)*)"'


class Access(Protocol):
    """How to reach one API server and log in to it."""

    server: str
    title: str
    """This names the server in error messages."""

    def connect(self) -> socket.socket: ...

    def headers(self) -> dict[str, str]: ...

    def renew(self) -> bool:
        """Get new credentials after a 401. Returns whether trying again can help."""


class ApiError(BackendError):
    """The server answered with an error."""

    def __init__(self, code: int, message: str, title: str) -> None:
        super().__init__(code, message, title)
        self.code, self.message, self.title = code, message, title

    def __str__(self) -> str:
        fix = {401: " Log in to the cluster again.", 403: " 'oarlock doctor' shows what you may do."}
        return f"{self.title} answered {self.code}: {self.message.rstrip('.')}.{fix.get(self.code, '')}"


class UnreachableError(BackendError):
    pass


class StrategicPatch(dict[str, Any]):
    """Changes that can remove one item from a list of a built-in kind, whatever else has changed in that list."""


class _Connection(http.client.HTTPConnection):
    def __init__(self, access: Access) -> None:
        super().__init__(urlsplit(access.server).netloc)
        self._access, self._patience = access, float(_READ_TIMEOUT)

    def wait_at_most(self, seconds: float) -> None:
        self._patience = seconds
        if self.sock:
            self.sock.settimeout(seconds)

    def connect(self) -> None:
        try:
            self.sock = self._access.connect()
        except OSError as error:
            why = error.verify_message if isinstance(error, ssl.SSLCertVerificationError) else error.strerror or error
            raise UnreachableError(f"Cannot reach {self._access.title} at {self._access.server}: {why}.") from None
        self.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sock.settimeout(self._patience)

    def __del__(self) -> None:
        self.close()


class Api:
    """A client for one namespace of one cluster. Threads may share it."""

    def __init__(self, access: Access, namespace: str) -> None:
        self.access, self.namespace = access, namespace
        self.on_warning: Notify | None = None
        """This gets each warning that the server attaches to its answers, once."""
        self.decode: Callable[[bytes], Any] = json.loads
        """A client that has a quicker decoder of JSON puts it here."""
        self._idle: list[_Connection] = []
        self._warnings: dict[str, object] = {}

    def path(self, kind: Kind, name: str = "", *, everywhere: bool = False) -> str:
        root = "/api" if kind.api_version == "v1" else "/apis"
        scope = f"/namespaces/{quote(self.namespace, safe='')}" if kind.namespaced and not everywhere else ""
        return f"{root}/{kind.api_version}{scope}/{kind.plural}/{quote(name, safe='')}".rstrip("/")

    def get(self, kind: Kind, name: str) -> Object | None:
        return self.call_unless_missing("GET", self.path(kind, name))

    def list(self, kind: Kind, labels: str = "", *, fields: str = "", everywhere: bool = False) -> list[Object]:
        path, query = self.path(kind, everywhere=everywhere), {"labelSelector": labels, "fieldSelector": fields}
        page = self.call("GET", path, query | {"limit": _PAGE})
        items: list[Object] = page["items"]
        while token := page["metadata"].get("continue"):
            try:
                page = self.call("GET", path, query | {"limit": _PAGE, "continue": token})
            except ApiError as error:
                if error.code != 410:
                    raise
                page, items = self.call("GET", path, query), []  # The pages have expired: take it in one.
            items += page["items"]
        return _with_kinds(items, page)

    def list_from_cache(self, kind: Kind, *, everywhere: bool = False) -> builtins.list[Object]:
        """List every object of a kind, and take a long list from the server's cache if that has as many as etcd.

        For custom resources the cache is four times as quick, but it may lack one that has just been created.
        """
        path = self.path(kind, everywhere=everywhere)
        page = self.call("GET", path, {"limit": _SHORT_PAGE})
        if page["metadata"].get("continue"):
            count = len(page["items"]) + page["metadata"].get("remainingItemCount", math.nan)
            if len((page := self.call("GET", path, {"resourceVersion": "0"}))["items"]) != count:
                return self.list(kind, everywhere=everywhere)
        return _with_kinds(page["items"], page)

    def pages(self, kind: Kind, labels: str, size: int) -> Iterator[Object]:
        """Yield a list a page at a time, for a caller that keeps little of each item."""
        query: Object = {"labelSelector": labels, "limit": size}
        yield (page := self.call("GET", self.path(kind), query))
        while token := page["metadata"].get("continue"):
            yield (page := self.call("GET", self.path(kind), query | {"continue": token}))

    def create(self, item: Object, *, dry_run: bool = False) -> Object:
        """Create the object. This is safe to repeat: one that exists with the same name and labels counts as made."""
        kind, metadata = kind_of(item), item["metadata"]
        try:
            return self.call("POST", self.path(kind), {"fieldValidation": "Strict", "dryRun": dry_run and "All"}, item)
        except ApiError as error:
            there = self.get(kind, metadata["name"]) if error.code == 409 else None
            if there and metadata["labels"].items() <= there["metadata"].get("labels", {}).items():
                return there
            raise

    def patch(self, item: Object, changes: Object) -> Object | None:
        """Merge changes into this object, never into a newer one of its name. Return None if it is gone.

        If the changes have a `resourceVersion`, an object that has changed since then gives a 409.
        """
        changes = type(changes)(changes, metadata={**changes.get("metadata", {}), "uid": item["metadata"]["uid"]})
        path = self.path(kind_of(item), item["metadata"]["name"])
        try:
            return self.call_unless_missing("PATCH", path, {"fieldValidation": "Strict"}, changes)
        except ApiError as error:
            if error.code in (409, 422) and re.search(r"UID in precondition|metadata\.uid|uid mismatch", error.message):
                return None
            raise

    def delete(self, item: Object, *, grace: int | None = None) -> None:
        options = {"propagationPolicy": "Background", "preconditions": {"uid": item["metadata"]["uid"]}}
        path = self.path(kind_of(item), item["metadata"]["name"])
        try:
            self.call("DELETE", path, body={**options, "gracePeriodSeconds": grace})
        except ApiError as error:
            if error.code not in (404, 409):
                raise

    def call_unless_missing(
        self, method: str, path: str, query: Mapping[str, object] = {}, body: object = None
    ) -> Object | None:
        try:
            return self.call(method, path, query, body)
        except ApiError as error:
            if error.code != 404:
                raise
            return None

    def call(self, method: str, path: str, query: Mapping[str, object] = {}, body: object = None) -> Object:
        def exchange(connection: _Connection) -> Object:
            content = _content(self._send(connection, method, path, query, body, encoding="gzip"))
            self._idle.append(connection)
            try:
                result: Object = self.decode(content)
            except ValueError:
                raise BackendError(f"{self.access.title} did not answer as a Kubernetes API server does.") from None
            return result

        return self._with_retries(exchange)

    def stream(
        self, path: str, query: Mapping[str, object], timeout: float, *, within: float | None = None
    ) -> Iterator[bytes]:
        """Yield lines as they arrive. Raises `ConnectionError` if the stream breaks or is silent for `timeout`.

        `within` is how many seconds all tries together get for the answer to begin.
        """
        connection, response = self._with_retries(lambda each: (each, self._send(each, "GET", path, query)), within)
        unfinished = b""
        try:
            if connection.sock:
                connection.sock.settimeout(timeout)
            while block := response.read1(2**16):
                *lines, unfinished = (unfinished + block).split(b"\n")
                yield from (line + b"\n" for line in lines)
        except (OSError, http.client.HTTPException) as error:
            raise ConnectionError(str(error)) from error
        finally:
            connection.close()
        if unfinished:
            yield unfinished

    def _with_retries(self, exchange: Callable[[_Connection], _R], within: float | None = None) -> _R:
        renewed, tries, deadline = False, 0, time.monotonic() + (within or float("inf"))
        while True:
            tries += 1
            delay = min(0.1 * 2**tries, 3)
            try:
                connection = self._idle.pop()
            except IndexError:
                connection = _Connection(self.access)
            connection.wait_at_most(min(max(deadline - time.monotonic(), 0.1), _READ_TIMEOUT))
            was_kept = connection.sock is not None  # A load balancer may have dropped it since, without a word.
            try:
                return exchange(connection)
            except _Refusal as refusal:
                error, delay = refusal.error, max(delay, refusal.retry_after)
                if error.code == 401 and not renewed and (renewed := self.access.renew()):
                    self._idle.clear()  # A client certificate belongs to the connection.
                elif tries == _TRIES or time.monotonic() + delay > deadline or (error.code != 429 and error.code < 500):
                    raise error from None
            except (OSError, http.client.HTTPException) as error:
                self._idle.clear()
                is_last = tries == _TRIES or time.monotonic() + delay > deadline
                if is_last or (isinstance(error, TimeoutError) and not was_kept):
                    raise UnreachableError(f"Lost the connection to {self.access.title}: {error}.") from None
            time.sleep(delay)

    def _send(
        self,
        connection: _Connection,
        method: str,
        path: str,
        query: Mapping[str, object],
        body: object = None,
        encoding: str = "identity",
    ) -> http.client.HTTPResponse:
        given = urlencode({key: value for key, value in query.items() if value not in (None, False, "")})
        patch_type = "strategic-merge-patch" if isinstance(body, StrategicPatch) else "merge-patch"
        content_type = f"application/{patch_type}+json" if method == "PATCH" else "application/json"
        headers = {"Content-Type": content_type, "Accept-Encoding": encoding, "User-Agent": "oarlock"}
        headers |= self.access.headers()
        url = f"{urlsplit(self.access.server).path.rstrip('/')}{path}?{given}"
        connection.request(method, url, None if body is None else json.dumps(body).encode(), headers)
        response = connection.getresponse()
        self._pass_on_warnings(response)
        if response.status < 300:
            return response
        content = _content(response)
        self._idle.append(connection)
        message = response.reason
        with suppress(ValueError, LookupError, TypeError):
            message = json.loads(content)["message"]
        wait = response.headers.get("Retry-After", "")
        error = ApiError(response.status, shorten(printable(message), 1000), self.access.title)
        raise _Refusal(error, min(int(wait), 10) if wait.isdigit() else 0)

    def _pass_on_warnings(self, response: http.client.HTTPResponse) -> None:
        for quoted in re.findall(_WARNING, ", ".join(response.headers.get_all("Warning", ()))):
            if self.on_warning and self._warnings.setdefault(quoted, mark := object()) is mark:
                text = output_text(re.sub(r"\\(.)", r"\1", quoted).encode("latin-1"))  # It was read as Latin-1.
                self.on_warning(f"The cluster warns: {shorten(printable(text), 1000)}")


def _with_kinds(items: list[Object], page: Object) -> list[Object]:
    for item in items:  # Built-in kinds leave these out in a list.
        item.setdefault("kind", page["kind"].removesuffix("List"))
        item.setdefault("apiVersion", page["apiVersion"])
    return items


def _content(response: http.client.HTTPResponse) -> bytes:
    content = response.read()
    try:
        return zlib.decompress(content, wbits=31) if response.headers["Content-Encoding"] == "gzip" else content
    except zlib.error:
        raise http.client.IncompleteRead(content) from None


class _Refusal(Exception):  # noqa: N818
    def __init__(self, error: ApiError, retry_after: float) -> None:
        self.error, self.retry_after = error, retry_after


def in_parallel(function: Callable[[_T], _R], items: list[_T]) -> list[_R]:
    if len(items) < 2:
        return [function(item) for item in items]
    with ThreadPoolExecutor(16) as pool:
        return list(pool.map(function, items))


def together(*tasks: Callable[[], _R]) -> list[_R]:
    """Call the functions in parallel, and return their results in order."""
    return in_parallel(lambda task: task(), list(tasks))


def optional(read: Callable[[], list[_T]]) -> list[_T]:
    """Return what `read` does, or nothing if the user may not read it or the cluster lacks that kind."""
    try:
        return read()
    except ApiError as error:
        if error.code not in (403, 404):
            raise
        return []
