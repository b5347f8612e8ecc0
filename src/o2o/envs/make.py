"""From `env` settings to a Gymnasium environment with flat Box spaces, finite actions and a time limit."""

from contextlib import closing
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.spaces import Box
from gymnasium.wrappers import FlattenObservation, TransformAction

from o2o.config import EnvSettings
from o2o.envs.spaces import Spaces
from o2o.errors import O2OError


def make(env: EnvSettings, **kw: Any) -> gym.Env:
    """Build the task. `kw` goes to `gymnasium.make`, on top of `env.kwargs`."""
    if env.id is None:
        raise O2OError(f"env={env.name} has no simulator: give env.id.")
    return make_from(env.id, env, **kw)


def make_from(source: str | EnvSpec, env: EnvSettings, **kw: Any) -> gym.Env:
    """Like `make`, but from an id or a registration, since a worker may not have `env.id` registered."""
    options = {"disable_env_checker": True, **env.kwargs, **kw}
    if env.max_episode_steps is not None:
        options["max_episode_steps"] = env.max_episode_steps
    try:
        task = gym.make(source, **options)
    except gym.error.UnregisteredEnv as error:
        raise O2OError(f"Unknown env.id={env.id}: {error}") from error
    except Exception as error:  # a task's constructor may reject its arguments in any way
        given = f" with env.kwargs={env.kwargs}" if env.kwargs else ""
        reason = str(error).partition(" was raised from the environment creator")[0]
        raise O2OError(f"Cannot make env.id={env.id}{given}: {reason}") from error
    try:
        return _adapt(task, env)
    except O2OError:
        task.close()
        raise


def spaces_of(env: EnvSettings) -> Spaces:
    with closing(make(env)) as task:
        return spaces_in(task)


def spaces_in(task: gym.Env) -> Spaces:
    """The spaces of an environment that `make` returned."""
    actions = task.action_space
    assert isinstance(actions, Box)
    return Spaces(gym.spaces.flatdim(task.observation_space), actions.low, actions.high)


def _adapt(task: gym.Env, env: EnvSettings) -> gym.Env:
    states = _box(task.observation_space, "observations", env)
    actions = _box(task.action_space, "actions", env)
    if not np.issubdtype(actions.dtype, np.floating):
        raise O2OError(f"env.id={env.id} has {actions.dtype} actions: o2o needs continuous ones.")
    if task.spec is None or task.spec.max_episode_steps is None:
        raise O2OError(f"env.id={env.id} has no time limit: give env.max_episode_steps.")
    for key, size in (("obs_dim", states.low.size), ("act_dim", actions.low.size)):
        if getattr(env, key) not in (None, size):
            raise O2OError(f"env.{key}={getattr(env, key)} does not fit {env.id}: set env.{key}={size}.")

    if len(states.shape) != 1:
        task = FlattenObservation(task)
    flat = Box(*_bounds(actions, env), dtype=np.float32)

    def native(action: np.ndarray) -> np.ndarray:
        # Bounds rounded to float32 can lie just outside the task's own.
        return np.asarray(np.clip(action.reshape(actions.shape), actions.low, actions.high), actions.dtype)

    same = actions.dtype == flat.dtype and actions.shape == flat.shape and env.action_low is None
    return task if same else TransformAction(task, native, flat)


def _box(space: gym.Space, what: str, env: EnvSettings) -> Box:
    if not isinstance(space, Box):
        raise O2OError(f"env.id={env.id} has {type(space).__name__} {what}: o2o needs a Box space.")
    return space


def _bounds(actions: Box, env: EnvSettings) -> tuple[np.ndarray, np.ndarray]:
    """The task's action bounds, flat, narrowed to those in the settings."""
    low, high = actions.low.ravel(), actions.high.ravel()
    if env.action_low is not None and env.action_high is not None:
        for key, given in (("action_low", env.action_low), ("action_high", env.action_high)):
            if np.size(given) not in (1, low.size):
                raise O2OError(f"env.{key} has {np.size(given)} values, but {env.id} has {low.size} actions.")
        low, high = np.maximum(low, env.action_low), np.minimum(high, env.action_high)
        if (low > high).any():
            raise O2OError(f"No action of {env.id} lies between env.action_low and env.action_high.")
    if np.abs([low, high]).max() > np.finfo(np.float32).max:
        raise O2OError(f"env.id={env.id} has unbounded actions: give env.action_low and env.action_high.")
    return low.astype(np.float32), high.astype(np.float32)
