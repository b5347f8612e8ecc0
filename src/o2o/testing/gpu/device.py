"""The state of the pretended GPU, and the order in which its work is known to happen.

Every operator really runs at once. But each launch gets a time, and each stream, like the host, has a clock:
for every stream, the latest time that it has waited for. Using memory with no such wait after another
stream's write is a race, whichever way it would have ended on a real GPU.
"""

import itertools
import weakref
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NoReturn

from torch import Tensor

from o2o.testing.gpu.memory import Allocation, Memory, notes_on

if TYPE_CHECKING:
    from o2o.testing.gpu.graphs import Graph

STREAMS_IN_POOL = 32  # torch.cuda.Stream() hands these out in turn; 0 is the default stream

Clock = Counter[int]  # `a |= b` keeps the later time for each stream

_times = itertools.count(1)  # shared, since a tensor may outlive the GPU that it was made on


class Refused(RuntimeError):
    """A real GPU would raise here, or could compute something else."""


class Device:
    """What `pretended_gpu` yields. Tests read `counts` and `refusals`, and may set `memory.size`."""

    def __init__(self, memory: int) -> None:
        self.memory = Memory(memory)
        self.counts: Counter[str] = Counter()
        self.refusals: list[str] = []  # also those that the code under test caught
        self.unraised: list[str] = []  # from destructors, which cannot raise

        self.stream = 0
        self.stream_pool = itertools.cycle(range(1, STREAMS_IN_POOL + 1))
        self.clocks = [Clock() for _ in range(STREAMS_IN_POOL + 1)]
        self.host_clock = Clock(dict.fromkeys(range(STREAMS_IN_POOL + 1), next(_times)))

        self.capturing: Graph | None = None
        self.graphs: weakref.WeakSet[Graph] = weakref.WeakSet()

        self.decompositions: dict[Any, Any] = {}  # of the trace that is being made

        # Operators are only ever given the CPU as a device, so the Python call under way leaves word here.
        self.call_names_gpu: bool | None = None  # None if it names no device
        self.call_uses_gpu = False  # whether it has an argument on the GPU

    @contextmanager
    def setting(self, **values: Any) -> Iterator[None]:
        before = {name: getattr(self, name) for name in values}
        vars(self).update(values)
        try:
            yield
        finally:
            vars(self).update(before)

    def refuse(self, message: str) -> NoReturn:
        self.refusals.append(message)
        raise Refused(message)

    def outside_capture(self, what: str) -> None:
        if self.capturing:
            self.refuse(f"A CUDA graph cannot hold {what}.")

    def launch(self, what: object, reads: Sequence[Allocation], writes: Sequence[Allocation]) -> int:
        """Queue work on the current stream, and return its time."""
        clock = self.clocks[self.stream]
        now = clock[self.stream] = next(_times)
        for earlier in [each.written for each in (*reads, *writes)] + [each.read for each in writes]:
            for stream, time in earlier.items():
                if time > clock[stream] and time > self.host_clock[stream]:
                    self.refuse(
                        f"{what} on stream {self.stream} races with stream {stream}: "
                        "order them with wait_stream or an event."
                    )
        for times in [each.read for each in reads] + [each.written for each in writes]:
            times[self.stream] = now
        self.counts["launches"] += 1
        return now

    def wait(self, what: str, *clocks: Clock) -> None:
        """The host waits for `clocks`, by default for the current stream."""
        self.outside_capture(what)
        self.counts["waits"] += 1
        for clock in clocks or [self.clocks[self.stream]]:
            self.host_clock |= clock

    def check_sent(self, what: object, tensor: Tensor) -> None:
        """The GPU reads pinned memory only when a non-blocking copy from it has its turn."""
        stream, time = notes_on(tensor).get("leaves", (0, 0))
        if time > self.host_clock[stream]:
            self.refuse(
                f"{what} changes pinned memory that a non-blocking copy may not have read yet: "
                "pin a new tensor for each copy, or wait for an event first."
            )

    def check_arrived(self, what: object, tensor: Tensor) -> None:
        """A host tensor holds nothing yet while a non-blocking copy into it is under way."""
        stream, time = notes_on(tensor).get("arrives", (0, 0))
        if time > self.host_clock[stream]:
            self.refuse(
                f"{what} uses a tensor whose non-blocking copy from the GPU may not have arrived: "
                "record an event after the copy, and synchronize it first."
            )
