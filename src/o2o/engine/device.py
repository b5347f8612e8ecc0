"""Where and how a step of training runs: eagerly, or as the replay of a CUDA graph or a CPU tape."""

import ctypes
import gc
import platform
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

import torch

from o2o.config import Precision
from o2o.engine import tape
from o2o.errors import O2OError

# Reads and writes only tensors that outlive it, and reads no value back on the host.
Work = Callable[[], None]


def gpu_count() -> int:
    """The GPUs that can be used. `device_count` alone also counts those behind too old a driver."""
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


class Engine:
    def __init__(self, device: str = "cpu", capture: bool = False) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise O2OError(f"device={device} should be auto, cpu, cuda or cuda:N.")
        if device == "auto":
            device = "cuda" if gpu_count() else "cpu"
        if device != "cpu" and int(device.partition(":")[2] or 0) >= gpu_count():
            raise O2OError(f"device={device} is not there: torch sees {gpu_count()} GPUs.")
        self.device = torch.device(device)
        self.on_gpu = self.device.type == "cuda"
        self.capture = capture
        self.joins_updates = self.on_gpu  # on a CPU there is no launch to save, and a recording holds memory
        self._scratch: tape.Scratch = {}

    def describe(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.on_gpu else "cpu"

    def repeatable(self, work: Work) -> Work:
        """A call that has the effect of `work`. Once captured, it runs only the kernels of `work`."""
        if not self.capture:
            return work
        return _Graphed(work) if self.on_gpu else _Taped(work, self._scratch)

    def wait(self) -> None:
        """Until the queued work is done, so that a timer counts it."""
        if self.on_gpu:
            torch.cuda.synchronize(self.device)

    @contextmanager
    def session(self, threads: int, precision: Precision = "float32") -> Iterator[None]:
        """Torch's global settings for training, and afterwards the caller's again."""
        threads_before = torch.get_num_threads()
        torch.set_num_threads(threads)
        _flush_denormals(True)  # Adam's moments of dead units decay into denormals, which are slow
        _keep_freed_memory()
        try:
            tf32 = precision == "tf32"
            with _precision(tf32), torch.cuda.device(self.device if self.on_gpu else -1), torch.enable_grad():
                yield
        finally:
            torch.set_num_threads(threads_before)
            _flush_denormals(False)


@contextmanager
def _precision(tf32: bool) -> Iterator[None]:
    """Torch has a flag for each device and an older one for both, and reading that raises if they differ."""
    gpu, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = gpu.fp32_precision, cpu.fp32_precision
    gpu.allow_tf32, cpu.fp32_precision = tf32, "ieee"
    try:
        yield
    finally:
        lowered = "medium" if before[1] == "bf16" else "high"
        torch.set_float32_matmul_precision(lowered if before[0] == "tf32" else "highest")
        gpu.fp32_precision, cpu.fp32_precision = before


def _flush_denormals(flush: bool) -> None:
    """Torch sets this thread alone. OpenMP's threads are ended, so that their successors inherit it."""
    torch.set_flush_denormal(flush)
    if platform.system() == "Linux" and hasattr(libraries := ctypes.CDLL(None), "omp_pause_resource_all"):
        soft_pause = 1
        libraries.omp_pause_resource_all(soft_pause)


@cache
def _keep_freed_memory() -> None:
    """glibc gives an update's activations back to the kernel and faults them in again for the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 << 20)
        libc.mallopt(trim_threshold, 512 << 20)


@contextmanager
def _without_garbage() -> Iterator[None]:
    """An earlier phase's graphs wait in reference cycles, and must be freed before a capture.

    Freeing one during a capture ends that capture with an error (pytorch/pytorch#161037). Freeing one later
    can take the cuBLAS workspace of a live graph that was given the same stream (pytorch/pytorch#193402).
    """
    gc.collect()
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Graphed:
    """Runs `work` eagerly at first, then captures it. Every call has the effect of `work` exactly once."""

    WARM_UP_CALLS = 2

    def __init__(self, work: Work) -> None:
        self.work = work
        self.calls = 0
        self.stream = torch.cuda.Stream()
        self.graph = torch.cuda.CUDAGraph()

    def __call__(self) -> None:
        self.calls += 1
        if self.calls <= self.WARM_UP_CALLS:
            self.stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self.stream):
                self.work()
            torch.cuda.current_stream().wait_stream(self.stream)
            return
        if self.calls == self.WARM_UP_CALLS + 1:
            with _without_garbage(), torch.cuda.graph(self.graph, stream=self.stream):
                self.work()  # is recorded, and not run
        self.graph.replay()


class _Taped:
    """Runs `work` eagerly at first, then records it twice. It is replayed only if the two tapes agree."""

    WARM_UP_CALLS = 8  # a recording costs about as much as ten replays save

    def __init__(self, work: Work, scratch: tape.Scratch) -> None:
        self.work, self.scratch = work, scratch
        self.calls = 0
        self.first: tape.Tape | None = None

    def __call__(self) -> None:
        self.calls += 1
        if self.calls == self.WARM_UP_CALLS + 1:
            self.first = tape.record(self.work, self.scratch)
        elif self.calls == self.WARM_UP_CALLS + 2:
            second = tape.record(self.work, self.scratch)
            if second == self.first and second.obstacle is None:
                self.work = second.compile()
        else:
            self.work()
