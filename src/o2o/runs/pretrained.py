"""The pretraining cache. An entry is a run's checkpoint at the end of its offline phase."""

import hashlib
import inspect
import uuid
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cache
from pathlib import Path

import torch

from o2o.config import RunSettings
from o2o.config.identity import digest
from o2o.errors import O2OError
from o2o.runs.archive import Damaged
from o2o.runs.checkpoint import Checkpoint
from o2o.system.console import warn
from o2o.system.files import cache_root, exclusive

# What an offline phase runs, from reading a file to evaluating the policy.
_LEARNING_CODE = (
    *("agents", "nn", "data", "replay", "envs", "engine", "training"),
    *("policies/acting.py", "policies/rollout.py", "config/identity.py"),
)


class Entry:
    def __init__(self, run: RunSettings, data_sha256: str, agent: type, device_type: str) -> None:
        key = {
            "node": run.algo.offline,
            "scaling": [run.algo.normalize, run.algo.reward_scale],
            "data": data_sha256,
            "env": run.env.model_dump(mode="json"),
            "seed": run.seed,
            "steps": run.offline.steps,
            "batch_size": run.batch_size,
            # The entry holds the phase's metrics too.
            "records": [run.eval.offline_every, run.eval.episodes, run.log.every],
            "arithmetic": [device_type, run.precision, str(torch.__version__)],
            "code": code_version(agent),
        }
        self.key = digest(key)[:32]
        self.path = cache_root() / "pretrained" / f"{self.key}.safetensors"

    def owned(self, while_waiting: Callable[[], None]) -> AbstractContextManager[None]:
        """Jobs that start together pretrain once: the others wait here, then find the entry."""
        return exclusive(self.path, "doing this pretraining", while_waiting)

    def read(self) -> Checkpoint | None:
        if not self.path.exists():
            return None
        try:
            return Checkpoint.read(self.path)
        except Damaged as error:
            warn(f"{error}, so this pretraining is done again.")
            return None

    def write(self, pretrained: Checkpoint) -> None:
        """Not a phase that was resumed with other code or on another kind of device: a miss would differ."""
        if pretrained.pretraining != self.key:
            return
        try:
            pretrained.write(self.path)
        except O2OError as error:
            warn(f"{error} The run goes on, but its pretraining is not cached.")


@cache
def code_version(agent: type) -> str:
    """A hash of the learning code, and of the files that define a user's agent and its bases."""
    package = Path(__file__).parents[1]
    parts = [package / part for part in _LEARNING_CODE]
    files = [file for part in parts for file in (sorted(part.rglob("*.py")) if part.is_dir() else [part])]
    code = hashlib.sha256(b"".join(file.read_bytes() for file in files))
    for base in agent.__mro__:
        if base.__module__.partition(".")[0] not in ("o2o", "torch", "builtins"):
            code.update(_source(base))
    return code.hexdigest()


def _source(kind: type) -> bytes:
    try:
        return Path(inspect.getfile(kind)).read_bytes()
    except (OSError, TypeError):  # typed into a notebook: each definition counts as new code
        return uuid.uuid4().bytes
