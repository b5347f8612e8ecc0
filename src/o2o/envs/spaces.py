"""A task's sizes and action bounds. Agents act in [-1, 1], and only this module converts that range."""

from typing import Any, Generic, TypeVar

import numpy as np

Array = TypeVar("Array", bound=Any)  # a NumPy array or a torch tensor


class ActionBounds(Generic[Array]):
    """Maps an agent's actions to a task's. It works on tensors too, so that an exported policy can use it.

    Args:
        low: The lowest action, as float32 `[act_dim]`, or `[N, act_dim]` for N tasks.
        high: The highest, in the same shape.
    """

    def __init__(self, low: Array, high: Array) -> None:
        self.low, self.high = low, high
        # Halving first keeps the sum and the difference of very wide bounds from overflowing.
        self.centre, self.radius = low / 2 + high / 2, high / 2 - low / 2

    def from_unit(self, actions: Array) -> Array:
        """From [-1, 1] to the task's units, clipped to its bounds. NaN stays NaN."""
        return (self.centre + self.radius * actions).clip(self.low, self.high)


class Spaces(ActionBounds[np.ndarray]):
    """One task's action bounds, with the size `obs_dim` of its flattened observations."""

    def __init__(self, obs_dim: int, low: np.ndarray, high: np.ndarray) -> None:
        super().__init__(low, high)
        self.obs_dim, self.act_dim = obs_dim, len(low)

    def __repr__(self) -> str:
        return f"Spaces(obs_dim={self.obs_dim}, low={self.low!r}, high={self.high!r})"

    def to_unit(self, actions: np.ndarray) -> np.ndarray:
        """The task's actions in [-1, 1]. A dimension whose bounds coincide maps to 0."""
        return np.clip((actions - self.centre) / np.where(self.radius > 0, self.radius, 1), -1, 1)
