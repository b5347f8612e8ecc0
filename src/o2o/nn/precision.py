"""The number type of the hidden layers during an update. Weights, heads and acting stay in float32."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

import torch
from torch import Tensor

hidden_dtype: ContextVar[torch.dtype | None] = ContextVar("hidden_dtype", default=None)  # None: no update


@contextmanager
def updating_in(dtype: torch.dtype) -> Iterator[None]:
    token = hidden_dtype.set(dtype)
    try:
        yield
    finally:
        hidden_dtype.reset(token)


@cache
def cpu_has_bfloat16() -> bool:
    return any(has for name, has in torch.cpu.get_capabilities().items() if name.endswith("bf16"))


def product(a: Tensor, b: Tensor, out: Tensor | None = None) -> Tensor:
    """`torch.bmm`. A CPU without bfloat16 instructions gets their result several times sooner in float32."""
    if a.dtype == torch.bfloat16 and a.is_cpu and not cpu_has_bfloat16():
        exact = torch.bmm(a.float(), b.float())
        return exact.to(a.dtype) if out is None else out.copy_(exact)
    return torch.bmm(a, b) if out is None else torch.bmm(a, b, out=out)
