"""A policy as one file that runs without o2o: a `torch.export` program, or an ONNX model."""

import io
import logging
import math
import warnings

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram

from o2o.envs.spaces import ObsShapes
from o2o.errors import O2OError
from o2o.policies.saved import Controller
from o2o.system.extras import require_extra

# Metadata that is removed from an export, since it holds source lines and paths of the exporting machine.
_PROVENANCE = ("stack_trace", "nn_module_stack", "source_fn_stack", "from_node")
_FREE_BATCH = {0: Dim("batch")}


class _OnDictionaries(nn.Module):
    """A controller that takes each part of the observation, as `[N, *shape]`, under its name."""

    def __init__(self, controller: Controller) -> None:
        super().__init__()
        self.controller = controller

    def forward(self, obs: dict[str, Tensor]) -> Tensor:
        shapes = self.controller.obs_shapes or {}
        columns = [obs[name].reshape(obs[name].shape[0], math.prod(shape)) for name, shape in shapes.items()]
        return self.controller(torch.cat(columns, 1).float())


def inputs_of(controller: Controller) -> ObsShapes:
    """An export's inputs, in order, each with its shape for one state."""
    return controller.obs_shapes or {"obs": (len(controller.obs_mean),)}


def as_pt2(controller: Controller) -> bytes:
    stream = io.BytesIO()
    torch.export.save(_trace(controller), stream)
    return stream.getvalue()


def as_onnx(controller: Controller) -> bytes:
    for module in ("onnx", "onnxscript"):
        require_extra("onnx", module, "ONNX")
    program, names = _trace(controller), list(inputs_of(controller))
    names = ["obs/action" if name == "action" else name for name in names]  # the output has that name
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)  # on torchvision
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from inside the exporter
        warnings.filterwarnings("ignore", "# The axis name")  # that several inputs share their batch axis
        exported = torch.onnx.export(
            program,
            input_names=names,
            output_names=["action"],
            dynamic_shapes=_free_batch(controller),
            verbose=False,
        )
    assert exported is not None
    for node in exported.model.graph.all_nodes():
        node.metadata_props.clear()
    return exported.model_proto.SerializeToString()


def _free_batch(controller: Controller) -> tuple[dict]:
    return (dict.fromkeys(controller.obs_shapes, _FREE_BATCH) if controller.obs_shapes else _FREE_BATCH,)


def _trace(controller: Controller) -> ExportedProgram:
    # With one row, torch would fix the batch size at 1.
    parts = {name: torch.zeros(2, *shape) for name, shape in inputs_of(controller).items()}
    whole, example = (
        (_OnDictionaries(controller), parts) if controller.obs_shapes else (controller, parts["obs"])
    )
    try:
        with torch.no_grad():
            program = torch.export.export(whole.eval(), (example,), dynamic_shapes=_free_batch(controller))
    except Exception as error:  # a user's own agent can defeat the tracer in many ways
        reason = str(error).strip().partition("\n")[0]
        raise O2OError(
            f"torch.export cannot trace {type(controller.agent).__name__}.act: {reason}"
        ) from error
    for module in program.graph_module.modules():
        for node in module.graph.nodes if isinstance(module, torch.fx.GraphModule) else ():
            for key in _PROVENANCE:
                node.meta.pop(key, None)
    return program
