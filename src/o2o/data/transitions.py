"""A dataset in memory, the same whichever source it came from."""

from dataclasses import dataclass, field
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
    sha256: str  # of the file, as `sha256sum` prints it
    dropped_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # no known successor
    ends: np.ndarray = field(default_factory=lambda: np.empty(0, bool))  # [N]; each episode's last row

    @property
    def dropped(self) -> int:
        return len(self.dropped_rows)

    def stored_row(self, row: int) -> int:
        """The place in the file of a row of `transitions`."""
        kept_before = self.dropped_rows - np.arange(self.dropped)
        return row + int(np.searchsorted(kept_before, row, side="right"))

    def record(self) -> dict[str, Any]:
        """The `data` entry of `result.json`."""
        return {
            "source": self.source,
            "sha256": self.sha256,
            "rows": len(self.transitions),
            "episodes": len(self.returns),
            "mean_return": float(self.returns.mean()),
        }
