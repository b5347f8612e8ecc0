"""How many runs train together as members of one program."""

import math
from typing import TypeVar

# On a CPU five members get most of what batching gains, and small groups share out better over the cores.
CPU_MEMBERS = 5
GPU_MEMBERS = 30

T = TypeVar("T")


def split_evenly(runs: list[T], cap: int) -> list[list[T]]:
    """As few groups of at most `cap` runs as hold them all, in order."""
    parts = math.ceil(len(runs) / cap)
    return [runs[len(runs) * k // parts : len(runs) * (k + 1) // parts] for k in range(parts)]
