"""Make a clone steadier by PPO (Schulman et al., 2017), while it stays near the clone in the real states.

A clone of ten episodes has never seen how to recover from a stumble, and PPO teaches it that. The anchor
keeps the real gait, and the action noise, which PPO would otherwise shrink.
"""

from collections.abc import Iterator
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn
from torch.distributions import Normal

from experiments.replicas.cloning import Clone, mlp

ENVS, HORIZON, EPOCHS, BATCH = 64, 256, 3, 1024
DISCOUNT, TRACE, CLIP = 0.99, 0.9, 0.2
CRITIC_ONLY_ROUNDS = 4
REWARD_SCALE = 0.005  # brings values near 1


class _Drill(gymnasium.Wrapper):
    """Practice near the real states. Falls are too rare to learn from, so an unusual posture costs too."""

    def __init__(self, env: gymnasium.Env, real_obs: np.ndarray, posture: float) -> None:
        super().__init__(env)
        self.real_obs, self.posture = real_obs, posture
        self.usual, self.spread = real_obs[:, :2].mean(axis=0), real_obs[:, :2].std(axis=0)  # height, pitch

    def reset(self, **kwargs: Any) -> tuple[np.ndarray, dict]:
        obs, info = self.env.reset(**kwargs)
        if self.np_random.random() < 0.5:
            obs = self.np_random.choice(self.real_obs).astype(np.float64)
            self.unwrapped.set_state(*np.split(np.r_[0.0, obs], 2))
        return obs, info

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict]:
        obs, reward, fallen, timed_out, _ = self.env.step(action)
        offset = (obs[:2] - self.usual) / self.spread
        cost = self.posture * min(offset.dot(offset), 25)
        return obs, reward - cost, fallen or abs(obs[1]) > 1, timed_out, {}


def tune(
    clone: Clone, task: str, rounds: int, *, limit: int, posture: float, anchor: float, rate: float = 2e-4
) -> Iterator[list[float]]:
    """Improve `clone` in place, in episodes of at most `limit` steps. Yield each round's returns."""
    envs = gymnasium.vector.SyncVectorEnv(
        [lambda: _Drill(gymnasium.make(task, max_episode_steps=limit), clone.real_obs, posture)] * ENVS,
        autoreset_mode="SameStep",
    )
    with torch.no_grad():
        cloned = clone(clone.real_inputs)
    critic = mlp(clone.real_inputs.shape[1], 1, width=128)
    optimiser = torch.optim.Adam(
        [{"params": clone.parameters(), "lr": rate}, {"params": critic.parameters(), "lr": 1e-3}], fused=True
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.0, rounds)
    for number, (batch, returns) in zip(range(rounds), _rollouts(clone, critic, envs), strict=False):
        inputs, draws, log_probs, advantages, targets = batch
        advantages = (advantages - advantages.mean()) / advantages.std()
        for rows in torch.cat([torch.randperm(len(inputs)) for _ in range(EPOCHS)]).split(BATCH):
            loss = (critic(inputs[rows])[:, 0] - targets[rows]).square().mean()
            if number >= CRITIC_ONLY_ROUNDS:
                ratio = (_sampled(clone, inputs[rows]).log_prob(draws[rows]).sum(1) - log_probs[rows]).exp()
                gain = torch.min(ratio * advantages[rows], ratio.clamp(1 - CLIP, 1 + CLIP) * advantages[rows])
                real = torch.randint(len(clone.real_inputs), (256,))
                now = clone(clone.real_inputs[real])
                drift = ((now.loc - cloned.loc[real]) / cloned.scale[real]).square().mean()
                noise_drift = (now.scale / cloned.scale[real]).log().square().mean()
                loss = loss - gain.mean() + anchor * drift + noise_drift
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(clone.parameters(), 1.0)
            optimiser.step()
        schedule.step()
        yield returns


def _sampled(clone: Clone, inputs: Tensor) -> Normal:
    fitted = clone(inputs)
    return Normal(fitted.loc, clone.noise * fitted.scale, validate_args=False)


@torch.no_grad()
def _rollouts(
    clone: Clone, critic: nn.Module, envs: gymnasium.vector.VectorEnv
) -> Iterator[tuple[list[Tensor], list[float]]]:
    """Rollouts with their generalised advantages and value targets, each [HORIZON * ENVS, ...]."""
    obs, _ = envs.reset(seed=0)
    level, running = np.zeros(ENVS), np.zeros(ENVS)
    while True:
        steps, returns = [], []
        for _ in range(HORIZON):
            inputs = clone.inputs(obs, level)
            policy = _sampled(clone, inputs)
            draws = policy.sample()
            obs, rewards, fallen, timed_out, info = envs.step(draws.tanh().numpy())
            done, successors = fallen | timed_out, obs.copy()
            running += rewards
            for env in np.flatnonzero(done):
                successors[env] = info["final_obs"][env]
                returns.append(running[env])
                running[env] = 0
            outcome = (torch.tensor(array, dtype=torch.float32) for array in (rewards, ~fallen, ~done))
            log_probs = policy.log_prob(draws).sum(dim=1)
            steps.append((inputs, draws, log_probs, clone.inputs(successors, level), *outcome))
        *kept, successors, rewards, standing, going = map(torch.stack, zip(*steps, strict=True))
        values = critic(kept[0])[..., 0]
        advantages = REWARD_SCALE * rewards + DISCOUNT * standing * critic(successors)[..., 0] - values
        for step in reversed(range(HORIZON - 1)):
            advantages[step] += DISCOUNT * TRACE * going[step] * advantages[step + 1]
        yield [array.flatten(0, 1) for array in (*kept, advantages, advantages + values)], returns
