"""Adam, target networks and schedules, none of which reads a value back on the host."""

import copy
import math
from typing import TypeVar

import torch
from torch import Tensor, nn

Network = TypeVar("Network", bound=nn.Module)


class Adam(nn.Module):
    """Fused Adam for one network. It is a module, so its moments are saved and moved with the agent."""

    count: Tensor

    def __init__(self, network: nn.Module, lr: float) -> None:
        super().__init__()
        self.lr = lr
        self.targets = tuple(network.parameters())
        self.register_buffer("count", torch.zeros(()))
        for i, weights in enumerate(self.targets):
            self.register_buffer(f"mean{i}", torch.zeros_like(weights))
            self.register_buffer(f"square{i}", torch.zeros_like(weights))

    def step(self, loss: Tensor, lr_scale: Tensor | None = None) -> None:
        """Descend on the `[M]` losses. That is on their sum, which leaves each member its own gradient."""
        # Passing ones as `grad_outputs` would save the sum, but makes torch spend a second importing sympy.
        gradients = torch.autograd.grad(loss.sum(), self.targets, materialize_grads=True)
        each = range(len(self.targets))
        with torch.no_grad():
            self.count += 1
            # The kernel behind torch.optim.Adam(fused=True), whose class costs seconds of imports.
            torch._fused_adam_(
                self.targets,
                [gradient.contiguous() for gradient in gradients],
                [getattr(self, f"mean{i}") for i in each],
                [getattr(self, f"square{i}") for i in each],
                [],
                [self.count for _ in each],
                lr=self.lr if lr_scale is None else self.lr * lr_scale,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                eps=1e-8,
                amsgrad=False,
                maximize=False,
            )


def target_of(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def polyak(target: nn.Module, network: nn.Module, tau: float) -> None:
    """θ̄ ← (1 − τ)·θ̄ + τ·θ"""
    for old, new in zip(target.parameters(), network.parameters(), strict=True):
        old.lerp_(new, tau)


def cosine_decay(step: Tensor, horizon: int) -> Tensor:
    """From 1 at step 0 down to 0 at `horizon`, where it stays."""
    return 0.5 * (1 + torch.cos(math.pi * (step / horizon).clamp(max=1)))
