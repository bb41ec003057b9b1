"""Turn the certificates and keys of a kubeconfig into TLS settings."""

import base64
import re
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any

from oarlock.core.errors import InvalidInputError
from oarlock.core.text import quote

_CERTIFICATE = rb"-----BEGIN CERTIFICATE-----[A-Za-z0-9+/=\s]+-----END CERTIFICATE-----"


def read_field(entry: dict[str, Any], key: str, title: str) -> bytes:
    """Return what the field `KEY-data` holds, or else the file that `KEY` names. With neither, return no bytes."""
    if data := entry.get(f"{key}-data"):
        try:
            return base64.b64decode(str(data))
        except ValueError:
            raise InvalidInputError(f"{title}: {key}-data is not base64. Encode the whole PEM file.") from None
    try:
        return Path(str(entry[key])).read_bytes() if entry.get(key) else b""
    except (OSError, ValueError) as error:
        why = error.strerror if isinstance(error, OSError) else error
        raise InvalidInputError(f"{title}: cannot read {key} {quote(entry[key])}: {why}. Check the path.") from None


def new_context(entry: dict[str, Any], key: str, title: str) -> ssl.SSLContext:
    """Return settings that trust the authorities in that field, or the system's if it is empty."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # kubectl trusts an intermediate without its root.
    if entry.get("insecure-skip-tls-verify"):
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    elif not (bundle := read_field(entry, key, title)):
        context.load_default_certs()
    else:
        for block in re.findall(_CERTIFICATE, bundle):
            with suppress(ssl.SSLError):  # kubectl skips a damaged certificate too.
                context.load_verify_locations(cadata=block.decode())
        if not context.cert_store_stats()["x509"]:
            field = f"{key}-data" if entry.get(f"{key}-data") else f"{key} {quote(entry[key])}"
            raise InvalidInputError(
                f"{title}: {field} holds no certificate. Give one as PEM text, from '-----BEGIN CERTIFICATE-----' on."
            )
    return context


def load_identity(context: ssl.SSLContext, certificate: bytes, key: bytes, title: str) -> None:
    import tempfile  # noqa: PLC0415 (it is slow to import, and only client certificates need it)

    with tempfile.NamedTemporaryFile() as file:  # ssl loads keys only from files. This one is private.
        file.write(certificate + b"\n" + key)
        file.flush()
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError as error:
            raise InvalidInputError(
                f"{title}: its client certificate or key cannot be used: {error}. "
                "Give a matching pair as PEM text, with no passphrase."
            ) from None
