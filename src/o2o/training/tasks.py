"""What members that differ only in their seed share: spaces, scaling and one copy of the dataset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from o2o.config import RunSettings
from o2o.data import sources
from o2o.data.transitions import Dataset
from o2o.engine import Engine
from o2o.envs.spaces import Spaces
from o2o.envs.trial import try_task
from o2o.errors import O2OError
from o2o.replay.buffers import Datasets
from o2o.replay.scaling import Scaling, fit_scaling
from o2o.system.console import say, warn
from o2o.training.workers import evaluation_workers, training_workers

SAMPLED_STATES = 2000  # kept from each buffer, for the report's t-SNE

_NO_DATA = {"source": "none", "sha256": None, "rows": None, "episodes": None, "mean_return": None}


@dataclass(frozen=True)
class Task:
    spaces: Spaces
    scaling: Scaling
    index: int  # of its dataset among the group's
    data: dict[str, Any]  # the `data` entry of result.json
    states: np.ndarray  # a sample of the dataset's


def sample_states(obs: np.ndarray) -> np.ndarray:
    rows = np.random.default_rng(0).choice(len(obs), min(len(obs), SAMPLED_STATES), replace=False)
    return obs[np.sort(rows)]


def load_tasks(runs: Sequence[RunSettings], device: torch.device) -> tuple[list[Task], Datasets | None]:
    """Each run's task, and the rows of all their datasets on `device`."""
    tasks: dict[str, Task] = {}
    rows, ends = [], []
    for run in runs:
        if repr((run.env, run.data)) not in tasks:
            members = sum(other.env == run.env for other in runs)
            spaces = try_task(run.env, _pools(run, members, Engine(str(device)))) if run.env.id else None
            task, dataset = _load(run, spaces, len(tasks))
            tasks[repr((run.env, run.data))] = task
            rows += [(dataset.transitions, task.spaces)] if dataset else []
            ends += [dataset.ends] if dataset else []
    if len({(task.spaces.obs_dim, task.spaces.act_dim) for task in tasks.values()}) > 1:
        raise O2OError("These tasks differ in their sizes, although env.obs_dim and env.act_dim say not.")
    return [tasks[repr((run.env, run.data))] for run in runs], Datasets(rows, device, ends) if rows else None


def _pools(run: RunSettings, members: int, engine: Engine) -> list[tuple[int, int]]:
    """The copies of the task that `members` runs have open at once, in pools, each with its workers."""
    episodes, online = members * run.eval.episodes, run.online.steps > 0
    evaluation = episodes, evaluation_workers(run, engine, episodes, online, background=False)
    return [evaluation, (members, training_workers(run, engine.on_gpu))] if online else [evaluation]


def _load(run: RunSettings, spaces: Spaces | None, index: int) -> tuple[Task, Dataset | None]:
    if spaces and run.env.min_return is None:
        warn(f"{run.env.name} has no reference returns, so raw returns are reported and scores are null.")
    if run.data.source == "none":
        assert spaces is not None
        if run.env.obs_keys and not spaces.obs_shapes:
            raise O2OError(
                f"env.obs_keys is given, but the observations of {run.env.id} are not dictionaries."
            )
        scaling = fit_scaling(run.algo, spaces.obs_dim, None)
        return Task(spaces, scaling, index, _NO_DATA, np.zeros((0, spaces.obs_dim), np.float32)), None
    dataset = sources.load(run.env, run.data)
    spaces = sources.fit(dataset, run.env, spaces)
    data = dataset.record()
    mean = format(data["mean_return"], ".3g" if abs(data["mean_return"]) < 10 else ",.1f")
    say(
        f"{run.env.name} ({data['source']}): {data['rows']:,} rows, {data['episodes']:,} episodes, "
        f"mean return {mean}, sha256 {data['sha256'][:12]}"
    )
    scaling = fit_scaling(run.algo, spaces.obs_dim, dataset)
    return Task(spaces, scaling, index, data, sample_states(dataset.transitions.obs)), dataset
