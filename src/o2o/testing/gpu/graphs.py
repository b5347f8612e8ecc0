"""`torch.cuda.CUDAGraph`: a capture has no effect, and a replay runs nothing but the captured operators."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import torch
from torch import UntypedStorage

from o2o.testing.gpu.device import Device
from o2o.testing.gpu.kernels import PRODUCTS
from o2o.testing.gpu.memory import Allocation, unwatched
from o2o.testing.gpu.recording import Recording
from o2o.testing.gpu.streams import Stream


class Pool:
    """The memory of the tensors that its graphs make. A capture reuses what earlier ones no longer hold."""

    def __init__(self) -> None:
        self.scratch = Allocation(UntypedStorage())  # every replay writes to it
        self.graphs: list[weakref.ref[Graph]] = []  # in the order of their captures

    def overwrite_after(self, graph: "Graph") -> None:
        """What a later graph made may lie where `graph` has its temporary tensors."""
        for reference in self.graphs[self.graphs.index(weakref.ref(graph)) + 1 :]:
            if later := reference():
                _scramble(later.results)


class Graph:
    def __init__(self, gpu: Device) -> None:
        self.gpu = gpu
        self.recording = Recording()
        self.stream: int | None = None
        self.memory = Pool()
        self.results: list[Allocation] = []  # made in the capture, and still held at its end
        self._captured = self._lost_workspace = False
        self._before: dict[Allocation, UntypedStorage] = {}
        self._writes: list[Allocation] = []

    @contextmanager
    def capture(
        self, pool: Pool | None = None, stream: Stream | None = None, capture_error_mode: str = "global"
    ) -> Iterator[None]:
        gpu = self.gpu
        gpu.wait("another capture", *gpu.clocks)
        number = stream.number if stream else next(gpu.stream_pool)
        if number == 0 or self.stream is not None:
            gpu.refuse("A capture needs a new graph, and a stream that is not the default one.")
        self.stream, self.memory = number, pool or self.memory
        try:
            with gpu.setting(stream=number, capturing=self):
                yield
        finally:
            self._undo()
        self._captured = True
        self.memory.graphs.append(weakref.ref(self))
        gpu.graphs.add(self)
        gpu.counts["captures"] += 1

    def will_write(self, allocations: Iterable[Allocation]) -> None:
        """Operators do run during a capture, for their results' shapes. So what they overwrite is kept."""
        for allocation in allocations:
            storage = allocation.storage()
            if (
                storage is not None
                and allocation not in self.recording.made
                and allocation not in self._before
            ):
                self._before[allocation] = storage.clone()

    def _undo(self) -> None:
        self.results = [each for each in self.recording.made if each.storage() is not None]
        self._writes = [*self._before, *self.results, self.memory.scratch]
        with unwatched():
            for allocation, before in self._before.items():
                if (storage := allocation.storage()) is not None:
                    storage.copy_(before)
            _scramble(self.results)
        self._before.clear()

    def replay(self) -> None:
        gpu, inputs = self.gpu, self.recording.inputs
        gpu.outside_capture("the replay of another graph")
        if not self._captured:
            gpu.refuse("A graph is replayed without a finished capture.")
        if self._lost_workspace:
            gpu.refuse(
                "Another graph of this stream was freed, and this one's cuBLAS workspace with it "
                "(pytorch/pytorch#193402): free old graphs before capturing new ones."
            )
        alive = [allocation.storage() for allocation in inputs]  # and kept so until the replay ends
        if any(storage is None for storage in alive):
            gpu.refuse(
                "A tensor that a CUDA graph uses has been freed, so the work differs when replayed: "
                "keep the tensor and change it in place, as in x.copy_(new), instead of assigning a new one."
            )
        gpu.launch("A replay", inputs, self._writes)
        gpu.counts["replays"] += 1
        with unwatched():
            self.recording.replay()
            self.memory.overwrite_after(self)

    def __del__(self) -> None:
        if not self._captured:
            return
        if self.gpu.capturing:
            self.gpu.unraised.append(
                "A graph was freed during a capture (pytorch/pytorch#161037): collect garbage before it."
            )
        for other in self.gpu.graphs:
            if other is not self and other.stream == self.stream:
                other._lost_workspace |= any(call.kernel.family in PRODUCTS for call in other.recording.calls)


def _scramble(allocations: Iterable[Allocation]) -> None:
    for allocation in allocations:
        if (storage := allocation.storage()) is not None:
            torch.empty(0, dtype=torch.uint8).set_(storage).fill_(0xFF)  # NaN in every float type
