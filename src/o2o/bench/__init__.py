"""Offline updates per second, beside a plain loop and the bound set by matrix products."""

from o2o.bench.measure import interleaved
from o2o.bench.workloads import flops, workload

__all__ = ["flops", "interleaved", "workload"]
