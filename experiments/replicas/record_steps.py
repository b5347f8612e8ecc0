"""Record the steps against which `o2o doctor` checks the physics. They are the replicas' rows, not D4RL's.

python -m experiments.replicas.record_steps    (only where tests/envs passes on the real rows)
"""

import h5py
import numpy as np

from o2o.data import replica
from o2o.envs import recorded_steps


def every(name: str, nth: int) -> tuple[np.ndarray, np.ndarray]:
    with h5py.File(replica.ensure(name, 4000)) as file:
        return file["observations"][::nth], file["actions"][::nth]


def samples(robot: str) -> tuple[np.ndarray, ...]:
    if robot == "AntMaze-Umaze":
        return every("antmaze-umaze", 67)
    # Random actions bring every part of a robot to the floor, and an expert brings high speeds.
    clumsy, skilled = every(f"{robot.lower()}-random", 100), every(f"{robot.lower()}-expert", 200)
    return tuple(map(np.concatenate, zip(clumsy, skilled, strict=True)))


if __name__ == "__main__":
    steps = {}
    for robot in recorded_steps.ROBOTS:
        states, actions = samples(robot)
        outcomes = recorded_steps.outcomes(recorded_steps.make(robot), states, actions).astype(np.float32)
        steps |= {f"{robot}/states": states, f"{robot}/actions": actions, f"{robot}/outcomes": outcomes}
    np.savez(recorded_steps.FILE, **steps)
