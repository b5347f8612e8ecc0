"""Whether an episode succeeded. It did if the task said so at any of its steps.

An outcome is 1 or 0, or NaN while the task has said nothing either way.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

KEYS = ("success", "is_success", "is_successful", "task_success", "goal_achieved", "goal_reached", "solved")


def outcome_after(before: float, info: Any) -> float:
    """The episode's outcome after a step that gave `info`. The first of `KEYS` that is there decides."""
    if before == 1 or not info or not isinstance(info, Mapping):
        return before
    for key in KEYS:
        if key in info:
            value = info[key]
            flag = value.get("task") if isinstance(value, Mapping) else value  # robomimic's form
            with suppress(TypeError, ValueError):  # anything but one number says nothing
                return float(np.asarray(flag).item() > 0)
    return before


def success_rate(outcomes: np.ndarray) -> float | None:
    """None if the task said nothing in any episode. Otherwise an episode with no word counts as failed."""
    return None if all(map(math.isnan, outcomes)) else float(np.mean(outcomes == 1))
