# SPDX-License-Identifier: MIT
"""Runs CUDA programs and frameworks on a real GPU, natively and through each port."""

import argparse
import os
import signal
import sys
import tempfile
import threading
from collections import defaultdict
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from queue import Queue

from .build import build_programs
from .cases import PORTS, Case, cuda_sources, find_cases, framework_cases, matches
from .host import hold_gpu, warm_imports
from .job import Job, Outcome, Run
from .keys import make_keys
from .layout import PROGRAMS, find_nvidia_tools
from .verdicts import Verdicts


def port_list(text: str) -> list[str]:
    if unknown := set(text.split(",")) - set(PORTS):
        raise argparse.ArgumentTypeError(f"{unknown.pop()} is none of {PORTS}")
    return text.split(",")


def parse_options() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("cases", nargs="*", default=["*"], help="cases, groups, globs, or 'cuda'")
    add("--skip", action="append", default=[], metavar="CASES", help="leave these out")
    add("--ports", type=port_list, default=",".join(PORTS), help="ports to judge")
    add("--tls", action="store_true", help="use keys, and run the two-key cases")
    add("--jobs", type=int, default=max(1, cores * 3 // 8), help="host cases at once")
    add("--guests", type=int, default=max(1, cores // 4), help="for the CUDA cases")
    add("--guest-cpus", type=int, default=3, help="in each guest")
    add("--time-scale", type=float, default=1, help="multiplies each time limit")
    add("--give-up", type=int, default=8, help="time-outs that end a port's run")
    add("--deadline", type=float, default=540, help="seconds that end the whole run")
    add("--logs", type=Path, help="folder for each case's output and gpud's log")
    add("--programs", type=Path, default=PROGRAMS, help="folder of compiled programs")
    add("--quiet", action="store_true", help="print no line for a pass")
    add("--list", action="store_true", help="print the cases and their ports")
    add("--build-only", action="store_true", help="compile; for sm_90 without a GPU")
    return parser.parse_args()


def select_cases(options: argparse.Namespace) -> list[Case]:
    cases = find_cases(options.programs.resolve())
    for pattern in options.cases + options.skip:
        if not any(matches(case.name, [pattern]) for case in cases):
            sys.exit(f"no case matches {pattern}; try --list")
    return [case for case in cases if is_selected(case, options)]


def is_selected(case: Case, options: argparse.Namespace) -> bool:
    return (
        matches(case.name, options.cases)
        and not matches(case.name, options.skip)
        and (options.tls or not case.needs_keys)
        and any(port in options.ports for port in case.ports)
    )


def guest_batches(cases: list[Case], guests: int) -> list[list[Case]]:
    """Cases that are slow or need an unusual daemon get guests of their own."""
    batches: dict[object, list[Case]] = defaultdict(list)
    for number, case in enumerate(cases):
        unusual = (case.is_framework, case.loses_gpu, case.needs_fixed_layout)
        batches[unusual if any(unusual) else number % guests].append(case)
    return list(batches.values())


def run_natively(run: Run, case: Case) -> Outcome:
    outcomes: list[Outcome] = []
    Job(run, "native", [case], outcomes.append)()
    return outcomes[0]


def run_together(
    run: Run, cases: list[Case], options: argparse.Namespace, verdicts: Verdicts
) -> None:
    events: Queue[Outcome | Future[None]] = Queue()
    in_guest = [c for c in cases if "module" in c.ports and "module" in options.ports]
    batches = guest_batches(in_guest, options.guests)
    guests = ThreadPoolExecutor(len(batches) + 1)
    host = ThreadPoolExecutor(options.jobs)

    # The native run is the reference, so it runs even when it is not judged.
    jobs = [
        host.submit(Job(run, port, [case], events.put))
        for case in cases
        for port in case.ports
        if port == "native" or (port != "module" and port in options.ports)
    ]
    jobs += [guests.submit(Job(run, "module", batch, events.put)) for batch in batches]
    for job in jobs:
        job.add_done_callback(events.put)

    natives: dict[Case, Outcome] = {}
    held: list[Outcome] = []
    unfinished = len(jobs)
    while unfinished:
        event = events.get()
        if isinstance(event, Future):
            event.result()
            unfinished -= 1
            continue
        if event.port == "native":
            natives[event.case] = event
        if event.port in options.ports:
            held.append(event)
        for outcome in list(held):
            compared = outcome.case in cases and "native" in outcome.case.ports
            if compared and outcome.case not in natives:
                continue
            held.remove(outcome)
            native = natives.get(outcome.case)
            verdicts.judge(outcome, None if native is outcome else native)
            sys.stdout.flush()


def run_cases(run: Run, cases: list[Case], options: argparse.Namespace) -> int:
    verdicts = Verdicts(run.logs, options.quiet, lambda case: run_natively(run, case))
    # Some cases make a kernel fault, and after that a card may draw no more.
    for draws in (True, False):
        run_together(run, [c for c in cases if c.draws == draws], options, verdicts)
    return verdicts.conclude()


def main() -> int:
    options = parse_options()
    find_nvidia_tools()
    if options.build_only:
        build_programs(cuda_sources(), options.programs)
        return 0
    if not options.list and any(is_selected(c, options) for c in framework_cases()):
        warm_imports()
    cases = select_cases(options)
    if options.list:
        for case in cases:
            print(f"{case.name:45}", *case.ports)
        return 0

    print("card and driver:", hold_gpu())
    logs = options.logs or Path(tempfile.mkdtemp(prefix="tnr-check."))
    logs.mkdir(parents=True, exist_ok=True)
    print("logs:", logs, flush=True)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as caches:
        run = Run(
            logs, Path(caches), options.time_scale, options.guest_cpus, options.give_up
        )
        if options.tls:
            run.keys = make_keys(Path(caches))
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: run.stop())
        deadline = threading.Timer(options.deadline, run.stop)
        deadline.start()
        try:
            return run_cases(run, cases, options)
        finally:
            deadline.cancel()
            run.stop()
