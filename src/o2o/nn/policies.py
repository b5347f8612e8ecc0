"""Policies over actions in [-1, 1]. States are `[M, B, obs_dim]`; `noise` is standard normal.

The densities are written out because `torch.distributions` reads its arguments back on the host.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from o2o.nn.mlp import MLP, Init, Spec, Vector


def _log_normal(z: Tensor, log_std: Tensor) -> Tensor:
    """The log-density, for each dimension, of a point `z` standard deviations from the mean."""
    return -0.5 * z.square() - log_std - 0.5 * math.log(2 * math.pi)


class DeterministicPolicy(nn.Module):
    """π(s) = tanh(MLP(s))."""

    def __init__(self, spec: Spec, hidden: Sequence[int]) -> None:
        super().__init__()
        self.net = MLP(spec, [spec.obs_dim, *hidden, spec.act_dim])

    def forward(self, obs: Tensor) -> Tensor:
        return self.net(obs).squeeze(1).tanh()


class GaussianPolicy(nn.Module):
    """N(mean(s), σ²) with a σ that does not depend on the state. Calling it gives the mean."""

    def __init__(
        self, spec: Spec, hidden: Sequence[int], *, tanh_mean: bool, min_log_std: float, init: Init = "torch"
    ) -> None:
        super().__init__()
        self.net = MLP(spec, [spec.obs_dim, *hidden, spec.act_dim], init=init)
        self.raw_log_std = Vector(spec, spec.act_dim)
        self.tanh_mean, self.min_log_std = tanh_mean, min_log_std

    def forward(self, obs: Tensor) -> Tensor:
        mean = self.net(obs).squeeze(1)
        return mean.tanh() if self.tanh_mean else mean

    def log_std(self) -> Tensor:
        return self.raw_log_std().clamp(self.min_log_std, 2)[:, None]  # [M, 1, act_dim]

    def sample(self, mean: Tensor, noise: Tensor) -> Tensor:
        return mean + self.log_std().exp() * noise

    def log_prob(self, mean: Tensor, actions: Tensor) -> Tensor:
        log_std = self.log_std()
        return _log_normal((actions - mean) / log_std.exp(), log_std).sum(-1)


class SquashedGaussianPolicy(nn.Module):
    """a = tanh(u) with u ~ N(mean(s), σ(s)²). Calling it gives tanh of the mean."""

    def __init__(self, spec: Spec, hidden: Sequence[int], init: Init = "torch") -> None:
        super().__init__()
        self.net = MLP(spec, [spec.obs_dim, *hidden, 2 * spec.act_dim], init=init)

    def forward(self, obs: Tensor) -> Tensor:
        return self.net(obs).squeeze(1).chunk(2, -1)[0].tanh()

    def sample(self, obs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """A reparameterised action and its `[M, B]` log-density."""
        mean, log_std = self.net(obs).squeeze(1).chunk(2, -1)
        log_std = log_std.clamp(-20, 2)
        u = torch.addcmul(mean, log_std.exp(), noise)
        # log(1 − tanh²u), finite for any u. torch's softplus would round by a member's place in the group.
        log_slope = 2 * (math.log(2) - u.abs() - (-2 * u.abs()).exp().log1p())
        return u.tanh(), (_log_normal(noise, log_std) - log_slope).sum(-1)
