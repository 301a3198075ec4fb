# SPDX-License-Identifier: MIT
"""Compares two subjects turn by turn, which cancels the drift that hits both."""

import math
import statistics
from dataclasses import dataclass

# The chance that the true median lies beyond one end of the interval.
TAIL = 0.025


@dataclass(frozen=True)
class Difference:
    median: float
    # Holds the true median with 95% confidence. Under six turns give none.
    interval: tuple[float, float] | None


def _end_rank(count: int) -> int:
    """By the sign test, which assumes nothing of the distribution."""
    rank, ways = 0, 1
    while ways / 2**count <= TAIL:
        rank += 1
        ways += math.comb(count, rank)
    return rank


def difference(samples: list[float], baseline: list[float]) -> Difference:
    steps = sorted(a - b for a, b in zip(samples, baseline, strict=True))
    rank = _end_rank(len(steps))
    interval = (steps[rank - 1], steps[-rank]) if rank else None
    return Difference(statistics.median(steps), interval)
