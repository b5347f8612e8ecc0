"""One episode in each simulator of a pool, taken a step at a time so that training can go on between."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch

from o2o.config.identity import derive_seed
from o2o.envs.pool import Pool
from o2o.policies.acting import BatchedPolicy


class Rollouts(NamedTuple):
    returns: np.ndarray  # [episodes]
    successes: np.ndarray  # [episodes]; 1 or 0, or NaN where the task did not say
    first_seed: int  # the first episode's, for `reset`
    first_actions: np.ndarray  # in [-1, 1]; rows after that episode's end mean nothing


def play(policy: BatchedPolicy, pool: Pool, seeds: Sequence[int]) -> Rollouts:
    """An episode for each seed: all at once, or in turn where the pool has a single slot."""
    slots = len(pool.obs)
    turns = [Rollout(policy, pool, seeds[at : at + slots]).finish() for at in range(0, len(seeds), slots)]
    return turns[0]._replace(
        returns=np.concatenate([turn.returns for turn in turns]),
        successes=np.concatenate([turn.successes for turn in turns]),
    )


class Rollout:
    """`seeds` become the pool's. They also seed the noise of a policy that samples, alike each time."""

    def __init__(self, policy: BatchedPolicy, pool: Pool, seeds: Sequence[int]) -> None:
        self.policy, self.pool = policy, pool
        samples = policy.explore or policy.agent.samples_in_evaluation
        self._noise = [np.random.default_rng(derive_seed(seed, "explore")) for seed in seeds if samples]
        self.returns = np.zeros(len(seeds))  # NaN where the policy gave an action that is no number
        self.successes = np.full(len(seeds), np.nan)  # as in `Step`
        self.first_actions: list[np.ndarray] = []  # of the first simulator, also past its episode's end
        self._active = np.ones(len(seeds), bool)
        self._actions: Callable[[], np.ndarray] | None = None
        self.done = False
        pool.reset(seeds)
        self.first_seed = pool.episode_seeds[0]
        self._act()

    def proceed(self, wait: bool) -> None:
        """Do what can be done now. With `wait`, that includes waiting for the simulators."""
        if self._actions:
            self._send(self._actions())
        elif wait or self.pool.ready():
            step = self.pool.receive()
            self.returns[step.done] = step.returns[step.done]
            self.successes[step.done] = step.successes[step.done]
            self._active &= ~step.done
            self.done = not self._active.any()
            if not self.done:
                self._act()

    def finish(self) -> Rollouts:
        while not self.done:
            self.proceed(wait=True)
        return Rollouts(self.returns, self.successes, self.first_seed, np.stack(self.first_actions))

    def _act(self) -> None:
        draws = [stream.standard_normal(self.policy.agent.act_noise_dim) for stream in self._noise]
        noise = torch.from_numpy(np.stack(draws)).float().view_as(self.policy.noise) if draws else None
        actions = self.policy.start(self.pool.obs, noise)
        if self.policy.engine.on_gpu:
            self._actions = actions  # fetched at the next call, with an update queued behind them by then
        else:
            self._send(actions())

    def _send(self, actions: np.ndarray) -> None:
        self._actions = None
        self.first_actions.append(actions[0].copy())
        broken = self._active & ~np.isfinite(actions).all(1)
        self.returns[broken], self._active[broken] = np.nan, False
        self.pool.send(actions, self._active)
