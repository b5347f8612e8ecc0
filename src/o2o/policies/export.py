"""A policy as one file that runs without o2o: a `torch.export` program, or an ONNX model."""

import io
import logging
import warnings
from importlib.util import find_spec

import torch
from torch.export import Dim, ExportedProgram

from o2o.errors import O2OError
from o2o.policies.saved import Controller

# Metadata that is removed from an export, since it holds source lines and paths of the exporting machine.
_PROVENANCE = ("stack_trace", "nn_module_stack", "source_fn_stack", "from_node")
_FREE_BATCH = ({0: Dim("batch")},)


def as_pt2(controller: Controller) -> bytes:
    stream = io.BytesIO()
    torch.export.save(_trace(controller), stream)
    return stream.getvalue()


def as_onnx(controller: Controller) -> bytes:
    if not (find_spec("onnx") and find_spec("onnxscript")):
        raise O2OError("ONNX needs the onnx extra: in o2o's folder, run pip install '.[onnx]'.")
    program = _trace(controller)
    logging.getLogger("torch.onnx._internal.exporter._registration").setLevel(logging.ERROR)  # on torchvision
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from inside the exporter
        exported = torch.onnx.export(
            program, input_names=["obs"], output_names=["action"], dynamic_shapes=_FREE_BATCH, verbose=False
        )
    assert exported is not None
    for node in exported.model.graph.all_nodes():
        node.metadata_props.clear()
    return exported.model_proto.SerializeToString()


def _trace(controller: Controller) -> ExportedProgram:
    example = torch.zeros(2, len(controller.obs_mean))  # with one row, torch would fix the batch size at 1
    try:
        with torch.no_grad():
            program = torch.export.export(controller.eval(), (example,), dynamic_shapes=_FREE_BATCH)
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
