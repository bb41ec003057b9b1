"""Chromium drops its requests whenever an address comes or goes, and in the test cluster every pod brings one.

So beside the cluster it runs in a network namespace of its own, whose loopback leads to the server. That needs root,
as the cluster does.
"""

import ctypes
import os
import shlex
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

_CLONE_NEWNET = 0x40000000


class QuietNetwork:
    def __init__(self):
        self._inside = ThreadPoolExecutor(1)  # A namespace belongs to a thread, and so do the sockets that it makes.
        self._namespace = self._inside.submit(_enter_new_namespace).result()

    def write_launcher(self, program, file):
        """Write a script that runs the program in this network."""
        file.write_text(f'#!/bin/sh\nexec nsenter --net={self._namespace} -- {shlex.quote(program)} "$@"\n')
        file.chmod(0o700)
        return file

    @contextmanager
    def relay(self, port):
        """Lead a loopback port of this network to the same port of the test's own."""
        address = ("127.0.0.1", port)
        with self._inside.submit(socket.create_server, address).result() as listener:
            accepting = threading.Thread(target=_accept, args=(listener, address))
            accepting.start()
            try:
                yield
            finally:
                listener.shutdown(socket.SHUT_RDWR)
                accepting.join()

    def close(self):
        self._inside.shutdown()


def _enter_new_namespace():
    assert ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET) == 0, os.strerror(ctypes.get_errno())
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    return f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net"


def _accept(listener, address):
    with suppress(OSError):
        while True:
            threading.Thread(target=_serve, args=(listener.accept()[0], address), daemon=True).start()


def _serve(near, address):
    with near, suppress(OSError), socket.create_connection(address) as far:
        back = threading.Thread(target=_copy, args=(far, near), daemon=True)
        back.start()
        _copy(near, far)
        back.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)
