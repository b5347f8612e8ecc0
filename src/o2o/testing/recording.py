"""A stand-in for CUDA graphs on the CPU: record the operators of one call, and run only those from then on.

As in a graph, memory addresses and Python's numbers and branches stay as they were when recorded.
It says nothing about streams or memory pools.
"""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from o2o.engine import Engine, Work

aten = torch.ops.aten

# On the CPU these reach no operator.
_TO_HOST = (Tensor.tolist, Tensor.numpy, Tensor.cpu, Tensor.__array__, Tensor.__repr__)
_FACTORIES = (torch.zeros, torch.ones, torch.full, torch.empty, torch.arange, torch.linspace, torch.eye)
_INDEXING = (aten.index, aten.index_put, aten.index_put_)


def _refuse(what: object, reason: str) -> None:
    raise AssertionError(f"A CUDA graph cannot hold {what}: {reason}.")


class _StayOnDevice(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _TO_HOST:
            _refuse(f"Tensor.{func.__name__}", "it reads values on the host")
        if func in _FACTORIES and (kwargs or {}).get("device") is None:
            _refuse(f"torch.{func.__name__} without device=", "its tensor is on the CPU")
        return func(*args, **(kwargs or {}))


class _Tape(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()
        self.calls: list[tuple[Any, Any, Any, Any]] = []

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.overloadpacket in _INDEXING:
            if any(index is not None and index.dtype == torch.bool for index in args[1]):
                _refuse("a boolean mask as an index", "it is counted on the host; use torch.where")
        elif {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags):
            _refuse(func, "it reads values on the host, as .item() and an `if` on a tensor do")
        elif func is aten.lift_fresh.default:
            _refuse("torch.tensor(...)", "it copies from the host; use a buffer or torch.full")
        result = func(*args, **(kwargs or {}))
        if not (func.is_view or torch.Tag.inplace_view in func.tags):
            # An alias keeps the memory that is used now, whatever becomes of the tensor.
            self.calls.append((func, *tree_map_only(Tensor, Tensor.detach, (args, kwargs or {}, result))))
        return result

    @torch.no_grad()
    def replay(self) -> None:
        for func, args, kwargs, result in self.calls:
            for old, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                if isinstance(old, Tensor) and old.data_ptr() != new.data_ptr():
                    old.copy_(new)


class RecordingEngine(Engine):
    """Runs each piece of work eagerly once, records its second call and replays all later ones."""

    def repeatable(self, work: Work) -> Work:
        tape, calls = _Tape(), 0

        def call() -> None:
            nonlocal calls
            calls += 1
            if calls == 1:
                work()
            elif calls == 2:
                with _StayOnDevice(), tape:
                    work()
            else:
                tape.replay()

        return call
