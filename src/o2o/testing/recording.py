"""A stand-in for CUDA graphs on the CPU: record the operators of one call, and run only those from then on.

As in a graph, memory addresses and Python's numbers and branches stay as they were when recorded, and nothing
falls back to eager execution. It says nothing about streams or memory pools.
"""

from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from o2o.engine import Engine, Work, tape

_FACTORIES = (torch.zeros, torch.ones, torch.full, torch.empty, torch.arange, torch.linspace, torch.eye)


class _StayOnDevice(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        on_host = func in _FACTORIES and (kwargs or {}).get("device") is None
        assert not on_host, (
            f"A CUDA graph cannot hold torch.{func.__name__} without device=: it is on the CPU."
        )
        return func(*args, **(kwargs or {}))


class RecordingEngine(Engine):
    """Runs each piece of work eagerly once, records its second call and replays all later ones."""

    def __init__(self) -> None:
        super().__init__("cpu")
        self.joins_updates = True  # as on a GPU

    def repeatable(self, work: Work) -> Work:
        calls, run = 0, work

        def call() -> None:
            nonlocal calls, run
            calls += 1
            if calls != 2:
                return run()
            with _StayOnDevice():
                recorded = tape.record(work, {})
            assert recorded.obstacle is None, f"A CUDA graph cannot hold {recorded.obstacle}."
            run = recorded.compile()
            return None

        return call
