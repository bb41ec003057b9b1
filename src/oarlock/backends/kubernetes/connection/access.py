"""Reach and log in to the cluster of a kubeconfig's context."""

import base64
import os
import socket
import ssl
import threading
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from oarlock.backends.kubernetes import connection
from oarlock.backends.kubernetes.connection.kubeconfig import Context, load_context
from oarlock.backends.protocols import Cluster
from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote
from oarlock.runtime.kubernetes.api import CONNECT_TIMEOUT, Api
from oarlock.runtime.kubernetes.in_cluster import InCluster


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
            self._address = (
                str(self._url.hostname or ""),
                self._url.port or (443 if self._url.scheme == "https" else 80),
            )
        except ValueError:
            self._address = "", 0
        if not self._address[0] or self._url.scheme not in ("http", "https") or self._url.username:
            raise InvalidInputError(f"{self.title}: server {quote(server)} is not like https://host:port. Mend it.")
        if "auth-provider" in self._user:
            raise InvalidInputError(f"{self.title}: auth-provider is not supported. Use its exec plugin instead.")
        self._mutex = threading.RLock()
        self._issued: dict[str, Any] | None = None
        self._tls: ssl.SSLContext | None = None

    def connect(self) -> socket.socket:
        tls = self._tls_context() if self._url.scheme == "https" else None
        plain = self._through_proxy() or socket.create_connection(self._address, CONNECT_TIMEOUT)
        plain.settimeout(CONNECT_TIMEOUT)
        name = self._cluster.get("tls-server-name") or self._address[0]
        return tls.wrap_socket(plain, server_hostname=name) if tls else plain

    def headers(self) -> dict[str, str]:
        user, headers = self._user, {}
        token = self._from_plugin().get("token") or user.get("token")
        if "tokenFile" in user:
            token = self._content(user, "tokenFile", None).decode("latin-1")  # It must be ASCII, as is checked below.
        if token := str(token or "").strip():
            if not token.isascii() or not token.isprintable():
                raise InvalidInputError(f"{self.title}: its token holds a line break or the like. Mend it.")
            headers["Authorization"] = f"Bearer {token}"
        elif "username" in user:
            login = f"{user['username']}:{user.get('password', '')}".encode()
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        if "as" in user:
            if len(groups := user.get("as-groups") or []) > 1:
                raise InvalidInputError(f"{self.title}: as-groups may name one group at most.")
            headers |= {"Impersonate-User": user["as"], **({"Impersonate-Group": groups[0]} if groups else {})}
        return headers

    def renew(self) -> bool:
        with self._mutex:
            self._issued = self._tls = None
        return "exec" in self._user or "tokenFile" in self._user

    def _through_proxy(self) -> socket.socket | None:
        variable = f"{self._url.scheme}_proxy"
        own, general = self._cluster.get("proxy-url"), os.environ.get(variable.upper()) or os.environ.get(variable)
        if own or (general and not connection.proxy.is_exempt(self._url)):
            return connection.proxy.connect(str(own or general), self._address, self.title)
        return None

    def _tls_context(self) -> ssl.SSLContext:
        with self._mutex:
            issued = self._from_plugin()
            try:
                self._tls = self._tls or self._new_tls_context(issued)
            except (ssl.SSLError, ValueError) as error:
                raise InvalidInputError(f"{self.title}: a certificate or key cannot be used: {error}.") from None
            return self._tls

    def _new_tls_context(self, issued: dict[str, Any]) -> ssl.SSLContext:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if self._cluster.get("insecure-skip-tls-verify"):
            tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        elif authority := self._content(self._cluster, "certificate-authority", "certificate-authority-data"):
            tls.load_verify_locations(cadata=authority.decode("utf-8-sig"))
        else:
            tls.load_default_certs()
        parts = [issued.get(key, "").encode() for key in ("clientCertificateData", "clientKeyData")]
        if not all(parts):
            parts = [self._content(self._user, key, f"{key}-data") for key in ("client-certificate", "client-key")]
        if any(parts):
            import tempfile  # noqa: PLC0415 (it is slow to import, and only client certificates need it)

            with tempfile.NamedTemporaryFile() as file:  # ssl loads keys only from files. This one is private.
                file.write(b"\n".join(parts))
                file.flush()
                tls.load_cert_chain(file.name, password="")
        return tls

    def _content(self, entry: dict[str, Any], file_key: str, data_key: str | None) -> bytes:
        if data_key and entry.get(data_key):
            return base64.b64decode(str(entry[data_key]))
        try:
            return Path(entry[file_key]).read_bytes() if entry.get(file_key) else b""
        except OSError as error:
            raise InvalidInputError(
                f"{self.title}: cannot read {file_key} {error.filename}: {error.strerror}."
            ) from None

    def _from_plugin(self) -> dict[str, Any]:
        if not self._user.get("exec"):
            return {}
        with self._mutex:
            if self._issued is None or time.time() >= self._issued["renew_at"]:
                plugin = self._user["exec"]
                cluster_info = self._cluster_info() if plugin.get("provideClusterInfo") else None
                self._issued, self._tls = connection.exec_plugin.run(plugin, cluster_info, self.title), None
            return self._issued

    def _cluster_info(self) -> dict[str, Any]:
        shared = ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        info = {key: self._cluster[key] for key in shared if key in self._cluster}
        if authority := self._content(self._cluster, "certificate-authority", "certificate-authority-data"):
            info["certificate-authority-data"] = base64.b64encode(authority).decode()
        for extension in self._cluster.get("extensions") or ():
            if extension.get("name") == "client.authentication.k8s.io/exec":
                info["config"] = extension.get("extension")
        return info
