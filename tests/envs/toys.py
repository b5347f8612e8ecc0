"""Small tasks whose every value can be worked out by hand."""

import os

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from o2o.config import EnvSettings


class Counter(gym.Env):
    """The state is (steps taken, last action, a draw made at reset). Step t pays t."""

    def __init__(self, falls_at=None, raises_at=None, exits_at=None, low=-1.0, high=1.0):
        self.observation_space = Box(-np.inf, np.inf, (3,), np.float64)
        self.action_space = Box(low, high, (1,), np.float32)
        self.falls_at, self.raises_at, self.exits_at = falls_at, raises_at, exits_at
        self.state = np.zeros(3)  # one array for every step, as careless tasks have it

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state[:] = 0, 0, self.np_random.random()
        return self.state, {}

    def step(self, action):
        self.state[:2] = self.state[0] + 1, action[0]
        if self.state[0] == self.raises_at:
            raise ValueError("the counter broke")
        if self.state[0] == self.exits_at:
            os._exit(7)
        return self.state, self.state[0], self.state[0] == self.falls_at, False, {}


class Shaped(gym.Env):
    """Has the spaces it is given, and returns its action as its state."""

    def __init__(self, states, actions):
        self.observation_space, self.action_space = states, actions

    def reset(self, *, seed=None, options=None):
        return np.zeros(self.observation_space.shape), {}

    def step(self, action):
        assert self.action_space.contains(action)
        return action, 0.0, False, False, {}


gym.register("Counter-v0", Counter, max_episode_steps=3)
gym.register("Endless-v0", Counter)
gym.register("Shaped-v0", Shaped, max_episode_steps=3)


def task(id="Counter-v0", kwargs=None, **settings):
    return EnvSettings(name="toy", id=id, kwargs=kwargs or {}, **settings)
