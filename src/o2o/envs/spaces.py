"""A task's sizes and action bounds. Agents act in [-1, 1]; the bounds are mapped at the edge."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Spaces:
    obs_dim: int
    low: np.ndarray  # [act_dim] float32
    high: np.ndarray  # [act_dim] float32

    @property
    def act_dim(self) -> int:
        return len(self.low)

    @property
    def centre(self) -> np.ndarray:
        return self.low / 2 + self.high / 2

    @property
    def radius(self) -> np.ndarray:
        return self.high / 2 - self.low / 2

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        """The task's actions in [-1, 1]. A dimension whose bounds coincide maps to 0."""
        return np.clip((actions - self.centre) / np.where(self.radius > 0, self.radius, 1), -1, 1)

    def from_unit(self, actions: np.ndarray) -> np.ndarray:
        return np.clip(self.centre + self.radius * actions, self.low, self.high)
