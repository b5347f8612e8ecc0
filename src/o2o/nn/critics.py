"""Action-value and state-value networks."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from o2o.nn.layers import Activation
from o2o.nn.mlp import MLP, Init, Spec


class Critic(nn.Module):
    """An ensemble of Q networks. Every method maps `[M, B, ...]` states and actions to `[M, E, B]`.

    Args:
        spec: The agent's.
        hidden: The widths of the hidden layers.
        ensemble, layer_norm, init, activation: As in `MLP`.
    """

    def __init__(
        self,
        spec: Spec,
        hidden: Sequence[int],
        ensemble: int = 2,
        layer_norm: bool = False,
        init: Init = "torch",
        activation: Activation = "relu",
    ) -> None:
        super().__init__()
        sizes = [spec.obs_dim + spec.act_dim, *hidden, 1]
        self.net = MLP(
            spec, sizes, ensemble=ensemble, layer_norm=layer_norm, init=init, activation=activation
        )

    def forward(self, obs: Tensor, actions: Tensor, weights: Tensor | None = None) -> Tensor:
        return self.net([obs, actions], weights).squeeze(-1)

    def frozen(self, obs: Tensor, actions: Tensor, first: int | None = None) -> Tensor:
        """The values of the `first` critics, or of all, with no gradient for their weights."""
        return self(obs, actions, self.net.weights.detach()[:, :first])

    def subset(self, obs: Tensor, actions: Tensor, size: int, noise: Tensor) -> Tensor:
        """The values of `size` critics, which the `[M, E]` `noise` picks at random. The rest never run."""
        weights: Tensor = self.net.weights
        members, ensemble, _ = weights.shape
        if size < ensemble:
            first = torch.arange(members, device=noise.device)[:, None] * ensemble
            chosen = first + noise.argsort(1)[:, :size]
            weights = weights.flatten(0, 1).index_select(0, chosen.flatten()).view(members, size, -1)
        return self(obs, actions, weights)


class Value(nn.Module):
    """V(s): `[M, B, obs_dim]` to `[M, B]`.

    Args:
        spec: The agent's.
        hidden: The widths of the hidden layers.
        layer_norm, init, activation: As in `MLP`.
    """

    def __init__(
        self,
        spec: Spec,
        hidden: Sequence[int],
        layer_norm: bool = False,
        init: Init = "torch",
        activation: Activation = "relu",
    ) -> None:
        super().__init__()
        self.net = MLP(
            spec, [spec.obs_dim, *hidden, 1], layer_norm=layer_norm, init=init, activation=activation
        )

    def forward(self, obs: Tensor) -> Tensor:
        return self.net(obs).squeeze(1, -1)
