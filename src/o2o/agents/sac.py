"""SAC with a learnt temperature (Haarnoja et al., 2018). RLPD (Ball et al., 2023) is one of its settings."""

import math
from typing import Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from o2o.agents.base import (
    Agent,
    EnsembleSize,
    Metrics,
    Noise,
    Period,
    ShippedSettings,
    bellman_error,
    bellman_target,
)
from o2o.config import Positive, Real
from o2o.nn import Adam, Critic, Spec, SquashedGaussianPolicy, Vector, polyak, target_of
from o2o.nn.mlp import Init
from o2o.replay.batch import Batch


class SAC(Agent):
    """It takes `Agent`'s arguments. docs/sac.md explains each of its `Settings`."""

    class Settings(ShippedSettings):
        init: Init
        target_critics: EnsembleSize  # the target is the minimum over this many, picked at random
        actor_value: Literal["min", "mean"]  # over all critics
        actor_every: Period
        temperature: Positive  # α at the start
        temperature_lr: Positive
        temperature_gradient: Literal["log_alpha", "alpha"]  # the factor g in the temperature's loss
        entropy_per_dim: Real  # the target entropy H, divided by the number of actions

        @model_validator(mode="after")
        def _enough_critics(self) -> Self:
            if self.target_critics > self.critics:
                raise ValueError("target_critics cannot exceed critics")
            return self

    acting = ("actor",)
    reports_errors = True
    reports_energy = True

    def __init__(self, spec: Spec, cfg: Settings) -> None:
        super().__init__(spec, cfg)
        self.period = cfg.actor_every
        self.actor = SquashedGaussianPolicy(spec, cfg.hidden, cfg.init, tanh_mean=cfg.tanh_mean)
        self.critic = Critic(spec, cfg.hidden, cfg.critics, cfg.layer_norm, cfg.init)
        self.log_alpha = Vector(spec, 1, math.log(cfg.temperature))
        self.target_critic = target_of(self.critic)
        self.actor_adam = Adam(self.actor, cfg.actor_lr)
        self.critic_adam = Adam(self.critic, cfg.critic_lr)
        self.alpha_adam = Adam(self.log_alpha, cfg.temperature_lr)

    def noise_shapes(self, batch_size: int) -> dict[str, tuple[int, ...]]:
        actions = (batch_size, self.act_dim)
        return {"target": actions, "actor": actions, "subset": (self.cfg.critics,)}

    def update(self, batch: Batch, noise: Noise, tick: int) -> Metrics:
        alpha = self.log_alpha().detach().exp()  # [M, 1]
        loss, metrics = self.critic_loss(batch, noise, alpha)
        self.critic_adam.step(loss)
        if tick == self.period - 1:
            loss, entropy = self.actor_loss(batch, noise, alpha)
            self.actor_adam.step(loss)
            self.alpha_adam.step(self.temperature_loss(entropy))
            metrics |= {"actor_loss": loss, "energy": -loss, "entropy": entropy, "alpha": alpha[:, 0]}
        polyak(self.target_critic, self.critic, self.cfg.tau)
        return metrics

    def critic_loss(self, batch: Batch, noise: Noise, alpha: Tensor) -> tuple[Tensor, Metrics]:
        cfg = self.cfg
        with torch.no_grad():
            next_actions, log_prob = self.actor.sample(batch.next_obs, noise["target"])
            next_q = self.target_critic.subset(
                batch.next_obs, next_actions, cfg.target_critics, noise["subset"]
            )
            y = bellman_target(batch, cfg.discount, next_q.amin(1) - alpha * log_prob)
        q = self.critic(batch.obs, batch.actions)
        loss = bellman_error(q, y, batch)
        return loss, {"critic_loss": loss, "q": q.detach().mean((1, 2))}

    def actor_loss(self, batch: Batch, noise: Noise, alpha: Tensor) -> tuple[Tensor, Tensor]:
        """The loss, and the policy's entropy."""
        actions, log_prob = self.actor.sample(batch.obs, noise["actor"])
        q = self.critic.frozen(batch.obs, actions)
        value = q.amin(1) if self.cfg.actor_value == "min" else q.mean(1)
        return (alpha * log_prob - value).mean(1), -log_prob.detach().mean(1)

    def temperature_loss(self, entropy: Tensor) -> Tensor:
        log_alpha = self.log_alpha()[:, 0]
        g = log_alpha if self.cfg.temperature_gradient == "log_alpha" else log_alpha.exp()
        return g * (entropy - self.cfg.entropy_per_dim * self.act_dim)

    def act(self, obs: Tensor, noise: Tensor, explore: bool) -> Tensor:
        return self.actor.sample(obs, noise)[0] if explore else self.actor(obs)
