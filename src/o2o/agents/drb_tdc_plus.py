"""DRB-TDC+: DRB-TDC on learnt embeddings. See docs/algorithms/drb-tdc-plus.md.

Its replay is the sampler `o2o.replay.Annealed`.
"""

import copy
from dataclasses import replace
from typing import ClassVar, Self

import torch
from pydantic import model_validator
from torch import Tensor

from o2o.agents.base import Metrics, Noise
from o2o.agents.drb_tdc import DRBTDC
from o2o.agents.drb_tdc_ensemble import NStepTD3
from o2o.agents.handover import Pretrained
from o2o.agents.td3_bc import TD3BC
from o2o.agents.td7 import Encoder, embedding
from o2o.config import Count, Fraction, NonNegative, Positive
from o2o.config.settings import Share
from o2o.nn import Adam, Critic, DeterministicPolicy, Spec, polyak, polyak_where, target_of
from o2o.replay.batch import Batch

FALLS_MEMORY = 250  # the actor steps that the share of falls is averaged over: one batch seldom has a fall


class EncodingActor(DeterministicPolicy):
    """π(s, z), with a slow copy of the encoder's f inside."""

    def __init__(self, spec: Spec, cfg: "EmbeddedTD3.Settings", encoder: Encoder) -> None:
        wider = replace(spec, obs_dim=spec.obs_dim + cfg.hidden[0])
        super().__init__(wider, cfg.hidden, layer_norm=cfg.actor_layer_norm, tanh_mean=cfg.tanh_mean)
        self.gain, self.f = cfg.input_gain, copy.deepcopy(encoder.f).requires_grad_(False)

    def forward(self, obs: Tensor) -> Tensor:
        return super().forward(torch.cat([self.gain * obs, embedding(self.f, obs)], -1))


class EncodingCritic(Critic):
    """Q(s, a, z, g(z, a)), with a slow copy of the encoder inside."""

    def __init__(self, spec: Spec, cfg: "EmbeddedTD3.Settings", encoder: Encoder) -> None:
        wider = replace(spec, obs_dim=spec.obs_dim + 2 * cfg.hidden[0])
        super().__init__(wider, cfg.critic_widths, cfg.critics, cfg.layer_norm, activation="silu")
        self.gain, self.encoder = cfg.input_gain, copy.deepcopy(encoder).requires_grad_(False)

    def forward(self, obs: Tensor, actions: Tensor, weights: Tensor | None = None) -> Tensor:
        z = self.encoder.state(obs)
        inputs = [self.gain * obs, self.gain * actions, z, self.encoder.pair(z, actions)]
        return self.net(inputs, weights).squeeze(-1)


class EmbeddedTD3(NStepTD3):
    """What both phases add to TD3: TD7's embeddings, which learn to predict the next state."""

    class Settings(NStepTD3.Settings):
        encoder_tau: Fraction
        """The Polyak rate at which the actor's and the critics' copies of the encoder follow it."""
        input_gain: Positive
        """A factor on observations and actions, so that the much wider embeddings do not drown them out."""
        average_rate: Share | None
        """The Polyak rate of a further average of the actor, which evaluations then play.

        `null` keeps no such average, and leaves the choice to `evaluate_target`.
        """

        @model_validator(mode="after")
        def _one_choice(self) -> Self:
            if self.average_rate is not None and not self.evaluate_target:
                raise ValueError(
                    "evaluate_target=false needs average_rate=null too, to score the latest actor"
                )
            return self

    acting: ClassVar[tuple[str, ...]] = ("actor", "target_actor", "averaged_actor")
    actor: EncodingActor
    critic: EncodingCritic

    def __init__(self, spec: Spec, cfg: Settings) -> None:
        super().__init__(spec, cfg)
        if cfg.average_rate is not None:
            self.averaged_actor = target_of(self.actor)
            self.evaluated_actor, self.scored_policy = "averaged_actor", "averaged"

    def _networks(self, spec: Spec) -> tuple[EncodingActor, EncodingCritic]:
        self.encoder = Encoder(spec, self.cfg.hidden, activation="silu")
        self.encoder_adam = Adam(self.encoder, self.cfg.critic_lr)
        return EncodingActor(spec, self.cfg, self.encoder), EncodingCritic(spec, self.cfg, self.encoder)

    def update(self, batch: Batch, noise: Noise, tick: int) -> Metrics:
        metrics = self._learn_embeddings(batch) if tick == 0 else {}
        metrics = super().update(batch, noise, tick) | metrics
        if tick == self.period - 1 and self.cfg.average_rate is not None:
            polyak(self.averaged_actor, self.actor, self.cfg.average_rate)
        return metrics

    def _learn_embeddings(self, batch: Batch) -> Metrics:
        loss = self.encoder.loss(batch)
        self.encoder_adam.step(loss)
        polyak(self.actor.f, self.encoder.f, self.cfg.encoder_tau)
        polyak(self.critic.encoder, self.encoder, self.cfg.encoder_tau)
        return {"encoder_loss": loss}

    def load_pretrained(self, state: Pretrained) -> None:
        """The average starts as the policy that was evaluated before."""
        super().load_pretrained(state)
        if self.cfg.average_rate is not None:
            polyak(self.averaged_actor, getattr(self, state.agent.evaluated_actor, self.actor), 1)


class EmbeddedTD3BC(EmbeddedTD3, TD3BC):
    """The offline agent of DRB-TDC+: TD3+BC whose networks also read learnt embeddings."""

    class Settings(EmbeddedTD3.Settings, TD3BC.Settings):
        pass


class DRBTDCPlus(EmbeddedTD3, DRBTDC):
    """The online agent of DRB-TDC+: DRB-TDC on learnt embeddings."""

    class Settings(EmbeddedTD3.Settings, DRBTDC.Settings):
        fall_weight: NonNegative
        """Keeps the cloning weight high for as long as the robot keeps falling.

        The weight is at least this times the share of transitions that terminate, up to `fall_cap`.
        """
        fall_cap: NonNegative
        """The highest cloning weight that falls can keep up."""
        judged_episodes: Count
        """0 selects no policy. Above 0, the mean return of that many training episodes selects
        the policy to evaluate, although that policy did not play them. Prefer the run's `best` policy.
        """

    acting = (*EmbeddedTD3.acting, "best_actor")
    falls: Tensor
    episodes: Tensor
    mean_return: Tensor
    record: Tensor

    def __init__(self, spec: Spec, cfg: Settings) -> None:
        super().__init__(spec, cfg)
        for name in ("falls", "episodes", "mean_return", "record"):
            self.register_buffer(name, torch.zeros(spec.members))
        if cfg.judged_episodes:
            self.best_actor, self.scored_policy = target_of(self.actor), "selected"

    def constraint_weight(self, batch: Batch) -> Tensor:
        """The cloning weight, which stays high for as long as the robot keeps falling."""
        self.falls.lerp_(batch.terminals.mean(1), 1 / FALLS_MEMORY)
        floor = (self.cfg.fall_weight * self.falls).clamp(max=self.cfg.fall_cap)
        return super().constraint_weight(batch).maximum(floor)

    def load_pretrained(self, state: Pretrained) -> None:
        super().load_pretrained(state)
        if self.cfg.judged_episodes:
            polyak(self.best_actor, self.get_submodule(self.evaluated_actor), 1)

    def episode_ended(self, ended: Tensor, returns: Tensor) -> None:
        """Select the current policy for evaluation if the recent mean return is the best so far."""
        if span := self.cfg.judged_episodes:
            self.episodes += ended
            self.mean_return.lerp_(returns, ended / self.episodes.clamp(1, span))
            first = self.episodes <= span
            better = ended & ~first & (self.mean_return >= self.record)
            self.record.copy_(torch.where(first | better, self.mean_return, self.record))
            polyak_where(better, self.best_actor, self.get_submodule(self.evaluated_actor))

    def act(self, obs: Tensor, noise: Tensor, explore: bool) -> Tensor:
        selected = self.cfg.judged_episodes and not explore
        return self.best_actor(obs) if selected else super().act(obs, noise, explore)
