# SPDX-License-Identifier: MIT
"""The ways to reach a GPU that are compared, and the servers that they need."""

import os
import shlex
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from runner.keys import make_keys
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


def preload_prefix(server: str, *options: str) -> list[str]:
    return [str(BIN / "tnr-vgpu"), "run", "--server", server, *options, "--"]


def set_aside_cpus(count: int) -> list[str]:
    """
    Returns a prefix that holds a client to so many CPUs. Servers that start
    afterwards stay off those, as they would on another machine.
    """
    cpus = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, cpus[count:])
    return ["taskset", "--cpu-list", ",".join(map(str, cpus[:count]))]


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

    def gpud(self, name: str = "gpud", config: Path | None = None) -> Server:
        gpud = start_gpud(self.logs / f"{name}.log", config=config)
        self.stack.callback(gpud.stop)
        return gpud

    def tcp(self) -> list[Subject]:
        ports = self._ports_by_delay(self._start("tnr-tcp-limit", "serve").port)
        return [
            Subject("tcp", [str(BIN / "tnr-tcp-limit"), str(port)], delay)
            for delay, port in ports.items()
        ]

    def _clients_of(self, name: str, gpud: Server, *options: str) -> list[Subject]:
        pid = gpud.process.pid
        return [
            Subject(name, preload_prefix(f"127.0.0.1:{port}", *options), delay, pid)
            for delay, port in self._ports_by_delay(gpud.port).items()
        ]

    def ours(self) -> list[Subject]:
        return self._clients_of("ours", self.gpud())

    def tls(self) -> list[Subject]:
        """Ours again, through a gpud of its own that asks for a key."""
        keys = make_keys(Path(self.stack.enter_context(tempfile.TemporaryDirectory())))
        gpud = self.gpud("gpud-tls", keys.config)
        return self._clients_of(
            "tls", gpud, "--key-file", keys.environment["TNR_KEY_FILE"]
        )

    def peer(self, prefix: str, server_port: int, pid: int | None) -> list[Subject]:
        return [
            Subject(
                "peer", shlex.split(prefix.replace("{port}", str(port))), delay, pid
            )
            for delay, port in self._ports_by_delay(server_port).items()
        ]
