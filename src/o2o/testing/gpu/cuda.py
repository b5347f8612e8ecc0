"""Putting the pretended GPU in the place of `torch.cuda`."""

import gc
import importlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import partial
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from torch.fx.experimental import proxy_tensor

from o2o.testing.gpu.calls import Calls, GpuGenerator
from o2o.testing.gpu.compiler import pretended_compile
from o2o.testing.gpu.device import Device
from o2o.testing.gpu.graphs import Graph, Pool
from o2o.testing.gpu.memory import is_cuda
from o2o.testing.gpu.operators import Operators
from o2o.testing.gpu.streams import Event, Stream

NAME = "pretended GPU"
BUILT_FOR = "sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"  # as for CUDA 13

_Generator = torch.Generator


@contextmanager
def pretended_gpu(memory: int = 80 * 2**30, capability: tuple[int, int] = (9, 0)) -> Iterator[Device]:
    """Inside, this thread has one CUDA GPU with `memory` bytes, which raises `Refused` for unsafe code.

    with pretended_gpu() as gpu:
        o2o.train("experiment=quick", "device=cuda")
    assert gpu.counts["replays"]
    """
    gpu = Device(memory)
    # Tracing imports this, and it would keep the parts of `torch.cuda` that it found at that time.
    importlib.import_module("torch._dynamo")
    with ExitStack() as stack:
        stack.enter_context(patch.multiple(torch.cuda, **_queries(gpu, capability), **_queues(gpu)))
        stack.enter_context(patch.object(torch, "Generator", _EitherGenerator("Generator", (), {})))
        stack.enter_context(patch.object(torch, "compile", partial(pretended_compile, gpu)))
        stack.enter_context(
            patch.object(proxy_tensor, "make_fx", partial(_make_fx, gpu, proxy_tensor.make_fx))
        )
        # Code that was compiled for another device must not run on this one, nor the other way round.
        stack.enter_context(patch.dict("o2o.engine.compiling._compiled", clear=True))
        # Garbage is collected before each capture. Older objects hold no graph of this GPU, and are many.
        gc.freeze()
        stack.callback(gc.unfreeze)
        stack.enter_context(Calls(gpu))
        stack.enter_context(Operators(gpu))
        yield gpu
    if gpu.unraised:
        gpu.refuse(gpu.unraised[0])


def _make_fx(gpu: Device, make_fx: Any, function: Any, decompositions: Any = None) -> Any:
    """`Operators` applies the decompositions, so that they see tensors on the GPU."""
    return gpu.setting(decompositions=decompositions or {})(make_fx(function))


def _queries(gpu: Device, capability: tuple[int, int]) -> dict[str, Any]:
    """The functions of `torch.cuda` that describe the device and its memory."""
    memory, (major, minor) = gpu.memory, capability
    return {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": lambda device: nullcontext(),
        "get_device_name": lambda device=None: NAME,
        "get_device_capability": lambda device=None: capability,
        "get_arch_list": lambda: list(BUILT_FOR),
        "get_device_properties": lambda device=None: SimpleNamespace(
            name=NAME, major=major, minor=minor, total_memory=memory.size, multi_processor_count=132
        ),
        "is_bf16_supported": lambda including_emulation=True: including_emulation or major >= 8,
        "mem_get_info": lambda device=None: (memory.size - memory.used, memory.size),
        "memory_allocated": lambda device=None: memory.used,
        "memory_reserved": lambda device=None: memory.used,
        "max_memory_allocated": lambda device=None: memory.peak,
        "reset_peak_memory_stats": lambda device=None: setattr(memory, "peak", memory.used),
        "empty_cache": lambda: gpu.wait("torch.cuda.empty_cache", gpu.host_clock),
    }


def _queues(gpu: Device) -> dict[str, Any]:
    """Those for streams, events and graphs."""
    return {
        "Stream": lambda device=None, priority=0: Stream(gpu, next(gpu.stream_pool)),
        "current_stream": lambda device=None: Stream(gpu, gpu.stream),
        "default_stream": lambda device=None: Stream(gpu, 0),
        "stream": lambda stream: gpu.setting(stream=stream.number) if stream else nullcontext(),
        "synchronize": lambda device=None: gpu.wait("synchronize: it makes the host wait", *gpu.clocks),
        "Event": partial(Event, gpu),
        "CUDAGraph": partial(Graph, gpu),
        "graph": Graph.capture,
        "graph_pool_handle": Pool,
        "is_current_stream_capturing": lambda: gpu.capturing is not None,
    }


class _EitherGenerator(type):
    """Makes a class that stands in for `torch.Generator`, in calls and in `isinstance`."""

    def __call__(cls, device: Any = "cpu") -> torch.Generator:
        return GpuGenerator() if is_cuda(device) else _Generator()

    def __instancecheck__(cls, thing: object) -> bool:
        return isinstance(thing, _Generator)
