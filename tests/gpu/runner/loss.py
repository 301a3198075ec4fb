# SPDX-License-Identifier: MIT
"""Takes the GPU from a running case, and watches its memory come back."""

import os
import signal
import socket
import subprocess
import threading
import time
from contextlib import suppress

from .processes import Server, family

CUE = "ready to lose the GPU"
SECONDS_TO_FREE = 30


class Link:
    """A relay in front of gpud, whose connections can be cut."""

    def __init__(self, target_port: int) -> None:
        self.target = ("127.0.0.1", target_port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.ends: list[socket.socket] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(self.target)
                for pair in ((near, far), (far, near)):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    self.ends.append(pair[0])
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    @staticmethod
    def _copy(source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        ends, self.ends = self.ends, []
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.cut()


def memory_holders() -> set[int]:
    command = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    listing = subprocess.check_output(command, text=True, timeout=20)
    return {int(word) for word in listing.split() if word.isdigit()}


def lose_gpu(gpud: Server, link: Link | None) -> list[str]:
    """Cuts the link, or without one kills the worker. Returns what went wrong."""
    holders = memory_holders()
    workers = holders & family(gpud.process.pid)
    if link:
        link.cut()
    else:
        for worker in workers:
            os.kill(worker, signal.SIGKILL)
    if not workers:
        return [f"no worker is among the GPU's processes, {sorted(holders)}"]

    deadline = time.monotonic() + SECONDS_TO_FREE
    while workers & memory_holders():
        if time.monotonic() > deadline:
            return [f"the memory was still held after {SECONDS_TO_FREE} s"]
        time.sleep(0.3)
    return []
