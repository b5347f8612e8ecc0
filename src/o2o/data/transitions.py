"""A dataset in memory, the same whichever source it came from."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Transitions:
    """Usable rows, in the task's own units."""

    obs: np.ndarray  # [N, obs_dim] float32
    actions: np.ndarray  # [N, act_dim] float32
    rewards: np.ndarray  # [N] float32
    next_obs: np.ndarray  # [N, obs_dim] float32
    terminals: np.ndarray  # [N] bool; false at a time limit, which bootstraps

    def __len__(self) -> int:
        return len(self.rewards)


@dataclass(frozen=True)
class Dataset:
    transitions: Transitions
    returns: np.ndarray  # [episodes] float64, taken before any row was dropped
    source: str
    sha256: str
    dropped: int = 0  # rows with no known successor

    def record(self) -> dict[str, Any]:
        """The `data` entry of `result.json`."""
        return {
            "source": self.source,
            "sha256": self.sha256,
            "rows": len(self.transitions),
            "episodes": len(self.returns),
            "mean_return": float(self.returns.mean()),
        }
