# SPDX-License-Identifier: MIT
"""Measures native, ours, a peer and plain TCP side by side."""

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from runner.build import build_programs
from runner.host import hold_gpu
from runner.layout import IN_GUEST, PROGRAMS, find_nvidia_tools

from .contest import Contest
from .report import Report, Row
from .subjects import Servers, Subject, guest_subjects, set_aside_cpus
from .workloads import WORKLOADS, Workload

BENCH = Path(__file__).resolve().parents[1]
SIZES = {"BENCH_LAUNCHES": 20000, "BENCH_COPY_MIB": 128, "BENCH_PINNED_MIB": 8192}
GUEST_SIZES = {"BENCH_LAUNCHES": 2000, "BENCH_COPY_MIB": 4, "BENCH_PINNED_MIB": 128}
# More than a start-up and a first sample wait for together.
MOST_ROUND_TRIPS = 5000


def numbers(text: str) -> list[int]:
    return [int(word) for word in words(text)]


def words(text: str) -> list[str]:
    return text.split(",")


def parse_options() -> argparse.Namespace:
    names = dict.fromkeys(n for w in WORKLOADS for n in (w.group, w.name))
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog=f"Each group, followed by its workloads: {' '.join(names)}",
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("workloads", nargs="*", help="workloads or groups; none means all")
    add("--delays", type=numbers, default="0,300,1000", help="added round trips, in us")
    add("--repeats", type=int, default=5, help="samples; more of noisy workloads")
    add("--processes", type=int, default=1, help="for each subject, in rotation")
    add("--json", type=Path, help="file to rewrite after each workload")
    add("--tls", action="store_true", help="also ours with a key")
    add("--tls-only", action="store_true", help="ours with a key, and not without")
    add("--peer", metavar="PREFIX", help="command prefix, in which {port} is replaced")
    add("--peer-port", type=int, help="loopback port of the peer's running server")
    add("--peer-pid", type=int, help="that server, to count its CPU time and memory")
    add("--peer-only", type=words, metavar="A,B", help="its workloads or groups")
    add("--client-cpus", type=int, help="hold every client, native too, to so many")
    add("--in-guest", action="store_true", help="module against preload, in a guest")
    add("--guest-cpus", type=int, default=4, help="in that guest")
    add("--time-scale", type=float, default=1, help="multiplies each time limit")
    add("--deadline", type=int, default=1800, help="seconds that end the whole run")
    add("--programs", type=Path, default=PROGRAMS, help="folder of compiled programs")
    add("--build-only", action="store_true", help="compile; for sm_90 without a GPU")
    add("--inside", action="store_true", help=argparse.SUPPRESS)

    options = parser.parse_args()
    if unknown := {*options.workloads, *(options.peer_only or ())} - set(names):
        parser.error(f"no workload or group is named {unknown.pop()}")
    if options.repeats < 1 or options.processes < 1:
        parser.error("--repeats and --processes must be at least 1")
    if options.peer and not options.peer_port:
        parser.error("--peer needs --peer-port")
    if (options.tls or options.tls_only) and options.in_guest:
        parser.error("--tls does not go with --in-guest")
    if options.client_cpus is not None:
        cpus = len(os.sched_getaffinity(0))
        if options.in_guest:
            parser.error("--in-guest takes --guest-cpus, not --client-cpus")
        if not 0 < options.client_cpus < cpus:
            parser.error(f"--client-cpus must leave each side one of the {cpus} CPUs")
    return options


def select_workloads(options: argparse.Namespace) -> list[Workload]:
    names = set(options.workloads)
    if options.in_guest:
        usable = [w for w in WORKLOADS if w.group in ("micro", "resources")]
        return [w for w in usable if (names or {"micro"}) & {w.name, w.group}]
    return [w for w in WORKLOADS if not names or names & {w.name, w.group}]


def takes_part(
    subject: Subject, workload: Workload, options: argparse.Namespace
) -> bool:
    if (subject.name == "tcp") != (workload.group == "tcp"):
        return False
    if subject.added_microseconds and not workload.feels_delay:
        return False
    if workload.name == "many_clients" and subject.name not in ("ours", "tls"):
        return False
    if subject.name == "peer" and options.peer_only:
        return bool({workload.name, workload.group} & set(options.peer_only))
    return True


def start_contest(
    workload: Workload,
    subjects: list[Subject],
    options: argparse.Namespace,
    stack: ExitStack,
) -> Contest:
    programs: dict[str, list[str]] = {
        "tcp": [],
        "models": [sys.executable, str(BENCH / "models.py")],
    }
    program = programs.get(workload.group, [str(options.programs.resolve() / "micro")])
    slow = options.in_guest or workload.group in ("models", "resources")
    patience = (90 if slow else 15) * options.time_scale
    shifts = options.processes if workload.takes_shifts else 1
    command = [*program, workload.name]

    trials = []
    for subject in subjects:
        if takes_part(subject, workload, options):
            delay = MOST_ROUND_TRIPS * subject.added_microseconds / 1e6
            trials.append(workload.trial(subject, command, patience + delay, shifts))
            stack.callback(trials[-1].kill)
    return Contest(workload, trials)


def measure(
    workloads: list[Workload],
    subjects: list[Subject],
    options: argparse.Namespace,
    stack: ExitStack,
) -> Iterator[list[Row]]:
    models = [workload for workload in workloads if workload.group == "models"]
    for workload in workloads:
        if workload not in models:
            contest = start_contest(workload, subjects, options, stack)
            yield from contest.run(options.repeats)
    # Their slow imports overlap each other, but no measurement.
    contests = [start_contest(model, subjects, options, stack) for model in models]
    for contest in contests:
        contest.await_start()
    for contest in contests:
        yield from contest.run(options.repeats)


def measure_in_guest(
    servers: Servers, options: argparse.Namespace
) -> Iterator[list[Row]]:
    command = [str(IN_GUEST), "--port", str(servers.gpud().port)]
    command += ["--cpus", str(options.guest_cpus), "--timeout", str(options.deadline)]
    command += ["--", sys.executable, str(BENCH / "run"), "--inside", *sys.argv[1:]]
    guest = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    servers.stack.callback(guest.terminate)
    assert guest.stdout
    for line in guest.stdout:
        yield [Row(**row) for row in json.loads(line)]
    if guest.wait():
        sys.exit(f"the guest exited with {guest.returncode}")


def host_subjects(
    servers: Servers, groups: set[str], options: argparse.Namespace
) -> list[Subject]:
    held = set_aside_cpus(options.client_cpus) if options.client_cpus else []
    subjects = servers.tcp() if "tcp" in groups else []
    if groups != {"tcp"}:
        subjects.append(Subject("native"))
        subjects += [] if options.tls_only else servers.ours()
        subjects += servers.tls() if options.tls or options.tls_only else []
    if options.peer:
        subjects += servers.peer(options.peer, options.peer_port, options.peer_pid)
    return [replace(subject, prefix=held + subject.prefix) for subject in subjects]


def run(
    workloads: list[Workload], options: argparse.Namespace, stack: ExitStack
) -> int:
    sizes = GUEST_SIZES if options.in_guest else SIZES
    os.environ.update({name: str(size) for name, size in sizes.items()}, TNR_STATS="1")
    if options.inside:
        for rows in measure(workloads, guest_subjects(), options, stack):
            print(json.dumps([asdict(row) for row in rows]), flush=True)
        return 0

    groups = {workload.group for workload in workloads}
    facts: dict[str, object] = {"cores": len(os.sched_getaffinity(0)), **sizes}
    if cpus := options.guest_cpus if options.in_guest else options.client_cpus:
        facts["client cores"] = cpus
    if groups & {"micro", "resources"}:
        build_programs([BENCH / "micro.cu"], options.programs)
    if groups != {"tcp"}:
        facts["card and driver"] = hold_gpu()
    logs = Path(tempfile.mkdtemp(prefix="tnr-bench."))
    report = Report(options.json, {**facts, "logs": str(logs)})

    servers = Servers(stack, logs, options.delays)
    if options.in_guest:
        results = measure_in_guest(servers, options)
    else:
        subjects = host_subjects(servers, groups, options)
        results = measure(workloads, subjects, options, stack)
    for rows in results:
        report.add(rows)
    return 1 if any(row.error and row.subject != "peer" for row in report.rows) else 0


def main() -> int:
    options = parse_options()
    find_nvidia_tools()
    if options.build_only:
        build_programs([BENCH / "micro.cu"], options.programs)
        return 0
    if not (workloads := select_workloads(options)):
        sys.exit("only the groups micro and resources run in a guest")

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
        signal.signal(number, lambda *_: sys.exit("stopped before the end"))
    signal.alarm(options.deadline)
    with ExitStack() as stack:
        status = run(workloads, options, stack)
    return status
