"""The policies that replicas are rolled out with, in NumPy, and their episodes."""

from dataclasses import dataclass
from pathlib import Path

import gymnasium
import numpy as np
from safetensors.numpy import load_file

TASKS = {
    "halfcheetah": "o2o.envs:o2o/HalfCheetah-D4RL-v0",
    "hopper": "o2o.envs:o2o/Hopper-D4RL-v0",
    "walker2d": "o2o.envs:o2o/Walker2d-D4RL-v0",
}
Rows = dict[str, np.ndarray]  # D4RL's keys

_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Behaviour:
    """A tanh-Gaussian policy of the state and of a level of skill, which holds for an episode."""

    shift: np.ndarray  # [obs_dim]
    scale: np.ndarray  # [obs_dim]
    weights: list[np.ndarray]  # [out, in]; from the scaled state and the level, to mean and log deviation
    biases: list[np.ndarray]
    levels: np.ndarray  # equally likely, rising

    @classmethod
    def load(cls, path: Path) -> "Behaviour":
        arrays = {key: array.astype(np.float32) for key, array in load_file(path).items()}
        layers = range(sum(key.startswith("weight") for key in arrays))
        return cls(
            arrays["shift"],
            arrays["scale"],
            [arrays[f"weight{layer}"] for layer in layers],
            [arrays[f"bias{layer}"] for layer in layers],
            arrays["levels"],
        )

    def level(self, episode: int) -> float:
        """Steps of the golden ratio cover the levels evenly over any stretch of episodes, however short."""
        return float(self.levels[int(episode * _GOLDEN_RATIO % 1 * len(self.levels))])

    def output(self, obs: np.ndarray, level: float) -> np.ndarray:
        x = np.empty(len(obs) + 1, np.float32)
        x[:-1] = (obs - self.shift) / self.scale
        x[-1] = level
        for weight, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            x = np.maximum(weight.dot(x) + bias, 0)
        return self.weights[-1].dot(x) + self.biases[-1]

    def act(self, obs: np.ndarray, level: float, noise: np.ndarray) -> np.ndarray:
        x = self.output(obs, level)
        mean, log_deviation = x[: len(noise)], np.minimum(x[len(noise) :], 2)  # SAC's cap
        return np.tanh(mean + np.exp(log_deviation) * noise)


def episode(env: gymnasium.Env, behaviour: Behaviour | None, level: float, rng: np.random.Generator) -> Rows:
    """One whole episode, which `rng` alone decides. Without a behaviour the actions are uniform."""
    assert env.spec and env.spec.max_episode_steps and env.action_space.shape
    task, shape = env.unwrapped, (env.spec.max_episode_steps, *env.action_space.shape)
    obs, _ = task.reset(seed=int(rng.integers(2**63)))
    draws = (rng.standard_normal(shape) if behaviour else rng.uniform(-1, 1, shape)).astype(np.float32)
    visited, actions, rewards = [obs], [], []
    for draw in draws:
        action = behaviour.act(obs, level, draw) if behaviour else draw
        obs, reward, fallen, _, _ = task.step(action)
        visited.append(obs)
        actions.append(action)
        rewards.append(reward)
        if fallen:
            break
    states = np.array(visited, np.float32)
    last = np.arange(len(rewards)) == len(rewards) - 1
    return {
        "observations": states[:-1],
        "actions": np.array(actions),
        "rewards": np.array(rewards, np.float32),
        "next_observations": states[1:],
        "terminals": last & fallen,
        "timeouts": last & (not fallen),
    }
