# SPDX-License-Identifier: MIT
"""Judges outcomes against the native run, and prints them."""

import math
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from . import smi_report
from .cases import Case
from .job import Outcome

# Applies only where two native runs differ from each other.
TOLERANCE = 0.01
# A cause is usually shared, so the first few failures tell most of the story.
DETAILED_FAILURES = 12


def results(outcome: Outcome) -> list[str]:
    return [line for line in outcome.output if line.startswith("result ")]


def has_failed(outcome: Outcome) -> bool:
    return bool(outcome.problems) and not outcome.problems[0].startswith("not run")


def roughly_equal(ours: str, native: str) -> bool:
    """For lines of the form "result NAME DIGEST NORM"."""
    (_, name, _, norm), (_, native_name, _, native_norm) = ours.split(), native.split()
    close = math.isclose(float(norm), float(native_norm), rel_tol=TOLERANCE)
    return name == native_name and close


def refusals(outcome: Outcome) -> set[str]:
    """Drops the name that starts each line, which differs from worker to worker."""
    messages = (line.split(": ", 1)[-1] for line in outcome.gpud_log)
    found = {message for message in messages if "refused" in message}
    # Such a case is meant to be refused, but never by the sandbox or the tables.
    if outcome.case.expects_refusal:
        return {text for text in found if "sandbox" in text or "tables" in text}
    return found


class Verdicts:
    def __init__(
        self, logs: Path, quiet: bool, run_natively: Callable[[Case], Outcome]
    ) -> None:
        self.logs, self.quiet, self.run_natively = logs, quiet, run_natively
        self.passed = 0
        self.failed: list[str] = []
        self.not_run: Counter[str] = Counter()
        self.refused: dict[str, list[str]] = {}

    def judge(self, outcome: Outcome, native: Outcome | None) -> None:
        title = f"{outcome.port:7} {outcome.case.name}"
        notes = self._compare(outcome, native) if native else []
        for refusal in refusals(outcome):
            self.refused.setdefault(refusal, []).append(outcome.case.name)
        if refusals(outcome):
            outcome.problems.append(f"gpud refused {len(refusals(outcome))} commands")
        outcome.problems += [line for line in outcome.output if "audit: FAILED" in line]

        record = outcome.output + notes + outcome.threads + outcome.gpud_threads
        record += [*outcome.problems, ""]
        log = self.logs / f"{outcome.case.name}.{outcome.port}.log"
        log.write_text("\n".join(record))

        summary = "; ".join(outcome.problems)
        if summary.startswith("not run"):
            self.not_run[f"{outcome.port}: {summary}"] += 1
        elif summary:
            self.failed.append(f"{outcome.case.name}/{outcome.port}")
            print(f"FAIL {title} ({outcome.seconds:.1f} s): {summary}")
            self._explain(outcome, notes)
        else:
            self.passed += 1
            if not self.quiet:
                print(f"ok   {title} ({outcome.seconds:.1f} s)")
                print("".join(f"     {note}\n" for note in notes), end="")

    def _explain(self, outcome: Outcome, notes: list[str]) -> None:
        lines = outcome.output[-2:]
        if len(self.failed) <= DETAILED_FAILURES:
            lines = outcome.output[-12:] + notes[:30] + outcome.gpud_log[-4:]
            lines += outcome.threads[:14] + outcome.gpud_threads[:8]
        print("".join(f"     {line[:240]}\n" for line in lines), end="")

    def _compare(self, outcome: Outcome, native: Outcome) -> list[str]:
        """Adds to the outcome's problems, and returns lines that explain."""
        if native.problems:
            if has_failed(outcome) and has_failed(native):
                outcome.problems.append("fails natively too")
            elif results(outcome) or outcome.case.name == "smi.report":
                outcome.problems.append("no native run to compare with")
            return []
        if outcome.problems:
            return []
        if outcome.case.name == "smi.report":
            has_pci = outcome.port != "module"
            faults, excused = smi_report.compare(native.output, outcome.output, has_pci)
            if faults:
                outcome.problems.append(f"{len(faults)} fields differ from native")
            return faults or [f"excused: {line}" for line in excused]
        return self._compare_results(outcome, results(native))

    def _compare_results(self, outcome: Outcome, expected: list[str]) -> list[str]:
        found = results(outcome)
        if found == expected:
            return []
        if outcome.case.is_framework and len(found) == len(expected):
            again = results(self.run_natively(outcome.case))
            if len(again) == len(expected) and all(
                ours == first or (first != second and roughly_equal(ours, first))
                for ours, first, second in zip(found, expected, again, strict=True)
            ):
                return [f"native is not repeatable; within {TOLERANCE:.0%} of it"]
        outcome.problems.append("results differ from native")
        return [f"native: {line}" for line in expected if line not in found]

    def conclude(self) -> int:
        for refusal, cases in sorted(self.refused.items()):
            print(f"gpud: {refusal} (in {len(cases)} runs, first {cases[0]})")
        if self.failed:
            print("failed:", *sorted(self.failed))
        for reason, count in self.not_run.items():
            print(f"FAIL {count} cases, {reason}")
        failed = len(self.failed) + self.not_run.total()
        print(f"{self.passed} passed, {failed} failed")
        return 1 if failed else 0
