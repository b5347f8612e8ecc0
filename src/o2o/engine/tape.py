"""What a CUDA graph is for a GPU, for a CPU: one call's kernels, recorded and then run on fixed buffers.

A replay has no Python model code, no autograd, no views to make and little to allocate. It runs the same
kernels on the same layouts, so it gives the same bits as the call itself.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, UntypedStorage

from o2o.engine.pruning import prune
from o2o.engine.tracing import ONLY_ALLOCATE, Call, Slot, Temporary, aten, leaves, mapped, memory_in, trace

Scratch = dict[int, list[UntypedStorage]]  # buffers by size in bytes, which all of an engine's tapes share

# Torch's own functions cost half as much to call as its operators, and these take the operators' arguments.
_METHODS = {"add_", "sub_", "mul_", "div_", "relu_", "lerp_", "zero_", "copy_"}
_FUNCTIONS = {
    "bmm",
    "baddbmm",
    "add",
    "sub",
    "mul",
    "div",
    "addcmul",
    "neg",
    "abs",
    "exp",
    "tanh",
    "clamp",
    "amin",
}
_FUNCTIONS |= {"cat", "stack", "index_select", "remainder", "_add_relu_", "_fused_adam_"}


@dataclass
class Tape:
    """Two tapes are equal if they would do the same."""

    calls: list[Call]
    constants: list[Call]  # run once
    obstacle: str | None  # why a replay would not be the call

    def compile(self) -> Callable[[], None]:
        # A constant's memory is still a number, which is the same in two recordings.
        own = {call.result.memory: UntypedStorage(call.result.memory[1]) for call in self.constants}

        def kernels(calls: list[Call]) -> list[Callable[[], Any]]:
            real = mapped(Slot, lambda s: replace(s, memory=own.get(s.memory, s.memory)).tensor(), calls)
            return [_kernel(*call) for call in real]

        def run(kernels: list[Callable[[], Any]]) -> None:
            with torch.inference_mode():
                for kernel in kernels:
                    kernel()

        run(kernels(self.constants))
        return partial(run, kernels(self.calls))


def record(work: Callable[[], None], scratch: Scratch) -> Tape:
    """Run `work` once, and return what it did, with its temporary tensors moved into `scratch`."""
    traced = trace(work)
    plan = prune(traced.calls)
    constants = [plan.calls[i] for i in sorted(plan.constant)]
    home: dict[Any, Any] = {
        call.result.memory: (i, call.result.memory.size) for i, call in enumerate(constants)
    }
    calls = [call for call in plan.kept() if call.result is not None or call.written]
    return Tape(_share_buffers(calls, home, scratch), _moved(constants, home), traced.obstacle)


def _moved(tree: Any, home: dict[Any, Any]) -> Any:
    """A temporary with no home was pruned. Its readers want only its shape, so any memory will do."""

    def move(slot: Slot) -> Slot:
        if slot.memory in home or not isinstance(slot.memory, Temporary):
            return replace(slot, memory=home.get(slot.memory, slot.memory))
        return Slot(_ANYWHERE, slot.dtype, (0, slot.geometry[1], (0,) * len(slot.geometry[1])))

    return mapped(Slot, move, tree)


_ANYWHERE = UntypedStorage(16)


def _share_buffers(calls: list[Call], home: dict[Any, Any], scratch: Scratch) -> list[Call]:
    """Give each new tensor the buffer that fell free last, which is the likeliest to be in the cache."""
    last_use = {memory: i for i, call in enumerate(calls) for memory in memory_in(call)}
    free = defaultdict(list, {size: buffers[::-1] for size, buffers in scratch.items()})
    home, borrowed, shared = dict(home), set(), []
    for i, call in enumerate(calls):
        for new in memory_in(call.result):
            if new in memory_in(call[1:3]):
                continue
            if not free[new.size]:
                free[new.size].append(UntypedStorage(new.size))
                scratch.setdefault(new.size, []).append(free[new.size][0])
            home[new] = free[new.size].pop()
            borrowed.add(new)
        if call.func.overloadpacket not in ONLY_ALLOCATE:
            shared.append(_moved(call, home))
        for memory in memory_in(call):
            if memory in borrowed and last_use[memory] == i:
                free[memory.size].append(home[memory])
    return shared


def _kernel(func: Any, args: Any, kwargs: Any, result: Any) -> Callable[[], Any]:
    name = func.overloadpacket.__name__
    if name in _METHODS:
        return partial(getattr(Tensor, name), *args, **kwargs)
    if name in _FUNCTIONS or func in (aten.mean.dim, aten.sum.dim_IntList, aten.sum.IntList_out):
        return partial(getattr(torch, name), *args, **kwargs, **({} if result is None else {"out": result}))
    if result is None:
        return partial(func._op, *args, **kwargs)
    if func is aten.clone.default or func is aten._to_copy.default:
        return partial(result.copy_, args[0])
    if isinstance(result, Tensor) and not _reduces(func, args) and (variant := _writing_variant(func)):
        return partial(variant._op, *args, **kwargs, **{variant._schema.arguments[-1].name: result})

    def compute_and_copy() -> None:
        for buffer, value in zip(leaves(result), leaves(func(*args, **kwargs)), strict=True):
            if buffer is not None:
                buffer.copy_(value)

    return compute_and_copy


def _reduces(func: Any, args: Any) -> bool:
    """A loss that reduces would use the tensor to write into for its unreduced values too."""
    given = dict(zip((argument.name for argument in func._schema.arguments), args, strict=False))
    return any(a.name == "reduction" and given.get(a.name, a.default_value) for a in func._schema.arguments)


def _writing_variant(func: Any) -> Any:
    """The overload that takes the same arguments, and then the tensor to write into."""
    wanted = [(argument.name, argument.type) for argument in func._schema.arguments]
    for name in func.overloadpacket.overloads():
        variant = getattr(func.overloadpacket, name)
        arguments = variant._schema.arguments
        if arguments and arguments[-1].is_out and [(a.name, a.type) for a in arguments[:-1]] == wanted:
            return variant
    return None
