"""Checking an installation's physics against steps that were recorded in o2o's own tasks.

`python -m experiments.replicas.record_steps` records them, on versions that replay D4RL's real rows.
"""

from pathlib import Path

import gymnasium
import numpy as np
from gymnasium.envs.mujoco.mujoco_env import MujocoEnv

FILE = Path(__file__).with_suffix(".npz")
ROBOTS = ("HalfCheetah", "Hopper", "Walker2d", "AntMaze-Umaze")
TOLERANCE = 1e-4  # Gymnasium's own tasks are off by 0.01 or more


def make(robot: str) -> gymnasium.Env:
    return gymnasium.make(f"o2o.envs:o2o/{robot}-D4RL-v0")


def outcomes(env: gymnasium.Env, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """For each observed state, the observation and the reward that follow its action."""
    task, results = env.unwrapped, []
    assert isinstance(task, MujocoEnv)
    hidden = task.model.nq + task.model.nv - states.shape[1]  # a runner does not observe how far it has come
    for state, action in zip(np.pad(states.astype(np.float64), ((0, 0), (hidden, 0))), actions, strict=True):
        task.reset(seed=0)
        task.set_state(state[: task.model.nq], state[task.model.nq :])
        results.append(np.r_[task.step(action)[:2]])
    return np.array(results)


def error(robot: str, env: gymnasium.Env | None = None) -> float:
    """The mean, over the robot's recorded steps, of the largest difference from what was recorded."""
    with np.load(FILE) as steps:
        now = outcomes(env or make(robot), steps[f"{robot}/states"], steps[f"{robot}/actions"])
        return float(np.abs(now - steps[f"{robot}/outcomes"]).max(1).mean())
