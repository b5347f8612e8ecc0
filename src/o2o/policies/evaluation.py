"""A saved policy in its task, through the same code and on the same episodes as its run's evaluations."""

import numpy as np

from o2o.config.identity import derive_seed
from o2o.engine import Engine
from o2o.envs.make import spaces_of
from o2o.envs.pool import Pool
from o2o.envs.spaces import Spaces
from o2o.errors import O2OError
from o2o.policies.acting import BatchedPolicy
from o2o.policies.rollout import Rollouts, play
from o2o.policies.saved import Policy, Saved
from o2o.replay.scaling import Scaling


def roll_out(saved: Saved, seed: int, episodes: int, explore: bool) -> Rollouts:
    """`saved.env` must have passed `o2o.envs.trust.check`."""
    controller, engine = saved.controller, Engine("cpu")
    check_fit(Policy(controller, saved.env).spaces, spaces_of(saved.env))
    seeds = [derive_seed(seed, saved.env.name, "evaluation", slot) for slot in range(episodes)]
    scaling = Scaling(controller.obs_mean.numpy(), controller.obs_std.numpy(), 1.0)
    slots = 1 if saved.env.single_instance else episodes
    with engine.session(threads=1), Pool([saved.env] * slots, seeds[:slots], 0, saved.long_seeds) as pool:
        rollouts = play(BatchedPolicy(controller.agent, [scaling], engine, slots, explore), pool, seeds)
    if not np.isfinite(rollouts.returns).all():
        raise O2OError("The policy gave NaN or infinity, so there is no score.")
    return rollouts


def check_fit(policy: Spaces, task: Spaces) -> None:
    mine, its = ((spaces.obs_dim, spaces.low.tolist(), spaces.high.tolist()) for spaces in (policy, task))
    if mine != its:
        raise O2OError(
            "The task has changed since training: the policy has {} observations and actions from {} to {}, "
            "and the task has {} and {} to {}.".format(*mine, *its)
        )
    if policy.obs_shapes and task.obs_shapes and [*policy.obs_shapes.items()] != [*task.obs_shapes.items()]:
        raise O2OError(
            f"The task has changed since training: the policy observes {policy.obs_shapes}, "
            f"and the task gives {task.obs_shapes}."
        )
