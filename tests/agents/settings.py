"""The shipped algorithms' settings, composed as the command line would."""

from functools import cache

from o2o.config import compose

PRETRAINED = ["td3_bc", "drb_tdc", "drb_tdc_ensemble", "awac", "iql", "pex"]
FROM_SCRATCH = ["td3", "ddpg", "sac", "rlpd"]
ALGOS = PRETRAINED + FROM_SCRATCH


@cache
def shipped(algo, *overrides):
    return compose.members(compose.compose([f"algo={algo}", *overrides]))[0]


def both_phases(algo, **settings):
    """Overrides that set hyperparameters where a user would: the online phase follows the offline one."""
    node = "online" if algo in FROM_SCRATCH else "offline"
    return [f"algo.{node}.{key}={value}" for key, value in settings.items()]


def small(algo, *overrides, **settings):
    return shipped(algo, *both_phases(algo, hidden=[12, 10], **settings), *overrides)
