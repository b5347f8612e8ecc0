"""Record the steps against which `o2o doctor` checks the physics. They are the replicas' rows, not D4RL's.

python -m experiments.replicas.record_steps    (only where tests/envs/test_d4rl.py passes on the real rows)
"""

import h5py
import numpy as np

from o2o.data import replica
from o2o.envs import recorded_steps

if __name__ == "__main__":
    steps = {}
    for robot in recorded_steps.ROBOTS:
        # Random actions bring every part of a robot to the floor, and an expert brings high speeds.
        with (
            h5py.File(replica.ensure(f"{robot.lower()}-random", 4000)) as clumsy,
            h5py.File(replica.ensure(f"{robot.lower()}-expert", 4000)) as skilled,
        ):
            states, actions = (
                np.r_[clumsy[key][::100], skilled[key][::200]] for key in ("observations", "actions")
            )
        outcomes = recorded_steps.outcomes(recorded_steps.make(robot), states, actions).astype(np.float32)
        steps |= {f"{robot}/states": states, f"{robot}/actions": actions, f"{robot}/outcomes": outcomes}
    np.savez(recorded_steps.FILE, **steps)
