"""Which operators of a trace a replay can leave out, with no change to any value.

An update that reads like its paper computes values that nothing uses, such as the sum that a backward pass
starts from; constants, such as the 1/B of every mean's gradient; and some values twice.
"""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from o2o.engine.tracing import (
    ONLY_ALLOCATE,
    Call,
    OperatorMode,
    Slot,
    aten,
    is_view,
    leaves,
    mapped,
    memory_in,
)

_ONLY_READ_A_SHAPE = (
    aten.ones_like,
    aten.zeros_like,
    aten.full_like,
    aten.new_ones,
    aten.new_zeros,
    aten.new_full,
)


@dataclass
class Plan:
    """Calls are named by their place in the trace."""

    calls: list[Call]  # with each use of a repeated result turned to the first one
    constant: set[int] = field(default_factory=set)  # computed once, before any replay
    repeats: dict[int, int] = field(default_factory=dict)  # the earlier call that has the same result
    unused: set[int] = field(default_factory=set)

    def kept(self) -> list[Call]:
        left_out = self.constant | self.repeats.keys() | self.unused
        return [call for i, call in enumerate(self.calls) if i not in left_out]


def prune(calls: list[Call]) -> Plan:
    plan, changed = Plan([]), {memory for call in calls for memory in call.written}
    constants: set[Any] = set()
    same_as: dict[Any, Any] = {}
    writes: Counter[Any] = Counter()
    first: dict[Any, int] = {}
    for i, call in enumerate(calls):
        call = mapped(Slot, lambda s: replace(s, memory=same_as.get(s.memory, s.memory)), call)
        plan.calls.append(call)
        writes.update(list(call.written))
        if not _is_pure(call) or call.result.memory in changed or call.func.overloadpacket in ONLY_ALLOCATE:
            continue
        # The same operator on the same memory gives the same result, unless that memory was written between.
        given = tuple(
            (leaf, writes[leaf.memory]) if isinstance(leaf, Slot) else repr(leaf)
            for leaf in leaves(call[1:3])
        )
        key = call.func, tuple(call.kwargs), given, call.result.geometry
        if first.setdefault(key, i) != i:
            plan.repeats[i] = first[key]
            same_as[call.result.memory] = plan.calls[first[key]].result.memory
        elif _read_by(call) <= constants:
            plan.constant.add(i)
            constants.add(call.result.memory)

    needed: set[Any] = set()
    for i, call in reversed(list(enumerate(plan.calls))):
        if i in plan.repeats or i in plan.constant:
            continue
        if _is_pure(call) and call.result.memory not in needed:
            plan.unused.add(i)
        else:
            needed |= _read_by(call)
    return plan


def _is_pure(call: Call) -> bool:
    """Whether its only effect is one new tensor, which only this trace can see."""
    is_random = torch.Tag.nondeterministic_seeded in call.func.tags
    return isinstance(call.result, Slot) and not (
        call.written or is_random or call.result.memory.outlives_the_call
    )


def _read_by(call: Call) -> set[Any]:
    return set() if call.func.overloadpacket in _ONLY_READ_A_SHAPE else set(memory_in(call[1:3]))


class Skipping(OperatorMode):
    """While the traced work runs again, leaves out what `plan` says. This is how a CUDA graph is pruned.

    The first run under it computes the constants, and later ones reuse them, so it must outlive their graph.
    """

    def __init__(self, plan: Plan) -> None:
        super().__init__()
        self.plan, self.repeated = plan, set(plan.repeats.values())
        self.constants: dict[int, Tensor] = {}

    def __enter__(self) -> Any:
        self.upcoming = enumerate(self.plan.calls)
        self.results = dict(self.constants)
        return super().__enter__()

    def __exit__(self, *raised: Any) -> None:
        self.results.clear()
        super().__exit__(*raised)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if is_view(func):
            return func(*args, **(kwargs or {}))
        i, call = next(self.upcoming, (-1, None))
        if call is None or call.func is not func:
            raise RuntimeError("its Python runs other operators from one call to the next")
        if (known := self.plan.repeats.get(i, i)) in self.results:
            return self.results[known].detach()
        tensors = [leaf for leaf in leaves(args) if isinstance(leaf, Tensor)]
        if i in self.plan.unused and tensors:
            on_device = max(tensors, key=Tensor.dim)  # a 0-d one may be a number on the host
            result = on_device.new_empty_strided(*call.result.geometry[1:], dtype=call.result.dtype)
        else:
            result = func(*args, **(kwargs or {}))
        if i in self.repeated or i in self.plan.constant:
            self.results[i] = result.detach()
        if i in self.plan.constant:
            self.constants[i] = result.detach()
        return result
