"""From logged rows to episodes and transitions: where an episode ends, and what follows a row."""

from dataclasses import dataclass

import numpy as np

from o2o.data.transitions import Dataset, Transitions
from o2o.errors import O2OError

_BLOCK = 8192  # rows handled at a time, so that no step needs a second copy of the data
_SPLIT_EPISODE_ROWS = 998


@dataclass(frozen=True)
class Recording:
    """Every logged row, in order, with each episode's end marked."""

    obs: np.ndarray  # [N, obs_dim] float32
    actions: np.ndarray  # [N, act_dim] float32
    rewards: np.ndarray  # [N] float32
    next_obs: np.ndarray | None  # [N, obs_dim] float32, where successors were stored
    terminals: np.ndarray  # [N] bool
    timeouts: np.ndarray  # [N] bool: an end that is not the task's own, so it bootstraps

    @property
    def ends(self) -> np.ndarray:
        """[N] bool. The last row ends an episode, finished or not."""
        ends = self.terminals | self.timeouts
        ends[-1] = True
        return ends


def jumps(obs: np.ndarray, next_obs: np.ndarray) -> np.ndarray:
    """[N] bool: the rows whose stored successor is not the following row's state."""
    found = np.zeros(len(obs), bool)
    for start in range(0, len(obs) - 1, _BLOCK):
        following = obs[start + 1 : start + 1 + _BLOCK]
        rows = slice(start, start + len(following))
        found[start + np.flatnonzero(next_obs[rows] != following) // obs.shape[1]] = True
    return found


def at_limit(ends: np.ndarray, limit: int) -> np.ndarray:
    """[N] bool: every `limit`-th row, counting afresh after each of `ends`."""
    rows = np.arange(1, len(ends) + 1, dtype=np.int32)
    before = np.r_[np.int32(0), np.maximum.accumulate(rows * ends)[:-1]]
    return (rows - before) % limit == 0


def returns(recording: Recording) -> np.ndarray:
    """Each episode's return, as float64."""
    last = np.flatnonzero(recording.ends)
    lengths = np.diff(last, prepend=-1)
    totals = np.add.reduceat(recording.rewards, last - lengths + 1, dtype=np.float64)
    # Episodes sampled from `d4rl.qlearning_dataset` come as 998 rows and a lone one, which is no episode.
    stray = (lengths == 1) & ~recording.terminals[last] & (np.roll(lengths, 1) == _SPLIT_EPISODE_ROWS)
    return totals[~stray]


def to_dataset(recording: Recording, source: str, sha256: str) -> Dataset:
    """The usable rows. They take over the recording's memory, so the recording must not be used again."""
    r, totals = recording, returns(recording)
    if r.next_obs is not None:
        rows = Transitions(r.obs, r.actions, r.rewards, r.next_obs, r.terminals)
        return Dataset(rows, totals, source, sha256, ends=r.ends)

    # The row after an end belongs to another episode. A terminal row needs no successor and keeps its own
    # state in that place; any other last row has to go.
    keep = r.terminals | ~r.ends
    if not keep.any():
        raise O2OError("No row of the data has a known successor: add next_observations.")
    successor = np.flatnonzero(keep)
    successor += ~r.terminals[keep]
    next_obs = r.obs.take(successor, axis=0)
    obs, actions, rewards = (_compact(array, keep) for array in (r.obs, r.actions, r.rewards))
    rows = Transitions(obs, actions, rewards, next_obs, r.terminals[keep])
    ends = (r.ends | ~np.roll(keep, -1))[keep]
    return Dataset(rows, totals, source, sha256, dropped_rows=np.flatnonzero(~keep), ends=ends)


def _compact(array: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """`array[keep]`, in the memory of `array`."""
    size = 0
    for start in range(0, len(array), _BLOCK):
        kept = array[start : start + _BLOCK].compress(keep[start : start + _BLOCK], axis=0)
        array[size : size + len(kept)] = kept
        size += len(kept)
    return array[:size]
