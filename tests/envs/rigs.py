"""Tasks as people really write them, each with one habit or fault."""

import random
import sys
from itertools import count

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box

from o2o.config import EnvSettings

_numbers = count()


class Rig(gym.Env):
    """The state is (steps taken, last action, a draw made at reset). A step pays action times draw."""

    observation_space = Box(-100, 100, (3,))
    action_space = Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.draw = 0, self.np_random.random()
        return np.float32([0, 0, self.draw]), {}

    def step(self, action):
        self.steps += 1
        return np.float32([self.steps, action[0], self.draw]), action[0] * self.draw, False, False, {}


def breaking(at, **changes):
    """At step `at`, this task's result has `changes`."""

    class Breaking(Rig):
        def step(self, action):
            result = dict(zip(("obs", "reward", "end", "cut", "info"), super().step(action), strict=True))
            return tuple((result | changes if self.steps == at else result).values())

    return Breaking


class OldReset(Rig):
    def reset(self):
        return super().reset()[0]


class BareReset(Rig):
    def reset(self, **kwargs):
        return super().reset(**kwargs)[0]


class OldStep(Rig):
    def step(self, action):
        obs, reward, done, _, info = super().step(action)
        return obs, reward, done, info


class Exiting(Rig):
    def step(self, action):
        sys.exit(0)


class Unseeded(Rig):
    def reset(self, *, seed=None, options=None):
        return super().reset()


class LateNoise(Rig):
    def step(self, action):
        obs, *rest = super().step(action)
        return obs + (self.steps == 5) * np.random.default_rng().random(), *rest


class Transposed(Rig):
    observation_space = Box(-100, 100, (2, 3))

    def reset(self, **kwargs):
        return np.zeros((3, 2)), {}


class Legacy(Rig):
    def reset(self, *, seed=None, options=None):
        self.legacy = np.random.RandomState(np.int32(seed))
        return super().reset(seed=seed)


class Global(Rig):
    """Draws from each global generator, as it is built and at every step."""

    def __init__(self):
        self.offset = np.random.rand()

    def step(self, action):
        obs, reward, *rest = super().step(action)
        torch = sys.modules.get("torch")
        obs[2] = self.offset + np.random.normal() + random.random() + (torch.rand(()).item() if torch else 0)
        return obs, reward + obs[2], *rest


class Shared(Rig):
    """All copies drive one simulator."""

    def step(self, action):
        self.draw = Shared.latest
        return super().step(action)

    def reset(self, *, seed=None, options=None):
        result = super().reset(seed=seed)
        Shared.latest = self.draw
        return result


class Device(Rig):
    """Can be open `most` times at once."""

    most, in_use = 1, 0

    def __init__(self):
        if Device.in_use == self.most:
            raise OSError("the device is busy")
        Device.in_use += 1

    def close(self):
        Device.in_use -= 1


def registered(kind, limit=5):
    name = f"Rig{next(_numbers)}-v0"
    gym.register(name, kind, max_episode_steps=limit)
    return name


def rig(kind, **settings):
    return EnvSettings(name="rig", id=registered(kind), **settings)
