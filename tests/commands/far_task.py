"""States near 100 and actions in [-2, 2]: a policy that lost its scaling acts quite differently."""

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box, Dict

ID = f"{__name__}:Far-v0"


class Far(gym.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}  # noqa: RUF012
    observation_space = Box(-np.inf, np.inf, (3,), np.float32)

    def __init__(self, bound=2.0, label=None, render_mode=None):
        self.action_space = Box(-bound, bound, (2,), np.float32)
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps, self.state = 0, self.np_random.normal(100, 1, 3).astype(np.float32)
        return self.state, {}

    def step(self, action):
        self.steps += 1
        self.state = self.state + np.float32([*action, 0]) / 10
        return self.state, -np.abs(self.state - 100).sum(), False, False, {}

    def render(self):
        """Grey, ten shades lighter with each step."""
        return np.full((8, 8, 3), 10 * self.steps, np.uint8)


gym.register("Far-v0", f"{__name__}:Far", max_episode_steps=7)


def in_parts(states):
    """A dictionary whose parts, in the order of PARTS, make up `states`. It has one more."""
    return {"b": {"x": states[..., 1:]}, "unused": states, "action": states[..., 0]}


def _far_in_parts():
    free = [Box(-np.inf, np.inf, shape) for shape in [(), (2,), (3,)]]
    space = Dict(action=free[0], b=Dict(x=free[1]), unused=free[2])
    return gym.wrappers.TransformObservation(Far(), in_parts, space)


gym.register("FarInParts-v0", _far_in_parts, max_episode_steps=7)
PARTS = (f"env.id='{__name__}:FarInParts-v0'", "env.obs_keys=[action,b]")
