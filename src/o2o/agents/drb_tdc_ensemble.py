"""DRB-TDC beyond its paper: docs/drb-tdc-ensemble.md. The ensemble itself is one of TD3's settings."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from o2o.agents.base import Metrics, Noise
from o2o.agents.drb_tdc import DRBTDC
from o2o.agents.td3_bc import TD3BC
from o2o.config import Count, Integer, NonNegative
from o2o.nn import Spec, polyak
from o2o.replay.buffers import Batch
from o2o.replay.n_step import n_step

UpToHundred = Annotated[Integer, Field(ge=1, le=100)]


class NStepTD3BC(TD3BC):
    """The offline phase."""

    class Settings(TD3BC.Settings):
        n_step: UpToHundred  # the rewards in a critic's target
        evaluate_target: bool  # whether to evaluate the target actor, which averages the recent actors

    acting = ("actor", "target_actor")

    def __init__(self, spec: Spec, cfg: Settings) -> None:
        super().__init__(spec, cfg)
        self.path_length = cfg.n_step

    def critic_loss(self, batch: Batch, noise: Noise) -> tuple[Tensor, Metrics]:
        return super().critic_loss(n_step(batch, self.cfg.discount), noise)

    def act(self, obs: Tensor, noise: Tensor, explore: bool) -> Tensor:
        if self.cfg.evaluate_target and not explore:
            return self.target_actor(obs)
        return super().act(obs, noise, explore)


class DRBTDCEnsemble(DRBTDC):
    class Settings(DRBTDC.Settings):
        n_step: UpToHundred
        evaluate_target: bool
        critic_only: Count  # the steps for which the actor stands still
        candidates: UpToHundred  # the noisy actions that exploring chooses among
        optimism: NonNegative  # it takes the one with the highest mean Q + optimism · std Q

    acting = ("actor", "target_actor", "critic")

    def __init__(self, spec: Spec, cfg: Settings) -> None:
        super().__init__(spec, cfg)
        self.path_length = cfg.n_step
        self.act_noise_dim = cfg.candidates * spec.act_dim

    def update(self, batch: Batch, noise: Noise, tick: int) -> Metrics:
        cfg = self.cfg
        loss, metrics = self.critic_loss(n_step(batch, cfg.discount), noise)
        self.critic_adam.step(loss)
        if tick == self.period - 1:
            loss, actor_metrics = self.actor_loss(batch)
            self.actor_adam.step(loss, lr_scale=(batch.step >= cfg.critic_only).float())
            polyak(self.target_critic, self.critic, cfg.tau)
            polyak(self.target_actor, self.actor, cfg.tau)
            metrics |= actor_metrics
        return metrics

    def act(self, obs: Tensor, noise: Tensor, explore: bool) -> Tensor:
        cfg = self.cfg
        if not explore:
            return self.target_actor(obs) if cfg.evaluate_target else self.actor(obs)
        if cfg.candidates == 1:
            return super().act(obs, noise, explore)
        noise = noise.unflatten(2, (cfg.candidates, -1))  # [M, N, K, act_dim]
        actions = (self.actor(obs)[:, :, None] + cfg.exploration_noise * noise).clamp(-1, 1)
        q = self.critic(obs.repeat_interleave(cfg.candidates, 1), actions.flatten(1, 2))
        best = (q.mean(1) + cfg.optimism * q.std(1, correction=0)).view(actions.shape[:3]).argmax(2)
        return actions.take_along_dim(best[..., None, None], 2).squeeze(2)
