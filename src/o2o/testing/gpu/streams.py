"""`torch.cuda.Stream` and `torch.cuda.Event`, as operations on the device's clocks."""

from dataclasses import dataclass

from o2o.testing.gpu.device import Clock, Device


@dataclass(frozen=True)
class Stream:
    gpu: Device
    number: int

    @property
    def clock(self) -> Clock:
        return self.gpu.clocks[self.number]

    def wait_stream(self, other: "Stream") -> None:
        self.gpu.clocks[self.number] |= other.clock

    def wait_event(self, event: "Event") -> None:
        self.gpu.clocks[self.number] |= event.clock

    def record_event(self, event: "Event | None" = None) -> "Event":
        event = event or Event(self.gpu)
        event.record(self)
        return event

    def synchronize(self) -> None:
        self.gpu.wait("Stream.synchronize: it makes the host wait", self.clock)


class Event:
    """Covers the work that its stream held when it was recorded, and none that was queued later."""

    def __init__(self, gpu: Device, blocking: bool = False) -> None:
        self.gpu = gpu
        self.clock = Clock()
        self._launches: int | None = None  # the device's count when it was recorded
        self._busy = False

    def record(self, stream: Stream | None = None) -> None:
        self.gpu.outside_capture("Event.record: a replay would not record it again")
        self.clock = self.gpu.clocks[stream.number if stream else self.gpu.stream].copy()
        self._launches, self._busy = self.gpu.counts["launches"], True

    def wait(self, stream: Stream | None = None) -> None:
        (stream or Stream(self.gpu, self.gpu.stream)).wait_event(self)

    def synchronize(self) -> None:
        self.gpu.wait("Event.synchronize: it makes the host wait", self.clock)
        if self._launches is not None:
            self.gpu.counts["launches_behind_events"] += self.gpu.counts["launches"] - self._launches
        self._launches, self._busy = None, False

    def query(self) -> bool:
        """False the first time, so that both answers are met and a loop that polls still ends."""
        self.gpu.outside_capture("Event.query")
        if self._busy and not self.clock <= self.gpu.host_clock:
            self._busy = False
            return False
        self.gpu.host_clock |= self.clock
        return True
