"""The environments that one process steps for a pool, and the memory that they share with it."""

import mmap

import gymnasium as gym
import numpy as np

from o2o.config.identity import derive_seed


def shared_type(slots: int, obs_dim: int, act_dim: int) -> np.dtype:
    """Everything about a step, in one block that a single copy can take. Wide types first, for alignment."""
    return np.dtype(
        [
            ("returns", np.float64, (slots,)),  # of the episode that the last step was in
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


def open_shared(descriptor: int, kind: np.dtype) -> np.ndarray:
    return np.ndarray((), kind, mmap.mmap(descriptor, kind.itemsize))


class Slots:
    """Reads and writes the rows of the shared block that `envs` has keys for."""

    def __init__(self, envs: dict[int, gym.Env], seeds: list[int], shared: np.ndarray) -> None:
        self._envs = envs
        self._seeds = seeds
        self._returns = dict.fromkeys(envs, 0.0)
        self._shared = {name: shared[name] for name in shared.dtype.names or ()}

    def reset(self) -> None:
        for i in self._envs:
            self._begin(i, 0)

    def step(self) -> None:
        actions, active = self._shared["actions"].copy(), self._shared["active"].tolist()
        for i in self._envs:
            if active[i]:
                self._advance(i, actions[i])

    def replay(self, i: int, episode: int, actions: np.ndarray) -> None:
        """Bring slot `i` to where `actions` lead in `episode`."""
        self._begin(i, episode)
        for action in actions:
            self._advance(i, action)

    def close(self) -> None:
        for env in self._envs.values():
            env.close()

    def _advance(self, i: int, action: np.ndarray) -> None:
        shared = self._shared
        obs, paid, terminated, truncated, _ = self._envs[i].step(action)
        reward = paid.item() if type(paid) is np.ndarray else float(paid)
        self._returns[i] += reward
        shared["next_obs"][i], shared["rewards"][i], shared["returns"][i] = obs, reward, self._returns[i]
        shared["terminals"][i], shared["done"][i] = bool(terminated), bool(terminated or truncated)
        if terminated or truncated:
            self._begin(i, shared["episodes"].item(i) + 1)
        else:
            shared["obs"][i], shared["lengths"][i] = obs, shared["lengths"].item(i) + 1

    def _begin(self, i: int, episode: int) -> None:
        self._shared["obs"][i] = self._envs[i].reset(seed=derive_seed(self._seeds[i], episode))[0]
        self._shared["episodes"][i], self._shared["lengths"][i], self._returns[i] = episode, 0, 0.0
