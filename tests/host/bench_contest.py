#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Runs one contest of the benchmark, of three turns, between scripted subjects.

Each argument is a subject's answers, the warm-up's first, such as 0,1,2,3.
At "stop" it sends this program the signal of the benchmark's deadline.
Each subject has $PROCESSES processes, which all answer alike.
Prints each subject's samples or error, as the benchmark's JSON file has them.
"""

import json
import os
import signal
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

top = Path(__file__).resolve().parents[2]
sys.path += [str(top / "bench"), str(top / "tests/gpu")]

from driver.contest import Contest  # noqa: E402
from driver.report import Report  # noqa: E402
from driver.subjects import Subject  # noqa: E402
from driver.trials import Trial  # noqa: E402
from driver.workloads import Workload  # noqa: E402

CLIENT = """
for answer in $(echo "$1" | tr , ' '); do
    read -r _ || exit 0
    if [ "$answer" = stop ]; then
        kill -ALRM $PPID
    else
        echo sample "$answer" 1 "$answer"
    fi
done
read -r _ || exit 0
"""

signal.signal(signal.SIGALRM, lambda *_: sys.exit(3))
processes = int(os.environ.get("PROCESSES", "1"))
trials = [
    Trial(Subject(name), ["sh", "-c", CLIENT, "sh", answers], 60, processes)
    for name, answers in zip("ab", sys.argv[1:], strict=True)
]
with tempfile.NamedTemporaryFile() as figures:
    try:
        with redirect_stdout(sys.stderr):
            report = Report(Path(figures.name), {})
            for rows in Contest(Workload("work", "micro", "us"), trials).run(3):
                report.add(rows)
    finally:
        for trial in trials:
            trial.kill()
        rows = json.loads(figures.read() or '{"rows": []}')["rows"]
        print(*(row["error"] or row["samples"]["value"] for row in rows), sep="; ")
