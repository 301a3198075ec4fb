# SPDX-License-Identifier: MIT
"""Measures one workload on all subjects, interleaved so that drift hits all alike."""

import math
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from .client import ClientFailed
from .report import Row
from .trials import Trial
from .workloads import Workload

# More models than this, each at its peak, would not fit on the card.
WARM_UPS_AT_ONCE = 4


class Contest:
    def __init__(self, workload: Workload, trials: list[Trial]) -> None:
        self.workload = workload
        self.rows = {
            trial: Row(
                workload.name,
                workload.unit,
                trial.subject.name,
                trial.subject.added_microseconds,
                processes=trial.shifts,
            )
            for trial in trials
        }

    def await_start(self) -> None:
        self._at_once(lambda trial: trial.await_start(), len(self.rows))

    def run(self, repeats: int) -> Iterator[list[Row]]:
        """Yields the rows once. A run that is stopped yields its whole turns first."""
        trials = list(self.rows)
        shifts = trials[0].shifts
        checked: list[Row] = []
        self._at_once(lambda trial: trial.warm_up(), WARM_UPS_AT_ONCE)
        try:
            for turn in range(self.workload.samples(repeats) * shifts):
                # Within each shift too, the subjects take turns to go first.
                first = sum(divmod(turn, shifts)) % len(trials)
                for trial in trials[first:] + trials[:first]:
                    self._attempt(trial, self._measure)
                checked = self._checked_rows()
            self._at_once(lambda trial: trial.finish(), len(trials))
        except SystemExit:
            if checked:
                yield checked
            raise
        yield self._checked_rows()

    def _checked_rows(self) -> list[Row]:
        reference = next(iter(self.rows))
        return [
            replace(
                row,
                samples={name: list(values) for name, values in row.samples.items()},
                counts=dict(trial.counts),
                error=row.error or self._wrong_answer(trial, reference),
            )
            for trial, row in self.rows.items()
        ]

    def _attempt(self, trial: Trial, action: Callable[[Trial], None]) -> None:
        """A subject that fails drops out, and the others go on."""
        if self.rows[trial].error:
            return
        try:
            action(trial)
        except ClientFailed as failure:
            self.rows[trial].error = str(failure)
            trial.kill()

    def _at_once(self, action: Callable[[Trial], None], width: int) -> None:
        pool = ThreadPoolExecutor(width)
        try:
            list(pool.map(lambda trial: self._attempt(trial, action), self.rows))
        finally:
            # After an interrupt, the threads end when their clients are killed.
            pool.shutdown(wait=False, cancel_futures=True)

    def _measure(self, trial: Trial) -> None:
        for name, value in trial.measure().items():
            self.rows[trial].samples.setdefault(name, []).append(value)

    def _wrong_answer(self, trial: Trial, reference: Trial) -> str:
        if len(reference.answers) < len(trial.answers):
            return f"no answers from {reference.subject.name} to check against"
        for found, expected in zip(trial.answers, reference.answers, strict=False):
            if not math.isclose(found, expected, rel_tol=self.workload.tolerance):
                return f"answered {found}, but {reference.subject.name} {expected}"
        return ""
