"""The environments that one process steps for a pool, and the step memory that holds their results."""

import math
import mmap
from contextlib import ExitStack, closing

import numpy as np
from gymnasium.envs.registration import EnvSpec

from o2o.config import EnvSettings
from o2o.config.identity import derive_seed
from o2o.envs.make import make_from
from o2o.envs.success import outcome_after

Recipes = dict[int, tuple[str | EnvSpec | None, EnvSettings]]  # for each slot, the arguments of `make_from`


def step_memory_type(slots: int, obs_dim: int, act_dim: int) -> np.dtype:
    """The step memory's fields, each with a row for every slot. One record, so one call copies them all.

    The widest types come first, which keeps every field aligned.
    """
    return np.dtype(
        [
            ("returns", np.float64, (slots,)),  # so far, or final if the last step ended an episode
            ("successes", np.float64, (slots,)),  # the same, for the episode's outcome
            ("seeds", np.int64, (slots,)),  # that the present episode's reset was given
            ("episodes", np.int64, (slots,)),
            ("lengths", np.int64, (slots,)),  # steps taken in the present episode
            ("obs", np.float32, (slots, obs_dim)),
            ("next_obs", np.float32, (slots, obs_dim)),
            ("actions", np.float32, (slots, act_dim)),
            ("rewards", np.float32, (slots,)),
            ("terminals", bool, (slots,)),
            ("done", bool, (slots,)),
            ("active", bool, (slots,)),
            ("long_seeds", bool, (slots,)),
        ]
    )


def open_step_memory(memory_file: int, layout: np.dtype) -> np.ndarray:
    return np.ndarray((), layout, mmap.mmap(memory_file, layout.itemsize))


class Slots:
    """Makes and steps some slots of a pool, and uses only those slots' rows of the step memory."""

    def __init__(self, recipes: Recipes, step_memory: np.ndarray) -> None:
        with ExitStack() as opened:  # which closes the earlier ones if one cannot be made
            envs = {i: opened.enter_context(closing(make_from(*recipe))) for i, recipe in recipes.items()}
            self._opened = opened.pop_all()
        self._envs = envs
        self._seeds: list[int] = []
        self._returns, self._outcomes = dict.fromkeys(envs, 0.0), dict.fromkeys(envs, math.nan)
        self._step_memory = {name: step_memory[name] for name in step_memory.dtype.names or ()}

    def reset(self, seeds: list[int], episode: int) -> None:
        self._seeds = seeds
        for i in self._envs:
            self._begin(i, episode)

    def step(self) -> None:
        actions, active = self._step_memory["actions"].copy(), self._step_memory["active"].tolist()
        for i in self._envs:
            if active[i]:
                self._advance(i, actions[i])

    def replay(self, i: int, episode: int, actions: np.ndarray) -> None:
        """Start episode number `episode` in slot `i`, and take `actions` in it."""
        self._begin(i, episode)
        for action in actions:
            self._advance(i, action)

    def close(self) -> None:
        self._opened.close()

    def _advance(self, i: int, action: np.ndarray) -> None:
        step_memory = self._step_memory
        obs, reward, terminated, truncated, info = self._envs[i].step(action)
        step_memory["returns"][i] = self._returns[i] = self._returns[i] + reward
        step_memory["successes"][i] = self._outcomes[i] = outcome_after(self._outcomes[i], info)
        step_memory["next_obs"][i], step_memory["rewards"][i] = obs, reward
        step_memory["terminals"][i], step_memory["done"][i] = terminated, terminated or truncated
        if terminated or truncated:
            self._begin(i, step_memory["episodes"].item(i) + 1)
        else:
            step_memory["obs"][i], step_memory["lengths"][i] = obs, step_memory["lengths"].item(i) + 1

    def _begin(self, i: int, episode: int) -> None:
        step_memory, env, seed = self._step_memory, self._envs[i], derive_seed(self._seeds[i], episode)
        seed = seed if step_memory["long_seeds"][i] else env.fit_seed(seed)
        step_memory["obs"][i], step_memory["seeds"][i] = env.reset(seed=seed)[0], seed
        step_memory["episodes"][i], step_memory["lengths"][i] = episode, 0
        self._returns[i], self._outcomes[i] = 0.0, math.nan
