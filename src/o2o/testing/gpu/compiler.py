"""`torch.compile` on the pretended GPU, where Triton cannot run."""

from collections.abc import Callable
from functools import partial
from typing import Any

from torch import nn

from o2o.testing.gpu.device import Device


def pretended_compile(gpu: Device, model: Callable[..., Any] | None = None, **options: Any) -> Any:
    """The function runs its operators as they are. Its first call stands for building its kernels."""
    if model is None:  # as a decorator with options
        return partial(pretended_compile, gpu)
    if isinstance(model, nn.Module):
        return model
    built = False

    def compiled(*args: Any, **kwargs: Any) -> Any:
        nonlocal built
        if not built:
            gpu.outside_capture("the first call of compiled code: it builds kernels; call it once before")
            gpu.counts["compilations"] += 1
            built = True
        gpu.counts["captured_compiled_calls" if gpu.capturing else "compiled_calls"] += 1
        return model(*args, **kwargs)

    return compiled
