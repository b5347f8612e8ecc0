"""Action chunks: H consecutive rows as one transition, whose action is all of theirs.

A window is whole if its trajectory has H rows from its first one on. One that a termination cuts short still
counts: it has no later rewards and no successor, and its last action is repeated to fill it. One that a
time limit cuts short has no right target, so a draw of its first row takes any window that counts.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from o2o.engine.device import upload
from o2o.errors import O2OError
from o2o.replay.batch import Batch
from o2o.replay.datasets import Datasets

COUNTS, REACH = 0, 1  # the columns that `windows` gives


def windows(ends: np.ndarray, terminals: np.ndarray, length: int) -> np.ndarray:
    """`[N, 2]`: for each row, whether its window counts, and how many rows its trajectory has from itself on.

    That number stops at two windows, as many as a batch reads. The last row is taken to end its trajectory.
    """
    rows = np.arange(len(ends))

    def next_of(marked: np.ndarray) -> np.ndarray:
        return np.minimum.accumulate(np.where(marked, rows, len(rows))[::-1])[::-1]

    last = next_of(ends).clip(max=len(rows) - 1)
    reach = last - rows + 1
    return np.stack([(reach >= length) | (next_of(terminals) <= last), reach.clip(max=2 * length)], 1)


@dataclass(eq=False)
class Windows:
    """The windows of one buffer. Both tables hold the members' parts one after another, from `offsets`."""

    table: Tensor  # `windows` of each row
    listed: Tensor  # the rows whose window counts, as a ring that begins at `oldest`
    offsets: Tensor  # this and the rest are [M, 1]
    oldest: Tensor
    count: Tensor

    def starts(self, draws: Tensor, size: Tensor) -> Tensor:
        """The first row of each of the `[M, B]` draws' windows. Every window that counts is as likely."""
        rows = draws % size
        other = (self.oldest + (draws // size + rows) % self.count.clamp(min=1)) % size
        is_own = self.table[self.offsets + rows, COUNTS] != 0
        return torch.where(is_own, rows, self.listed[self.offsets + other])

    def reach(self, rows: Tensor, size: Tensor) -> Tensor:
        return self.table[self.offsets + rows % size, REACH]


def dataset_windows(datasets: Datasets, which: Sequence[int], length: int, device: torch.device) -> Windows:
    """The windows of the dataset that each member has."""
    tables = [
        windows(datasets.breaks[start : start + size], datasets.terminals[start : start + size], length)
        for start, size in zip(datasets.starts, datasets.sizes, strict=True)
    ]
    if not all(table[:, COUNTS].any() for table in tables):
        raise O2OError(f"No episode of the data has {length} steps, so algo.chunk={length} is too long.")
    on_device = partial(torch.tensor, device=device)
    firsts = [np.flatnonzero(table[:, COUNTS]) for table in tables]
    return Windows(
        table=on_device(np.concatenate(tables)),
        listed=on_device(np.concatenate(list(map(np.resize, firsts, datasets.sizes)))),
        offsets=on_device([[datasets.starts[i]] for i in which]),
        oldest=on_device([[0] for _ in which]),
        count=on_device([[len(firsts[i])] for i in which]),
    )


class OnlineWindows(Windows):
    """The windows of each member's ring of online rows, kept up to date as rows are added."""

    def __init__(self, length: int, members: int, capacity: int, device: torch.device) -> None:
        zeros = partial(torch.zeros, dtype=torch.int64, device=device)
        offsets = capacity * torch.arange(members, device=device)[:, None]
        rows = members * capacity
        super().__init__(zeros(rows, 2), zeros(rows), offsets, zeros(members, 1), zeros(members, 1))
        self.length, self.capacity = length, capacity
        self.ends, self._terminals, self._counts = np.zeros((3, members, capacity), bool)
        self._dropped, self._found = np.zeros((2, members), np.int64)  # the windows that have gone, and come

    @property
    def are_lacking(self) -> bool:
        """Whether some member has no window."""
        return bool((self._found == self._dropped).any())

    def add(self, added: int, terminals: np.ndarray) -> None:
        """Each member has stored its row number `added − 1`."""
        slot = (added - 1) % self.capacity
        self._dropped += self._counts[:, slot]
        self._counts[:, slot] = False
        self.ends[:, slot] = self._terminals[:, slot] = terminals
        self._refresh(added, since=added - 2 * self.length)

    def end_episode(self, member: int, added: int) -> None:
        self.ends[member, (added - 1) % self.capacity] = True

    def restore(self, added: int, ends: np.ndarray, terminals: np.ndarray) -> None:
        self.ends[:, : ends.shape[1]], self._terminals[:] = ends, terminals
        self._counts[:], self._dropped[:], self._found[:] = False, 0, 0
        self._refresh(added, since=0)

    def _refresh(self, added: int, since: int) -> None:
        slots = np.arange(max(since, added - self.capacity, 0), added) % self.capacity
        ends = self.ends[:, slots]
        ends[:, -1:] = True  # so that all members go through `windows` at once
        table = windows(ends.ravel(), self._terminals[:, slots].ravel(), self.length).reshape(*ends.shape, 2)
        new = (table[..., COUNTS] != 0) & ~self._counts[:, slots]
        self._counts[:, slots] |= new
        members, columns = new.nonzero()
        places = (self._found[:, None] + new.cumsum(1) - 1)[new] % self.capacity
        self._found += new.sum(1)

        device = self.table.device
        self.table.view(-1, self.capacity, 2)[:, torch.from_numpy(slots)] = torch.from_numpy(table).to(device)
        in_list = torch.from_numpy(members * self.capacity + places)
        self.listed[in_list] = torch.from_numpy(slots[columns]).to(device)
        upload(self.oldest, torch.from_numpy(self._dropped[:, None]))
        upload(self.count, torch.from_numpy((self._found - self._dropped)[:, None]))


def as_transitions(rows: Batch, length: int, discount: float) -> Batch:
    """From `[..., H or 2H, ...]` consecutive rows, in which a trajectory's last repeats, to one transition.

    Its reward is Σ γ^k·r_k up to the first termination. The agent discounts what follows by γ^H.
    """
    axis = rows.rewards.ndim - 1
    terminals, steps = rows.terminals[..., :length], torch.arange(length, device=rows.obs.device)
    alive = terminals.cumsum(axis) == terminals
    extras = {name: column.select(axis, 0) for name, column in rows.extras.items()}
    if "ends" in extras:
        extras["ends"] = rows.ends[..., :length].amax(axis)
    if "next_actions" in extras:
        extras["next_actions"] = rows.actions[..., length:, :].flatten(axis)
    return replace(
        rows,
        obs=rows.obs[..., 0, :],
        actions=rows.actions[..., :length, :].flatten(axis),
        rewards=(discount**steps * alive * rows.rewards[..., :length]).sum(axis),
        next_obs=rows.next_obs[..., length - 1, :],
        terminals=terminals.amax(axis),
        extras=extras,
    )
