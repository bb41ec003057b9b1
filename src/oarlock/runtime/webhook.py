"""Post the notification of a job's end. The URL is a secret, so nothing that is reported here holds any part of it."""

import base64
import http.client
import json
import os
import signal
import socket
import ssl
import threading
import time
import urllib.request
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple
from urllib.error import URLError
from urllib.parse import unquote_to_bytes, urlsplit

from oarlock.core.notification import last_metrics
from oarlock.core.text import MASKED_URL, NOTIFIED, pluralize

PAUSES = (0.5, 1.5, 5.0)
"""The seconds between one try and the next."""
TIMEOUT = 5.0
PATIENCE = 40.0
"""All tries together get this many seconds. Looking up a name, or an answer that trickles in, has no other limit."""

_METRICS_CPU_SECONDS = 3.0
_PASSING_REFUSALS = (408, 425, 429)


class _Problem(NamedTuple):
    words: str
    may_pass: bool


class Delivery:
    """One notification on its way, in a thread that keeps no process from exiting."""

    def __init__(
        self, url: str, document: Mapping[str, object], pauses: Sequence[float] = PAUSES, timeout: float = TIMEOUT
    ) -> None:
        self.began = time.monotonic()
        self.report = "The notification may not have arrived: there was no time left to wait for an answer."
        """What has become of it so far."""
        body = json.dumps(document).encode()
        self._thread = threading.Thread(target=self._send, args=(url, body, pauses, timeout), daemon=True)
        self._thread.start()

    def wait(self, seconds: float) -> bool:
        """Wait for that long at most, and return whether it is over."""
        self._thread.join(seconds)
        return not self._thread.is_alive()

    def _send(self, url: str, body: bytes, pauses: Sequence[float], timeout: float) -> None:
        if url == MASKED_URL:
            self.report = "No notification was sent: the job was made from a dry run, which leaves out the URL."
            return
        for number, pause in enumerate((0, *pauses), 1):
            time.sleep(pause)
            if not (problem := _post(url, body, timeout)):
                self.report = NOTIFIED
                return
            self.report = f"The notification failed after {pluralize(number, 'attempt')} to send it: {problem.words}."
            if not problem.may_pass:
                return


def metrics_in(lines: Iterable[bytes], patterns: Sequence[str]) -> dict[str, float]:
    """Return the last metrics, or none if a user's pattern takes too long. Only the main thread may call this."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    earlier = signal.signal(signal.SIGVTALRM, give_up)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, _METRICS_CPU_SECONDS)
        return last_metrics(lines, patterns)
    except TimeoutError:
        return {}
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, earlier)


def _post(url: str, body: bytes, timeout: float) -> _Problem | None:
    try:
        with _opener().open(_request(url, body), timeout=timeout) as response:
            status: int = response.status
    except URLError as error:
        return _connection_problem(error.reason)
    except TimeoutError:  # The server has the whole request by now, so another try could notify twice.
        return _Problem("the server took it, and did not answer in time", may_pass=False)
    except OSError as error:
        return _connection_problem(error)
    except (http.client.HTTPException, ValueError):
        return _Problem("the URL or its proxy does not lead to an HTTP server", may_pass=False)
    if 200 <= status < 300:
        return None
    redirect = ", a redirect, which is not followed" if 300 <= status < 400 else ""
    return _Problem(f"the server answered {status}{redirect}", may_pass=status >= 500 or status in _PASSING_REFUSALS)


def _opener() -> urllib.request.OpenerDirector:
    """Return an opener that honours the proxy variables, speaks only HTTP and HTTPS, and follows no redirect."""
    opener = urllib.request.OpenerDirector()
    opener.add_handler(urllib.request.ProxyHandler())
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler())
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def _request(url: str, body: bytes) -> urllib.request.Request:
    parts, headers = urlsplit(url), {"Content-Type": "application/json", "User-Agent": "oarlock"}
    login, _, host = parts.netloc.rpartition("@")
    if login:
        credentials = unquote_to_bytes(login if ":" in login else f"{login}:")
        headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
    return urllib.request.Request(parts._replace(netloc=host, fragment="").geturl(), body, headers)


def _connection_problem(error: object) -> _Problem:
    """The error's own words are not used, since they may name the host."""
    if isinstance(error, ssl.SSLCertVerificationError):
        return _Problem("the server's certificate is not trusted, or is another host's", may_pass=False)
    if isinstance(error, ssl.SSLError):
        return _Problem("no TLS connection could be made", may_pass=True)
    if isinstance(error, socket.gaierror):
        return _Problem("the host's name was not found", may_pass=True)
    if isinstance(error, TimeoutError):
        return _Problem("the connection timed out", may_pass=True)
    number = error.errno if isinstance(error, OSError) else None
    return _Problem(f"the connection failed ({os.strerror(number)})" if number else "the connection failed", True)
