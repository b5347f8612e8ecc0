"""Stacked parameters: a perceptron and a free vector for each member."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor, nn

from o2o.nn import layers

Init = Literal["torch", "orthogonal", "xavier"]


@dataclass(frozen=True)
class Spec:
    """What a network must know of the task and of the group."""

    obs_dim: int
    act_dim: int
    generators: Sequence[torch.Generator]  # one for each member, for its initial weights

    @property
    def members(self) -> int:
        return len(self.generators)


class MLP(nn.Module):
    """`ensemble` ReLU networks for each member: `[M, B, sizes[0]]` to `[M, E, B, sizes[-1]]`."""

    def __init__(
        self,
        spec: Spec,
        sizes: Sequence[int],
        *,
        ensemble: int = 1,
        layer_norm: bool = False,
        init: Init = "torch",
    ) -> None:
        super().__init__()
        self.layout = layers.Layout(tuple(sizes), layer_norm)
        weights = torch.zeros(spec.members, ensemble, sum(self.layout.lengths))
        for member, generator in zip(weights, spec.generators, strict=True):
            for network in member:
                self._initialise(network, init, generator)
        self.weights = nn.Parameter(weights)

    def _initialise(self, network: Tensor, init: Init, generator: torch.Generator) -> None:
        for n_in, (weight, bias, *norm) in zip(
            self.layout.sizes, self.layout.split(network[None]), strict=False
        ):
            if init == "torch":  # as nn.Linear
                weight.uniform_(-(n_in**-0.5), n_in**-0.5, generator=generator)
                bias.uniform_(-(n_in**-0.5), n_in**-0.5, generator=generator)
            elif init == "orthogonal":
                nn.init.orthogonal_(weight[0], gain=2**0.5, generator=generator)
            else:
                nn.init.xavier_uniform_(weight[0], generator=generator)
            if norm:
                norm[0].fill_(1)

    def forward(self, x: Tensor, weights: Tensor | None = None) -> Tensor:
        """`weights`, if given, stands in for `self.weights`: part of the ensemble, or a detached view."""
        weights = self.weights if weights is None else weights
        members, ensemble, _ = weights.shape
        flat = weights.flatten(0, 1)
        if ensemble > 1:
            x = x[:, None].expand(-1, ensemble, -1, -1).flatten(0, 1)
        if torch.is_grad_enabled() and not self.layout.layer_norm:
            y = layers.Backprop.apply(x, flat, self.layout)
        else:
            y, _ = layers.forward(x, self.layout.split(flat))
        return y.view(members, ensemble, *y.shape[1:])


class Vector(nn.Module):
    """`size` free parameters for each member. Calling it returns them as `[M, size]`."""

    def __init__(self, spec: Spec, size: int, value: float = 0.0) -> None:
        super().__init__()
        self.size = size
        self.weights = nn.Parameter(torch.full((spec.members, layers.padded(size)), value))

    def forward(self) -> Tensor:
        return self.weights[:, : self.size]
