"""Refreshing the tokens of `auth-provider: oidc`, and keeping them in the kubeconfig."""

import base64
import json
import os
import resource
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from oarlock import BackendError, InvalidInputError
from oarlock.backends.kubernetes.connection import oidc, token_store
from oarlock.runtime.kubernetes.api import in_parallel
from tests.access.servers import EXPIRED, HIDDEN, VALID, api_of, jwt, who
from tests.cluster.faults import ConnectProxy


def stored(file):
    config = yaml.safe_load(file.read_bytes())["users"][0]["user"]["auth-provider"]["config"]
    return config.get("id-token"), config["refresh-token"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_refresh_changes_the_tokens_and_no_other_byte(server, issuer, encoding):
    config = server.write_kubeconfig(issuer.user())
    text = f"# Gérard's 🚣\n{config.read_text()}unknown: [0123, yes]  # Keep.\n---\nmore: 1".replace("\n", "\r\n")
    config.write_bytes(text.encode(encoding))
    assert who(config) == who(config) == f"Bearer {issuer.issued[0]}"
    expected = text.replace(EXPIRED, f'"{issuer.issued[0]}"').replace("hunter2-0", '"hunter2-1"')
    assert (config.read_bytes(), os.listdir()) == (expected.encode(encoding), ["config"])  # noqa: PTH208


def test_the_file_that_defines_the_user_is_written_through_its_link(server, issuer, monkeypatch):
    config = server.write_kubeconfig(issuer.user(id_token=jwt(1, "long" * 100)))
    config.chmod(0o640)
    Path("first").write_text("current-context: test")
    Path("link").symlink_to(config)
    Path("last").write_text(before := config.read_text())
    monkeypatch.setenv("KUBECONFIG", "first:link:last")
    assert who(None) == f"Bearer {issuer.issued[0]}"
    assert (stored(config), config.stat().st_mode & 0o777) == ((issuer.issued[0], "hunter2-1"), 0o640)
    assert Path("last").read_text() == before and not config.read_text().endswith("\n\n")


@pytest.mark.parametrize("takes_basic", [True, False])
@pytest.mark.parametrize("secret", ["", "hunter2 +:/"])
def test_the_client_logs_in_as_the_issuer_wants(server, issuer, takes_basic, secret):
    issuer.takes_basic, issuer.secret = takes_basic, secret
    assert who(server.write_kubeconfig(issuer.user(id_token=None))) == f"Bearer {issuer.issued[0]}"


def test_the_issuer_is_reached_through_a_proxy_and_a_redirect(server, issuer, certificates, monkeypatch):
    data = base64.b64encode("# é\n".encode() + certificates.read("other.crt")).decode()
    fields = {"idp_certificate_authority": None, "idp_certificate_authority_data": data}
    config = server.write_kubeconfig(issuer.user(idp_issuer_url=f"https://{HIDDEN}/moved/", **fields))
    with ConnectProxy(issuer.server_address, certificates.serving("other")) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        assert who(config) == f"Bearer {issuer.issued[0]}"


def test_clients_that_start_together_spend_the_refresh_token_once(server, issuer):
    assert set(in_parallel(who, [server.write_kubeconfig(issuer.user())] * 8)) == {f"Bearer {issuer.issued[0]}"}


def test_a_running_client_refreshes_when_its_token_expires(server, issuer, monkeypatch):
    api = api_of(server.write_kubeconfig(issuer.user(id_token=(token := jwt(2**32)))))
    assert api.call("GET", "/who") == {"who": f"Bearer {token}"}
    monkeypatch.setattr(time, "time", lambda: 2**32 - 5)
    assert api.call("GET", "/who") == {"who": f"Bearer {issuer.issued[0]}"}


def test_a_running_client_takes_up_a_new_login_after_a_401(server, issuer):
    api = api_of(server.write_kubeconfig(issuer.user(id_token=jwt(2**32))))
    server.rejected.add(api.call("GET", "/who")["who"])
    server.write_kubeconfig(issuer.user(id_token=VALID))
    assert api.call("GET", "/who") == {"who": f"Bearer {VALID}"}


def test_either_token_is_kept_if_the_other_is_missing(server, issuer):
    config, issuer.changes = server.write_kubeconfig(issuer.user()), {"id_token": None}
    with pytest.raises(BackendError, match="sent no id_token"):
        who(config)
    issuer.changes = {"refresh_token": None}
    who(config)
    assert stored(config) == (issuer.issued[1], "hunter2-1")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"refresh_token": "hunter2-spent"}, "400 invalid_grant.* Log in again"),
        ({"client_secret": "hunter2-wrong"}, ": 401 invalid_client. Log in again"),
        ({"refresh_token": None}, "has no refresh-token"),
        ({"client_id": None}, "has no client-id"),
        ({"id_token": "hunter2"}, "id-token is not a JWT"),
        ({"idp_issuer_url": "http://127.0.0.1"}, "idp-issuer-url 'http://127.0.0.1' is not like https"),
        ({"idp_issuer_url": "https://["}, "cannot be reached.* Check idp-issuer-url"),
        ({"idp_certificate_authority": None}, "cannot be reached: self.signed.*idp-certificate-authority"),
        ({"idp_certificate_authority": "absent"}, "cannot read idp-certificate-authority 'absent'"),
    ],
)
def test_a_failure_says_why_shows_no_secret_and_changes_nothing(server, issuer, fields, message):
    before = (config := server.write_kubeconfig(issuer.user(**fields))).read_text()
    with pytest.raises((BackendError, InvalidInputError), match=message) as caught:
        who(config)
    assert "hunter2" not in str(caught.value)
    assert (config.read_text(), Path("config.lock").exists()) == (before, False)


def test_a_refresh_token_is_never_sent_in_the_clear(server, issuer):
    issuer.changes = {"token_endpoint": issuer.url.replace("https", "http")}
    with pytest.raises(BackendError, match="no https:// token_endpoint"):
        who(server.write_kubeconfig(issuer.user()))


def test_no_token_is_spent_while_kubectl_holds_its_lock(server, issuer, monkeypatch):
    monkeypatch.setattr(token_store, "_LOCK_TIMEOUT_SECONDS", 0)
    Path("config.lock").touch()
    with pytest.raises(BackendError, match=r"remove .*config\.lock"):
        who(server.write_kubeconfig(issuer.user()))
    assert (issuer.issued, Path("config.lock").exists()) == ([], True)


def test_no_token_is_spent_if_its_successor_could_not_be_kept(server, issuer):
    config = server.write_kubeconfig(issuer.user())
    config.write_text(config.read_text().replace(EXPIRED, f"&both {EXPIRED}").replace("hunter2-0", "*both"))
    with pytest.raises(InvalidInputError, match="tokens of user 'u' cannot be replaced"):
        who(config)


def test_a_file_that_cannot_grow_loses_nothing(server, issuer):
    before = (config := server.write_kubeconfig(issuer.user())).read_text()
    done = subprocess.run(
        [sys.executable, "-B", "-m", "oarlock", "list", "--config", config],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 5,) * 2),
        capture_output=True,
        text=True,
    )
    assert "Cannot write" in done.stderr and "Traceback" not in done.stderr
    assert config.read_text().rstrip() == before.rstrip()


HEAD = "users:\n- name: u\n  user:\n    auth-provider:\n      config:\n        "
NEW = {"id-token": "new", "refresh-token": "newer"}


@pytest.mark.parametrize(
    "text",
    [
        HEAD + "id-token:\n        refresh-token: old # Note.",
        HEAD + "id-token: >-\n          old\n\n        refresh-token: |\n          old\n",
        HEAD + "refresh-token: &shared old\nother: *shared",
        "base: &base\n  refresh-token: old\n" + HEAD + "<<: *base",
    ],
)
def test_tokens_are_replaced_however_they_are_written(text):
    changed = yaml.safe_load(token_store.with_tokens(text, "u", NEW, Path("config")))
    assert changed["users"][0]["user"]["auth-provider"]["config"] == NEW


TOKENS = st.text(st.characters(min_codepoint=32, max_codepoint=126))


@given(
    old=st.fixed_dictionaries({"note": st.text(), "refresh-token": TOKENS}, optional={"id-token": TOKENS | st.none()}),
    new=st.dictionaries(st.sampled_from(list(NEW)), TOKENS),
    flow=st.booleans(),
    style=st.sampled_from([None, '"', "'", "|", ">"]),
)
def test_replacing_tokens_changes_no_other_value(old, new, flow, style):
    def kubeconfig(mine):
        configs = {"t": dict(old), "u": mine, "v": dict(old)}
        return {"users": [{"name": k, "user": {"auth-provider": {"config": v}}} for k, v in configs.items()]}

    text = yaml.safe_dump(kubeconfig(old), default_flow_style=flow, default_style=style)
    assert yaml.safe_load(token_store.with_tokens(text, "u", new, Path("config"))) == kubeconfig(old | new)


def test_a_json_kubeconfig_stays_json(server, issuer):
    config = server.write_kubeconfig(issuer.user(id_token=None))
    config.write_text(json.dumps(yaml.safe_load(config.read_text()), indent="\t"))
    who(config)
    assert json.loads(config.read_text())["users"][0]["user"] == issuer.user(
        id_token=issuer.issued[0], refresh_token="hunter2-1"
    )


@given(st.integers(0, 2**40) | st.floats(0, 2**40), st.text())
def test_the_expiry_is_read_from_any_claims(expiry, subject):
    assert oidc.expiry(jwt(expiry, subject), "test") == expiry


@given(st.text() | st.builds(jwt, st.text() | st.lists(st.none()) | st.just(10**400)))
def test_any_token_gives_an_expiry_or_our_error(token):
    try:
        assert isinstance(oidc.expiry(token, "test"), float)
    except InvalidInputError as error:
        assert str(error) == "test: its id-token is not a JWT. Remove it, or log in again."
