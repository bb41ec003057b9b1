"""Log in with `auth-provider: oidc`, whose tokens are kept in the kubeconfig."""

import base64
import json
import time
from pathlib import Path
from typing import Any

from oarlock.backends.kubernetes import connection
from oarlock.backends.kubernetes.connection import token_store
from oarlock.core.errors import BackendError, InvalidInputError

_RENEW_EARLY_SECONDS = 10


class OidcLogin:
    """The id-token of one user of a kubeconfig. Threads must take turns with it."""

    def __init__(self, file: Path, user: str, title: str) -> None:
        self._file, self._user, self._title = file, user, title
        self._token, self._renew_at = "", 0.0

    def token(self) -> str:
        """Return the id-token, after refreshing it if it has expired."""
        if time.time() >= self._renew_at:
            config = token_store.read(self._file, self._user)  # kubectl or another command may have refreshed it.
            self._token = self._unexpired(config) or self._refresh(config)
            self._renew_at = expiry(self._token, self._title) - _RENEW_EARLY_SECONDS
        return self._token

    def forget(self) -> None:
        self._renew_at = 0.0

    def _unexpired(self, config: dict[str, Any]) -> str:
        token = str(config.get("id-token") or "").strip()
        return token if token and time.time() < expiry(token, self._title) - _RENEW_EARLY_SECONDS else ""

    def _refresh(self, config: dict[str, Any]) -> str:
        for key in ("refresh-token", "idp-issuer-url", "client-id"):
            if not config.get(key):
                raise InvalidInputError(
                    f"{self._title}: its id-token is missing or has expired, and its auth-provider has no {key} "
                    "to refresh it with. Log in again."
                )
        issuer = connection.oidc_issuer.Issuer(config, self._title)
        endpoint = issuer.find_token_endpoint()
        # A refresh token may work only once, so it is spent only under the lock, and only if its successor can be kept.
        with token_store.locked(self._file):
            config = token_store.read(self._file, self._user)
            if token := self._unexpired(config):
                return token
            token_store.check_writable(self._file, self._user)
            tokens = issuer.refresh(endpoint, str(config["refresh-token"]))
            token_store.write(self._file, self._user, tokens)
        if "id-token" not in tokens:
            raise BackendError(f"{self._title}: its OIDC issuer sent no id_token. Log in again, with the scope openid.")
        return tokens["id-token"]


def expiry(token: str, title: str) -> float:
    """Return the time at which a JWT expires, or 0 if it names none. Checking its signature is the server's job."""
    try:
        _, claims, _ = token.split(".")
        return float(json.loads(base64.urlsafe_b64decode(claims + "==")).get("exp") or 0)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
        raise InvalidInputError(f"{title}: its id-token is not a JWT. Remove it, or log in again.") from None
