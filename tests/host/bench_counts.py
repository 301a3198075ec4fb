#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: bench_counts.py TRIAL SOURCE. Takes three samples of a scripted client.

It makes 100 calls to start, and 7 faults in each sample of 10 operations.
SOURCE logs those counts: "client", "forwarder" (late), or "nobody".
The forwarder counts 6 of the calls in a session of their own, as with libcuda.
Prints the row's error, or its counts.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

top = Path(__file__).resolve().parents[2]
sys.path += [str(top / "bench"), str(top / "tests/gpu")]

from driver import trials  # noqa: E402
from driver.contest import Contest  # noqa: E402
from driver.subjects import Subject  # noqa: E402
from driver.workloads import Workload  # noqa: E402

CLIENT = """
faults=0
while read -r _; do
    faults=$((faults + 7))
    echo sample 1 10
done
case $1 in
client) echo "stats: calls=100 faults=$faults" ;;
forwarder) printf '%s\\n' "1 calls=94 faults=$faults" "0 calls=6" >"$2" ;;
esac
"""

FORWARDER = """
exec <>"$1"
while read -r delay counts; do
    (sleep "$delay"; echo ended; echo "stats: $counts") &
done
"""


def measure(kind, source, folder):
    sessions, log = folder / "sessions", folder / "log"
    os.mkfifo(sessions)
    os.environ["TNR_FORWARDER_LOG"] = str(log)
    with log.open("w") as output:
        command = ["bash", "-c", FORWARDER, "bash", sessions]
        forwarder = subprocess.Popen(command, stdout=output)
    subject = Subject("a", forwarder_pid=None if source == "client" else forwarder.pid)
    patience = 3 if source == "nobody" else 60
    trial = kind(subject, ["sh", "-c", CLIENT, "sh", source, sessions], patience)
    try:
        [[row]] = Contest(Workload("work", "micro", "us", kind), [trial]).run(3)
    finally:
        trial.kill()
        forwarder.kill()
    return row


with tempfile.TemporaryDirectory() as folder:
    row = measure(getattr(trials, sys.argv[1]), sys.argv[2], Path(folder))
print(row.error or " ".join(f"{name}={n}" for name, n in sorted(row.counts.items())))
