"""Devices, captured updates, CPU matrix products and random streams."""

from o2o.engine.device import Engine, Work, gpu_count, usable_cores

__all__ = ["Engine", "Work", "gpu_count", "usable_cores"]
