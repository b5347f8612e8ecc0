"""What a CUDA graph is for a GPU, for a CPU: one call's kernels, recorded and then run on fixed buffers.

A replay has no Python model code, no autograd, no views to make and little to allocate. It runs the same
kernels on the same layouts, so it gives the same bits as the call itself.
"""

from collections import defaultdict
from collections.abc import Callable, KeysView
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

aten = torch.ops.aten

# On the CPU these reach no operator.
_TO_HOST = (Tensor.tolist, Tensor.numpy, Tensor.cpu, Tensor.__array__, Tensor.__repr__)
_INDEXING = (aten.index, aten.index_put, aten.index_put_)
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
_ONLY_ALLOCATE = (aten.empty, aten.new_empty, aten.empty_like, aten.empty_strided)
_CONSTANT = (aten.ones_like, aten.zeros_like, aten.zeros, aten.scalar_tensor, aten.arange)

Scratch = dict[int, list[UntypedStorage]]  # buffers by size in bytes, which all of an engine's tapes share


@dataclass(frozen=True)
class _Slot:
    """A tensor as it was when an operator met it. Storages compare by identity."""

    storage: UntypedStorage
    dtype: torch.dtype
    geometry: tuple[Any, ...]  # offset, shape and strides

    @classmethod
    def of(cls, tensor: Tensor) -> "_Slot":
        geometry = tensor.storage_offset(), tensor.shape, tensor.stride()
        return cls(tensor.untyped_storage(), tensor.dtype, geometry)

    def tensor(self) -> Tensor:
        return torch.empty(0, dtype=self.dtype).set_(self.storage, *self.geometry)


@dataclass
class Tape:
    """Two tapes are equal if they would do the same."""

    calls: list[tuple[Any, ...]] = field(default_factory=list)  # operator, args, kwargs, new results
    obstacle: str | None = None  # why a replay would not be the call

    def compile(self) -> Callable[[], None]:
        kernels = [_kernel(*tree_map_only(_Slot, _Slot.tensor, call)) for call in self.calls]

        def replay() -> None:
            with torch.inference_mode():
                for kernel in kernels:
                    kernel()

        return replay


def record(work: Callable[[], None], scratch: Scratch) -> Tape:
    """Run `work` once, and return what it did, with its temporary tensors moved into `scratch`."""
    tape = Tape()
    with _HostReads(tape), _Operators(tape):
        work()
    return Tape(_share_buffers(tape.calls, scratch), tape.obstacle)


class _HostReads(TorchFunctionMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _TO_HOST:
            self.tape.obstacle = f"Tensor.{func.__name__}: it reads values on the host"
        return func(*args, **(kwargs or {}))


class _Operators(TorchDispatchMode):
    def __init__(self, tape: Tape) -> None:
        super().__init__()
        self.tape = tape

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.tape.obstacle = self.tape.obstacle or _obstacle(func, args)
        result = func(*args, **(kwargs or {}))
        if not (func.is_view or torch.Tag.inplace_view in func.tags):
            inputs, outputs = tree_map_only(Tensor, _Slot.of, ((args, kwargs or {}), result))
            if func._schema.is_mutable:
                self.tape.calls.append((func, *inputs, None))
            elif not _storages(outputs) & _storages(inputs):  # some views do not declare themselves
                self.tape.calls.append((func, *inputs, outputs))
        return result


def _obstacle(func: Any, args: Any) -> str | None:
    if any(isinstance(arg, Tensor) and arg.is_complex() for arg in tree_leaves(args)):
        return "a complex tensor: its conjugate is a flag that a tape does not keep"
    if func.overloadpacket in _INDEXING:
        masked = any(index is not None and index.dtype == torch.bool for index in args[1])
        return "a boolean mask as an index: it is counted on the host; use torch.where" if masked else None
    if _READS_VALUES & set(func.tags):
        return f"{func}: it reads values on the host, as .item() and an `if` on a tensor do"
    if func is aten.lift_fresh.default:
        return "torch.tensor(...): it copies from the host; use a buffer or torch.full"
    return None


def _storages(tree: Any) -> KeysView[UntypedStorage]:
    return dict.fromkeys(leaf.storage for leaf in tree_leaves(tree) if isinstance(leaf, _Slot)).keys()


def _share_buffers(calls: list[Any], scratch: Scratch) -> list[Any]:
    """Give each new tensor the buffer that fell free last, which is the likeliest to be in the cache."""
    last_use = {storage: i for i, call in enumerate(calls) for storage in _storages(call)}
    free = defaultdict(list, {size: buffers[::-1] for size, buffers in scratch.items()})
    home: dict[UntypedStorage, UntypedStorage] = {}

    def moved(slot: _Slot) -> _Slot:
        return _Slot(home.get(slot.storage, slot.storage), slot.dtype, slot.geometry)

    shared = []
    for i, call in enumerate(calls):
        for new in _storages(call[3]):
            size = new.nbytes()
            if not free[size]:
                free[size].append(UntypedStorage(size))
                scratch.setdefault(size, []).append(free[size][0])
            home[new] = free[size].pop()
        if call[0].overloadpacket not in _ONLY_ALLOCATE:
            shared.append(tree_map_only(_Slot, moved, call))
        for storage in _storages(call):
            if storage in home and last_use[storage] == i:
                free[storage.nbytes()].append(home[storage])
    return shared


def _kernel(func: Any, args: Any, kwargs: Any, result: Any) -> Callable[[], Any]:
    if result is None:
        return partial(func._op, *args, **kwargs)
    if func.overloadpacket in _CONSTANT:
        return partial(result.copy_, func(*args, **kwargs))
    if func is aten.clone.default:
        return partial(result.copy_, args[0])
    if isinstance(result, Tensor) and (variant := _writing_variant(func)):
        return partial(variant._op, *args, **kwargs, **{variant._schema.arguments[-1].name: result})

    def compute_and_copy() -> None:
        for buffer, value in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
            if buffer is not None:
                buffer.copy_(value)

    return compute_and_copy


def _writing_variant(func: Any) -> Any:
    """The overload that takes the same arguments, and then the tensor to write into."""
    wanted = [(argument.name, argument.type) for argument in func._schema.arguments]
    if "reduction" in dict(wanted):  # a loss uses that tensor for its unreduced values too
        return None
    for name in func.overloadpacket.overloads():
        variant = getattr(func.overloadpacket, name)
        arguments = variant._schema.arguments
        if arguments and arguments[-1].is_out and [(a.name, a.type) for a in arguments[:-1]] == wanted:
            return variant
    return None
