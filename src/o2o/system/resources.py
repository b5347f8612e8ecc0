"""The cores that this process may use."""

import os

import joblib


def usable_cores(on_gpu: bool = False) -> int:
    """Within the process's affinity and its container's quota.

    OMP_NUM_THREADS caps a CPU run too. Clusters often set it to 1 for all jobs, so a GPU run, which needs its
    cores for simulators, does not heed it.
    """
    cap = os.environ.get("OMP_NUM_THREADS", "")
    capped = not on_gpu and cap.isdecimal() and int(cap) > 0
    return min(joblib.cpu_count(), int(cap)) if capped else joblib.cpu_count()
