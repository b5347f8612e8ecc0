"""How states and rewards are scaled for the agent. One scaling serves both phases and both buffers."""

from dataclasses import dataclass

import numpy as np

from o2o.config import AlgoSettings
from o2o.data.transitions import Dataset
from o2o.system.console import warn_once


@dataclass(frozen=True)
class Scaling:
    """The agent sees `(obs − obs_mean) / obs_std` and `reward · reward_scale + reward_shift`."""

    obs_mean: np.ndarray  # [obs_dim] float32
    obs_std: np.ndarray  # [obs_dim] float32
    reward_scale: float
    reward_shift: float = 0.0


def fit_scaling(algo: AlgoSettings, obs_dim: int, dataset: Dataset | None) -> Scaling:
    mean, std = np.zeros(obs_dim), np.ones(obs_dim)
    if algo.normalize and dataset is not None:
        obs = dataset.transitions.obs
        mean = obs.mean(0, dtype=np.float64)
        blocks = np.array_split(obs, len(obs) // 65_536 + 1)  # no float64 copy of the whole dataset
        std = np.sqrt(sum(np.square(block - mean).sum(0) for block in blocks) / len(obs)) + 1e-3
    reward_scale = algo.reward_scale
    if reward_scale == "return_range":  # IQL's
        spread = float(np.ptp(dataset.returns)) if dataset is not None else 0.0
        largest = float(np.abs(dataset.returns).max()) if dataset is not None else 0.0
        # Returns that differ only by float32 rounding have no range to scale by.
        reward_scale = 1000 / spread if spread > 1e-6 * largest else 1.0
        if dataset is not None and reward_scale != 1 and _is_sparse(dataset.transitions.rewards):
            warn_once(
                f"algo.reward_scale=return_range, which is made for dense rewards, multiplies these sparse "
                f"ones by {reward_scale:,.4g}. For rewards of 0 and 1, "
                "algo.reward_scale=1 algo.reward_shift=-1 is usual."
            )
    return Scaling(mean.astype(np.float32), std.astype(np.float32), reward_scale, algo.reward_shift)


def _is_sparse(rewards: np.ndarray) -> bool:
    """Whether the rewards take only two values, or nearly all are the same."""
    two_valued = ((rewards == rewards.min()) | (rewards == rewards.max())).all()
    return bool(two_valued or (rewards == np.median(rewards)).mean() > 0.9)
