"""From the simulator's states to the agent's actions, for exploration and for evaluation."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from o2o.agents.base import Agent
from o2o.engine import Engine
from o2o.envs.pool import Pool
from o2o.replay.scaling import Scaling


class Actor:
    """Acts in `slots` environments for each member, with one wait for the device."""

    def __init__(
        self, agent: Agent, scalings: Sequence[Scaling], engine: Engine, slots: int, explore: bool
    ) -> None:
        self.agent, self.explore = agent, explore
        self.mean = np.stack([scaling.obs_mean for scaling in scalings])[:, None]
        self.std = np.stack([scaling.obs_std for scaling in scalings])[:, None]
        self.obs, self.noise, self.actions = (
            torch.zeros(len(scalings), slots, width, device=engine.device)
            for width in (self.mean.shape[2], agent.act_noise_dim, agent.act_dim)
        )
        self._act = engine.repeatable(self._work)

    def _work(self) -> None:
        with torch.no_grad():
            self.actions.copy_(self.agent.act(self.obs, self.noise, self.explore))

    def __call__(self, obs: np.ndarray, noise: Tensor | None = None) -> np.ndarray:
        """`[M·slots, obs_dim]` raw states to `[M·slots, act_dim]` actions."""
        scaled = (obs.reshape(self.obs.shape) - self.mean) / self.std
        self.obs.copy_(torch.from_numpy(scaled), non_blocking=True)
        if noise is not None:
            self.noise.copy_(noise, non_blocking=True)
        self._act()
        return self.actions.to("cpu", copy=True).numpy().reshape(len(obs), -1)


def evaluate(actor: Actor, pool: Pool) -> np.ndarray:
    """The return of each slot's first episode; NaN where the policy gave an action that is no number."""
    pool.reset()
    returns, active = np.zeros(len(pool.obs)), np.ones(len(pool.obs), bool)
    while active.any():
        actions = actor(pool.obs)
        broken = active & ~np.isfinite(actions).all(1)
        returns[broken], active[broken] = np.nan, False
        pool.send(actions, active)
        step = pool.receive()
        returns[step.done] = step.returns[step.done]
        active &= ~step.done
    return returns
