"""The environments that one process steps for a pool."""

import gymnasium as gym
import numpy as np

from o2o.plan import derive_seed

# A step's result is one float64 row for each slot, so that it crosses a pipe as one array.
REWARD, TERMINAL, DONE, STATES = 0, 1, 2, 3  # then the successor, then the state to act in next


class Slots:
    def __init__(self, envs: list[gym.Env], seeds: list[int]) -> None:
        self._envs = envs
        self._seeds = seeds
        self._episodes = [0] * len(envs)
        self._obs_dim = gym.spaces.flatdim(envs[0].observation_space)

    def reset(self) -> np.ndarray:
        return np.stack([self._begin(i, 0) for i in range(len(self._envs))])

    def step(self, which: list[int], actions: np.ndarray) -> np.ndarray:
        """Step the slots `which`, and begin the next episode in those that end."""
        rows = np.empty((len(which), STATES + 2 * self._obs_dim))
        successors, states = rows[:, STATES : STATES + self._obs_dim], rows[:, STATES + self._obs_dim :]
        for k, i in enumerate(which):
            obs, reward, terminated, truncated, _ = self._envs[i].step(actions[k])
            done = terminated or truncated
            rows[k, :STATES] = np.ravel(reward)[0] if type(reward) is np.ndarray else reward, terminated, done
            successors[k] = obs
            states[k] = self._begin(i, self._episodes[i] + 1) if done else obs
        return rows

    def replay(self, i: int, episode: int, actions: np.ndarray) -> np.ndarray:
        """Bring slot `i` to where `actions` lead in `episode`, and return the state there."""
        obs = self._begin(i, episode)
        for action in actions:
            obs = self.step([i], action[None])[0, -self._obs_dim :]
        return obs

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def _begin(self, i: int, episode: int) -> np.ndarray:
        self._episodes[i] = episode
        return np.array(self._envs[i].reset(seed=derive_seed(self._seeds[i], episode))[0])
