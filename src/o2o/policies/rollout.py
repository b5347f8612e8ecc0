"""One episode in each simulator of a pool, taken a step at a time so that training can go on between."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from o2o.config.identity import derive_seed
from o2o.envs.pool import Pool
from o2o.policies.acting import BatchedPolicy


class Rollout:
    """`seeds` are the pool's. They also seed the noise of a policy that samples, alike in every rollout."""

    def __init__(self, policy: BatchedPolicy, pool: Pool, seeds: Sequence[int]) -> None:
        self.policy, self.pool = policy, pool
        samples = policy.explore or policy.agent.samples_in_evaluation
        self._noise = [np.random.default_rng(derive_seed(seed, "explore")) for seed in seeds if samples]
        self.returns = np.zeros(len(seeds))  # NaN where the policy gave an action that is no number
        self.first_actions: list[np.ndarray] = []  # of the first simulator, also past its episode's end
        self._active = np.ones(len(seeds), bool)
        self._actions: Callable[[], np.ndarray] | None = None
        self.done = False
        pool.reset()
        self._act()

    def proceed(self, wait: bool) -> None:
        """Do what can be done now. With `wait`, that includes waiting for the simulators."""
        if self._actions:
            self._send(self._actions())
        elif wait or self.pool.ready():
            step = self.pool.receive()
            self.returns[step.done] = step.returns[step.done]
            self._active &= ~step.done
            self.done = not self._active.any()
            if not self.done:
                self._act()

    def finish(self) -> np.ndarray:
        while not self.done:
            self.proceed(wait=True)
        return self.returns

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
