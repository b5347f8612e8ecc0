"""Devices, compiling, CUDA graphs and random streams."""

from o2o.engine.device import Engine
from o2o.engine.gpus import gpu_count
from o2o.engine.program import Program

__all__ = ["Engine", "Program", "gpu_count"]
