# SPDX-License-Identifier: MIT
"""Shows on a real GPU that jobs queue for it, give way when idle, and keep to a limit."""

import json
import subprocess
import sys
from functools import cache
from typing import Any

from .layout import TESTS
from .outlive import CLI, Program, Scene, run_parts, wait_until

JOB = [sys.executable, str(TESTS / "jobs/on_demand.py")]


class Host:
    """A gpud that gives one card at a time."""

    def __init__(self, scene: Scene, more: str = "") -> None:
        self.scene = scene
        self.gpud = scene.gpud(more=f"max-gpus = 1\n{more}\n[gpud]\nstate-folder = .")

    def run(self, *options: str) -> list[str]:
        return [*self.scene.run(self.gpud.port)[:-1], "--gpus", "1", *options, "--"]

    def listing(self) -> dict[str, Any]:
        words = [CLI, "pool", "--json", *self.scene.run(self.gpud.port)[2:-1]]
        return json.loads(subprocess.check_output(words, timeout=30))["hosts"][0]

    def holders(self) -> list[str]:
        return [g["holder"]["lease"] for g in self.listing()["gpus"] if g["holder"]]

    def enqueue(self, *options: str) -> Program:
        """Starts the job, and does not wait for its first line."""
        program = Program([*self.run(*options), *JOB], self.scene.path("log"))
        self.scene.callback(program.process.wait)
        self.scene.callback(program.process.kill)
        return program


@cache
def native() -> list[str]:
    return subprocess.check_output(JOB, input="\n", text=True, timeout=120).splitlines()


def finish(job: Program) -> None:
    """Has it train a second time and end, with the native results."""
    wait_until(lambda: job.lines or job.process.poll() is not None)
    job.goes_on("again")
    assert job.process.stdin
    job.process.stdin.close()
    assert not job.process.wait(30), job.log.read_text()
    assert job.lines == native() and len(set(job.lines)) == 2, (job.lines, native())


def smi(prefix: list[str], field: str) -> str:
    query = ["nvidia-smi", f"--query-gpu={field}", "--format=csv,noheader,nounits"]
    return subprocess.check_output([*prefix, *query], text=True, timeout=30).strip()


def queue(scene: Scene) -> None:
    host = Host(scene)
    first = scene.start([*host.run(), *JOB])
    second = host.enqueue()
    wait_until(lambda: "waiting for 1 GPU" in second.log.read_text())
    listing = host.listing()
    print("#", json.dumps(listing))
    assert len(listing["queue"]) == 1 and len(host.holders()) == 1
    assert listing["gpus"][0]["memory_bytes"] >> 20 == int(smi([], "memory.total").split()[0])
    assert not second.lines
    finish(first)
    finish(second)
    wait_until(lambda: not host.holders(), 10)


def idle(scene: Scene) -> None:
    host = Host(scene)
    first = scene.start([*host.run("--idle-release", "2"), *JOB])
    lease = host.holders()
    second = host.enqueue()
    wait_until(lambda: second.lines or second.process.poll() is not None)
    assert "is parked" in first.log.read_text() and host.holders() != lease
    print("again", file=first.process.stdin)
    wait_until(lambda: host.listing()["queue"])
    assert len(first.lines) == 1
    finish(second)
    wait_until(lambda: len(first.lines) == 2 or first.process.poll() is not None)
    assert first.lines == native(), (first.lines, first.log.read_text())


def limit(scene: Scene) -> None:
    host = Host(scene, "max-gpu-memory = 4G")
    assert smi(host.run(), "index,memory.total,memory.free") == "0, 4096, 4096"
    report = subprocess.check_output([*host.run(), "nvidia-smi", "-q"], text=True, timeout=30)
    assert "Minor Number : 0" in " ".join(report.split())
    subprocess.run([*host.run(), sys.executable, TESTS / "jobs/limited.py"], check=True, timeout=30)


def main() -> int:
    return run_parts({f.__name__: f for f in (queue, idle, limit)}, __doc__)
