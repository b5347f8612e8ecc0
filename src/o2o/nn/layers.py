"""The arithmetic of N stacked ReLU networks whose weights are the rows of one `[N, P]` tensor.

One flat tensor makes Adam and Polyak one kernel each. The backward pass is written out because
autograd's would copy every layer's gradient into that tensor and mask each activation out of place.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import layer_norm


def padded(size: int) -> int:
    """Whole SIMD vectors for each member, so that its rounding does not depend on its place in a group."""
    return -(-size // 64) * 64


@dataclass(frozen=True)
class Layout:
    sizes: tuple[int, ...]  # input, hidden..., output
    layer_norm: bool

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        """Weight, bias and, with LayerNorm, gain and shift of each hidden layer; then the head's two."""
        shapes = []
        for n_in, n_out in pairwise(self.sizes[:-1]):
            shapes += [(n_in, n_out)] + [(1, n_out)] * (3 if self.layer_norm else 1)
        # The head is stored transposed: a product with few rows is much faster than one with few columns.
        return [*shapes, (self.sizes[-1], self.sizes[-2]), (self.sizes[-1], 1)]

    @cached_property
    def lengths(self) -> list[int]:
        """Of each entry of `shapes`, then of the padding."""
        lengths = [rows * columns for rows, columns in self.shapes]
        return [*lengths, padded(sum(lengths)) - sum(lengths)]

    def split(self, flat: Tensor) -> list[list[Tensor]]:
        """Views of `flat`, layer by layer."""
        parts = flat.split_with_sizes(self.lengths, 1)
        views = [part.view(-1, *shape) for part, shape in zip(parts, self.shapes, strict=False)]
        each = 4 if self.layer_norm else 2
        return [views[start : start + each] for start in range(0, len(views), each)]


def forward(x: Tensor, layers: list[list[Tensor]]) -> tuple[Tensor, list[Tensor]]:
    """`[N, B, in]` to `[N, B, out]`, with the input of each layer."""
    inputs = [x]
    for weight, bias, *norm in layers[:-1]:
        x = torch.baddbmm(bias, x, weight)
        if norm:
            gain, shift = norm
            x = torch.addcmul(shift, layer_norm(x, x.shape[-1:]), gain)
        inputs.append(x.relu_())
    weight, bias = layers[-1]
    return torch.baddbmm(bias, weight, x.mT).mT.contiguous(), inputs


class Backprop(torch.autograd.Function):
    """`forward` with its own backward pass, for networks without LayerNorm."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, flat: Tensor, layout: Layout) -> Tensor:
        ctx.layout, ctx.layers = layout, layout.split(flat)
        y, inputs = forward(x, ctx.layers)
        ctx.save_for_backward(flat, *inputs)
        return y

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        flat, *inputs = ctx.saved_tensors
        wants_x, wants_weights, _ = ctx.needs_input_grad
        gradient = None
        if wants_weights:
            gradient = flat.new_empty(flat.shape)
            gradient[:, flat.shape[1] - ctx.layout.lengths[-1] :].zero_()
            slots = ctx.layout.split(gradient)
            torch.bmm(d.mT, inputs[-1], out=slots[-1][0])
            torch.sum(d.mT, 2, keepdim=True, out=slots[-1][1])
        head = ctx.layers[-1][0]
        d = d * head if head.shape[1] == 1 else torch.bmm(d, head)
        for i in reversed(range(len(inputs) - 1)):
            torch.ops.aten.threshold_backward.grad_input(d, inputs[i + 1], 0, grad_input=d)  # ReLU's slope
            if wants_weights:
                torch.bmm(inputs[i].mT, d, out=slots[i][0])
                torch.sum(d, 1, keepdim=True, out=slots[i][1])
            if i > 0:
                d = torch.bmm(d, ctx.layers[i][0].mT)
        return torch.bmm(ctx.layers[0][0], d.mT).mT if wants_x else None, gradient, None
