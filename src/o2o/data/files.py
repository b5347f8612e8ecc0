"""D4RL's layout, in HDF5 or NPZ: one flat array for each key, under the names that people give them."""

import hashlib
import io
import zipfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np

from o2o.data.columns import Column, check_size, opened, reading
from o2o.data.episodes import Recording, at_limit, jumps
from o2o.data.resets import goes_on_after_terminals
from o2o.errors import O2OError
from o2o.system.console import warn

SPELLINGS = {
    "observations": ("observations", "observation", "obs", "states", "state"),
    "actions": ("actions", "action", "acts", "act"),
    "rewards": ("rewards", "reward", "rews", "rew"),
    "next_observations": ("next_observations", "next_observation", "next_obs", "next_states", "next_state"),
    "terminals": ("terminals", "terminal", "terminations", "termination", "terminated", "terminateds"),
    "timeouts": ("timeouts", "timeout", "truncations", "truncation", "truncated", "truncateds"),
    "dones": ("dones", "done"),
}
_FLAGS = ("terminals", "timeouts", "dones")

TimeLimit = Callable[[], int | None]  # asked only where a file leaves it open, as it may import a simulator


def sha256(*paths: Path) -> str:
    """For one file, what `sha256sum` prints."""
    digest = hashlib.sha256()
    for path in paths:
        with reading(path), path.open("rb") as file:
            hashlib.file_digest(file, lambda: digest)
    return digest.hexdigest()


def existing(path: str | Path) -> Path:
    found = Path(path).expanduser().resolve()
    with reading(found):
        is_folder, is_file = found.is_dir(), found.is_file()
    if is_folder:
        raise O2OError(f"{found} is a folder. Name an HDF5 or NPZ file, or use data=minari with data.id.")
    if not is_file:
        raise O2OError(f"There is no data file {found}.")
    return found


def check_headers(path: Path) -> tuple[int, int, int]:
    """Refuse a file that is not whole or not in this layout. Else, unread, its rows, obs_dim and act_dim."""
    with reading(path), opened(path) as keys:
        columns = _columns(keys)
        return len(columns["observations"]), columns["observations"].width, columns["actions"].width


def is_replica(path: Path) -> bool:
    """Whether the file says that it is a replica, as one that was copied or converted still does."""
    with reading(path):
        if h5py.is_hdf5(path):
            with h5py.File(path, "r") as file:
                return str(file.attrs.get("source")) == "replica"
        label = io.BytesIO()  # compared as bytes: a user's own `source` may be anything, of any size
        np.save(label, "replica")
        with zipfile.ZipFile(path) as archive:
            if "source.npy" not in archive.namelist():
                return False
            with archive.open("source.npy") as stored:
                return stored.read(label.tell()) == label.getvalue()


def read(path: Path, time_limit: TimeLimit = lambda: None, relabelled: bool = False) -> Recording:
    with reading(path), opened(path) as keys:
        columns = _columns(keys)
        values = {name: column.numbers() for name, column in columns.items() if name not in _FLAGS}
        flags = {name: column.flags() for name, column in columns.items() if name in _FLAGS}
    obs, next_obs = values["observations"], values.get("next_observations")
    terminals, timeouts = _stated_ends(path, flags, time_limit)
    if columns["actions"].dtype.kind != "f":
        warn(
            f"The actions of {path.name} are {columns['actions'].dtype}, as those of a Discrete space are. "
            "They are read as continuous values: o2o cannot learn to choose among discrete actions."
        )

    if next_obs is not None and not timeouts.any():
        # `d4rl.qlearning_dataset` leaves no flag at a time limit, but the states jump there.
        timeouts = jumps(obs, next_obs) & ~terminals
        if timeouts.sum() > len(obs) / 2:
            warn(f"The rows of {path.name} do not follow one another, so its returns may mean little.")
            timeouts[:] = False
    elif next_obs is None and "timeouts" not in flags and len(flags) == 1:
        ends, limit = terminals | timeouts, time_limit()
        if limit is None and "terminals" in flags:
            warn(
                f"{path.name} has neither timeouts nor next_observations, so an episode that met a time "
                "limit runs on into the next. If there was a limit, give env.max_episode_steps."
            )
        elif limit and (cuts := at_limit(ends, limit) & ~ends).any():
            warn(f"{path.name} has no timeouts: episodes are cut at the task's limit of {limit} steps.")
            timeouts |= cuts
    cut = np.flatnonzero(timeouts[:-1])
    if next_obs is not None and len(cut) and (next_obs[cut] == obs[cut + 1]).all():
        warn(
            f"At each timeout of {path.name}, the stored successor is the next episode's first state. "
            "If that is the state after a reset, leave next_observations out of the file."
        )
    recording = Recording(obs, values["actions"], values["rewards"][:, 0], next_obs, terminals, timeouts)
    if "timeouts" in flags and goes_on_after_terminals(recording, relabelled):
        return replace(recording, timeouts=timeouts | flags["timeouts"], continues=True, relabelled=True)
    return recording


def _stated_ends(path: Path, flags: dict[str, np.ndarray], time_limit: TimeLimit) -> tuple[np.ndarray, ...]:
    """Terminals and timeouts. A row that is both is terminal."""
    none = np.zeros_like(next(iter(flags.values())))
    terminals, timeouts, dones = (flags.get(name, none) for name in _FLAGS)
    if "terminals" not in flags and dones.any():
        if "timeouts" not in flags:
            limit = time_limit()
            timeouts = dones & at_limit(dones, limit) if limit else none
            but = f"except at the task's limit of {limit} steps" if limit else "even at a time limit"
            warn(f"{path.name} has dones and no timeouts: each counts as a terminal state, {but}.")
        # Gym's `done` is also set at a time limit. Where some timeout lacks it, it means terminal alone.
        terminals = dones if (timeouts & ~dones).any() else dones & ~timeouts
    return terminals, (timeouts | dones) & ~terminals


def _columns(keys: dict[str, Callable[[], Column]]) -> dict[str, Column]:
    columns = {}
    for name, spellings in SPELLINGS.items():
        found = [key for key in keys if key.strip().lower().replace("-", "_").replace(" ", "_") in spellings]
        if len(found) > 1 and name not in found:
            raise O2OError(
                f"both {found[0]} and {found[1]} could be the {name}: rename the right one {name}."
            )
        if found:
            columns[name] = keys[name if name in found else found[0]]()

    has = f"Its keys are {', '.join(list(keys)[:12])}." if keys else "It is empty."
    if "episode_0" in keys and not columns:
        raise O2OError("it is part of a Minari dataset: use data=minari with data.id.")
    for name in ("observations", "actions", "rewards"):
        if name not in columns:
            raise O2OError(f"it has no {name}. {has}")
    if not columns.keys() & _FLAGS:
        raise O2OError(f"it has no terminals, timeouts or dones to mark where episodes end. {has}")

    check_size({column.key: column.shape for column in columns.values()})
    obs = columns["observations"]
    for name, column in columns.items():
        if len(column) != len(obs):
            raise O2OError(f"{column.key} has {len(column)} rows, but {obs.key} has {len(obs)}.")
        if name in ("rewards", *_FLAGS) and column.width != 1:
            raise O2OError(f"{column.key} has the shape {column.shape}: it needs one value in each row.")
        if name == "next_observations" and column.width != obs.width:
            raise O2OError(f"{column.key} has the shape {column.shape}, but {obs.key} has {obs.shape}.")
    return columns
