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
    # Holds the true median with 95% confidence. Under six pairs give none.
    interval: tuple[float, float] | None


def _end_rank(count: int) -> int:
    """By the sign test, which assumes nothing of the distribution."""
    rank, ways = 0, 1
    while ways / 2**count <= TAIL:
        rank += 1
        ways += math.comb(count, rank)
    return rank


def difference(
    samples: list[float], baseline: list[float], processes: int
) -> Difference:
    steps = [a - b for a, b in zip(samples, baseline, strict=True)]
    # One process can be slower than the next for life, so each pair counts once.
    if 1 < processes < len(steps):
        steps = [statistics.median(steps[i::processes]) for i in range(processes)]
    steps.sort()
    rank = _end_rank(len(steps))
    interval = (steps[rank - 1], steps[-rank]) if rank else None
    return Difference(statistics.median(steps), interval)
