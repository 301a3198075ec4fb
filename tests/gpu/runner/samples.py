# SPDX-License-Identifier: MIT
"""
Runs each program of a folder, such as a build of NVIDIA's cuda-samples, natively
and then under tnr-vgpu run. One that passes natively must pass remotely, within
3 times as long plus a second.
"""

import argparse
import json
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from .host import hold_gpu
from .keys import NO_KEY
from .layout import BIN, find_nvidia_tools
from .processes import start_gpud


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="where the programs are, at any depth")
    add("names", nargs="*", help="run these programs alone")
    add("--arguments", type=Path, required=True, help="the samples' test_args.json")
    add("--logs", type=Path, required=True, help="folder for each run's output")
    add("--jobs", type=int, default=1, help="programs at once")
    add("--timeout", type=float, default=60, help="seconds for one run")
    return parser.parse_args()


def find_runs(options: argparse.Namespace) -> list[list[str]]:
    table = json.loads(options.arguments.read_text())
    runs = []
    for path in sorted(options.folder.resolve().rglob("*")):
        entry = table.get(path.name, {})
        if (
            path.is_file()
            and not path.suffix
            and os.access(path, os.X_OK)
            and path.name in (options.names or [path.name])
            and not entry.get("skip")
        ):
            for run in entry.get("runs", [entry]):
                runs.append([str(path), *run.get("args", [])])
    return runs


def seconds_to_pass(
    prefix: list[str], run: list[str], log: Path, timeout: float
) -> float | None:
    started = time.monotonic()
    with log.open("a") as output:
        status = subprocess.call(
            ["timeout", "--signal=KILL", str(timeout), *prefix, *run],
            cwd=Path(run[0]).parent,
            env={**os.environ, **NO_KEY},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
    return None if status else time.monotonic() - started


def judge(run: list[str], prefix: list[str], options: argparse.Namespace) -> str:
    name = Path(run[0]).name
    log = options.logs / f"{name}.log"
    if (native := seconds_to_pass([], run, log, options.timeout)) is None:
        verdict, times = "skipped", "fails natively"
    elif (remote := seconds_to_pass(prefix, run, log, options.timeout)) is None:
        verdict, times = "failed", f"native {native:.2f} s"
    else:
        verdict = "passed" if remote <= 3 * native + 1 else "slow"
        times = f"native {native:.2f} s, remote {remote:.2f} s"
    print(f"{verdict:8}{name:40}{times}", flush=True)
    return verdict


def main() -> int:
    options = parse_options()
    find_nvidia_tools()
    options.logs.mkdir(parents=True, exist_ok=True)
    print("card and driver:", hold_gpu())
    with ExitStack() as stack:
        gpud = start_gpud(options.logs / "gpud")
        stack.callback(gpud.stop)
        prefix = [str(BIN / "tnr-vgpu"), "run", "--server"]
        prefix += [f"127.0.0.1:{gpud.port}", "--"]
        pool = stack.enter_context(ThreadPoolExecutor(options.jobs))
        verdicts = list(pool.map(lambda r: judge(r, prefix, options), find_runs(options)))
    print(*(f"{verdicts.count(v)} {v}" for v in sorted(set(verdicts))), sep=", ")
    return set(verdicts) - {"skipped"} != {"passed"}
