"""Minari datasets: finding or downloading one, its own environment, and its episodes as flat rows."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import h5py
import numpy as np

from o2o.config import EnvSettings, check
from o2o.data import d4rl, files
from o2o.data.columns import Column, check_size, hdf5_column, hdf5_member, reading
from o2o.data.episodes import Recording
from o2o.data.minari_metadata import Metadata, NotInstalled, parse, task
from o2o.errors import O2OError
from o2o.system.console import say, warn
from o2o.system.files import exclusive, network_forbidden, writing

ID = re.compile(r"([-\w]{2,}/)*[-\w]+-v\d+")
_KEYS = ("observations", "actions", "rewards", "terminations")


def root() -> Path:
    return Path(os.environ.get("MINARI_DATASETS_PATH") or "~/.minari/datasets").expanduser()


def folder(dataset_id: str) -> Path:
    if not ID.fullmatch(dataset_id):
        raise O2OError(f"{dataset_id!r} is not a Minari id, such as mujoco/hopper/medium-v0.")
    return root() / dataset_id


def is_local(dataset_id: str) -> bool:
    return (folder(dataset_id) / "data" / "metadata.json").is_file()


def local_ids() -> list[str]:
    found = (path.parents[1].relative_to(root()).as_posix() for path in root().glob("**/data/metadata.json"))
    return sorted(filter(ID.fullmatch, found))


def fetch(dataset_id: str) -> None:
    """Download the dataset from Minari's remote unless it is here. Its metadata is checked first."""
    if is_local(dataset_id):
        return
    target = folder(dataset_id)
    missing = f"The Minari dataset {dataset_id} is not in {root()}"
    if network_forbidden():
        raise O2OError(
            f"{missing}, and O2O_OFFLINE forbids downloads. "
            f"Run `o2o data fetch {dataset_id}` where there is a network."
        )
    # Minari's own `download_dataset` writes in place, so an interrupted download would look like a dataset.
    scratch = target.with_name(f".{target.name}.part")
    with exclusive(target, f"fetching {dataset_id}"), writing(target):
        if is_local(dataset_id):
            return
        try:
            _download(dataset_id, scratch, missing)
            _read(scratch / dataset_id / "data", dataset_id)
            (scratch / dataset_id).rename(target)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)


def _download(dataset_id: str, scratch: Path, missing: str) -> None:
    from minari.storage.remotes import get_cloud_storage

    say(f"Downloading the Minari dataset {dataset_id}.")
    try:
        remote = get_cloud_storage()
        declared = remote.get_dataset_metadata(dataset_id)
        with reading(_title(dataset_id)):
            parse(declared)
        remote.download_dataset(dataset_id, scratch)
    except O2OError:
        raise
    except Exception as error:  # each of Minari's remotes has exceptions of its own
        reason = str(error).strip().partition("\n")[0]
        raise O2OError(f"{missing} and cannot be downloaded: {reason}") from error


def own_env(dataset_id: str, env: EnvSettings, needs_simulator: bool) -> EnvSettings:
    """The dataset's environment and reference returns, under whatever the user has set."""
    values = env.model_dump()
    if env.name in d4rl.NAMES:
        _warn_once(
            f"env={env.name} is ignored: {dataset_id} is other data, with its own environment.", root()
        )
        values |= dict.fromkeys(("id", "min_return", "max_return", "obs_dim", "act_dim"))
    if env.name in (*d4rl.NAMES, "custom", env.id):
        values["name"] = dataset_id
    if not is_local(dataset_id):
        return check(EnvSettings, values, "env")

    with reading(_title(dataset_id)):
        metadata = _metadata(folder(dataset_id) / "data")
        if values["id"] is None:
            found = _simulator(dataset_id, metadata, needs_simulator)
            values["id"], values["kwargs"] = found.get("id"), found.get("kwargs", {}) | env.kwargs
            values["max_episode_steps"] = env.max_episode_steps or found.get("max_episode_steps")
        if values["id"] is None and env.action_low is None and (bounds := metadata.action_bounds()):
            values["action_low"], values["action_high"] = bounds
    if values["min_return"] is None:
        values["min_return"], values["max_return"] = metadata.references() or (None, None)
    return check(EnvSettings, values, "env")


def read(dataset_id: str) -> tuple[Recording, str]:
    """The rows, and the hash of the files that hold them."""
    fetch(dataset_id)
    data = folder(dataset_id) / "data"
    recording = _read(data, dataset_id)
    parts = sorted(path for path in data.rglob("*") if path.is_file() and path.name != "metadata.json")
    return recording, files.sha256(*parts)


def shape(dataset_id: str) -> tuple[int, int, int]:
    """The rows, obs_dim and act_dim that a local dataset declares."""
    with reading(_title(dataset_id)):
        metadata = _metadata(folder(dataset_id) / "data")
    return metadata.total_steps, metadata.observation_space.size, metadata.action_space.size


def is_replica(dataset_id: str) -> bool:
    with reading(_title(dataset_id)):
        return _metadata(folder(dataset_id) / "data").source == "replica"


def _title(dataset_id: str) -> str:
    return f"the Minari dataset {dataset_id}"


@cache
def _warn_once(message: str, _where: Path) -> None:
    warn(message)


def _metadata(data: Path) -> Metadata:
    try:
        return parse(json.loads((data / "metadata.json").read_bytes()))
    except json.JSONDecodeError as error:
        raise O2OError(f"its metadata.json is not JSON ({error}).") from error


def _simulator(dataset_id: str, metadata: Metadata, needed: bool) -> dict:
    spec = metadata.env_spec or metadata.eval_env_spec
    if metadata.eval_env_spec not in (None, spec):
        _warn_once(f"{dataset_id} is evaluated in its recording environment, not in its eval_env.", root())
    try:
        if spec is None:
            raise NotInstalled("it names no environment. Name one with env.id.")
        return task(spec)
    except NotInstalled as error:
        if needed:
            raise O2OError(f"{error} Or train without a simulator, with online.steps=0.") from error
        _warn_once(f"There is no simulator for {dataset_id}: {error}", root())
        return {}


def _read(data: Path, dataset_id: str) -> Recording:
    parts: list[tuple[np.ndarray, ...]] = []
    rows = 0
    with reading(_title(dataset_id)):
        metadata = _metadata(data)
        widths = (metadata.observation_space.size, metadata.action_space.size, 1, 1)
        for columns in _episodes(data, metadata):
            states, actions, rewards, terminations = columns
            steps = len(rewards)
            rows += steps
            check_size({column.key: (rows, column.width) for column in columns})
            for column, length, width in zip(columns, (steps + 1, steps, steps, steps), widths, strict=True):
                if (len(column), column.width) != (length, width):
                    raise O2OError(
                        f"{column.key} has the shape {column.shape}, where an episode of {steps} steps "
                        f"needs ({length}, {width})."
                    )
            obs, terminals = states.numbers(), terminations.flags()
            timeouts = (np.arange(steps) == steps - 1) & ~terminals  # truncated, or left unfinished
            parts.append((obs[:-1], actions.numbers(), rewards.numbers()[:, 0], obs[1:], terminals, timeouts))
        return Recording(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def _episodes(data: Path, metadata: Metadata) -> Iterator[list[Column]]:
    if metadata.data_format == "hdf5":
        # Minari's reader would follow links and external storage.
        with h5py.File(data / "main_data.hdf5", "r") as file:
            for index in range(metadata.total_episodes):
                episode = hdf5_member(file, f"episode_{index}")
                if not isinstance(episode, h5py.Group):
                    raise O2OError(f"episode_{index} is not a group of arrays.")
                yield [hdf5_column(episode, key) for key in _KEYS]
        return

    from minari.dataset.minari_storage import MinariStorage

    try:
        storage = MinariStorage.read(data)  # builds no environment, as the metadata has both spaces
    except ImportError as error:
        raise O2OError(f"it is stored as {metadata.data_format}: install pyarrow to read it.") from error
    for index, episode in enumerate(storage.get_episodes(range(metadata.total_episodes))):
        arrays = {f"episode_{index}/{key}": np.asarray(episode[key]) for key in _KEYS}
        yield [
            Column(key, array.shape, array.dtype, partial(np.asarray, array)) for key, array in arrays.items()
        ]
