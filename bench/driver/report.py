# SPDX-License-Identifier: MIT
"""Prints rows as they come, and keeps a JSON file up to date."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .pairs import Difference, difference
from .trials import VALUE

# Subjects that can differ from another by less than their samples spread.
BASELINES = {"tls": "ours", "module": "preload"}


@dataclass
class Row:
    workload: str
    unit: str
    subject: str
    added_microseconds: int
    samples: dict[str, list[float]] = field(default_factory=dict)
    # Start-up and warm-up are included, except in a Steady trial's.
    counts: dict[str, int] = field(default_factory=dict)
    error: str = ""
    # So many took the samples, in rotation.
    processes: int = 1

    def medians(self) -> dict[str, float]:
        return {name: statistics.median(v) for name, v in self.samples.items()}


def number(value: float) -> str:
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def over_baseline(row: Row, rows: list[Row]) -> Difference | None:
    for other in rows:
        if (
            (other.workload, other.subject, other.added_microseconds)
            == (row.workload, BASELINES.get(row.subject), row.added_microseconds)
            and not (row.error or other.error)
            and VALUE in row.samples
        ):
            return difference(row.samples[VALUE], other.samples[VALUE], row.processes)
    return None


def print_difference(row: Row, added: Difference) -> None:
    pairs = "turns" if row.processes == 1 else "processes"
    line = f"      over {BASELINES[row.subject]}, by {pairs}: {added.median:+.3g}"
    if added.interval:
        line += " (95%: {:+.3g} to {:+.3g})".format(*added.interval)
    print(line)


def print_row(row: Row, rows: list[Row]) -> None:
    reference = rows[0]
    delay = f" +{row.added_microseconds} us" if row.added_microseconds else ""
    label = f"  {row.subject}{delay}"
    if row.error:
        print(f"{label:18} FAILED:", row.error.replace("\n", "\n      "))
        return
    for name, median in row.medians().items():
        values = row.samples[name]
        title = label if name == VALUE else f"{label} {name}"
        line = f"{title:18} {number(median):>8}"
        line += f"  {f'({number(min(values))} to {number(max(values))})':20}"
        if name == VALUE and row is not reference and reference.medians().get(VALUE):
            line += f" {median / reference.medians()[VALUE]:.2f} x {reference.subject}"
        print(line.rstrip())
    if added := over_baseline(row, rows):
        print_difference(row, added)
    counts = dict(row.counts)
    operations = counts.pop("operations", 0)
    if counts and operations:
        each = (f"{name}={number(n / operations)}" for name, n in counts.items())
        print(f"      for each of {operations}:", *each)


class Report:
    def __init__(self, path: Path | None, facts: dict[str, object]) -> None:
        self.path, self.facts = path, facts
        self.rows: list[Row] = []
        print(*(f"{name}: {value}" for name, value in facts.items()), sep="; ")
        print("Each line is a median, then the lowest and highest sample.", flush=True)

    def add(self, rows: list[Row]) -> None:
        """Takes one workload's rows. The first is the reference."""
        print(f"{rows[0].workload} ({rows[0].unit})")
        for row in rows:
            print_row(row, rows)
        print(end="", flush=True)

        self.rows += rows
        if self.path:
            entries = [self._entry(row) for row in self.rows]
            self.path.write_text(json.dumps({**self.facts, "rows": entries}, indent=1))

    def _entry(self, row: Row) -> dict[str, object]:
        entry: dict[str, object] = {**asdict(row), "medians": row.medians()}
        if added := over_baseline(row, self.rows):
            entry["over_baseline"] = asdict(added)
        return entry
