# SPDX-License-Identifier: MIT
"""A relay in front of gpud, whose connections can be cut or silenced."""

import ctypes
import socket
import struct
import threading
from contextlib import suppress


class Link:
    def __init__(self, target_port: int) -> None:
        self.target = ("127.0.0.1", target_port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port: int = self.listener.getsockname()[1]
        self.ends: list[socket.socket] = []
        # While it is clear, nothing passes.
        self.is_up = threading.Event()
        self.is_up.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                with suppress(ConnectionError):
                    self._join(near, socket.create_connection(self.target))
                del near

    def _join(self, near: socket.socket, far: socket.socket) -> None:
        for pair in ((near, far), (far, near)):
            pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.ends.append(pair[0])
            threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source: socket.socket, target: socket.socket) -> None:
        with suppress(OSError):
            while (data := source.recv(1 << 18)) and self.is_up.wait():
                target.sendall(data)
        self.is_up.wait()
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        ends, self.ends = self.ends, []
        for end in ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def reset(self) -> None:
        """Disconnecting sends a reset, also while another thread is in a call."""
        ends, self.ends = self.ends, []
        for end in ends:
            ctypes.CDLL(None).connect(end.fileno(), struct.pack("16x"), 16)

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.cut()
