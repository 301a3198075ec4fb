# SPDX-License-Identifier: MIT
"""
Runs some cases in turn through one port. Each job has its own gpud, so that a
line in its log belongs to one case, and its crash fails no other job.
"""

import itertools
import os
import shlex
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from .cases import Case
from .keys import NO_KEY, Keys
from .layout import BIN, IN_GUEST, TESTS
from .link import Link
from .loss import CUE, lose_gpu
from .processes import Server, start_gpud, threads


@dataclass
class Outcome:
    case: Case
    port: str
    output: list[str] = field(default_factory=list)
    threads: list[str] = field(default_factory=list)
    gpud_threads: list[str] = field(default_factory=list)
    gpud_log: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    seconds: float = 0


@dataclass
class Run:
    """What the jobs of one check share."""

    logs: Path
    caches: Path
    time_scale: float
    guest_cpus: int
    allowed_timeouts: int
    keys: Keys | None = None
    timeouts: Counter[str] = field(default_factory=Counter)
    running: set[subprocess.Popen[str]] = field(default_factory=set)
    stopped: bool = False

    def reason_to_stop(self, port: str) -> str:
        if self.stopped:
            return "the check was stopped"
        if self.timeouts[port] >= self.allowed_timeouts:
            return "too many time-outs"
        return ""

    def stop(self) -> None:
        self.stopped = True
        for process in list(self.running):
            process.terminate()


def without_hold(config: Path | None, copy: Path) -> Path:
    copy.write_text(f"{config.read_text() if config else ''}[gpud]\nhold-time = 0\n")
    return copy


class Job:
    numbers = itertools.count(1)

    def __init__(
        self, run: Run, port: str, cases: list[Case], report: Callable[[Outcome], None]
    ) -> None:
        self.run, self.port, self.report = run, port, report
        self.waiting = list(cases)
        self.gpud: Server | None = None
        self.link: Link | None = None

    def __call__(self) -> None:
        """Reports every case once. A guest that dies is booted again."""
        while self.waiting and not (reason := self.run.reason_to_stop(self.port)):
            before = len(self.waiting)
            try:
                self._attempt()
                reason = "nothing started"
            except (OSError, subprocess.SubprocessError) as error:
                reason = str(error)
            if len(self.waiting) == before:
                break
        for case in self.waiting:
            self.report(Outcome(case, self.port, problems=[f"not run: {reason}"]))

    def _attempt(self) -> None:
        title = self.waiting[0].name
        if self.port == "module":
            title = f"guest{next(self.numbers)}"
        stem = f"{self.run.logs}/{title}.{self.port}"
        stderr = Path(f"{stem}.stderr")

        with ExitStack() as stack:
            server_port = 0 if self.port == "native" else self._serve(stem, stack)
            process = subprocess.Popen(
                self._command(server_port),
                env=self._environment(),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=stack.enter_context(stderr.open("w")),
                text=True,
                errors="replace",
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            self.run.running.add(process)
            stack.callback(self.run.running.discard, process)
            assert process.stdout
            if not self._follow(line.rstrip("\n") for line in process.stdout):
                return
            status = process.wait()

        # The guest's own verdict covers kernel warnings and the unload.
        if self.port == "module" and not self.run.stopped:
            outcome = Outcome(Case(title, ()), self.port)
            outcome.output = stderr.read_text(errors="replace").splitlines()
            outcome.problems = [f"in-guest exited with {status}"] if status else []
            self.report(outcome)

    def _serve(self, stem: str, stack: ExitStack) -> int:
        fixed_layout = any(case.needs_fixed_layout for case in self.waiting)
        config = self.run.keys.config if self.run.keys else None
        cuts_link = any(case.cuts_link for case in self.waiting)
        if cuts_link:
            config = without_hold(config, self.run.caches / f"{Path(stem).name}.conf")
        self.gpud = start_gpud(Path(f"{stem}.gpud"), fixed_layout, config)
        stack.callback(self.gpud.stop)
        if not cuts_link:
            return self.gpud.port
        self.link = Link(self.gpud.port)
        stack.callback(self.link.close)
        return self.link.port

    def _seconds(self, case: Case) -> int:
        return max(1, round(case.seconds(self.port) * self.run.time_scale))

    def _command(self, server_port: int) -> list[str]:
        prefix = []
        if self.port in ("preload", "signal"):
            prefix = [str(BIN / "tnr-vgpu"), "run", "--server"]
            prefix += [f"127.0.0.1:{server_port}", "--"]
        command = [str(TESTS / "run-cases")]
        for case in self.waiting:
            command += [case.name, str(self._seconds(case))]
            command.append(shlex.join([*prefix, *case.command]))
        if self.port != "module":
            return command

        seconds = sum(self._seconds(case) + 10 for case in self.waiting)
        guest = [str(IN_GUEST), "--port", str(server_port), "--verbose"]
        guest += ["--timeout", str(seconds), "--cpus", str(self.run.guest_cpus)]
        return [*guest, "--", *command]

    def _environment(self) -> dict[str, str]:
        environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
        # A container may have NVIDIA's library, but no ICD file that names it.
        environment.setdefault("OCL_ICD_VENDORS", "libnvidia-opencl.so.1")
        environment.update(self.run.keys.environment if self.run.keys else NO_KEY)
        if self.port == "signal":
            environment["TNR_FAULTS"] = "signal"
        # Apart, so that every port compiles and loads its own kernels.
        for name in ("TRITON", "TORCHINDUCTOR", "CUPY"):
            environment[f"{name}_CACHE_DIR"] = f"{self.run.caches}/{self.port}-{name}"
        return environment

    def _follow(self, lines: Iterable[str]) -> bool:
        """Reads what run-cases prints. Returns false if it gives up early."""
        outcome, started = None, 0.0
        for line in lines:
            if line.startswith("@@ begin "):
                outcome, started = Outcome(self.waiting[0], self.port), time.monotonic()
            elif outcome and line.startswith("@@ end "):
                status = int(line.split()[2])
                if status:
                    outcome.problems.append(f"exit status {status}")
                self._finish(outcome, started)
                outcome = None
                if self.waiting and (
                    self.run.reason_to_stop(self.port) or self._dead()
                ):
                    return False
            elif outcome:
                self._take_line(outcome, line)
        if outcome:
            outcome.problems.append("cut short")
            self._finish(outcome, started)
        return True

    def _take_line(self, outcome: Outcome, line: str) -> None:
        if line == "@@ late":
            outcome.problems.append(f"timed out after {self._seconds(outcome.case)} s")
            self.run.timeouts[self.port] += 1
            outcome.gpud_threads = threads(self.gpud.process.pid) if self.gpud else []
        elif line.startswith("thread "):
            outcome.threads.append(line)
        elif line:
            outcome.output.append(line)
        if line == CUE and self.gpud:
            link = self.link if outcome.case.cuts_link else None
            outcome.problems += lose_gpu(self.gpud, link)

    def _dead(self) -> bool:
        return self.gpud is not None and self.gpud.process.poll() is not None

    def _finish(self, outcome: Outcome, started: float) -> None:
        outcome.seconds = time.monotonic() - started
        outcome.gpud_log = self.gpud.new_log_lines() if self.gpud else []
        if self._dead():
            outcome.problems.append("gpud died")
        self.waiting.pop(0)
        self.report(outcome)
