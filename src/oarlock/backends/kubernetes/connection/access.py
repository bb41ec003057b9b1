"""Reach and log in to the cluster of a kubeconfig's context."""

import base64
import socket
import ssl
import threading
import time
from typing import Any
from urllib.parse import urlsplit

from oarlock.backends.kubernetes import connection
from oarlock.backends.kubernetes.connection import route, tls
from oarlock.backends.kubernetes.connection.kubeconfig import Context, load_context
from oarlock.backends.protocols import Cluster
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.runtime.kubernetes.api import CONNECT_TIMEOUT, Api
from oarlock.runtime.kubernetes.in_cluster import InCluster

_IDENTITY = ("client-certificate", "client-key")
_PLUGINS = {"gcp": "gke-gcloud-auth-plugin", "azure": "kubelogin"}


def open_api(wanted: Cluster) -> Api:
    """Return a client for the chosen cluster and namespace. This contacts nothing yet."""
    if context := load_context(wanted):
        return Api(ContextAccess(context), wanted.namespace or str(context.namespace or "default"))
    if InCluster.is_available() and not wanted.context:
        access = InCluster()
        return Api(access, wanted.namespace or access.namespace)
    raise InvalidInputError("No kubeconfig was found. Set KUBECONFIG, or give one with --config.")


class ContextAccess:
    def __init__(self, context: Context) -> None:
        self.title = f"context {context.name!r}"
        self._cluster, self._user = context.cluster, context.user
        server = str(self._cluster.get("server") or "")
        self.server = server if "://" in server else f"https://{server}"
        try:
            self._url = urlsplit(self.server)
            host = (self._url.hostname or "").encode("idna").decode()
            self._address = host, self._url.port or (443 if self._url.scheme == "https" else 80)
        except ValueError:
            self._address = "", 0
        if not self._address[0] or self._url.scheme not in ("http", "https") or self._url.username:
            raise InvalidInputError(f"{self.title}: server {quote(server)} is not like https://host:port. Mend it.")
        self._oidc = _oidc_login(context, self.title)
        # As in kubectl, credentials that are written in the kubeconfig win, and the plugin is then never run.
        self._plugin = None if _has_own_credentials(self._user) else self._user.get("exec")
        self._mutex = threading.RLock()
        self._issued: dict[str, Any] | None = None
        self._tls: ssl.SSLContext | None = None

    def connect(self) -> socket.socket:
        context = self._tls_context() if self._url.scheme == "https" else None
        proxy_url = str(self._cluster.get("proxy-url") or "")
        plain = route.connect(self._url.scheme, self._address, self.title, self._new_tls_context, proxy_url)
        plain.settimeout(CONNECT_TIMEOUT)
        name = self._cluster.get("tls-server-name") or self._address[0]
        return context.wrap_socket(plain, server_hostname=name) if context else plain

    def headers(self) -> dict[str, str]:
        user, headers = self._user, {}
        if token := self._token().strip():
            if not token.isascii() or not token.isprintable():
                raise InvalidInputError(f"{self.title}: its token holds a line break or the like. Mend it.")
            headers["Authorization"] = f"Bearer {token}"
        elif user.get("username"):
            login = f"{user['username']}:{user.get('password', '')}".encode()
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        if user.get("as"):
            if len(groups := user.get("as-groups") or []) > 1:
                raise InvalidInputError(f"{self.title}: as-groups may name one group at most.")
            headers |= {"Impersonate-User": user["as"], **({"Impersonate-Group": groups[0]} if groups else {})}
        return headers

    def renew(self) -> bool:
        with self._mutex:
            self._issued = self._tls = None
            if self._oidc:
                self._oidc.forget()
        return bool(self._plugin or self._oidc or self._user.get("tokenFile"))

    def _token(self) -> str:
        written = str(self._user.get("token") or "")
        try:
            in_file = tls.read_field(self._user, "tokenFile", self.title).decode("utf-8-sig", "replace").strip()
        except InvalidInputError:
            if not written:
                raise
            in_file = ""  # kubectl also makes do with the token beside a file that it cannot read.
        if in_file or written or self._user.get("username"):
            return in_file or written
        with self._mutex:
            return self._oidc.token() if self._oidc else str(self._from_plugin().get("token") or "")

    def _tls_context(self) -> ssl.SSLContext:
        with self._mutex:
            self._from_plugin()  # A new credential drops the settings that hold the old one.
            self._tls = self._tls or self._new_tls_context()
            return self._tls

    def _new_tls_context(self) -> ssl.SSLContext:
        context, issued = tls.new_context(self._cluster, "certificate-authority", self.title), self._from_plugin()
        certificate, key = (str(issued.get(key) or "").encode() for key in ("clientCertificateData", "clientKeyData"))
        if not issued:
            certificate, key = (tls.read_field(self._user, key, self.title) for key in _IDENTITY)
        if certificate:
            tls.load_identity(context, certificate, key, self.title)
        return context

    def _from_plugin(self) -> dict[str, Any]:
        if not self._plugin:
            return {}
        with self._mutex:
            if self._issued is None or time.time() >= self._issued["renew_at"]:
                cluster_info = self._cluster_info() if self._plugin.get("provideClusterInfo") else None
                self._issued, self._tls = connection.exec_plugin.run(self._plugin, cluster_info, self.title), None
            return self._issued

    def _cluster_info(self) -> dict[str, Any]:
        shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        info = {key: self._cluster[key] for key in shared if key in self._cluster}
        if authority := tls.read_field(self._cluster, "certificate-authority", self.title):
            info["certificate-authority-data"] = base64.b64encode(authority).decode()
        for extension in self._cluster.get("extensions") or ():
            if extension.get("name") == "client.authentication.k8s.io/exec":
                info["config"] = extension.get("extension")
        return info


def _has_own_credentials(user: dict[str, Any]) -> bool:
    has_certificate = all(user.get(key) or user.get(f"{key}-data") for key in _IDENTITY)
    return has_certificate or any(user.get(key) for key in ("token", "tokenFile", "username"))


def _oidc_login(context: Context, title: str) -> "connection.oidc.OidcLogin | None":
    """Return the login of the user's auth-provider, if there is one. Refuse any but oidc, as kubectl does."""
    provider = context.user.get("auth-provider")
    if provider is None or context.user_file is None:
        return None
    if context.user.get("exec"):
        raise InvalidInputError(f"{title}: its user has both auth-provider and exec. Remove one of them.")
    if (name := provider.get("name") if isinstance(provider, dict) else None) != "oidc":
        plugin = f"the exec plugin {_PLUGINS[str(name)]}" if str(name) in _PLUGINS else "its exec plugin"
        raise InvalidInputError(
            f"{title}: the auth-provider named {quote(name)} is not supported, only 'oidc' is. Use {plugin} instead."
        )
    return connection.oidc.OidcLogin(context.user_file, context.user_name, title)
