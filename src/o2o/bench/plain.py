"""TD3+BC and IQL as they are usually written: `nn.Linear`, `torch.optim.Adam` and one run at a time."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

Update = Callable[[int, Tensor, Tensor, Tensor, Tensor, Tensor], None]  # step, s, a, r, s', d


def _network(n_in: int, n_out: int, device: torch.device) -> nn.Module:
    layers = [nn.Linear(n_in, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, n_out)]
    return nn.Sequential(*layers).to(device)


def _descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()


@torch.no_grad()
def _follow(target: nn.Module, live: nn.Module) -> None:
    for old, new in zip(target.parameters(), live.parameters(), strict=True):
        old.lerp_(new, 0.005)


def _values(critics: nn.ModuleList, s: Tensor, a: Tensor) -> list[Tensor]:
    both = torch.cat([s, a], 1)
    return [critic(both)[:, 0] for critic in critics]


def td3_bc(obs_dim: int, act_dim: int, device: torch.device) -> Update:
    actor = nn.Sequential(_network(obs_dim, act_dim, device), nn.Tanh())
    critics = nn.ModuleList(_network(obs_dim + act_dim, 1, device) for _ in range(2))
    target_actor, targets = copy.deepcopy(actor), copy.deepcopy(critics)
    actor_adam, critic_adam = (torch.optim.Adam(net.parameters(), 3e-4) for net in (actor, critics))

    def update(step: int, s: Tensor, a: Tensor, r: Tensor, s2: Tensor, d: Tensor) -> None:
        with torch.no_grad():
            a2 = (target_actor(s2) + (0.2 * torch.randn_like(a)).clamp(-0.5, 0.5)).clamp(-1, 1)
            y = r + 0.99 * (1 - d) * torch.minimum(*_values(targets, s2, a2))
        q1, q2 = _values(critics, s, a)
        _descend(critic_adam, mse_loss(q1, y) + mse_loss(q2, y))
        if step % 2:
            own = actor(s)
            q = critics[0](torch.cat([s, own], 1))
            _descend(actor_adam, -2.5 / q.abs().mean().detach() * q.mean() + mse_loss(own, a))
            _follow(targets, critics)
            _follow(target_actor, actor)

    return update


def iql(obs_dim: int, act_dim: int, device: torch.device) -> Update:
    actor, value = _network(obs_dim, act_dim, device), _network(obs_dim, 1, device)
    log_std = torch.zeros(act_dim, device=device, requires_grad=True)
    critics = nn.ModuleList(_network(obs_dim + act_dim, 1, device) for _ in range(2))
    targets = copy.deepcopy(critics)
    actor_adam = torch.optim.Adam([*actor.parameters(), log_std], 3e-4)
    value_adam, critic_adam = (torch.optim.Adam(net.parameters(), 3e-4) for net in (value, critics))

    def update(step: int, s: Tensor, a: Tensor, r: Tensor, s2: Tensor, d: Tensor) -> None:
        with torch.no_grad():
            q = torch.minimum(*_values(targets, s, a))
        u = q - value(s)[:, 0]
        _descend(value_adam, (torch.where(u < 0, 0.3, 0.7) * u.square()).mean())
        with torch.no_grad():
            weights = (3 * (q - value(s)[:, 0])).exp().clamp(max=100)
            y = r + 0.99 * (1 - d) * value(s2)[:, 0]
        policy = torch.distributions.Normal(actor(s).tanh(), log_std.clamp(-5, 2).exp())
        _descend(actor_adam, -(weights * policy.log_prob(a).sum(1)).mean())
        q1, q2 = _values(critics, s, a)
        _descend(critic_adam, mse_loss(q1, y) + mse_loss(q2, y))
        _follow(targets, critics)

    return update
