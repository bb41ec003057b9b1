import subprocess
import sys

import httpx

from tests.support import PATIENCE


class Server:
    """A Server runs the real `oarlock server` in the test's environment."""

    def __init__(self, *flags):
        command = [sys.executable, "-m", "oarlock", "server", "--port=0", *flags]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        self.link = self.process.stdout.readline().strip()
        assert self.link, self.process.stderr.read()
        self.origin, _, token = self.link.partition("/t/")
        self.token = token.rstrip("/")
        self.http = httpx.Client(base_url=self.link, timeout=PATIENCE, trust_env=False)

    def call(self, line, code=200, **options):
        method, path = line.split()
        response = self.http.request(method, path, **options)
        assert response.status_code == code, response.text
        return response.json()

    def result(self, line, code=200, **options):
        """Call one of Submarine's routes, and return its result, or its message if an error is expected."""
        envelope = self.call(line.replace(" ", " api/v1"), code, **options)
        assert (envelope["code"], envelope["success"]) == (code, True if code == 200 else None)
        return envelope["result" if code == 200 else "message"]

    def stop(self):
        """Stop the server, and return all that it has logged."""
        self.http.close()
        self.process.terminate()
        log = "".join(self.process.communicate())
        assert self.token not in log and "Traceback" not in log, log
        return log

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.returncode is None:
            self.stop()
