"""A run's pretrained networks, with the scaling that they were trained with.

People share run folders, so these files are read as data: nothing that they name is imported or run.
"""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path, PurePath
from typing import Any, Literal

import torch
import yaml

from o2o import config
from o2o.config import Node, RunSettings
from o2o.errors import O2OError
from o2o.nn.state import State, under
from o2o.runs import archive, checkpoint

FILE = "pretrained.safetensors"
VECTORS = ("obs_mean", "obs_std", "low", "high")  # the states' scaling and the actions' bounds


class Pretraining(config.Settings):
    """What a set of networks was trained on, and how."""

    agent: Node
    steps: config.PositiveCount
    env: str
    data: str | None  # Minari's id, or the file's name
    seed: config.Integer
    normalize: bool
    reward_scale: config.Positive | Literal["return_range"]
    reward_shift: config.Real
    borrowed: bool  # whether the run itself took them from another

    @classmethod
    def of(cls, run: RunSettings) -> "Pretraining":
        values = {key: getattr(run.algo, key) for key in ("normalize", "reward_scale", "reward_shift")}
        values |= {"agent": run.algo.offline, "steps": run.offline.steps, "borrowed": bool(run.pretrained)}
        return config.check(cls, values | {"env": run.env.name, "data": data_name(run), "seed": run.seed})


class _Facts(config.Settings):
    pretraining: Pretraining
    data_sha256: str | None
    reward_factor: config.Positive | None


@dataclass(frozen=True)
class Weights:
    pretraining: Pretraining
    tensors: State  # "agent.*" and `VECTORS`
    data_sha256: str | None
    reward_factor: float | None  # what `reward_scale` came to; the first releases did not keep it

    @property
    def agent(self) -> State:
        return {f"agent.{name}": value for name, value in under("agent", self.tensors).items()}

    @cached_property
    def sha256(self) -> str:
        digest = hashlib.sha256()
        for name, tensor in sorted(self.tensors.items()):
            digest.update(name.encode())
            digest.update(tensor.flatten().view(torch.uint8).numpy().data)
        return digest.hexdigest()

    def write(self, folder: Path) -> None:
        facts = _Facts(
            pretraining=self.pretraining, data_sha256=self.data_sha256, reward_factor=self.reward_factor
        )
        archive.write(folder / FILE, "pretraining", facts.model_dump(mode="json"), self.tensors)


def data_name(run: RunSettings) -> str | None:
    return PurePath(run.data.path).name if run.data.path else run.data.id


def describe(folder: Path) -> Pretraining:
    """A run folder's pretraining, whether or not its networks are there. No tensor is read."""
    if (folder / FILE).exists():
        return _checked(archive.read_facts(folder / FILE, "pretraining"), folder).pretraining
    try:
        run = config.check(RunSettings, yaml.safe_load((folder / "config.yaml").read_bytes()))
    except (OSError, ValueError, RecursionError, yaml.YAMLError, O2OError) as error:
        raise O2OError(f"{folder} has no {FILE}, and no config.yaml that o2o can read.") from error
    if not run.offline.steps:
        raise O2OError(f"{folder} was trained with no offline phase, so it has no pretrained networks.")
    return Pretraining.of(run)


def read(folder: Path) -> Weights:
    if (folder / FILE).exists():
        stated, tensors = archive.read(folder / FILE, "pretraining")
        facts = _checked(stated, folder)
        weights = Weights(facts.pretraining, tensors, facts.data_sha256, facts.reward_factor)
    else:
        weights = _from_last_checkpoint(folder)
    vectors = [weights.tensors.get(name, torch.zeros(())) for name in VECTORS]
    shapes_fit = all(vector.ndim == 1 for vector in vectors) and vectors[0].shape == vectors[1].shape
    if not (shapes_fit and vectors[2].shape == vectors[3].shape and (vectors[1] > 0).all()):
        raise O2OError(f"The pretrained networks in {folder} come with an impossible scaling.")
    if not all(tensor.isfinite().all() for tensor in weights.tensors.values()):
        raise O2OError(f"The pretrained networks in {folder} hold NaN or infinity.")
    return weights


def _checked(stated: Any, folder: Path) -> _Facts:
    try:
        return config.check(_Facts, stated)
    except O2OError as error:
        raise O2OError(f"Cannot load {folder / FILE}: {error}") from error


def _from_last_checkpoint(folder: Path) -> Weights:
    """The first releases kept no such file. But a run that ended after pretraining holds all of it."""
    pretraining, latest, policy = describe(folder), folder / checkpoint.LATEST, folder / "policy.safetensors"
    saved = checkpoint.Checkpoint.read(latest) if latest.exists() and policy.exists() else None
    if saved is None or (saved.phase, saved.step) != ("offline", pretraining.steps):
        raise O2OError(
            f"{folder} has no {FILE}: its pretraining has not ended, or an earlier release trained it and "
            "kept only the fine-tuned networks. Repeat its command with online.steps=0 and another out=, "
            "and name that folder."
        )
    vectors = {name: value for name, value in archive.read(policy, "policy")[1].items() if name in VECTORS}
    factor = None if pretraining.reward_scale == "return_range" else pretraining.reward_scale
    return Weights(pretraining, saved.tensors | vectors, saved.data_sha256, factor)
