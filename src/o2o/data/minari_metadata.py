"""A Minari dataset's `metadata.json`, read as data.

Minari's own `load_dataset` and `recover_environment` import and call whatever this file names. Here it can
only choose among environments that are already registered, and pass them numbers.
"""

import importlib
import importlib.util
import json
import math
from typing import Annotated, Any, Literal

import gymnasium
import numpy as np
from pydantic import BaseModel, Field, Json, ValidationError

from o2o.data.columns import check_size
from o2o.errors import O2OError

_OWN_ENV = "If you trust it, name the task yourself with env.id and env.kwargs."
_PASSIVE_WRAPPERS = {"RecordEpisodeStatistics", "RecordVideo"}


class Space(BaseModel):
    type: str
    shape: list[Annotated[int, Field(ge=1)]] = []
    low: Any = None
    high: Any = None

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Spec(BaseModel):
    id: str
    entry_point: str | None = None
    max_episode_steps: Annotated[int, Field(ge=1)] | None = None
    kwargs: dict[str, Any] = {}
    additional_wrappers: list[dict[str, Any]] = []


class Metadata(BaseModel):
    observation_space: Json[Space]
    action_space: Json[Space]
    total_episodes: int
    total_steps: int
    data_format: Literal["hdf5", "arrow", "parquet"] = "hdf5"
    env_spec: Json[Spec] | None = None
    eval_env_spec: Json[Spec] | None = None
    ref_min_score: float | None = None
    ref_max_score: float | None = None
    source: Any = None  # o2o's own label

    def references(self) -> tuple[float, float] | None:
        low, high = self.ref_min_score, self.ref_max_score
        return (low, high) if low is not None and high is not None and 0 < high - low < math.inf else None

    def action_bounds(self) -> tuple[list[float], list[float]] | None:
        bounds = np.array([self.action_space.low, self.action_space.high], float).reshape(2, -1)
        return (bounds[0].tolist(), bounds[1].tolist()) if np.isfinite(bounds).all() else None


class NotInstalled(O2OError):
    """The dataset's environment is not registered here. Its rows can still be trained on offline."""


def parse(values: Any) -> Metadata:
    try:
        metadata = Metadata.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"])) or "contents"
        raise O2OError(f"its metadata.json has no usable {key} ({problem['msg']}).") from error
    spaces = {"observations": metadata.observation_space, "actions": metadata.action_space}
    for key, space in spaces.items():
        if space.type != "Box":
            raise O2OError(f"its {key} are in a {space.type} space, and only Box spaces are supported.")
    if min(metadata.total_episodes, metadata.total_steps) < 1:
        raise O2OError("it is empty.")
    check_size({key: (metadata.total_steps, *space.shape) for key, space in spaces.items()})
    return metadata


def task(spec: Spec) -> dict[str, Any]:
    """The `env` settings that rebuild the dataset's environment from the registry."""
    module = _registering_module(spec)
    registered = gymnasium.registry.get(spec.id)
    if registered is None:
        robotics = (spec.entry_point or "").startswith("gymnasium_robotics.")
        remedy = "Install gymnasium-robotics." if robotics else "Name it yourself with env.id=MODULE:ID."
        raise NotInstalled(
            f"its environment {spec.id!r} is not registered, and code that a dataset names is not run. "
            + remedy
        )
    if spec.entry_point != registered.entry_point:
        raise O2OError(
            f"it names the entry point {spec.entry_point!r}, which is not that of {spec.id}, and code that a "
            f"dataset names is not run. {_OWN_ENV}"
        )
    for wrapper in spec.additional_wrappers:
        name, code = str(wrapper.get("name")), str(wrapper.get("entry_point"))
        if name not in _PASSIVE_WRAPPERS or not code.startswith("gymnasium.wrappers."):
            raise O2OError(
                f"it names the wrapper {code!r}, and code that a dataset names is not run. {_OWN_ENV}"
            )

    defaults = json.loads(json.dumps(registered.kwargs, default=str))
    kwargs = {
        key: value
        for key, value in spec.kwargs.items()
        if key != "render_mode" and (key not in defaults or defaults[key] != value)
    }
    for key, value in kwargs.items():
        if _has_text(value):
            raise O2OError(
                f"it passes {spec.id} the text {key}={value!r}, which could name a file. {_OWN_ENV}"
            )
    env_id = f"{module}:{spec.id}" if module else spec.id
    return {"id": env_id, "kwargs": kwargs, "max_episode_steps": spec.max_episode_steps}


def _registering_module(spec: Spec) -> str | None:
    """Import the package that registers the task, if it is one of the two that Minari datasets use."""
    for module in ("o2o.envs", "gymnasium_robotics"):
        if (spec.entry_point or "").startswith(f"{module}.") and importlib.util.find_spec(module):
            importlib.import_module(module)
            return module
    return None


def _has_text(value: Any) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    return any(map(_has_text, value)) if isinstance(value, list) else isinstance(value, str)
