"""Medium-replay: one policy for a whole training run, told how skilled to be.

A level is the square root of an episode's return as a share of the medium return, mapped to [-2, 2].
"""

import gymnasium
import numpy as np

from experiments.replicas.cloning import Clone, Episode
from o2o.data.replica.behaviour import episode

LOWEST, HIGHEST = -2.0, 2.0
RANDOM_ROWS = 2000
GRID, ROWS_PER_LEVEL, SHIPPED_LEVELS = 17, 20_000, 256


def level_of(total: float, medium_return: float) -> float:
    return float(LOWEST + (HIGHEST - LOWEST) * np.clip(total / medium_return, 0, 1) ** 0.5)


def random_episodes(env: gymnasium.Env) -> list[Episode]:
    """How a training run starts. The real episodes that fall at once hold too few rows to clone."""
    rng, episodes = np.random.default_rng(0), []
    while sum(len(part.obs) for part in episodes) < RANDOM_ROWS:
        rows = episode(env, None, 0.0, rng)
        episodes.append(Episode(rows["observations"], rows["actions"], float(rows["rewards"].sum())))
    return episodes


def calibrate(
    clone: Clone, env: gymnasium.Env, real_levels: list[float], mean: float, sd: float
) -> np.ndarray:
    """Equally likely levels whose returns have this mean and deviation, as near the real levels as can be."""
    grid = np.linspace(LOWEST, HIGHEST, GRID)
    rng, behaviour = np.random.default_rng(0), clone.behaviour()
    moments = []  # [GRID, 2]: both are 0 in a mixture that is on target
    for level in grid:
        returns, rows = [], 0
        while rows < ROWS_PER_LEVEL and len(returns) < 100:
            rewards = episode(env, behaviour, level, rng)["rewards"]
            returns.append(rewards.sum())
            rows += len(rewards)
        scaled = (np.array(returns) - mean) / sd
        moments.append([scaled.mean(), (scaled**2).mean() - 1])
    prior = np.exp(-0.5 * ((grid[:, None] - real_levels) / 0.25) ** 2).sum(axis=1)
    # The nearest such distribution in KL divergence is an exponential tilt. Descend its convex dual.
    tilt = np.zeros(2)
    for _ in range(5000):
        weights = prior * np.exp(moments @ tilt)
        weights /= weights.sum()
        tilt -= 0.02 * weights @ moments
    quantiles = (np.arange(SHIPPED_LEVELS) + 0.5) / SHIPPED_LEVELS
    return grid[np.searchsorted(np.cumsum(weights), quantiles)].astype(np.float32)
