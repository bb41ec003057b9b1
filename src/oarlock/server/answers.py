"""Remember the answers to requests that start something, so that sending one again starts nothing more."""

import hashlib
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar, cast

import msgspec

from oarlock.core.errors import InvalidInputError

_Answer = TypeVar("_Answer")
_MAX_KEYS = 1000


class Answers:
    """These are the answers to the latest requests that had an idempotency key. Threads may share them."""

    def __init__(self) -> None:
        self.instance = secrets.token_hex(8)
        """The answers go when the server exits. A client that sees this change knows that they have."""
        self._lock, self._by_key = threading.Lock(), dict[str, tuple[bytes, Future[Any]]]()

    def once(self, key: str, request: object, work: Callable[[], _Answer]) -> _Answer:
        """Do the work, unless a request with this key came before. Then wait for that one's result or error."""
        if not key:
            return work()
        digest, own = hashlib.sha256(msgspec.json.encode(request)).digest(), Future[Any]()
        with self._lock:
            first_digest, answer = self._by_key.setdefault(key, (digest, own))
            if len(self._by_key) > _MAX_KEYS:
                del self._by_key[next(iter(self._by_key))]
        if first_digest != digest:
            raise InvalidInputError("key: it was used for a different request. Give each request a key of its own.")
        if answer is own:
            try:
                own.set_result(work())
            except BaseException as error:  # It is raised below, here and in each request that waits.
                own.set_exception(error)
        return cast(_Answer, answer.result())
