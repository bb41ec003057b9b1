"""Proxies' URLs, NO_PROXY, and requests and streams through each kind of proxy."""

import base64
import random
import threading
from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock import BackendError, InvalidInputError
from oarlock.backends.kubernetes.connection import streams
from oarlock.backends.kubernetes.connection.no_proxy import is_exempt
from oarlock.backends.kubernetes.connection.proxy import parse
from tests.access.servers import HIDDEN, SocksProxy, api_of, who
from tests.cluster.faults import ConnectProxy
from tests.support import eventually

BEHIND = f"https://{HIDDEN}"
# Each row has NO_PROXY, the hosts that it exempts on port 6443, and some that it does not.
NO_PROXY = [
    ("", "localhost 127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1", "x.test x.test. 192.0.2.1"),
    ("x.test", "x.test a.x.test a.b.X.test", "ax.test test"),
    (".x.test", "a.x.test", "x.test ax.test"),
    ("*.x.test", "a.x.test a.b.x.test", "x.test ax.test"),
    ("*x.test,a.*.test", "", "x.test ax.test a.x.test"),
    ("y.test, * ", "x.test 192.0.2.1", ""),
    (" X.Test ,,y.test", "x.test y.test", "z.test"),
    ("x.test y.test", "", "x.test y.test"),
    ("x.test:6443,y.test:443,*.z.test:6443,:6443", "x.test a.x.test a.z.test", "y.test z.test"),
    ("192.0.2.1,192.0.2.2:6443,192.0.2.3:443", "192.0.2.1 192.0.2.2 ::ffff:192.0.2.1", "192.0.2.3 192.0.2.11"),
    ("192.0.2.9/25", "192.0.2.1", "192.0.2.200 2001:db8::1 x.test"),
    ("192.0.2.0/255.255.255.0,192.0.2.0/33,192.0.2.*,.2.1", "", "192.0.2.1"),
    ("2001:DB8:0::1,[2001:db8::2]:6443,[2001:db8::3]:443", "2001:db8::1 2001:db8::2", "2001:db8::3"),
    ("2001:db8::/64", "2001:db8::5", "2001:db8:1::5 192.0.2.1"),
    ("bücher.test", "xn--bcher-kva.test a.bücher.test", "bucher.test"),
    ("https://x.test", "", "x.test"),
]


@pytest.mark.parametrize(("no_proxy", "direct", "proxied"), NO_PROXY)
def test_no_proxy_is_read_as_go_reads_it(no_proxy, direct, proxied):
    assert [host for host in f"{direct} {proxied}".split() if is_exempt(host, 6443, no_proxy)] == direct.split()


@given(st.text() | st.text("*.:[]/,%0129af é"), st.sampled_from(["x.test", "192.0.2.1", "2001:db8::1"]))
def test_no_entry_spoils_the_next(entries, host):
    assert is_exempt(host, 443, f"{entries},{host}")


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("proxy", ("http", "proxy", 80, "", "")),
        ("a:b@proxy:3128", ("http", "proxy", 3128, "a", "b")),
        ("HTTP://a@proxy/", ("http", "proxy", 80, "a", "")),
        ("https://[::1]", ("https", "::1", 443, "", "")),
        ("socks5://proxy", ("socks5", "proxy", 1080, "", "")),
        ("socks5h://proxy:9", ("socks5h", "proxy", 9, "", "")),
    ],
)
def test_the_scheme_and_the_port_are_optional(text, parts):
    assert parse(text, "field") == parts


@given(st.text(), st.sampled_from(["", "http://", "ftp://"]), st.sampled_from(["proxy", "proxy:x", "[", ""]))
def test_any_url_gives_a_proxy_or_an_error_and_neither_shows_the_password(password, scheme, host):
    try:
        shown = repr(parse(f"{scheme}user:hunter2{password}hunter2@{host}", "field"))
    except InvalidInputError as error:
        shown = str(error)
    assert "hunter2" not in shown


@pytest.mark.parametrize("variable", ["HTTPS_PROXY", "https_proxy"])
def test_a_bad_url_is_named_by_where_it_was_written(server, monkeypatch, variable):
    monkeypatch.setenv(variable, "ftp://127.0.0.1")
    with pytest.raises(InvalidInputError, match=f"{variable} 'ftp://127.0.0.1' is not a proxy's URL"):
        who(server.write_kubeconfig(server=BEHIND))
    with pytest.raises(InvalidInputError, match=r"proxy-url 'http://127\.0\.0\.1:x' is not"):
        who(server.write_kubeconfig(server=BEHIND, proxy_url="http://127.0.0.1:x"))


@pytest.fixture(params=["http", "https", "socks5"])
def proxy(request, server, certificates):
    tls = certificates.serving() if request.param == "https" else None
    target = server.server_address
    with SocksProxy(target) if request.param == "socks5" else ConnectProxy(target, tls) as proxy:
        proxy.url = f"{request.param}://127.0.0.1:{proxy.server_port}"
        yield proxy


def test_the_environments_proxy_carries_requests_on_one_connection(server, proxy, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", proxy.url)
    monkeypatch.setenv("NO_PROXY", f"*.{HIDDEN}")
    api = api_of(server.write_kubeconfig(server=BEHIND))
    assert api.call("GET", "/who") == api.call("GET", "/who") == {"who": "Bearer plain"}
    assert proxy.requests == [f"{HIDDEN}:443"]


def test_no_proxy_bypasses_the_environments_proxy_but_not_the_kubeconfigs(server, monkeypatch):
    short = f"https://127.1:{server.server_port}"  # The resolver reads this as loopback, but NO_PROXY sees a name.
    with ConnectProxy(server.server_address) as proxy:
        monkeypatch.setenv("https_proxy", proxy.url)
        for no_proxy, own, tunnels in (("*.2", None, 1), ("*.1", None, 1), ("*.1", proxy.url, 2)):
            monkeypatch.setenv("no_proxy", no_proxy)
            who(server.write_kubeconfig(server=short, tls_server_name=HIDDEN, proxy_url=own))
            assert len(proxy.requests) == tunnels


def test_a_command_streams_both_ways_at_once_and_leaves_no_thread(server, proxy):
    earlier, blocks = set(threading.enumerate()), [random.Random(seed).randbytes(2**17) for seed in range(64)]
    api = api_of(server.write_kubeconfig(server=BEHIND, proxy_url=proxy.url))
    session = streams.ExecSession(api, "pod", "main", ["cat"], stdin=True)

    def send():
        for block in blocks:
            session.send(0, block)
        session.send(255, b"\0")

    threading.Thread(target=send, daemon=True).start()
    assert list(session.stdout()) == blocks
    eventually(lambda: set(threading.enumerate()) <= earlier)


def test_a_stream_that_the_server_drops_ends_with_an_error(server, proxy, monkeypatch):
    monkeypatch.setattr(server.RequestHandlerClass, "receive", None)
    api = api_of(server.write_kubeconfig(server=BEHIND, proxy_url=proxy.url))
    with pytest.raises(BackendError, match="connection to the pod was lost"):
        list(streams.ExecSession(api, "pod", "main", ["cat"]).stdout())


def test_an_https_proxy_is_checked_before_it_gets_the_password(server, certificates, monkeypatch):
    with ConnectProxy(server.server_address, certificates.serving("other")) as proxy:
        url = proxy.url.replace("://", f"://me:{quote('hunter2/€', safe='')}@")
        config = server.write_kubeconfig(server=BEHIND, proxy_url=url)
        with pytest.raises(BackendError, match=rf"through the proxy '{proxy.url}': self.signed.*SSL_CERT_FILE"):
            who(config)
        monkeypatch.setenv("SSL_CERT_FILE", certificates.path("other.crt"))
        assert who(config) == "Bearer plain"
        assert proxy.logins == [f"Basic {base64.b64encode('me:hunter2/€'.encode()).decode()}"]


def test_what_is_trusted_for_the_proxy_is_not_trusted_for_the_server(server, certificates, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", certificates.path("root.crt"))
    with ConnectProxy(server.server_address, certificates.serving()) as proxy:
        other = certificates.path("other.crt")
        with pytest.raises(BackendError, match=f"at {BEHIND}: self.signed"):
            who(server.write_kubeconfig(server=BEHIND, proxy_url=proxy.url, certificate_authority=other))
