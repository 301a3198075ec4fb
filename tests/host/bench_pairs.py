#!/usr/bin/env python3
# SPDX-License-Identifier: MIT
"""Reports one workload of the benchmark from given samples.

Each argument is a row, such as ours+300=1,2,3. A sample "fail" fails its row.
The samples come from $PROCESSES processes, in rotation.
Prints each difference that the report shows, and then each in its JSON file.
"""

import io
import json
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

top = Path(__file__).resolve().parents[2]
sys.path += [str(top / "bench"), str(top / "tests/gpu")]

from driver.report import Report, Row  # noqa: E402


def parse_row(text):
    label, samples = text.split("=")
    subject, _, delay = label.partition("+")
    values = [float(word) for word in samples.split(",") if word != "fail"]
    error = "failed" if "fail" in samples else ""
    row = Row("work", "us", subject, int(delay or 0), {"value": values}, error=error)
    row.processes = int(os.environ.get("PROCESSES", "1"))
    return row


with tempfile.NamedTemporaryFile() as figures, redirect_stdout(io.StringIO()) as table:
    Report(Path(figures.name), {}).add([parse_row(text) for text in sys.argv[1:]])
    rows = json.load(figures)["rows"]
lines = [line.strip() for line in table.getvalue().splitlines() if ", by " in line]
stored = [row["over_baseline"] for row in rows if "over_baseline" in row]
print(*lines, *(tuple(entry.values()) for entry in stored), sep="; ")
