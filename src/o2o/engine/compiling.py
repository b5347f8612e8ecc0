"""Compiling a trace with `torch.compile`, which fuses all that lies between two matrix products."""

import os
import re
import shutil
import sys
import sysconfig
import warnings
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from o2o.config.identity import digest
from o2o.engine.tracing import Trace, Work, aten
from o2o.system.files import cache_root

# Read now, since torch fills this variable in with a temporary folder once its compiler is imported.
_USERS_CACHE = os.environ.get("TORCHINDUCTOR_CACHE_DIR")
_compiled: dict[str, Callable[..., None]] = {}  # ticks and groups that do the same share their code


def missing_compiler() -> str | None:
    """What to install, if Inductor could not build its code. Triton needs the same for a GPU."""
    if not shutil.which(os.environ.get("CXX") or ("clang++" if sys.platform == "darwin" else "g++")):
        command = "xcode-select --install" if sys.platform == "darwin" else "apt install g++"
        return f"there is no C++ compiler. Install one, as with `{command}`, or name one in CXX"
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        return "Python's headers are missing. Install them, as with `apt install python3-dev`"
    return None


@cache
def use_cache() -> None:
    """Keep compiled code in o2o's cache. It is built for one kind of processor, and a cluster has several."""
    processor = digest({name: str(value) for name, value in torch.cpu.get_capabilities().items()})[:12]
    folder = _USERS_CACHE or str(cache_root().absolute() / "compiled" / processor)
    with suppress(OSError):
        Path(folder).mkdir(parents=True, exist_ok=True)
    # Inductor does not quote the path for its compiler. Where it cannot work, torch's temporary folder stays.
    if os.access(folder, os.W_OK) and not re.search(r"[\s'\"]", folder):
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = folder


def compiled(trace: Trace) -> Work:
    """A call that has the effect of the traced work. The first call compiles it, or loads it."""
    options = _options(trace.inputs[0].is_cuda)
    memory = [tensor.untyped_storage().data_ptr() for tensor in trace.inputs]
    layouts = [(x.shape, x.stride(), x.storage_offset(), x.dtype, x.device) for x in trace.inputs]
    key = repr((trace.graph.code, layouts, list(map(memory.index, memory)), options))
    if key not in _compiled:
        # Torch advises a flag that a run overrides. The setting for it is `precision`.
        warnings.filterwarnings("ignore", "TensorFloat32 tensor cores", module="torch")
        # The key holds all that Dynamo's guards would check before every call.
        options["guard_filter_fn"] = lambda guards: [False] * len(guards)
        _compiled[key] = torch.compile(
            type(trace.graph).forward, fullgraph=True, dynamic=False, options=options
        )
    work = partial(_compiled[key], None, *trace.inputs)
    if len(set(memory)) < len(memory):  # torch's cache on disk does not ask which inputs share their memory
        return torch.compiler.config.patch(cache_key_tag=digest(key))(work)  # type: ignore[attr-defined]
    return work


def _options(on_gpu: bool) -> dict[str, Any]:
    options = {"deterministic": True, "size_asserts": False}  # the first: no kernel is chosen by a timing
    # With its kernels called from C++, an update has no Python between them and is one file to build.
    return options if on_gpu else options | {"cpp_wrapper": True, "cpp.threads": torch.get_num_threads()}


def _bmm(a: Tensor, b: Tensor) -> Any:
    """A product with one row, one column or one term becomes a pass, which fuses with its neighbours."""
    if a.shape[2] == 1:
        return a * b
    if a.shape[1] == 1 or b.shape[2] == 1:
        return (a[..., None] * b[:, None]).sum(2)
    if not a.is_cpu:
        return NotImplemented
    if len(a) == 1:
        return torch.mm(a[0], b[0])[None]
    if b.stride(1) == 1 and not b.mT.is_contiguous():
        # oneDNN takes a transposed matrix as it is, but not out of a flat tensor. Torch would then make a
        # transposing copy, which takes several times as long as this plain one.
        dense = b.mT.contiguous()
        return torch.bmm(a, dense.as_strided(b.shape, dense.mT.stride()))
    return NotImplemented


def _baddbmm(bias: Tensor, a: Tensor, b: Tensor, beta: float = 1, alpha: float = 1) -> Any:
    """Apart from its product, a bias is added in the activation's pass and needs none of its own."""
    return torch.bmm(a, b) + bias if (beta, alpha) == (1, 1) else NotImplemented


def _sum(x: Tensor, dims: list[int] | None, keepdim: bool = False, dtype: torch.dtype | None = None) -> Any:
    """Inductor sums a tall matrix one strip of columns at a time. Blocks of rows stay in a CPU's cache."""
    if not (x.is_cpu and x.ndim > 2 and [d % x.ndim for d in dims or ()] == [x.ndim - 2] and dtype is None):
        return NotImplemented
    if x.shape[-2] <= 256 or x.shape[-2] % 16 or x.shape[-1] < 16 or not x.is_floating_point():
        return NotImplemented
    return x.unflatten(-2, (-1, 16)).sum(-2).sum(-2, keepdim)


DECOMPOSITIONS: dict[Any, Callable[..., Any]] = {
    aten.bmm.default: _bmm,
    aten.baddbmm.default: _baddbmm,
    aten.sum.dim_IntList: _sum,
}
