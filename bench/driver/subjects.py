# SPDX-License-Identifier: MIT
"""The ways to reach a GPU that are compared, and the servers that they need."""

import os
import shlex
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from runner.layout import BIN
from runner.processes import Server, start_gpud


@dataclass(frozen=True)
class Subject:
    name: str
    prefix: list[str] = field(default_factory=list)
    added_microseconds: int = 0
    server_pid: int | None = None
    # The module's forwarder, which works for the client from outside it.
    forwarder_pid: int | None = None


def preload_prefix(server: str) -> list[str]:
    return [str(BIN / "tnr-vgpu"), "run", "--server", server, "--"]


def guest_subjects() -> list[Subject]:
    return [
        Subject("preload", preload_prefix(os.environ["TNR_SERVER"])),
        Subject("module", forwarder_pid=int(os.environ["TNR_FORWARDER_PID"])),
    ]


class Servers:
    """Starts servers and relays, which the stack then stops."""

    def __init__(self, stack: ExitStack, logs: Path, delays: list[int]) -> None:
        self.stack, self.logs, self.delays = stack, logs, delays

    def _start(self, *command: str) -> Server:
        log = self.logs / f"{'-'.join(command)}.log"
        server = Server([str(BIN / command[0]), *command[1:]], log)
        self.stack.callback(server.stop)
        return server

    def _ports_by_delay(self, port: int) -> dict[int, int]:
        return {
            delay: self._start("tnr-relay", str(port), str(delay)).port
            if delay
            else port
            for delay in self.delays
        }

    def gpud(self) -> Server:
        gpud = start_gpud(self.logs / "gpud.log")
        self.stack.callback(gpud.stop)
        return gpud

    def tcp(self) -> list[Subject]:
        ports = self._ports_by_delay(self._start("tnr-tcp-limit", "serve").port)
        return [
            Subject("tcp", [str(BIN / "tnr-tcp-limit"), str(port)], delay)
            for delay, port in ports.items()
        ]

    def ours(self) -> list[Subject]:
        gpud = self.gpud()
        return [
            Subject(
                "ours", preload_prefix(f"127.0.0.1:{port}"), delay, gpud.process.pid
            )
            for delay, port in self._ports_by_delay(gpud.port).items()
        ]

    def peer(self, prefix: str, server_port: int, pid: int | None) -> list[Subject]:
        return [
            Subject(
                "peer", shlex.split(prefix.replace("{port}", str(port))), delay, pid
            )
            for delay, port in self._ports_by_delay(server_port).items()
        ]
