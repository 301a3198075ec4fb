# SPDX-License-Identifier: MIT
"""
A process under measurement. For each line on its input it prints
"sample VALUE OPERATIONS [ANSWER]", and at the end of its input it exits.
"""

import re
import subprocess
import threading
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, Queue

from runner.processes import kill_group, threads


class ClientFailed(Exception):
    pass


@dataclass(frozen=True)
class Sample:
    value: float
    answer: float | None


def parse_counts(lines: list[str]) -> Counter[str]:
    counts: Counter[str] = Counter()
    for line in lines:
        for name, value in re.findall(r"(\S+)=(\d+)", line.partition("stats: ")[2]):
            counts[name] += int(value)
    return counts


class Client:
    def __init__(self, command: list[str], patience: float) -> None:
        self.patience = patience
        self.operations = 0
        self.output: list[str] = []
        self.samples: Queue[list[str] | None] = Queue()
        self.process = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self) -> None:
        assert self.process.stdout
        for raw in self.process.stdout:
            line = raw.decode(errors="replace").rstrip()
            if line.startswith("sample "):
                self.samples.put(line.split()[1:])
            else:
                self.output.append(line)
        self.samples.put(None)

    def ask(self) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            self.process.stdin.write(b"\n")

    def collect(self) -> Sample:
        try:
            fields = self.samples.get(timeout=self.patience)
        except Empty:
            raise self._failure(f"no sample in {self.patience:g} s") from None
        if not fields:
            raise self._failure("it ended early")
        self.operations += int(fields[1])
        return Sample(float(fields[0]), float(fields[2]) if fields[2:] else None)

    def sample(self) -> Sample:
        self.ask()
        return self.collect()

    def dismiss(self) -> None:
        assert self.process.stdin
        self.process.stdin.close()

    def finish(self) -> Counter[str]:
        """Returns the counts that it logged on its way out."""
        self.dismiss()
        try:
            status = self.process.wait(self.patience)
        except subprocess.TimeoutExpired:
            raise self._failure("it did not exit") from None
        if status:
            raise self._failure(f"exit status {status}")
        kill_group(self.process.pid)
        self.reader.join(5)
        return parse_counts(self.output) + Counter(operations=self.operations)

    def kill(self) -> None:
        if self.process.returncode is None:
            kill_group(self.process.pid)
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(5)

    def _failure(self, reason: str) -> ClientFailed:
        states = threads(self.process.pid)[:12]
        # SIGTERM makes a CUDA client say where it was.
        self.process.terminate()
        self.reader.join(1)
        kill_group(self.process.pid)
        return ClientFailed("\n".join([reason, *self.output[-8:], *states]))
