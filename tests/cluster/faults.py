"""Stand-ins within the test cluster that inject faults between Oarlock and the real API server."""

import http.client
import http.server
import json
import socket
import ssl
import subprocess
import threading
from contextlib import suppress

API_SERVER = ("127.0.0.1", 6443)
_FIRST_NODE, _API_SERVICE, _PODS = "10.250.0.1", "10.252.0.1", "10.251.0.0/16"  # As testcluster sets them up.


class Serving(http.server.ThreadingHTTPServer):
    def __init__(self, handler, tls=None, host="127.0.0.1"):
        super().__init__((host, 0), handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        self.url, self.requests = f"{'https' if tls else 'http'}://{host}:{self.server_port}", []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        pass  # Clients hang up on streams.


class FaultyServer(Serving):
    """Passes requests on as the admin. `fault(method, path)` may return what to do with one instead:

    a status code or a dict to answer with; "lose" to pass it on but drop the answer; "ignore" to leave it
    unanswered; or ("cut", N) to drop the connection after N bytes of the answer.
    """

    passed_headers = ("Content-Type",)

    def __init__(self, folder):
        self.fault = lambda method, path: None
        self.tls = ssl.create_default_context(cafile=folder / "ca.crt")
        self.tls.load_cert_chain(folder / "admin.crt", folder / "admin.key")
        super().__init__(_Forwarder)


class FaultyServerForPods(Serving):
    """Does the same to the requests of all pods, which keep their own accounts. They are led to it by the firewall."""

    passed_headers = ("Content-Type", "Authorization")

    def __init__(self, folder):
        self.fault = lambda method, path: None
        self.tls = ssl.create_default_context(cafile=folder / "ca.crt")
        own = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        own.load_cert_chain(folder / "server.crt", folder / "server.key")
        super().__init__(_Forwarder, own, _FIRST_NODE)
        self._change_rules("--insert")

    def __exit__(self, *_):
        self._change_rules("--delete")
        super().__exit__()

    def _change_rules(self, verb):
        """The other nodes have already turned the Service's address into the server's."""
        for address, port in ((_API_SERVICE, 443), (_FIRST_NODE, API_SERVER[1])):
            rule = f"-s {_PODS} -d {address} -p tcp --dport {port} -j DNAT --to {_FIRST_NODE}:{self.server_port}"
            subprocess.run(["iptables-legacy", "--wait", "--table=nat", verb, "PREROUTING", *rule.split()], check=True)


class _Forwarder(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append((self.command, self.path))
        fault = self.server.fault(self.command, self.path)
        if fault == "ignore":
            return None
        if isinstance(fault, int | dict):
            code, answer = (fault, {"message": "injected"}) if isinstance(fault, int) else (200, fault)
            return self.answer(code, [json.dumps(answer).encode() + b"\n"])
        upstream = http.client.HTTPSConnection(*API_SERVER, context=self.server.tls)
        passed = self.server.passed_headers
        upstream.request(self.command, self.path, body or None, {name: self.headers[name] for name in passed})
        with upstream.getresponse() as response:
            if fault == "lose":
                self.close_connection = True
            else:
                self.answer(response.status, iter(lambda: response.read1(997), b""), fault and fault[1])
        return upstream.close()

    def answer(self, code, pieces, most=None):
        self.send_response(code)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))
            if most is not None and (most := most - len(piece)) <= 0:
                self.close_connection = True
                return
        self.wfile.write(b"0\r\n\r\n")

    do_GET = do_POST = do_PATCH = do_DELETE = forward  # noqa: N815

    def log_message(self, *_):
        pass


class ConnectProxy(Serving):
    """An HTTP proxy, or with `tls` an HTTPS one, that sends every tunnel to `target`, whatever host was asked for."""

    def __init__(self, target=API_SERVER, tls=None):
        self.target, self.logins = target, []
        super().__init__(_Tunnel, tls)


class _Tunnel(http.server.BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.server.requests.append(self.path)
        self.server.logins.append(self.headers["Proxy-Authorization"])
        with socket.create_connection(self.server.target) as upstream:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            join(self.connection, upstream)


def join(client, upstream):
    """Pass bytes both ways until the client hangs up."""

    def pump(source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
            socket.socket.shutdown(sink, socket.SHUT_WR)  # A TLS socket's own method would stop decrypting.

    threading.Thread(target=pump, args=(upstream, client), daemon=True).start()
    pump(client, upstream)
