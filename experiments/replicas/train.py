"""Train the policies that ship in src/o2o/data/replica/policies: all nine, or those named.

python -m experiments.replicas.train FOLDER [NAME ...]    (FOLDER holds `{name}-v2.npz`, real D4RL rows)
"""

import sys
from dataclasses import dataclass, field
from pathlib import Path

import gymnasium
import numpy as np
import torch

from experiments.replicas import ladder
from experiments.replicas.cloning import Clone, Episode, read_episodes
from experiments.replicas.published import RETURNS
from experiments.replicas.tuning import tune
from o2o.data.replica.behaviour import TASKS

POLICIES = Path(__file__).parents[2] / "src/o2o/data/replica/policies"
EXPERT_FROM = {"halfcheetah": 8000, "hopper": 3000, "walker2d": 4400}  # splits medium-expert's episodes


@dataclass(frozen=True)
class Recipe:
    steps: int = 6000
    jitter: float = 0.05
    # The fitted deviation holds the clone's own error besides the real noise, so all of it can be too much.
    noise: float = 1.0
    tuning: dict = field(default_factory=dict)


RECIPES = {
    "halfcheetah-medium": Recipe(noise=0.8),
    "halfcheetah-medium-replay": Recipe(steps=8000),
    "halfcheetah-expert": Recipe(
        jitter=0.03, noise=0.7, tuning={"rounds": 100, "limit": 300, "posture": 0.3, "anchor": 0.02}
    ),
    "hopper-medium": Recipe(jitter=0.1),
    "hopper-medium-replay": Recipe(steps=8000),
    "hopper-expert": Recipe(jitter=0.0, noise=0.6),  # with jitter this one falls
    "walker2d-medium": Recipe(noise=0.85),
    "walker2d-medium-replay": Recipe(steps=8000),
    "walker2d-expert": Recipe(noise=0.9),
}


def real_episodes(folder: Path, task: str, quality: str) -> list[Episode]:
    """A medium or expert slice, and the further episodes of that quality in the medium-expert slice."""
    episodes = read_episodes(folder / f"{task}-{quality}-v2.npz")
    known = {episode.obs[0].tobytes() for episode in episodes}
    return episodes + [
        episode
        for episode in read_episodes(folder / f"{task}-medium-expert-v2.npz")
        if (episode.total > EXPERT_FROM[task]) == (quality == "expert")
        and episode.obs[0].tobytes() not in known
    ]


def train(folder: Path, name: str) -> Clone:
    torch.manual_seed(0)
    recipe, (task, quality) = RECIPES[name], name.split("-", 1)
    if quality == "medium-replay":
        env = gymnasium.make(TASKS[task])
        replay = read_episodes(folder / f"{name}-v2.npz")
        medium, random = real_episodes(folder, task, "medium"), ladder.random_episodes(env)
        real_levels = [ladder.level_of(episode.total, RETURNS[f"{task}-medium"][0]) for episode in replay]
        levels = real_levels + [ladder.HIGHEST] * len(medium) + [ladder.LOWEST] * len(random)
        clone = Clone(replay + medium + random, levels).fit(recipe.steps, recipe.jitter)
        clone.levels = ladder.calibrate(clone, env, real_levels, *RETURNS[name])
        return clone
    clone = Clone(real_episodes(folder, task, quality)).fit(recipe.steps, recipe.jitter)
    clone.noise = recipe.noise
    if recipe.tuning:
        torch.manual_seed(0)
        for number, returns in enumerate(tune(clone, TASKS[task], **recipe.tuning)):
            if returns and number % 10 == 0:
                print(f"{name}, round {number}: {np.mean(returns):.0f} in practice", flush=True)
    return clone


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    for name in sys.argv[2:] or RECIPES:
        train(Path(sys.argv[1]), name).save(POLICIES / f"{name}.safetensors")
