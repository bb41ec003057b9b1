"""Ask an OpenID Connect issuer for new tokens."""

import base64
import http.client
import json
import re
import ssl
import urllib.error
import urllib.request
from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import quote_plus, urlencode

from oarlock.backends.kubernetes.connection import route, tls
from oarlock.core.errors import BackendError, InvalidInputError
from oarlock.core.text import join_words, printable, quote, shorten

_READ_TIMEOUT = 20
_MAX_ANSWER_SIZE = 2**20


class Issuer:
    def __init__(self, config: dict[str, Any], title: str) -> None:
        self._url, self._title = str(config["idp-issuer-url"]), title
        if not self._url.startswith("https://"):
            raise InvalidInputError(f"{title}: idp-issuer-url {quote(self._url)} is not like https://host. Mend it.")
        self._name = f"{title}: its OIDC issuer {quote(self._url)}"
        self._client = {"client_id": str(config["client-id"]), "client_secret": str(config.get("client-secret") or "")}
        authority = {key: value for key, value in config.items() if str(key).startswith("idp-certificate-authority")}
        self._new_tls = partial(tls.new_context, authority, "idp-certificate-authority", title)

    def find_token_endpoint(self) -> str:
        status, answer = self._ask(f"{self._url.removesuffix('/')}/.well-known/openid-configuration")
        endpoint = answer.get("token_endpoint")
        if status != 200 or not isinstance(endpoint, str) or not endpoint.startswith("https://"):
            raise BackendError(f"{self._name} answered {status} with no https:// token_endpoint. Check idp-issuer-url.")
        return endpoint

    def refresh(self, endpoint: str, refresh_token: str) -> dict[str, str]:
        """Return those of `id-token` and `refresh-token` that the issuer gives in exchange."""
        grant = {"grant_type": "refresh_token", "refresh_token": refresh_token}
        basic = base64.b64encode(":".join(map(quote_plus, self._client.values())).encode()).decode()
        in_form = {key: value for key, value in self._client.items() if value}
        refusals = []
        # Issuers differ in where they take the client's name and secret. kubectl tries both places, in this order.
        for form, authorization in ((grant, f"Basic {basic}"), (grant | in_form, "")):
            status, answer = self._ask(endpoint, form, authorization)
            if status == 200 and "error" not in answer:
                tokens = {key: answer.get(key.replace("-", "_")) for key in ("id-token", "refresh-token")}
                return {key: token for key, token in tokens.items() if token and isinstance(token, str)}
            code = str(answer.get("error"))  # Its description is left out, since some issuers quote the token there.
            refusals.append(f"{status} {code}" if re.fullmatch(r"[a-z]+(_[a-z]+)+", code) else str(status))
        fix = "Try again later." if status == 429 or status >= 500 else "Log in again."
        raise BackendError(f"{self._name} did not refresh the id-token: {join_words(dict.fromkeys(refusals))}. {fix}")

    def _ask(self, url: str, form: dict[str, str] | None = None, authorization: str = "") -> tuple[int, dict[str, Any]]:
        """Return the status and the JSON object of the answer. Any other body counts as an empty object."""
        opener = urllib.request.OpenerDirector()
        for handler in (
            _Handler(self._new_tls, self._title),
            urllib.request.UnknownHandler(),
            urllib.request.HTTPRedirectHandler(),
            urllib.request.HTTPErrorProcessor(),
            _ErrorsAsAnswers(),
        ):
            opener.add_handler(handler)
        try:
            headers = {"Accept": "application/json", "User-Agent": "oarlock"}
            request = urllib.request.Request(url, urlencode(form).encode() if form else None, headers)
            if authorization:
                request.add_unredirected_header("Authorization", authorization)
            with opener.open(request) as response:
                status, body = response.status, response.read(_MAX_ANSWER_SIZE)
        except InvalidInputError:
            raise
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = error.reason if isinstance(error, urllib.error.URLError) else error
            why = cause.verify_message if isinstance(cause, ssl.SSLCertVerificationError) else str(cause)
            raise BackendError(
                f"{self._name} cannot be reached: {shorten(printable(why), 300).rstrip('.')}. "
                "Check idp-issuer-url and idp-certificate-authority."
            ) from None
        try:
            answer = json.loads(body)
        except (ValueError, RecursionError):
            answer = None
        return status, answer if isinstance(answer, dict) else {}


class _ErrorsAsAnswers(urllib.request.BaseHandler):
    def http_error_default(self, request: object, response: object, *_: object) -> object:
        return response


class _Handler(urllib.request.AbstractHTTPHandler):
    """Opens https:// URLs with the same reading of proxies and authorities as for the API server."""

    def __init__(self, new_tls: Callable[[], ssl.SSLContext], title: str) -> None:
        super().__init__()
        self._new_tls, self._title = new_tls, title

    def https_request(self, request: urllib.request.Request) -> urllib.request.Request:
        return self.do_request_(request)

    def https_open(self, request: urllib.request.Request) -> http.client.HTTPResponse:
        return self.do_open(self._connection, request)

    def _connection(self, host: str, *_: Any, **__: Any) -> http.client.HTTPConnection:
        context = self._new_tls()
        opened = http.client.HTTPSConnection(host, context=context)
        plain = route.connect("https", (opened.host, opened.port), self._title, self._new_tls)
        plain.settimeout(_READ_TIMEOUT)
        opened.sock = context.wrap_socket(plain, server_hostname=opened.host)
        return opened
