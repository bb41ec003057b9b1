"""Which of a user's credentials is sent. Each row is what kubectl sends."""

import json
from pathlib import Path

import pytest

from oarlock import InvalidInputError
from tests.access.servers import VALID, who

VERSION = "client.authentication.k8s.io/v1"
ANSWER = json.dumps({"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": "issued"}})
PLUGIN = {
    "exec": {
        "apiVersion": VERSION,
        "interactiveMode": "Never",
        "command": "sh",
        "args": ["-c", f"touch ran; echo '{ANSWER}'"],
    }
}
OIDC = {
    "auth-provider": {
        "name": "oidc",
        "config": {"idp-issuer-url": "https://127.0.0.1:1", "client-id": "cli", "id-token": VALID},
    }
}


@pytest.mark.parametrize(
    ("user", "sent"),
    [
        (PLUGIN, "Bearer issued"),
        (PLUGIN | {"token": "written"}, "Bearer written"),
        (PLUGIN | {"tokenFile": "token"}, "Bearer filed"),
        (PLUGIN | {"username": "a", "password": "b"}, "Basic YTpi"),
        (PLUGIN | {"client-certificate": "client.crt", "client-key": "client.key"}, "client"),
        (PLUGIN | {"token": "", "tokenFile": "", "username": "", "auth-provider": None}, "Bearer issued"),
        ({"token": "written", "tokenFile": "token"}, "Bearer filed"),
        ({"token": "written", "tokenFile": "absent"}, "Bearer written"),
        (OIDC, f"Bearer {VALID}"),
        (OIDC | {"token": "written"}, "Bearer written"),
    ],
)
def test_a_written_credential_wins_and_the_plugin_is_then_not_run(server, certificates, user, sent):
    Path("token").write_text("filed\n")
    for name in ("client.crt", "client.key"):
        Path(name).write_bytes("# Clé\n".encode() + certificates.read(name))
    assert who(server.write_kubeconfig(user)) == sent
    assert Path("ran").exists() == (sent == "Bearer issued")


@pytest.mark.parametrize(
    ("user", "message"),
    [
        ({"auth-provider": {"name": "gcp"}}, "'gcp' is not supported.* gke-gcloud-auth-plugin"),
        ({"auth-provider": {"name": "azure"}}, "'azure' is not supported.* kubelogin"),
        ({"auth-provider": {"name": "openstack"}}, "'openstack' is not supported.* its exec plugin"),
        ({"auth-provider": {"name": "oidc"}}, "user 'u' has no config"),
        (OIDC | PLUGIN, "both auth-provider and exec"),
        ({"tokenFile": "absent"}, "cannot read tokenFile 'absent'"),
        ({"client-certificate-data": "AAAA"}, "client certificate or key cannot be used"),
    ],
)
def test_a_user_that_cannot_log_in_is_told_why(server, user, message):
    with pytest.raises(InvalidInputError, match=message):
        who(server.write_kubeconfig(user))
