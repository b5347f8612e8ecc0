"""Devices, captured updates, CPU matrix products and random streams."""

from o2o.engine.capture import Work
from o2o.engine.device import Engine, gpu_count

__all__ = ["Engine", "Work", "gpu_count"]
