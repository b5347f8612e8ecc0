"""Which tensors are on the pretended GPU, and how much of its memory they take."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch.utils._python_dispatch import _disable_current_modes

CUDA = torch.device("cuda", 0)


class Allocation:
    """The mark on a storage that is on the GPU. Like an address, it does not keep that storage alive."""

    def __init__(self, storage: UntypedStorage) -> None:
        self.storage = weakref.ref(storage)
        self.written: dict[int, int] = {}  # for each stream, when it last did so
        self.read: dict[int, int] = {}


class Memory:
    """Counts the bytes of live tensors. A real allocator also rounds them up and keeps freed blocks."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.used = self.peak = 0

    def check_room(self, wanted: int) -> None:
        if self.used + wanted > self.size:
            raise torch.OutOfMemoryError(
                f"CUDA out of memory. Tried to allocate {wanted:,} bytes. The pretended GPU has "
                f"{self.size:,}, of which {self.size - self.used:,} are free."
            )

    def allocate(self, storage: UntypedStorage) -> Allocation:
        self.check_room(storage.nbytes())
        self._add(storage.nbytes())
        weakref.finalize(storage, self._add, -storage.nbytes())
        allocation = vars(storage)["allocation"] = Allocation(storage)
        return allocation

    def _add(self, size: int) -> None:
        self.used += size
        self.peak = max(self.peak, self.used)


def notes_on(tensor: Tensor) -> dict[str, Any]:
    """What is known of a tensor is kept on its storage, so that all its views share it."""
    while torch._C._functorch.is_functorch_wrapped_tensor(tensor):  # inside torch.vmap
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return vars(tensor.untyped_storage())


def allocation_of(tensor: Tensor) -> Allocation | None:
    """None for a tensor on the host."""
    return notes_on(tensor).get("allocation")


def allocations_of(tensors: Iterable[Tensor]) -> list[Allocation]:
    return [allocation for tensor in tensors if (allocation := allocation_of(tensor))]


def tensors_in(values: Iterable[Any]) -> list[Tensor]:
    found = []
    for value in values:
        if isinstance(value, Tensor):
            found.append(value)
        elif isinstance(value, list | tuple):
            found += tensors_in(value)
    return found


def is_cuda(device: Any) -> bool:
    return device is not None and torch.device(device).type == "cuda"


@contextmanager
def unwatched() -> Iterator[None]:
    """For the pretended GPU's own work on tensors, which neither it nor the code under test should see."""
    with torch._C.DisableTorchFunction(), _disable_current_modes(), torch.no_grad():
        yield
