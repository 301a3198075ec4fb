# SPDX-License-Identifier: MIT
"""Starts servers on loopback, and looks at the processes that we started."""

import os
import re
import signal
import subprocess
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from .layout import BIN, TESTS


class Server:
    """Runs a command that picks a port and logs it."""

    def __init__(self, command: list[str], log: Path) -> None:
        with log.open("w") as output:
            self.process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.log = log.open(errors="replace")
        self.port = self._await_port(log)

    def _await_port(self, log: Path) -> int:
        deadline = time.monotonic() + 20
        while self.process.poll() is None and time.monotonic() < deadline:
            text = log.read_text(errors="replace")
            if found := re.search(r"listening on 127\.0\.0\.1:(\d+)\D", text):
                return int(found[1])
            time.sleep(0.01)
        self.stop()
        text = log.read_text(errors="replace")
        raise OSError(f"{self.process.args!r} did not start: {text}")

    def new_log_lines(self) -> list[str]:
        return self.log.read().splitlines()

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        kill_group(self.process.pid)
        self.log.close()


def start_gpud(
    log: Path, fixed_layout: bool = False, config: Path | None = None, port: int = 0
) -> Server:
    prefix = ["setarch", "x86_64", "--addr-no-randomize"] if fixed_layout else []
    command = [*prefix, str(BIN / "tnr-gpud"), "--config", str(config or os.devnull)]
    return Server([*command, "--listen", f"127.0.0.1:{port}"], log)


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def family(ancestor: int) -> set[int]:
    """A process and all its descendants."""
    children = defaultdict(list)
    for entry in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            stat = Path(f"/proc/{entry}/stat").read_bytes()
            children[int(stat.rpartition(b") ")[2].split()[1])].append(int(entry))
    members = [ancestor]
    for member in members:
        members += children[member]
    return set(members)


def threads(ancestor: int) -> list[str]:
    command = [str(TESTS / "show-threads"), str(ancestor)]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
