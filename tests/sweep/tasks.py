"""A task that passes the trial before training, and then fails."""

import os
import sys

import gymnasium as gym

from tests.envs.toys import Counter


class Wearing(Counter):
    """At the ninth step of its life it does what `fault` says."""

    def __init__(self, fault):
        super().__init__()
        self.fault, self.age = fault, 0
        if fault == "exits-at-once":
            sys.exit(0)

    def step(self, action):
        self.age += 1
        if self.age == 9 and self.fault == "raises":
            raise ValueError("the counter broke")
        if self.age == 9 and self.fault in ("exits", "dies"):
            (sys.exit if self.fault == "exits" else os._exit)(0)
        return super().step(action)


gym.register("Wearing-v0", Wearing, max_episode_steps=3)
