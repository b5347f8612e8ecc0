"""The fast path of an update: `layers.forward` for plain ReLU networks, with its backward pass written out.

Autograd's would copy every layer's gradient into the flat tensor, and mask each activation out of place.
"""

from typing import Any

import torch
from torch import Tensor

from o2o.nn import layers
from o2o.nn.layers import Layout
from o2o.nn.precision import hidden_dtype, in_float32, product


def applies_to(layout: Layout) -> bool:
    return layout.activation == "relu" and not layout.layer_norm and len(layout.sizes) > 2


class Backprop(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layout: Layout, precision: str | None, flat: Tensor, *inputs: Tensor) -> Tensor:
        rounded = flat.to(hidden_dtype(precision, flat))
        # A column of ones lets one product apply the first layer's weight and bias, and find both gradients.
        ones = inputs[0].new_ones(*inputs[0].shape[:2], 1)
        x = layers.join([*inputs, ones], len(flat)).to(rounded.dtype)
        activations = [x, product(x, layout.first_layer(rounded)).relu_()]
        for weight, bias in layout.split(rounded)[1:-1]:
            activations.append(_add_relu_(product(activations[-1], weight), bias))
        features = activations[-1].to(flat.dtype)
        head, bias = layout.split(flat)[-1]
        with in_float32(precision):
            y = torch.bmm(head, features.mT).mT
        ctx.layout, ctx.precision, ctx.inputs = layout, precision, len(inputs)
        ctx.save_for_backward(flat, rounded, features, *inputs, *activations)
        return torch.add(y, bias.mT, out=y.new_empty(y.shape))

    @staticmethod
    def backward(ctx: Any, d: Tensor) -> tuple[Tensor | None, ...]:
        flat, rounded, features, *rest = ctx.saved_tensors
        layout, inputs, activations = ctx.layout, rest[: ctx.inputs], rest[ctx.inputs :]
        if torch.is_grad_enabled():
            return None, None, *_differentiable_backward(ctx, d, [flat, *inputs])
        wants_weights, *wants_inputs = ctx.needs_input_grad[2:]

        # `slope` is the gradient at one hidden layer's output, from the last layer to the first.
        weights, head = layout.split(rounded), layout.split(flat)[-1][0]
        if head.shape[1] == 1:
            slope = torch.mul(d, head, out=torch.empty_like(activations[-1]))
        else:
            with in_float32(ctx.precision):
                slope = torch.bmm(d, head).to(rounded.dtype)
        gradient = torch.empty_like(rounded, memory_format=torch.contiguous_format)
        slots, ones = layout.split(gradient), rounded.new_ones(len(flat), 1, d.shape[1])
        for i in reversed(range(len(activations) - 1)):
            torch.ops.aten.threshold_backward.grad_input(slope, activations[i + 1], 0, grad_input=slope)
            if wants_weights and i == 0:
                product(activations[0].mT, slope, out=layout.first_layer(gradient))
            elif wants_weights:
                product(activations[i].mT, slope, out=slots[i][0])
                product(ones, slope, out=slots[i][1])  # twice as fast as a sum
            if i > 0:
                slope = product(slope, weights[i][0].mT)

        if wants_weights:
            gradient = gradient.to(flat.dtype)
            head_slot, bias_slot = layout.split(gradient)[-1]
            with in_float32(ctx.precision):
                torch.bmm(d.mT, features, out=head_slot)
            torch.sum(d.mT, 2, keepdim=True, out=bias_slot)
            gradient[:, flat.shape[1] - layout.lengths[-1] :].zero_()
        rows = weights[0][0].split_with_sizes([x.shape[-1] for x in inputs], 1)
        to_inputs = [_to_input(x, rows[i], slope) if wants_inputs[i] else None for i, x in enumerate(inputs)]
        return None, None, gradient if wants_weights else None, *to_inputs


def _add_relu_(x: Tensor, bias: Tensor) -> Tensor:
    """Torch has one kernel for the two, but only for float32 on a CPU, and it is private."""
    fused = x.is_cpu and x.dtype == torch.float32 and hasattr(torch, "_add_relu_")
    return torch._add_relu_(x, bias) if fused else x.add_(bias).relu_()


def _to_input(x: Tensor, weight: Tensor, slope: Tensor) -> Tensor:
    """The gradient of one input, summed over the networks that share it."""
    each = product(weight, slope.mT).mT.to(x.dtype)
    return each if len(each) == len(x) else each.unflatten(0, (len(x), -1)).sum(1)


def _differentiable_backward(ctx: Any, d: Tensor, saved: list[Tensor]) -> list[Tensor | None]:
    """For a loss that holds a gradient, such as a gradient penalty: autograd repeats the forward pass."""
    # As views they are nodes of their own, so one input's gradient does not flow on through another.
    flat, *inputs = arguments = [tensor.view_as(tensor) for tensor in saved]
    needs = ctx.needs_input_grad[2:]
    y = layers.forward(inputs, flat, ctx.layout, ctx.precision)
    wanted = [tensor for tensor, needed in zip(arguments, needs, strict=True) if needed]
    found = iter(torch.autograd.grad(y, wanted, d, create_graph=True))
    return [next(found) if needed else None for needed in needs]
