"""Keep an elastic job's host files up to date: `launcher|worker COMMAND...`.

Each worker announces its agent to the launcher, over a signed connection that it holds for as long as it lives. The
launcher lists the workers whose connections are open. So a backend only has to start and stop workers.
This runs under the job's own Python, which may be old and has only its standard library.
"""

import contextlib
import ipaddress
import json
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING or __package__:
    from oarlock.runtime.scripts import mpi_agent as agent
else:
    import mpi_agent as agent

FIRST_ALIAS = ipaddress.ip_address("127.1.0.1")
STRAGGLER_PATIENCE = 30


class Hosts:
    """These are the workers that have joined, by the names that the host files give them."""

    def __init__(self, slots: str) -> None:
        self.slots = slots
        self.addresses: "dict[str, object]" = {}  # noqa: UP037 (an old Python would evaluate it)
        self.changed = threading.Condition()
        self.write()

    def present(self) -> "list[str]":
        return [name for name, address in self.addresses.items() if address]

    def join(self, address: str, port: int) -> str:
        """Add a worker under a name that has never been used, since Horovod shuns a name for good once it has failed.

        Where its address will not do, it gets an alias that no interface has. Horovod therefore takes that for another
        machine, and calls our ssh, which knows the real address.
        """
        with self.changed:
            is_usable = address not in self.addresses and address != "127.0.0.1" and ":" not in address
            name = address if is_usable else str(FIRST_ALIAS + len(self.addresses))
            self.update(name, [address, port])
            return name

    def update(self, name: str, address: object) -> None:
        with self.changed:
            self.addresses[name] = address
            self.write()
            self.changed.notify_all()

    def write(self) -> None:
        for file, text in (
            ("addresses.json", json.dumps(self.addresses)),
            ("hostfile.openmpi", "".join(name + " slots=" + self.slots + "\n" for name in self.present())),
            ("hostfile.hydra", "".join(name + ":" + self.slots + "\n" for name in self.present())),
        ):
            draft = agent.folder() / "draft"
            draft.write_text(text)
            draft.replace(agent.folder() / file)

    def wait_for(self, least: int, wanted: int) -> None:
        """Wait for the fewest workers that will do, and a while for the rest: Horovod misses those that come as it
        starts.
        """
        with self.changed:
            while not self.changed.wait_for(lambda: len(self.present()) >= least, STRAGGLER_PATIENCE):
                agent.say("waiting for workers:", len(self.present()), "of at least", least, "have joined")
            self.changed.wait_for(lambda: len(self.present()) >= wanted, STRAGGLER_PATIENCE)


def lead(command: "list[str]") -> int:
    hosts = Hosts(os.environ["OARLOCK_MPI_SLOTS"])

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            try:
                replica, address, port = json.loads(agent.receive_signed(self.request, agent.JOIN).decode())
            except OSError:
                return
            name = hosts.join(address, port)
            agent.say(replica, "has joined as", name)
            wait_until_closed(self.request)
            hosts.update(name, None)
            agent.say(replica, "has left")

    agent.in_background(agent.Server(int(os.environ["OARLOCK_MPI_PORT"]), Handler).serve_forever)
    hosts.wait_for(int(os.environ["OARLOCK_MPI_LEAST"]), int(os.environ["OARLOCK_MPI_WORKERS"]))
    signal.signal(signal.SIGTERM, lambda *_: None)  # The command gets the signal too, and decides when to end.
    return agent.exit_code(subprocess.call(command))


def work(command: "list[str]") -> int:
    server = agent.Server(0, agent.Handler)
    agent.in_background(announce, [os.environ["OARLOCK_REPLICA"], *server.server_address[:2]])
    return agent.serve(command, server)


def announce(identity: "list[object]") -> None:
    """Stay announced, also to a launcher that starts late or is restarted."""
    launcher = os.environ["OARLOCK_MPI_LAUNCHER"], int(os.environ["OARLOCK_MPI_PORT"])
    while True:
        with contextlib.suppress(OSError), socket.create_connection(launcher, 10) as connection:
            agent.send_signed(connection, agent.JOIN, json.dumps(identity).encode())
            wait_until_closed(connection)
        time.sleep(0.5)


def wait_until_closed(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.recv(1)


if __name__ == "__main__":
    os._exit((lead if sys.argv[1] == "launcher" else work)(sys.argv[2:]))  # Threads may still be printing.
