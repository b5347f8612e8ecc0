"""A saved policy in its task, through the same code and on the same episodes as its run's evaluations."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from o2o.agents import PEX
from o2o.config.identity import derive_seed
from o2o.engine import Engine
from o2o.envs.make import spaces_of
from o2o.envs.pool import Pool
from o2o.envs.spaces import Spaces
from o2o.errors import O2OError
from o2o.policies.acting import Actor, evaluate
from o2o.policies.saved import Controller, Policy, Saved
from o2o.replay.scaling import Scaling


@dataclass(frozen=True)
class Rollouts:
    returns: np.ndarray  # [episodes]
    first_seed: int  # the first episode's, for `reset`
    first_actions: np.ndarray  # in [-1, 1]; rows after that episode's end mean nothing


class _Recorder(Actor):
    """Keeps the first episode's actions, and draws the noise if it explores."""

    def __init__(self, controller: Controller, engine: Engine, seeds: list[int], explore: bool) -> None:
        scaling = Scaling(controller.obs_mean.numpy(), controller.obs_std.numpy(), 1.0)
        super().__init__(controller.agent, [scaling], engine, len(seeds), explore)
        self.streams = [np.random.default_rng(derive_seed(seed, "explore")) for seed in seeds]
        self.first: list[np.ndarray] = []

    def __call__(self, obs: np.ndarray, noise: Tensor | None = None) -> np.ndarray:
        if self.explore:
            draws = [stream.standard_normal(self.agent.act_noise_dim) for stream in self.streams]
            noise = torch.from_numpy(np.stack(draws))[None]
        actions = super().__call__(obs, noise)
        self.first.append(actions[0].copy())
        return actions


def roll_out(saved: Saved, seed: int, episodes: int, explore: bool) -> Rollouts:
    """`saved.env` must have passed `o2o.envs.trust.check`."""
    check_fit(Policy(saved.controller, saved.env).spaces, spaces_of(saved.env))
    seeds = [derive_seed(seed, saved.env.name, "evaluation", slot) for slot in range(episodes)]
    engine = Engine("cpu")
    actor = _Recorder(saved.controller, engine, seeds, explore)
    with engine.session(threads=1), Pool([saved.env] * episodes, seeds) as pool:
        returns = evaluate(actor, pool)
    if not np.isfinite(returns).all():
        raise O2OError("The policy or the task gave NaN or infinity, so there is no score.")
    return Rollouts(returns, derive_seed(seeds[0], 0), np.stack(actor.first))


def check_fit(policy: Spaces, task: Spaces) -> None:
    mine, its = ((spaces.obs_dim, spaces.low.tolist(), spaces.high.tolist()) for spaces in (policy, task))
    if mine != its:
        raise O2OError(
            "The task has changed since training: the policy has {} observations and actions from {} to {}, "
            "and the task has {} and {} to {}.".format(*mine, *its)
        )


def action_rule(controller: Controller, explore: bool) -> str:
    if isinstance(controller.agent, PEX) and explore:
        return "sampled: the offline policy's mean or the new policy's sample, by softmax(κ·Q)"
    if isinstance(controller.agent, PEX):
        return "deterministic: of the two policies' mean actions, the one with the higher Q"
    return "sampled: with the noise of training" if explore else "deterministic: no exploration noise"
