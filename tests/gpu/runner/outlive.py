# SPDX-License-Identifier: MIT
"""Shows on a real GPU that a job outlives its link, its gpud and its key, and moves."""

import argparse
import os
import secrets
import signal
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path

from .build import build_programs
from .host import hold_gpu
from .layout import BIN, IN_GUEST, PROGRAMS, TESTS, find_nvidia_tools
from .link import Link
from .processes import Server, family, start_gpud

CLI = str(BIN / "tnr-vgpu")


def wait_until(condition, seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)


class Program:
    """Collects the lines that it prints."""

    def __init__(self, command: list[str], log: Path) -> None:
        pipe = subprocess.PIPE
        with log.open("w") as errors:
            self.process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=errors, text=True, bufsize=1
            )
        self.log, self.pid = log, self.process.pid
        self.lines: list[str] = []
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        for line in self.process.stdout:
            self.lines.append(line.strip())

    def goes_on(self, order: str = "", lines: int = 1) -> None:
        wanted = len(self.lines) + lines
        if order:
            print(order, file=self.process.stdin)
        wait_until(lambda: len(self.lines) >= wanted or self.process.poll() is not None)
        assert self.process.poll() is None, (self.lines[-1:], self.log.read_text())


class Scene(ExitStack):
    """The hosts and programs of one part, which end with it."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.count = folder, 0
        self.key = self.new_key()

    def path(self, suffix: str) -> Path:
        self.count += 1
        return self.folder / f"{self.count}.{suffix}"

    def new_key(self) -> Path:
        key = self.path("key")
        key.touch(0o600)
        key.write_text(secrets.token_hex(32))
        return key

    def configure(self, *keys: Path, more: str = "") -> Path:
        config = self.folder / "gpud.conf"
        lines = "".join(f"key-file = {key}\n" for key in keys)
        config.write_text(f"[client test]\n{lines}{more}\n")
        return config

    def gpud(self, *keys: Path, more: str = "", port: int = 0) -> Server:
        config = self.configure(*(keys or [self.key]), more=more)
        server = start_gpud(self.path("gpud"), config=config, port=port)
        self.callback(server.stop)
        return server

    def run(self, port: int) -> list[str]:
        server = f"127.0.0.1:{port}"
        return [CLI, "run", "--server", server, "--key-file", str(self.key), "--"]

    def start(self, command: list[str]) -> Program:
        program = Program(command, self.path("log"))
        self.callback(program.process.wait)
        self.callback(program.process.kill)
        wait_until(lambda: program.lines or program.process.poll() is not None)
        assert program.lines, program.log.read_text()
        return program

    def resident(self, gpud: Server, *arguments: str) -> Program:
        return self.start([*self.run(gpud.port), resident(), *arguments])


def resident() -> str:
    return str(build_programs([TESTS / "jobs/resident.cu"], PROGRAMS)[0])


def command(verb: str, job: Program, to: Server | None = None) -> str:
    """Returns the complaint, which is empty after a success."""
    words = [CLI, verb, str(job.pid), *(["--to", f"127.0.0.1:{to.port}"] if to else [])]
    done = subprocess.run(words, capture_output=True, text=True, timeout=200)
    print("#", verb, (done.stderr + done.stdout).replace("\n", " "))
    return done.stderr or "?" if done.returncode else ""


def workers(gpud: Server) -> set[int]:
    return family(gpud.process.pid) - {gpud.process.pid}


def training(scene: Scene) -> None:
    script = [sys.executable, str(TESTS / "frameworks/_long_run.py")]
    old_key, new_key = scene.new_key(), scene.new_key()
    scene.key.write_text(old_key.read_text())
    first = scene.gpud(old_key)
    link = Link(first.port)
    scene.callback(link.close)
    job = scene.start([*scene.run(link.port), *script])
    job.goes_on(lines=20)

    link.is_up.clear()
    outage_end = time.monotonic() + 60
    reference = scene.start(script)
    time.sleep(outage_end - time.monotonic())
    link.is_up.set()
    job.goes_on(lines=5)
    assert job.log.read_text().count("pauses") == 1, job.log.read_text()
    for _ in range(20):
        link.reset()
        job.goes_on(lines=3)
    assert job.log.read_text().count("pauses") == 21, job.log.read_text()

    first.process.send_signal(signal.SIGUSR2)
    first.process.wait()
    first = scene.gpud(old_key, new_key, port=first.port)
    job.goes_on(lines=5)
    query = ["nvidia-smi", "--query-compute-apps=pid", "--format=csv,noheader"]
    listed = subprocess.check_output([*scene.run(first.port), *query], text=True)
    assert str(job.pid) in listed.split(), listed

    scene.key.write_text(new_key.read_text())
    scene.configure(new_key)
    first.process.send_signal(signal.SIGHUP)
    wait_until(lambda: job.log.read_text().count("goes on") == 22)
    job.goes_on(lines=5)

    assert not command("move", job, scene.gpud(new_key))
    assert f"127.0.0.1:{first.port}/worker" not in Path("/proc/net/unix").read_text()
    first.process.kill()
    job.goes_on(lines=50)
    losses = list(job.lines)
    wait_until(lambda: len(reference.lines) >= len(losses))
    assert losses == reference.lines[: len(losses)]
    print(f"# {len(losses)} losses are equal, from {float.fromhex(losses[0]):.4f}", end="")
    print(f" to {float.fromhex(losses[-1]):.4f}")


def parking(scene: Scene) -> None:
    gpud = scene.gpud()
    job = scene.resident(gpud, "64")
    for order in ("step", "thread"):
        assert not command("park", job)
        time.sleep(1)
        assert not workers(gpud)
        job.goes_on(order)
    assert not command("park", job) and not command("unpark", job)
    assert workers(gpud)
    job.goes_on("step")
    job.process.send_signal(signal.SIGSTOP)
    time.sleep(35)
    job.process.send_signal(signal.SIGCONT)
    job.goes_on("step")
    assert not job.log.read_text()
    job.process.kill()
    wait_until(lambda: not workers(gpud), 5)


def refusals(scene: Scene) -> None:
    gpud, small = scene.gpud(), scene.gpud(more="max-gpu-memory = 1G")
    for arguments, reason in (
        (["8", "managed"], "has managed memory"),
        (["8", "ipc"], "shares GPU memory"),
        (["1024"], "no GPU with room"),
    ):
        job = scene.resident(gpud, *arguments)
        assert reason in command("move", job, small)
        job.goes_on("step")


def broken_move(scene: Scene) -> None:
    """The new host's worker is killed in the middle of the restore. Nothing hangs."""
    old, new = scene.gpud(), scene.gpud()
    job = scene.resident(old, "4096")

    def strike() -> None:
        wait_until(lambda: not workers(old))
        time.sleep(1)
        os.kill(max(workers(new)), signal.SIGKILL)

    threading.Thread(target=strike, daemon=True).start()
    assert "gets SIGBUS" in command("move", job, new)
    assert job.process.wait(10) == -signal.SIGBUS


def crowded_move(scene: Scene) -> None:
    """Another job takes the new host's memory while the first is being saved."""
    old, new = scene.gpud(), scene.gpud(more="max-gpu-memory = 8G")
    job = scene.resident(old, "6144")
    words = [CLI, "move", str(job.pid), "--to", f"127.0.0.1:{new.port}"]
    move = Program(words, scene.path("log"))
    wait_until(lambda: "saving" in move.log.read_text())
    hog = scene.resident(new, "4096")
    wait_until(lambda: "waits for memory" in move.log.read_text(), 40)
    hog.process.kill()
    assert not move.process.wait(90), move.log.read_text()
    job.goes_on("step")


def pauses(scene: Scene) -> None:
    for gib in (1, 10):
        job = scene.resident(scene.gpud(), str(1024 * gib))
        job.goes_on("loop", lines=3)
        assert not command("move", job, scene.gpud())
        job.goes_on(lines=3)
        pause = max(float(b) - float(a) for a, b in pairwise(job.lines[1:]))
        print(f"# a move of {gib} GiB paused the job for {pause:.1f} s")


def module(scene: Scene) -> None:
    old, new = scene.gpud(), scene.gpud()
    script = f"""
        mkfifo /tmp/in /tmp/out
        {resident()} 8 </tmp/in >/tmp/out & job=$!
        exec 3>/tmp/in 4</tmp/out
        step() {{ echo >&3 && read -r line <&4 && [[ $line == [0-9]* ]]; }}
        read -r <&4 && forwarder-ctl replace KILL && step &&
            "$TNR_BIN/tnr-vgpu" move $job --to "${{TNR_SERVER%:*}}:{new.port}" && step
    """
    guest = [str(IN_GUEST), "--port", str(old.port), "--timeout", "280", "--verbose"]
    environment = {**os.environ, "TNR_KEY_FILE": str(scene.key)}
    subprocess.run([*guest, "--", "bash", "-c", script], env=environment, check=True)


PARTS = {f.__name__: f for f in (training, parking, refusals, crowded_move, broken_move, pauses, module)}


def run_parts(parts: dict[str, Callable[[Scene], None]], description: str | None) -> int:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("parts", nargs="*", help=" ".join(parts))
    parser.add_argument("--logs", type=Path, help="folder for the logs")
    options = parser.parse_args()
    logs = (options.logs or Path(tempfile.mkdtemp(prefix="tnr-outlive."))).resolve()
    find_nvidia_tools()
    print("card and driver:", hold_gpu(), flush=True)
    failures = 0
    for name in options.parts or parts:
        try:
            with Scene(logs / name) as scene:
                parts[name](scene)
            print("ok", name, flush=True)
        except (AssertionError, subprocess.SubprocessError):
            print(f"not ok {name}\n{traceback.format_exc()}", flush=True)
            failures += 1
    return bool(failures)


def main() -> int:
    return run_parts(PARTS, __doc__)
