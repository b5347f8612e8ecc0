"""Fitting a run's task to the networks that `pretrained=` names."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from o2o.agents.build import build_agent
from o2o.config import RunSettings
from o2o.errors import O2OError
from o2o.nn.state import restore, under
from o2o.runs.weights import VECTORS, Weights
from o2o.system.console import say, warn_once
from o2o.training.tasks import Task


def fitted_task(run: RunSettings, task: Task, source: Path, weights: Weights) -> Task:
    """The task, scaled as the networks saw it. A scaling fitted to other rows would change their actions."""
    theirs, spaces = weights.pretraining, task.spaces
    obs_mean, obs_std, low, high = (weights.tensors[name].float().numpy() for name in VECTORS)
    if (len(obs_mean), len(low)) != (spaces.obs_dim, spaces.act_dim):
        raise O2OError(
            f"The networks in {source} are for {theirs.env}, with states of size {len(obs_mean)} and actions "
            f"of size {len(low)}. env={run.env.name} has {spaces.obs_dim} and {spaces.act_dim}."
        )
    try:
        agent = build_agent(theirs.agent, "offline", [(0, "")], spaces.obs_dim, spaces.act_dim)
        restore(agent, under("agent", weights.tensors))
    except O2OError as error:
        raise O2OError(f"The networks in {source} do not fit their class as it is now: {error}.") from error

    say(f"Seed {run.seed} of {run.env.name} starts from the {theirs.steps:,} offline steps of {source}")
    same_data = weights.data_sha256 == task.data["sha256"]
    if task.data["sha256"] and not same_data:
        warn_once(f"The named networks were pretrained on other data than this run's {run.env.name}.")
    if not np.allclose([low, high], [spaces.low, spaces.high]):
        warn_once(f"{run.env.name} has other action bounds than {theirs.env} had, so actions are rescaled.")
    if (run.algo.reward_scale, run.algo.reward_shift) != (theirs.reward_scale, theirs.reward_shift):
        warn_once(
            f"The named critics learnt with algo.reward_scale={theirs.reward_scale} and "
            f"algo.reward_shift={theirs.reward_shift}, so their values do not fit this run's rewards."
        )
    factor = (
        weights.reward_factor if run.algo.reward_scale == theirs.reward_scale else task.scaling.reward_scale
    )
    if factor is None and not same_data:
        raise O2OError(
            f"{source} does not say what its algo.reward_scale=return_range came to. "
            "Give this run the same data, or a number as algo.reward_scale."
        )
    factor = factor or task.scaling.reward_scale
    return replace(
        task, scaling=replace(task.scaling, obs_mean=obs_mean, obs_std=obs_std, reward_scale=factor)
    )
