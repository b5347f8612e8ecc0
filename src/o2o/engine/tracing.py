"""The operators that one call runs, written down with the memory that each of them reads and writes."""

from collections.abc import Callable, KeysView
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, UntypedStorage
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten

# On the CPU these reach no operator.
_TO_HOST = (
    Tensor.tolist,
    Tensor.numpy,
    Tensor.cpu,
    Tensor.__array__,
    Tensor.__repr__,
    Tensor.data_ptr,
    Tensor.__dlpack__,
)
_INDEXING = (aten.index, aten.index_put, aten.index_put_)
_READS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
ONLY_ALLOCATE = (aten.empty, aten.new_empty, aten.empty_like, aten.empty_strided, aten.new_empty_strided)
_UNDECLARED_WRITES = (aten.native_batch_norm, aten.cudnn_batch_norm)  # to the running statistics


@dataclass(eq=False)
class Temporary:
    """Stands for the memory of a tensor that the call made, so that a trace keeps none of it alive."""

    size: int  # in bytes
    outlives_the_call: bool = False


Memory = UntypedStorage | Temporary


@dataclass(frozen=True)
class Slot:
    """A tensor as it was when an operator met it. Memory compares by identity."""

    memory: Any
    dtype: torch.dtype
    geometry: tuple[Any, ...]  # offset, shape and strides

    def tensor(self) -> Tensor:
        return torch.empty(0, dtype=self.dtype).set_(self.memory, *self.geometry)


class Call(NamedTuple):
    func: Any
    args: Any
    kwargs: Any
    result: Any  # the new tensors, or None

    @property
    def written(self) -> KeysView[Memory]:
        """The memory of the arguments that it changes."""
        if self.func.overloadpacket in _UNDECLARED_WRITES:
            return memory_in(self.args[3:5])
        schema = self.func._schema.arguments
        given = dict(zip((argument.name for argument in schema), self.args, strict=False)) | self.kwargs
        return memory_in([given.get(a.name) for a in schema if a.alias_info and a.alias_info.is_write])


@dataclass
class Trace:
    calls: list[Call] = field(default_factory=list)
    obstacle: str | None = None  # why a replay of the calls would not be the call itself


def trace(work: Callable[[], None]) -> Trace:
    """Run `work` once, and return what it did."""
    made = Trace()
    with _HostReads(made), _Recorder(made) as recorder:
        work()
    for temporary in recorder.temporaries.values():
        temporary.outlives_the_call = True
    unwritten: set[Memory] = set()
    for call in made.calls:
        unwritten.difference_update(call.written)
        if call.func.overloadpacket in ONLY_ALLOCATE:
            unwritten.update(memory_in(call.result))
        elif unwritten & memory_in(call[1:3]):
            made.obstacle = "a tensor that no operator filled: a kernel that torch does not see has run"
    return made


def leaves(tree: Any) -> list[Any]:
    """Of an operator's arguments or results. Torch's general version takes most of a recording's time."""
    if isinstance(tree, list | tuple | dict):
        return [
            leaf for branch in (tree.values() if isinstance(tree, dict) else tree) for leaf in leaves(branch)
        ]
    return [tree]


def mapped(kind: type, change: Callable[[Any], Any], tree: Any) -> Any:
    """`tree` with each of its leaves of that `kind` changed."""
    if isinstance(tree, dict):
        return {key: mapped(kind, change, branch) for key, branch in tree.items()}
    if isinstance(tree, list | tuple):
        branches = [mapped(kind, change, branch) for branch in tree]
        return Call(*branches) if isinstance(tree, Call) else branches
    return change(tree) if isinstance(tree, kind) else tree


def memory_in(tree: Any) -> KeysView[Any]:
    return dict.fromkeys(leaf.memory for leaf in leaves(tree) if isinstance(leaf, Slot)).keys()


def is_view(func: Any) -> bool:
    """A view runs no kernel, so a trace leaves it out."""
    return func.is_view or torch.Tag.inplace_view in func.tags or func is aten._unsafe_view.default


class OperatorMode(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or torch imports its compiler, which takes seconds


class _HostReads(TorchFunctionMode):
    def __init__(self, made: Trace) -> None:
        super().__init__()
        self.made = made

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _TO_HOST:
            self.made.obstacle = f"Tensor.{func.__name__}: it reads values on the host"
        return func(*args, **(kwargs or {}))


class _Recorder(OperatorMode):
    def __init__(self, made: Trace) -> None:
        super().__init__()
        self.made = made
        self.temporaries: WeakKeyDictionary[UntypedStorage, Temporary] = WeakKeyDictionary()

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        self.made.obstacle = self.made.obstacle or _obstacle(func, args)
        result = func(*args, **kwargs)
        if not is_view(func):
            given = {t.untyped_storage() for t in leaves((args, kwargs)) if isinstance(t, Tensor)}
            results = [t.untyped_storage() for t in leaves(result) if isinstance(t, Tensor)]
            new = [storage for storage in results if storage not in given]
            self.temporaries.update({storage: Temporary(storage.nbytes()) for storage in new})
            call = mapped(Tensor, self._slot, (args, kwargs, result if new else None))
            self.made.calls.append(Call(func, *call))
        return result

    def _slot(self, tensor: Tensor) -> Slot:
        storage, geometry = tensor.untyped_storage(), (tensor.storage_offset(), tensor.shape, tensor.stride())
        return Slot(self.temporaries.get(storage, storage), tensor.dtype, geometry)


def _obstacle(func: Any, args: Any) -> str | None:
    if torch.is_inference_mode_enabled():
        return "inference mode: an operator that copies passes for a view in it; use torch.no_grad"
    if any(isinstance(arg, Tensor) and arg.is_complex() for arg in leaves(args)):
        return "a complex tensor: its conjugate is a flag that a trace does not keep"
    if func.overloadpacket in _INDEXING:
        masked = any(index is not None and index.dtype == torch.bool for index in args[1])
        return "a boolean mask as an index: it is counted on the host; use torch.where" if masked else None
    if _READS_VALUES & set(func.tags):
        return f"{func}: it reads values on the host, as .item() and an `if` on a tensor do"
    if func is aten.lift_fresh.default:
        return "torch.tensor(...): it copies from the host; use a buffer or torch.full"
    return None
