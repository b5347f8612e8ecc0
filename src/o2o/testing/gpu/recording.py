"""The operators of one capture, and running them again.

As in a CUDA graph, addresses and Python's numbers and branches stay as they were when recorded. A recording
keeps no tensor alive, so capturing does not change when the code under test sees its tensors freed.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage

from o2o.testing.gpu.kernels import Kernel
from o2o.testing.gpu.memory import Allocation, allocation_of, tensors_in


class Operand:
    """Where a tensor was when an operator met it."""

    def __init__(self, tensor: Tensor) -> None:
        allocation = allocation_of(tensor)
        assert allocation is not None
        self.allocation, self.dtype, self.conjugate = allocation, tensor.dtype, tensor.is_conj()
        self.geometry = tensor.storage_offset(), tensor.shape, tensor.stride()

    def within(self, storage: Any) -> Tensor:
        tensor = torch.empty(0, dtype=self.dtype).set_(storage, *self.geometry)
        return tensor.conj() if self.conjugate else tensor


class Call(NamedTuple):
    kernel: Kernel
    args: Sequence[Any]
    kwargs: Mapping[str, Any]
    new: dict[int, Allocation]  # by their place among the tensors of its result


class Recording:
    def __init__(self) -> None:
        self.calls: list[Call] = []
        self.made: set[Allocation] = set()
        self._last_use: dict[Allocation, int] = {}

    @property
    def inputs(self) -> list[Allocation]:
        """The memory that was there before the capture."""
        return [allocation for allocation in self._last_use if allocation not in self.made]

    def add(self, kernel: Kernel, args: Any, kwargs: Mapping[str, Any], new: dict[int, Allocation]) -> None:
        def operand(tensor: Tensor) -> Operand:
            found = Operand(tensor)
            self._last_use[found.allocation] = len(self.calls)
            return found

        args, kwargs = _replaced(Tensor, operand, (args, dict(kwargs)))
        self.made.update(new.values())
        self._last_use |= dict.fromkeys(new.values(), len(self.calls))
        self.calls.append(Call(kernel, args, kwargs, new))

    def replay(self) -> None:
        """Results that the caller still holds are written in place, and the others live until last used."""
        temporary: dict[Allocation, UntypedStorage] = {}
        expiring = defaultdict(list)
        for allocation, last in self._last_use.items():
            expiring[last].append(allocation)

        def tensor(operand: Operand) -> Tensor:
            storage = operand.allocation.storage()
            return operand.within(temporary[operand.allocation] if storage is None else storage)

        for i, call in enumerate(self.calls):
            result = call.kernel.run(*_replaced(Operand, tensor, (call.args, call.kwargs)))
            results = tensors_in([result])
            for place, allocation in call.new.items():
                if (held := allocation.storage()) is None:
                    temporary[allocation] = results[place].untyped_storage()
                else:
                    held.copy_(results[place].untyped_storage())
            for allocation in expiring[i]:
                temporary.pop(allocation, None)


def _replaced(kind: type, replace: Callable[[Any], Any], tree: Any) -> Any:
    if isinstance(tree, kind):
        return replace(tree)
    if isinstance(tree, list | tuple):
        return [_replaced(kind, replace, each) for each in tree]
    if isinstance(tree, dict):
        return {name: _replaced(kind, replace, each) for name, each in tree.items()}
    return tree
