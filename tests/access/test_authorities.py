"""Which servers a kubeconfig's or a pod's CA file trusts."""

import base64
import ssl
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import BackendError, InvalidInputError
from oarlock.backends.kubernetes.connection import tls
from oarlock.runtime.kubernetes import in_cluster
from tests.access.servers import who
from tests.support import oarlock

DAMAGED = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
BUNDLES = {
    "root": lambda read: read("root.crt"),
    "intermediate": lambda read: read("middle.crt"),
    "the server's own": lambda read: read("server.crt"),
    "UTF-8 comments": lambda read: "# Főtanúsítvány\n".encode() + read("root.crt") + "# 終\n".encode(),
    "Latin-1 comment": lambda read: read("other.crt") + b"# Autorit\xe9\n" + read("root.crt"),
    "Windows": lambda read: b"\xef\xbb\xbf" + read("root.crt").replace(b"\n", b"\r\n"),
    "beside a key": lambda read: read("other.key") + read("root.crt"),
}


@pytest.fixture(params=["file", "data", "pod"])
def trusting(request, server, monkeypatch):
    """Return a function that sets the CA file, in each of the places for one, and returns any kubeconfig."""

    def write(bundle):
        Path("ca.crt").write_bytes(bundle)
        if request.param == "file":
            return server.write_kubeconfig(certificate_authority="ca.crt")
        if request.param == "data":
            data = base64.b64encode(bundle).decode()
            return server.write_kubeconfig(certificate_authority=None, certificate_authority_data=data)
        Path("token").write_text("plain")
        Path("namespace").write_text("default")
        monkeypatch.setattr(in_cluster, "_ACCOUNT", Path.cwd())
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.server_port))
        return None

    return write


@pytest.mark.parametrize("name", BUNDLES)
def test_a_bundle_that_holds_any_link_of_the_chain_is_trusted(trusting, certificates, name):
    assert who(trusting(BUNDLES[name](certificates.read))) == "Bearer plain"


@pytest.mark.parametrize("name", ["other.crt", "client.crt"])
def test_a_certificate_outside_the_chain_is_not(trusting, certificates, name):
    with pytest.raises(BackendError, match=r"Cannot reach .*certificate"):
        who(trusting(certificates.read(name)))


@pytest.mark.parametrize("bundle", [DAMAGED, "é".encode()])
def test_a_bundle_without_a_certificate_is_named(trusting, bundle):
    with pytest.raises((InvalidInputError, BackendError), match=r"(ca\.crt'?|-data) (holds no cert|cannot be used)"):
        who(trusting(bundle))


def test_a_damaged_certificate_does_not_spoil_the_others(server, certificates):
    Path("ca.crt").write_bytes(DAMAGED + certificates.read("root.crt"))
    assert who(server.write_kubeconfig(certificate_authority="ca.crt")) == "Bearer plain"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"certificate_authority": "absent"}, "cannot read certificate-authority 'absent': No such file"),
        ({"certificate_authority_data": "é"}, "certificate-authority-data is not base64"),
        ({"server": "https://a..b"}, "server 'https://a..b' is not like"),
    ],
)
def test_the_command_names_a_bad_field(server, fields, message):
    assert message in oarlock("list", "--config", server.write_kubeconfig(**fields), code=2).stderr


@given(before=st.binary(), after=st.binary())
def test_no_bytes_around_a_certificate_hide_it(certificates, before, after):
    root = certificates.read("root.crt")
    context = tls.new_context({"ca-data": base64.b64encode(before + root + after).decode()}, "ca", "test")
    assert context.get_ca_certs(binary_form=True) == [ssl.PEM_cert_to_DER_cert(root.decode())]
