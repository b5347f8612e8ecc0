"""A task that every algorithm can learn in a second, and a way to train on it."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

import o2o
from tests.agents.settings import both_phases

STEPS = 10


class Slider(gym.Env):
    """Bring a point to 0. A step pays for where it began, so an action shows only in the next state's value.

    The first action's lower bound moves the point by -0.25 and its upper one by 0.25; any others do nothing.
    Standing still returns -7.5 on average, and the best policy -1.6.
    """

    def __init__(self, low=(-1,), high=(1,), pay=1.0, shift=0.0):
        self.observation_space = Box(-np.inf, np.inf, (2,), np.float32)
        self.action_space = Box(np.float32(low), np.float32(high))
        self.pay, self.shift = pay, shift

    def observe(self):
        return np.float32([self.x, 1]) + self.shift

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x = self.np_random.choice([-1, 1]) * self.np_random.uniform(0.5, 1)
        return self.observe(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        reward, bounds = -self.pay * abs(self.x), [self.action_space.low[0], self.action_space.high[0]]
        self.x += np.interp(action[0], bounds, [-0.25, 0.25])
        return self.observe(), reward, False, False, {}


gym.register("Slider-v0", Slider, max_episode_steps=STEPS)


def record(path, episodes, policy=None, **kwargs):
    """Episodes in D4RL's layout, by default of uniformly random actions."""
    task, rows = gym.make("Slider-v0", **kwargs), []
    task.action_space.seed(0)
    for episode in range(episodes):
        obs, _ = task.reset(seed=episode)
        for _ in range(STEPS):
            action = policy(obs) if policy else task.action_space.sample()
            next_obs, *outcome, _ = task.step(action)
            rows.append((obs, action, next_obs, *outcome))
            obs = next_obs
    names = ("observations", "actions", "next_observations", "rewards", "terminals", "timeouts")
    np.savez(path, **dict(zip(names, zip(*rows, strict=True), strict=True)))


def train(folder, algo, *overrides, episodes, config_dir=None, policy=None, **kwargs):
    """One run, with small networks and quick learning rates. `kwargs` are the task's."""
    record(folder / "rows.npz", episodes, policy, **kwargs)
    quick = {} if algo == "bc" else {"critic_lr": 3e-3, "tau": 0.05, "discount": 0.8}
    (result,) = o2o.train(
        *(f"algo={algo}", "seed=10", "batch_size=64", f"out={folder}", "device=cpu", "wandb.mode=disabled"),
        *("env=custom", "env.id=Slider-v0", *(f"env.kwargs.{key}={value}" for key, value in kwargs.items())),
        *("data=file", f"data.path={folder}/rows.npz"),
        *both_phases(algo, hidden=[32, 32], actor_lr=3e-3, **quick),
        *overrides,
        config_dir=config_dir,
    )
    assert result.status == "finished", result.error
    return result
