"""Copy files from replicas' pods to the pod of a service that reads them, where the pods share no volume.

`send FOLDER PATTERN HOST:PORT` runs beside a replica, and `receive FOLDER PORT` beside the service. The files must only
grow, as event files do: each request carries bytes and their offset, and each answer says how much the receiver has.
"""

import hmac
import http.client
import os
import signal
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote, unquote

_PIECE = 4 * 2**20
_INTERVAL = 1
_LAST_TRIES = 15


def send_new_bytes(folder: Path, pattern: str, address: str, sent: dict[Path, int]) -> bool:
    """Send what the files have gained. Return whether the receiver now has everything."""
    connection = http.client.HTTPConnection(address, timeout=5)
    try:
        for file in (file for file in folder.rglob(pattern) if file.is_file()):
            while sent.get(file, 0) < file.stat().st_size:
                with file.open("rb") as stream:
                    offset = stream.seek(sent.get(file, 0))
                    piece = stream.read(_PIECE)
                headers = {"Token": os.environ["TOKEN"], "Offset": str(offset)}
                connection.request("PUT", quote(os.fsencode(f"/{file.relative_to(folder)}")), piece, headers)
                sent[file] = int(connection.getresponse().read())
    except (OSError, ValueError, http.client.HTTPException) as error:
        print(error, flush=True)
        return False
    finally:
        connection.close()
    return True


def send(folder: Path, pattern: str, address: str) -> None:
    sent: dict[Path, int] = {}
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    while not signal.sigtimedwait([signal.SIGTERM], _INTERVAL):
        send_new_bytes(folder, pattern, address, sent)
    for _ in range(_LAST_TRIES):  # The replica has ended, and its pod is about to.
        if send_new_bytes(folder, pattern, address, sent):
            return
        time.sleep(_INTERVAL)


def receiver(folder: Path, address: tuple[str, int]) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_PUT(self) -> None:
            file = (folder / unquote(self.path, errors="surrogateescape").lstrip("/")).resolve()
            length, offset = int(self.headers["Content-Length"]), int(self.headers["Offset"])
            is_ours = hmac.compare_digest(self.headers.get("Token", "").encode(), os.environ["TOKEN"].encode())
            if not is_ours or not file.is_relative_to(folder.resolve()) or not 0 <= length <= _PIECE:
                self.send_error(403)
                return
            piece = self.rfile.read(length)
            file.parent.mkdir(parents=True, exist_ok=True)
            with os.fdopen(os.open(file, os.O_WRONLY | os.O_CREAT, 0o644), "wb") as stream:
                if offset <= stream.seek(0, os.SEEK_END):  # Else this pod is new, and needs the start again.
                    stream.seek(offset)
                    stream.write(piece)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"%d" % file.stat().st_size)

        def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
            pass

    return ThreadingHTTPServer(address, Handler)


if __name__ == "__main__":
    if sys.argv[1] == "send":
        send(Path(sys.argv[2]), sys.argv[3], sys.argv[4])
    else:
        receiver(Path(sys.argv[2]), ("", int(sys.argv[3]))).serve_forever()
