#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Usage: bench_counts.py TRIAL SOURCE. Takes three samples of a scripted client.

It makes 100 calls to start, and 7 faults in each sample of 10 operations.
SOURCE logs those counts: "client", "forwarder" (late), or "nobody".
Prints the row's error, or its counts.
"""

import os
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
export line="stats: calls=100 faults=$faults"
case $1 in
client) echo "$line" ;;
forwarder)
    # In a session of its own, which outlives the client's.
    setsid sh -c '(sleep 1; echo ended; echo "$line") >>"$TNR_FORWARDER_LOG" 2>&1 &'
esac
"""

kind, source = getattr(trials, sys.argv[1]), sys.argv[2]
subject = Subject("a", forwarder_pid=None if source == "client" else os.getpid())
with tempfile.NamedTemporaryFile() as log:
    os.environ["TNR_FORWARDER_LOG"] = log.name
    patience = 3 if source == "nobody" else 60
    trial = kind(subject, ["sh", "-c", CLIENT, "sh", source], patience)
    try:
        [[row]] = Contest(Workload("work", "micro", "us", kind), [trial]).run(3)
    finally:
        trial.kill()
print(row.error or " ".join(f"{name}={n}" for name, n in sorted(row.counts.items())))
