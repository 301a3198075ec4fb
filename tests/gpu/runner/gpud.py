# SPDX-License-Identifier: MIT
"""A gpud of our own, on loopback."""

import os
import re
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from .layout import BIN, TESTS


class Gpud:
    def __init__(self, log: Path, fixed_layout: bool = False) -> None:
        command = [str(BIN / "tnr-gpud"), "--listen", "127.0.0.1:0"]
        if fixed_layout:
            command = ["setarch", "--addr-no-randomize", *command]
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
        raise OSError(f"gpud did not start: {log.read_text(errors='replace')}")

    def new_log_lines(self) -> list[str]:
        return self.log.read().splitlines()

    def threads(self) -> list[str]:
        command = [str(TESTS / "show-threads"), str(self.process.pid)]
        return subprocess.check_output(command, text=True, timeout=20).splitlines()

    def is_ancestor_of(self, pid: int) -> bool:
        with suppress(OSError):
            while pid > 1:
                stat = Path(f"/proc/{pid}/stat").read_text()
                pid = int(stat.rpartition(") ")[2].split()[1])
                if pid == self.process.pid:
                    return True
        return False

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(2)
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.log.close()
