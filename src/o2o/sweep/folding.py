"""Which runs of a sweep train together."""

import math
from collections import defaultdict

from o2o.config import RunSettings, identity

# On a CPU five members get most of what batching gains, and small groups share out better over the cores.
CPU_MEMBERS = 5
GPU_MEMBERS = 30


def fold(runs: list[RunSettings], cap: int) -> list[list[RunSettings]]:
    """Groups of at most `cap` runs that differ only in seed or in a dataset of the same sizes."""
    kinds = defaultdict(list)
    for run in runs:
        kinds[identity.group_key(run)].append(run)
    groups = []
    for kind in kinds.values():
        parts = math.ceil(len(kind) / cap)
        groups += [kind[len(kind) * k // parts : len(kind) * (k + 1) // parts] for k in range(parts)]

    # A group that reuses another's pretraining goes last, or it would hold a job's place while it waits.
    first: list[list[RunSettings]] = []
    later: list[list[RunSettings]] = []
    seen: set[str] = set()
    for group in groups:
        needed = {_pretraining(run) for run in group if run.offline.steps}
        (later if needed & seen else first).append(group)
        seen |= needed
    return first + later


def default_cap(runs: int, places: int, on_gpu: bool) -> int:
    """Small enough that each of the `places` where jobs run at once gets a group."""
    return max(1, min(GPU_MEMBERS if on_gpu else CPU_MEMBERS, runs // places))


def _pretraining(run: RunSettings) -> str:
    """Only for ordering: the cache has its own key, which also covers the data's bytes."""
    return identity.digest(
        [run.algo.offline, run.offline.steps, run.env.name, run.data.model_dump(), run.seed]
    )
