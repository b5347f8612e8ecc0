"""From logged rows to episodes and transitions: where an episode ends, and what follows a row."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from o2o.data.transitions import Dataset, Origin, Transitions
from o2o.envs.spaces import ObsShapes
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
    timeouts: np.ndarray  # [N] bool: an end that is not the task's own. It bootstraps unless also terminal
    continues: bool = False  # episodes go on after a terminal, so only `timeouts` ends one
    relabelled: bool = False  # ...where the task would have stopped, so a return counts up to the first
    crossing: np.ndarray | None = None  # [N] bool: the stored successor is the state after a reset
    obs_shapes: ObsShapes | None = None  # of a dictionary observation
    origin: Origin = field(default_factory=Origin)

    @property
    def ends(self) -> np.ndarray:
        """[N] bool. The last row ends an episode, finished or not."""
        ends = self.timeouts.copy() if self.continues else self.terminals | self.timeouts
        ends[-1] = True
        return ends

    @property
    def without_successor(self) -> np.ndarray:
        """[N] bool: the rows that cannot be trained on. A terminal row needs no successor."""
        if self.next_obs is None:
            return self.ends & ~self.terminals
        return np.zeros_like(self.terminals) if self.crossing is None else self.crossing

    def select(self, keep: np.ndarray) -> "Recording":
        """The rows of a mask. They take over this recording's memory, so it must not be used again."""
        arrays: dict[str, Any] = {
            name: _compact(array, keep) for name, array in vars(self).items() if isinstance(array, np.ndarray)
        }
        return replace(self, **arrays, origin=self.origin.select(keep))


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
    rewards, terminals, last = recording.rewards, recording.terminals, np.flatnonzero(recording.ends)
    lengths = np.diff(last, prepend=-1)
    first = last - lengths + 1
    if recording.relabelled:
        earlier = np.cumsum(terminals, dtype=np.int32) - terminals
        rewards = rewards * (earlier == np.repeat(earlier[first], lengths))
    totals = np.add.reduceat(rewards, first, dtype=np.float64)
    # Episodes sampled from `d4rl.qlearning_dataset` come as 998 rows and a lone one, which is no episode.
    stray = (lengths == 1) & ~terminals[last] & (np.roll(lengths, 1) == _SPLIT_EPISODE_ROWS)
    return totals[~stray]


def to_dataset(recording: Recording, source: str, sha256: str) -> Dataset:
    """The usable rows. They take over the recording's memory, so the recording must not be used again."""
    r, totals, ends, keep = recording, returns(recording), recording.ends, ~recording.without_successor
    if not keep.any():
        raise O2OError("No row of the data has a known successor: add next_observations.")
    if r.next_obs is None:
        # The row after an end belongs to another episode, so a terminal row keeps its own state there.
        successor = np.flatnonzero(keep)
        successor += ~ends[keep]
        next_obs = r.obs.take(successor, axis=0)
    else:
        next_obs = _compact(r.next_obs, keep)
    obs, actions, rewards = (_compact(array, keep) for array in (r.obs, r.actions, r.rewards))
    return Dataset(
        Transitions(obs, actions, rewards, next_obs, r.terminals[keep]),
        totals,
        source,
        sha256,
        dropped_rows=np.flatnonzero(~keep),
        ends=(ends | r.terminals | ~np.roll(keep, -1))[keep],
        continues=r.continues,
        obs_shapes=r.obs_shapes,
        origin=r.origin,
    )


def _compact(array: np.ndarray, keep: np.ndarray) -> np.ndarray:
    """`array[keep]`, in the memory of `array`."""
    if keep.all():
        return array
    size = 0
    for start in range(0, len(array), _BLOCK):
        kept = array[start : start + _BLOCK].compress(keep[start : start + _BLOCK], axis=0)
        array[size : size + len(kept)] = kept
        size += len(kept)
    return array[:size]
