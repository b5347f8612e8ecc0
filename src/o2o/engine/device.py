"""The device that trains, and torch's global settings while it does."""

import ctypes
import gc
import platform
import re
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import numpy as np
import torch

from o2o.config import Precision
from o2o.engine import cpu_matmul, cuda_graphs, gpus
from o2o.engine.gpus import gpu_count
from o2o.errors import O2OError
from o2o.nn.precision import allowing_tf32, cpu_has_bfloat16, updating_in
from o2o.system.console import warn_once


class Engine:
    """With `capture`, a `Program` may be compiled or put in a CUDA graph. Without, it is plain Python."""

    def __init__(self, device: str = "cpu", capture: bool = False) -> None:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", device):
            raise O2OError(f"device={device} should be auto, cpu, cuda or cuda:N.")
        if device != "cpu":
            gpus.check_driver()
        if device == "auto":
            device = "cuda" if gpu_count() else "cpu"
        if device != "cpu" and int(device.partition(":")[2] or 0) >= gpu_count():
            raise O2OError(f"device={device} is not there: torch sees {gpu_count()} GPUs.")
        self.device = torch.device(device)
        self.on_gpu = self.device.type == "cuda"
        if self.on_gpu:
            cuda_graphs.check_unspoilt(self.device)
        self.capture = capture
        self._graphs: Callable[[], cuda_graphs.Graphs | None] = lambda: None
        self.precision: Precision = "float32"

    def describe(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.on_gpu else "cpu"

    def graphs(self) -> cuda_graphs.Graphs:
        """The CUDA graphs of the programs that are still in use. Those of an earlier phase are freed."""
        gc.collect()
        graphs = self._graphs() or cuda_graphs.Graphs()
        self._graphs = weakref.ref(graphs)
        return graphs

    @contextmanager
    def updating(self, batch_size: int) -> Iterator[None]:
        """A scope for updates, which have their own precision and library for products."""
        allowed = allowing_tf32(True) if self.precision == "tf32" else nullcontext()
        with allowed, cpu_matmul.fastest(self.device, batch_size), updating_in(self.precision):
            yield

    def download(self, tensor: torch.Tensor) -> Callable[[], np.ndarray]:
        """Start a copy to the host. Calling the result waits for it, but not for work queued later."""
        copy = tensor.to("cpu", copy=True, non_blocking=True)
        if not self.on_gpu:
            return copy.numpy
        done = torch.cuda.Event()
        done.record()

        def arrived() -> np.ndarray:
            done.synchronize()
            return copy.numpy()

        return arrived

    def wait(self) -> None:
        """Until the queued work is done, so that a timer counts it."""
        if self.on_gpu:
            torch.cuda.synchronize(self.device)

    @contextmanager
    def session(self, threads: int, precision: Precision = "float32") -> Iterator[None]:
        """Torch's global settings for training, and afterwards the caller's again."""
        if precision == "bf16" and not (self.on_gpu or cpu_has_bfloat16()):
            warn_once(
                "This processor has no bfloat16 instructions, so precision=bf16 is slower than float32."
            )
        if self.on_gpu:
            gpus.check_card(self.device)
            cuda_graphs.check_unspoilt(self.device)
        self.precision, threads_before = precision, torch.get_num_threads()
        torch.set_num_threads(threads)
        _flush_denormals(True)  # Adam's moments of dead units decay into denormals, which are slow
        _keep_freed_memory()
        try:
            with (
                _full_precision(),
                torch.cuda.device(self.device if self.on_gpu else -1),
                torch.enable_grad(),
                _without_triton() if self.on_gpu else nullcontext(),
            ):
                yield
        finally:
            torch.set_num_threads(threads_before)
            _flush_denormals(False)


def upload(into: torch.Tensor, values: torch.Tensor) -> None:
    """Queue a copy from the host. From memory that is not pinned, the host might wait for the GPU."""
    into.copy_(values.pin_memory() if into.is_cuda and values.is_cpu else values, non_blocking=True)


@contextmanager
def _full_precision() -> Iterator[None]:
    """Torch has a flag for each device and an older one for both, and reading that raises if they differ."""
    gpu, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before = gpu.fp32_precision, cpu.fp32_precision
    gpu.allow_tf32, cpu.fp32_precision = False, "ieee"
    # By default cuDNN takes TF32 for a user's convolutions, and bfloat16 products round their partial sums.
    layers: tuple[Any, ...] = torch.backends.cudnn.conv, torch.backends.cudnn.rnn  # type: ignore[attr-defined]
    of_layers = [each.fp32_precision for each in layers]
    partial_sums, gpu.allow_bf16_reduced_precision_reduction = (
        gpu.allow_bf16_reduced_precision_reduction,
        False,
    )
    torch.backends.cudnn.allow_tf32 = False
    try:
        yield
    finally:
        lowered = "medium" if before[1] == "bf16" else "high"
        torch.set_float32_matmul_precision(lowered if before[0] == "tf32" else "highest")
        gpu.fp32_precision, cpu.fp32_precision = before
        gpu.allow_bf16_reduced_precision_reduction = partial_sums
        torch.backends.cudnn.allow_tf32 = "tf32" in of_layers
        for each, precision in zip(layers, of_layers, strict=True):
            each.fp32_precision = precision


def _without_triton() -> AbstractContextManager[Any]:
    """From 2.13, torch gives some CUDA products to Triton, which fails on a machine with no C compiler."""
    triton = getattr(getattr(torch.backends, "python_native", None), "triton", None)
    return triton.disabled() if triton else nullcontext()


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
