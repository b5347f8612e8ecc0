"""What Python code sees of the pretended GPU: `.device`, `device=`, `.to`, `.numpy()` and generators."""

from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from o2o.testing.gpu.device import Device
from o2o.testing.gpu.memory import (
    CUDA,
    allocation_of,
    allocations_of,
    is_cuda,
    notes_on,
    tensors_in,
    unwatched,
)

_PROPERTIES = {"device": CUDA, "is_cuda": True, "is_cpu": False}
# These read a tensor's memory without any operator.
_TO_NUMPY = {"numpy", "__array__"}
_TO_PYTHON = {"tolist", "__repr__", "__format__"}


class GpuGenerator(torch.Generator):
    """It draws what a CPU generator draws, so that a run can be compared with the CPU's."""

    device = CUDA


class Calls(TorchFunctionMode):
    def __init__(self, gpu: Device) -> None:
        super().__init__()
        self.gpu = gpu

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        gpu, name, kwargs = self.gpu, getattr(func, "__name__", ""), dict(kwargs or {})
        if name == "__get__":
            field = getattr(func.__self__, "__name__", "")
            return _PROPERTIES[field] if field in _PROPERTIES and _on_gpu(args[0]) else func(*args)
        if func in (Tensor.to, Tensor.cpu, Tensor.cuda, Tensor.type_as):
            return self._move(name, *args, **kwargs)
        if func is Tensor.is_pinned:
            return _is_pinned(args[0])
        if func is Tensor.pin_memory:
            return args[0] if _is_pinned(args[0]) else self._pinned(args[0].clone())
        if kwargs.pop("pin_memory", False):
            return self._pinned(self.__torch_function__(func, types, args, kwargs))

        uses_gpu, names_gpu = _on_gpu(*args, *kwargs.values()), None
        if kwargs.get("device") is not None and torch.device(kwargs["device"]).type != "meta":
            names_gpu, kwargs["device"] = self._names_gpu(kwargs["device"]), "cpu"
        elif name == "new_tensor":
            names_gpu = uses_gpu

        if name in _TO_NUMPY or name in _TO_PYTHON:
            self._check_host_read(name, args[0])
        elif name == "__deepcopy__" and uses_gpu:
            return self._deep_copy(func, *args)
        elif func in (torch.as_tensor, torch.asarray) and names_gpu is not None and tensors_in(args[:1]):
            return self._move("to", args[0], CUDA if names_gpu else "cpu", kwargs.get("dtype"))
        elif func in (torch.autograd.grad, torch.autograd.backward, Tensor.backward):
            self._check_autograd_streams(tensors_in(args[:1]))
        elif kwargs.get("generator") is not None:
            draws_on_gpu = uses_gpu if names_gpu is None else names_gpu
            if draws_on_gpu != isinstance(kwargs["generator"], GpuGenerator):
                gpu.refuse(f"{name} has a generator of another device: use torch.Generator(tensor.device).")
        with gpu.setting(call_names_gpu=names_gpu, call_uses_gpu=uses_gpu):
            return func(*args, **kwargs)

    def _names_gpu(self, device: Any) -> bool:
        if is_cuda(device) and torch.device(device).index:
            self.gpu.refuse(f"{device} is an invalid device ordinal: there is one GPU.")
        return is_cuda(device)

    def _pinned(self, tensor: Tensor) -> Tensor:
        if _on_gpu(tensor):
            self.gpu.refuse("Only a tensor on the CPU can be pinned.")
        notes_on(tensor)["pinned"] = True
        return tensor

    def _move(self, name: str, tensor: Tensor, /, *args: Any, copy: bool = False, **kwargs: Any) -> Tensor:
        if name in ("cpu", "cuda"):
            device = args[0] if args else kwargs.pop("device", None)
            args = (f"cuda:{device}" if isinstance(device, int) else device or name,)
        device, dtype, non_blocking, layout = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = on_gpu = _on_gpu(tensor)
        if device is not None:
            to_gpu = _on_gpu(*args) or self._names_gpu(device)  # `.to(other)` names the device of `other`
        with self.gpu.setting(call_names_gpu=to_gpu):
            return tensor.to(
                dtype or tensor.dtype, non_blocking, copy or to_gpu != on_gpu, memory_format=layout
            )

    def _check_host_read(self, name: str, tensor: Tensor) -> None:
        gpu, what = self.gpu, f"Tensor.{name}"
        with torch._C.DisableTorchFunction():
            gpu.check_arrived(what, tensor)
            reads = allocations_of([tensor])
        if reads and name in _TO_NUMPY:
            gpu.refuse("A tensor on the GPU cannot be converted to numpy: use torch, or call .cpu() first.")
        if reads:
            gpu.outside_capture(f"{what}: it reads values on the host; return them as a metric")
            gpu.launch(what, reads, [])
            gpu.wait(what)

    def _deep_copy(self, func: Any, tensor: Tensor, memo: dict[Any, Any]) -> Tensor:
        """Torch copies the whole storage, into one that it makes without an operator."""
        self.gpu.outside_capture("copy.deepcopy: use clone")
        with unwatched():
            copy = func(tensor, memo)
            allocation = allocation_of(copy) or self.gpu.memory.allocate(copy.untyped_storage())
            self.gpu.launch("copy.deepcopy", allocations_of([tensor]), [allocation])
        return copy

    def _check_autograd_streams(self, outputs: list[Tensor]) -> None:
        """A weight's node keeps the stream it was made on, and a capture cannot wait for another stream."""
        nodes: list[Any] = [output.grad_fn for output in outputs]
        seen = set()
        while nodes:
            if (node := nodes.pop()) is None or node in seen:
                continue
            seen.add(node)
            nodes += [following for following, _ in node.next_functions]
            if node.metadata.setdefault("stream", self.gpu.stream) != self.gpu.stream:
                self.gpu.refuse(
                    f"{node.name()} was kept alive from another stream: "
                    "detach every tensor that is kept from one update to the next."
                )


def _is_pinned(tensor: Tensor) -> bool:
    with torch._C.DisableTorchFunction():
        return "pinned" in notes_on(tensor)


def _on_gpu(*values: Any) -> bool:
    with torch._C.DisableTorchFunction():
        return any(map(allocation_of, tensors_in(values)))
