"""Which runs of a sweep train together."""

from collections import defaultdict
from collections.abc import Callable

from o2o.config import RunSettings, identity
from o2o.training.groups import CPU_MEMBERS, GPU_MEMBERS, split_evenly


def fold(
    runs: list[RunSettings], cap: int, fitting: Callable[[list[RunSettings]], int] = len
) -> list[list[RunSettings]]:
    """Groups of runs that differ only in seed or in a dataset of the same sizes.

    A group has at most `cap` runs, and no more than `fitting` says there is memory for.
    """
    kinds = defaultdict(list)
    for run in runs:
        kinds[identity.group_key(run)].append(run)
    groups = [group for kind in kinds.values() for group in split_evenly(kind, min(cap, fitting(kind)))]

    # A group that reuses another's pretraining goes last, or it would keep a process idle while it waits.
    first: list[list[RunSettings]] = []
    later: list[list[RunSettings]] = []
    seen: set[str] = set()
    for group in groups:
        needed = {_pretraining(run) for run in group if run.offline.steps}
        (later if needed & seen else first).append(group)
        seen |= needed
    return first + later


def default_cap(runs: int, parallel_jobs: int, on_gpu: bool) -> int:
    """Small enough that there is a group for each of the jobs that run at once."""
    return max(1, min(GPU_MEMBERS if on_gpu else CPU_MEMBERS, runs // parallel_jobs))


def _pretraining(run: RunSettings) -> str:
    """Only for ordering: the cache has its own key, which also covers the data's bytes."""
    return identity.digest(
        [run.algo.offline, run.offline.steps, run.env.name, run.data.model_dump(), run.seed]
    )
