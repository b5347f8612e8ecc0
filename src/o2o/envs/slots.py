"""The environments that one process steps for a pool, and the step memory that holds their results."""

import mmap

import gymnasium as gym
import numpy as np

from o2o.config.identity import derive_seed


def step_memory_type(slots: int, obs_dim: int, act_dim: int) -> np.dtype:
    """The step memory's fields, each with a row for every slot. One record, so one call copies them all.

    The widest types come first, which keeps every field aligned.
    """
    return np.dtype(
        [
            ("returns", np.float64, (slots,)),  # so far, or final if the last step ended an episode
            ("episodes", np.int64, (slots,)),
            ("lengths", np.int64, (slots,)),  # steps taken in the present episode
            ("obs", np.float32, (slots, obs_dim)),
            ("next_obs", np.float32, (slots, obs_dim)),
            ("actions", np.float32, (slots, act_dim)),
            ("rewards", np.float32, (slots,)),
            ("terminals", bool, (slots,)),
            ("done", bool, (slots,)),
            ("active", bool, (slots,)),
        ]
    )


def open_step_memory(memory_file: int, layout: np.dtype) -> np.ndarray:
    return np.ndarray((), layout, mmap.mmap(memory_file, layout.itemsize))


class Slots:
    """Steps `envs`, which are keyed by slot, and uses only those slots' rows of the step memory."""

    def __init__(self, envs: dict[int, gym.Env], seeds: list[int], step_memory: np.ndarray) -> None:
        self._envs = envs
        self._seeds = seeds
        self._returns = dict.fromkeys(envs, 0.0)
        self._step_memory = {name: step_memory[name] for name in step_memory.dtype.names or ()}

    def reset(self) -> None:
        for i in self._envs:
            self._begin(i, 0)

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
        for env in self._envs.values():
            env.close()

    def _advance(self, i: int, action: np.ndarray) -> None:
        step_memory = self._step_memory
        obs, given, terminated, truncated, _ = self._envs[i].step(action)
        reward = given.item() if type(given) is np.ndarray else float(given)
        self._returns[i] += reward
        step_memory["next_obs"][i], step_memory["rewards"][i], step_memory["returns"][i] = (
            obs,
            reward,
            self._returns[i],
        )
        step_memory["terminals"][i], step_memory["done"][i] = bool(terminated), bool(terminated or truncated)
        if terminated or truncated:
            self._begin(i, step_memory["episodes"].item(i) + 1)
        else:
            step_memory["obs"][i], step_memory["lengths"][i] = obs, step_memory["lengths"].item(i) + 1

    def _begin(self, i: int, episode: int) -> None:
        self._step_memory["obs"][i] = self._envs[i].reset(seed=derive_seed(self._seeds[i], episode))[0]
        self._step_memory["episodes"][i], self._step_memory["lengths"][i], self._returns[i] = episode, 0, 0.0
