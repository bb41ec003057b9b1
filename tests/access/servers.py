"""Real TLS servers on loopback that stand in for an API server, a SOCKS proxy and an OIDC issuer."""

import base64
import hashlib
import http.server
import json
import socket
import socketserver
import ssl
import subprocess
from pathlib import Path
from urllib.parse import parse_qsl, unquote_plus

import yaml
from websocket import ABNF

from oarlock.backends.kubernetes.connection.access import open_api
from oarlock.backends.protocols import Cluster
from tests.cluster.faults import Serving, join

HIDDEN = "api.oarlock.invalid"
"""No resolver knows this name, so only a test's proxy can reach it."""


class Certificates:
    """A root, its intermediate, that one's `server` and `client`, and an unrelated `other`, which signs itself."""

    def __init__(self, folder):
        self.folder = folder
        names = f"subjectAltName=IP:127.0.0.1,DNS:{HIDDEN}"
        signers = {"root": "", "other": "", "middle": "root", "server": "middle", "client": "middle"}
        for name, signer in signers.items():
            command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -config /dev/null"
            command += f" -subj /CN={name} -keyout {name}.key -out {name}.crt -addext {names}"
            command += f" -addext basicConstraints=CA:{'FALSE' if signer == 'middle' else 'TRUE'}"
            command += f" -CA {signer}.crt -CAkey {signer}.key" if signer else ""
            subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)

    def path(self, name):
        return str(self.folder / name)

    def read(self, name):
        return (self.folder / name).read_bytes()

    def serving(self, name="server"):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_verify_locations(cadata=(self.read("root.crt") + self.read("middle.crt")).decode())
        context.load_cert_chain(self.path(f"{name}.crt"), self.path(f"{name}.key"))
        context.verify_mode = ssl.CERT_OPTIONAL
        return context


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self, code, content, **headers):
        body = json.dumps(content).encode()
        self.send_response(code)
        for name, value in {"Content-Length": len(body), "Content-Type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class ApiServer(Serving):
    """Tells a caller who it is. A WebSocket echoes its input, or with `awaits_pings` is silent until two have come."""

    def __init__(self, certificates):
        self.certificates, self.rejected, self.awaits_pings = certificates, set(), False
        super().__init__(_Api, certificates.serving())

    def write_kubeconfig(self, user=None, **fields):
        cluster = {"server": self.url, "certificate-authority": self.certificates.path("root.crt")}
        cluster |= {key.replace("_", "-"): value for key, value in fields.items()}
        config = {
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "c", "user": "u"}}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": user or {"token": "plain"}}],
        }
        Path("config").write_text(yaml.safe_dump(config))
        return Path("config")


class _Api(_Handler):
    def do_GET(self):
        if self.headers["Upgrade"]:
            return self.stream()
        certificate = self.connection.getpeercert()
        who = self.headers["Authorization"] or (certificate and certificate["subject"][0][0][1])
        return self.answer(401 if who in self.server.rejected else 200, {"who": who})

    def stream(self):
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.send_header("Sec-WebSocket-Protocol", "v4.channel.k8s.io")
        self.end_headers()
        self.close_connection, output = True, b"\1"
        if "portforward" in self.path:
            output = b"\0"
            self.send(b"\0P\0")
            self.send(b"\1P\0")
        pings = 0
        while pings < 2:
            opcode, data = self.receive()
            if opcode == ABNF.OPCODE_PING:
                self.send(data, ABNF.OPCODE_PONG)
                pings += self.server.awaits_pings
            elif data[:1] == b"\0":
                self.send(output + data[1:])
            else:
                break
        else:
            self.send(output + b"pinged")
        self.send(b'\3{"status": "Success"}')
        self.rfile.read()

    def send(self, data, opcode=ABNF.OPCODE_BINARY):
        self.wfile.write(ABNF(1, 0, 0, 0, opcode, 0, data).format())

    def receive(self):
        first, second = self.rfile.read(2)
        length = second & 127
        length = length if length < 126 else int.from_bytes(self.rfile.read(2 if length == 126 else 8))
        return first & 15, ABNF.mask(self.rfile.read(4), self.rfile.read(length))


class SocksProxy(Serving):
    """A SOCKS5 proxy that takes host names, and sends every tunnel to `target`."""

    def __init__(self, target):
        self.target = target
        super().__init__(_Socks)


class _Socks(socketserver.StreamRequestHandler):
    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        host = self.rfile.read(self.rfile.read(5)[4]).decode()
        self.server.requests.append(f"{host}:{int.from_bytes(self.rfile.read(2))}")
        with socket.create_connection(self.server.target) as upstream:
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            join(self.connection, upstream)


def jwt(expiry, subject="first"):
    claims = base64.urlsafe_b64encode(json.dumps({"exp": expiry, "sub": subject}).encode()).decode().rstrip("=")
    return f"e30.{claims}.c2ln"


EXPIRED, VALID = jwt(1), jwt(2**33)


class Issuer(Serving):
    """An OIDC issuer whose refresh tokens work once. `changes` overrides fields of its answers."""

    def __init__(self, certificates):
        self.certificates, self.issued, self.changes = certificates, [], {}
        self.secret, self.takes_basic = "hunter2 +:/", True
        super().__init__(_Issue, certificates.serving("other"))

    def user(self, **fields):
        config = {"idp-issuer-url": self.url, "idp-certificate-authority": self.certificates.path("other.crt")}
        config |= {"client-id": "cli", "client-secret": self.secret, "id-token": EXPIRED, "refresh-token": "hunter2-0"}
        config |= {key.replace("_", "-"): value for key, value in fields.items()}
        return {"auth-provider": {"name": "oidc", "config": {key: value for key, value in config.items() if value}}}


class _Issue(_Handler):
    def do_GET(self):
        if self.path == "/moved/.well-known/openid-configuration":
            return self.answer(301, {}, Location=self.path.removeprefix("/moved"))
        found = {"token_endpoint": f"https://{self.headers['Host']}/token"} | self.server.changes
        return self.answer(*((200, found) if self.path == "/.well-known/openid-configuration" else (404, "absent")))

    def do_POST(self):
        issuer, form = self.server, dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        client = [form.get("client_id"), form.get("client_secret", "")]
        if issuer.takes_basic:
            login = base64.b64decode(self.headers.get("Authorization", "").removeprefix("Basic ")).decode()
            client = list(map(unquote_plus, login.split(":")))
        if client != ["cli", issuer.secret]:
            return self.answer(401, {"error": "invalid_client"})
        if (form["grant_type"], form["refresh_token"]) != ("refresh_token", f"hunter2-{len(issuer.issued)}"):
            return self.answer(400, {"error": "invalid_grant", "error_description": form["refresh_token"]})
        issuer.issued.append(jwt(2**33, f"number {len(issuer.issued)}"))
        tokens = {"id_token": issuer.issued[-1], "refresh_token": f"hunter2-{len(issuer.issued)}", "access_token": "a"}
        return self.answer(200, tokens | issuer.changes)


def api_of(config):
    return open_api(Cluster(config and str(config)))


def who(config):
    """Return the Authorization header, or else the name in the client certificate, that the server gets."""
    return api_of(config).call("GET", "/who")["who"]
