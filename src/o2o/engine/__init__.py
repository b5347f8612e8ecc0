"""Devices, captured updates, CPU matrix products and random streams."""

from o2o.engine.device import Engine, Work, gpu_count

__all__ = ["Engine", "Work", "gpu_count"]
