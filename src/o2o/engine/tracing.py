"""The operators that one call runs, backward passes included, as a graph of the tensors that it uses."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.overrides import TorchFunctionMode

aten = torch.ops.aten

Work = Callable[[], None]  # its whole effect is on tensors that outlive it

# On a CPU these reach no operator, so a trace would hold the values that they read as constants.
_READS_ON_HOST = {
    Tensor.tolist,
    Tensor.numpy,
    Tensor.cpu,
    Tensor.__array__,
    Tensor.__repr__,
    Tensor.__format__,
    Tensor.__dlpack__,
}
_INDEXING = (aten.index, aten.index_put, aten.index_put_)
_NEEDS_VALUES = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}

_tracing = ContextVar("tracing", default=False)


class NeedsPython(Exception):
    """Running the same operators again would not do what the work does. The text says why."""


def needs_python(reason: str) -> None:
    """Called by code whose result a trace would freeze. Outside a trace it does nothing."""
    if _tracing.get():
        raise NeedsPython(reason)


@dataclass(frozen=True)
class Trace:
    """`graph(*inputs)` has the effect of the traced work."""

    graph: GraphModule
    inputs: list[Tensor]

    def same_as(self, other: "Trace") -> bool:
        places, others = ([tensor.data_ptr() for tensor in each.inputs] for each in (self, other))
        return self.graph.code == other.graph.code and places == others


def trace(work: Work, decompositions: dict[Any, Callable[..., Any]]) -> Trace:
    """Run `work` once, with each operator in `decompositions` replaced by that function of others."""
    from torch.fx.experimental.proxy_tensor import make_fx  # which takes a second to import

    def watched() -> None:
        with _RefusingHostReads():
            work()

    token = _tracing.set(True)
    try:
        graph = make_fx(watched, decompositions)()
    except RuntimeError as error:
        if "aten._local_scalar_dense" not in str(error):
            raise
        raise NeedsPython("it reads values on the host, as .item() and an `if` on a tensor do") from error
    finally:
        _tracing.reset(token)
    for node in graph.graph.nodes:
        _check(node)
    return Trace(graph, _lift_inputs(graph))


def _check(node: Node) -> None:
    if getattr(node.target, "overloadpacket", None) in _INDEXING:
        indices: Any = node.args[1]
        if any(index is not None and index.meta["val"].dtype == torch.bool for index in indices):
            raise NeedsPython("it has a boolean mask as an index, which the host counts; use torch.where")
    elif _NEEDS_VALUES.intersection(getattr(node.target, "tags", ())):
        raise NeedsPython(f"it calls {node.target}, which reads values on the host")
    elif node.target is aten.lift_fresh_copy.default:
        raise NeedsPython(
            "it copies from the host, as torch.tensor(...), an index that is a list and x[i] = 1.0 do; "
            "use a buffer, torch.full or fill_"
        )


def _lift_inputs(module: GraphModule) -> list[Tensor]:
    """A trace holds the tensors that the work used as constants. As arguments, they can be written to."""
    graph, arguments, inputs = module.graph, dict[str, Node](), list[Tensor]()
    constants, start = graph.find_nodes(op="get_attr"), next(iter(graph.nodes))
    for node in constants:
        if node.target not in arguments:
            with graph.inserting_before(start):
                arguments[node.target] = graph.placeholder(f"x{len(inputs)}")
            inputs.append(getattr(module, node.target).detach())
            delattr(module, node.target)
        node.replace_all_uses_with(arguments[node.target])
    for node in constants:
        graph.erase_node(node)
    module.recompile()
    return inputs


class _RefusingHostReads(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _READS_ON_HOST:
            raise NeedsPython(f"it calls Tensor.{func.__name__}, which reads values on the host")
        return func(*args, **(kwargs or {}))
