"""A dataset in memory, the same whichever source it came from."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from o2o.envs.spaces import ObsShapes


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
class Origin:
    """How a file became a recording, for `o2o data info` and for messages that name a row."""

    layout: str | None = None
    keys: dict[str, list[str]] = field(default_factory=dict)  # that were read, for each field
    unread: tuple[str, ...] = ()
    places: np.ndarray | None = None  # [N]: each row's place in the file, where rows were moved or removed
    reset_rows: int = 0  # removed, since they record a reset or are padding, and no step

    def select(self, keep: np.ndarray) -> "Origin":
        return replace(self, places=np.flatnonzero(keep) if self.places is None else self.places[keep])


@dataclass(frozen=True)
class Dataset:
    transitions: Transitions
    returns: np.ndarray  # [episodes] float64, taken before any row was dropped
    source: str
    sha256: str  # of the file, as `sha256sum` prints it
    dropped_rows: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # no known successor
    # [N]: where a return-to-go or a path of rows stops, at each episode's last row and at every terminal.
    ends: np.ndarray = field(default_factory=lambda: np.empty(0, bool))
    continues: bool = False  # episodes go on after a terminal
    obs_shapes: ObsShapes | None = None  # of a dictionary observation
    origin: Origin = field(default_factory=Origin)

    @property
    def dropped(self) -> int:
        return len(self.dropped_rows)

    def stored_row(self, row: int) -> int:
        """The place in the file of a row of `transitions`."""
        kept_before = self.dropped_rows - np.arange(self.dropped)
        row += int(np.searchsorted(kept_before, row, side="right"))
        return row if self.origin.places is None else int(self.origin.places[row])

    def record(self) -> dict[str, Any]:
        """The `data` entry of `result.json`."""
        return {
            "source": self.source,
            "sha256": self.sha256,
            "rows": len(self.transitions),
            "episodes": len(self.returns),
            "mean_return": float(self.returns.mean()),
        }
