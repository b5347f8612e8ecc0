"""Critic Regularized Regression (Wang et al., 2020), with a scalar critic: clone only the better actions."""

import torch
from torch import Tensor

from o2o.agents import ActorCriticSettings, Agent, Batch, Metrics, Noise
from o2o.config import PositiveCount
from o2o.nn import Adam, Critic, GaussianPolicy, Spec, polyak, target_of


class CRR(Agent):
    class Settings(ActorCriticSettings):  # the keys of the YAML node, as `self.cfg`
        samples: PositiveCount  # of the policy's actions, whose mean value an action has to beat

    acting = ("actor",)  # all that the saved policy needs

    def __init__(self, spec: Spec, cfg: Settings) -> None:
        super().__init__(spec, cfg)
        self.actor = GaussianPolicy(spec, cfg.hidden, tanh_mean=True, min_log_std=-5)
        self.critic = Critic(spec, cfg.hidden, cfg.critics, cfg.layer_norm)
        self.target_critic = target_of(self.critic)
        self.actor_adam = Adam(self.actor, cfg.actor_lr)
        self.critic_adam = Adam(self.critic, cfg.critic_lr)

    def noise_shapes(self, batch_size: int) -> dict[str, tuple[int, ...]]:
        return {"next": (batch_size, self.act_dim), "own": (self.cfg.samples, batch_size, self.act_dim)}

    def update(self, batch: Batch, noise: Noise, tick: int) -> Metrics:
        with torch.no_grad():
            next_actions = self.act(batch.next_obs, noise["next"], explore=True)  # [M, B, act_dim]
            next_q = self.target_critic(batch.next_obs, next_actions).amin(1)  # [M, E, B] to [M, B]
            y = batch.rewards + self.cfg.discount * (1 - batch.terminals) * next_q
        critic_loss = (self.critic(batch.obs, batch.actions) - y[:, None]).square().mean((1, 2))  # [M]
        self.critic_adam.step(critic_loss)
        polyak(self.target_critic, self.critic, self.cfg.tau)

        mean = self.actor(batch.obs)
        with torch.no_grad():
            own = [self.actor.sample(mean, draw).clamp(-1, 1) for draw in noise["own"].unbind(1)]
            baseline = torch.stack([self.critic(batch.obs, actions).amin(1) for actions in own]).mean(0)
            better = (self.critic(batch.obs, batch.actions).amin(1) > baseline).float()
        actor_loss = -(better * self.actor.log_prob(mean, batch.actions)).mean(1)
        self.actor_adam.step(actor_loss)
        return {"critic_loss": critic_loss, "actor_loss": actor_loss, "cloned_share": better.mean(1)}

    def act(self, obs: Tensor, noise: Tensor, explore: bool) -> Tensor:
        mean = self.actor(obs)
        return self.actor.sample(mean, noise).clamp(-1, 1) if explore else mean
