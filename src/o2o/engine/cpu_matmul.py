"""Which library multiplies matrices on a CPU.

Torch gives float32 products to MKL, which leaves AVX-512 unused on AMD's processors. oneDNN, which torch also
carries, is twice as fast there. Torch's only way to ask for it is to allow bfloat16 arithmetic, and oneDNN
takes up that offer only on matrix hardware such as AMX. So it is used where a trial shows that it does not.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from pathlib import Path

import torch

MIN_ROWS = 128  # with fewer, oneDNN's cost for a call outweighs its speed


def fastest(device: torch.device, rows: int) -> AbstractContextManager[None]:
    """A scope for work on batches of `rows`. The choice never depends on a timing, so runs repeat."""
    return _onednn() if device.type == "cpu" and rows >= MIN_ROWS and onednn_helps() else nullcontext()


@cache
def onednn_helps() -> bool:
    processor = Path("/proc/cpuinfo")
    amd = processor.exists() and "AuthenticAMD" in processor.read_text()
    return amd and torch.backends.cpu.get_cpu_capability() == "AVX512" and _keeps_float32()


def _keeps_float32() -> bool:
    last_bit = torch.full((2, 256, 256), 1 + 2**-23, device="cpu")
    identity = torch.eye(256, device="cpu").repeat(2, 1, 1)
    with _onednn():
        return torch.equal(last_bit @ identity, last_bit) and torch.equal(identity @ last_bit, last_bit)


@contextmanager
def _onednn() -> Iterator[None]:
    matmul = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    before, matmul.fp32_precision = matmul.fp32_precision, "bf16"
    try:
        yield
    finally:
        matmul.fp32_precision = before
