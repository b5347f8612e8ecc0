"""Transitions on the device: each dataset once, and a ring of online rows for each member."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from o2o.data.transitions import Transitions
from o2o.envs.spaces import Spaces
from o2o.replay.scaling import Scaling


@dataclass(frozen=True)
class Batch:
    """B scaled transitions for each of M members."""

    obs: Tensor  # [M, B, obs_dim]
    actions: Tensor  # [M, B, act_dim], in units where the task's bounds are -1 and 1
    rewards: Tensor  # [M, B]
    next_obs: Tensor  # [M, B, obs_dim]
    terminals: Tensor  # [M, B]; 1 after a fall, 0 at a time limit
    offline: Tensor  # [M, B] bool; whether the row is from the dataset
    step: Tensor  # 0-d int64; the step of the phase, counted from 0 at its first update


@dataclass(frozen=True)
class PathBatch(Batch):
    paths: Batch  # each row and the n − 1 that are stored after it, as `[M, B, n, ...]`


def as_rows(
    obs: np.ndarray,
    actions: np.ndarray,
    rewards: np.ndarray,
    next_obs: np.ndarray,
    terminals: np.ndarray,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """One float32 row for each transition, so that a batch is one gather."""
    columns = [obs, actions, rewards[:, None], next_obs, terminals[:, None]]
    if out is None:
        return np.concatenate(columns, 1, dtype=np.float32)
    return np.concatenate(columns, 1, out=out)


class Datasets:
    """The rows of a group's datasets, end to end in one tensor."""

    def __init__(self, datasets: Sequence[tuple[Transitions, Spaces]], device: torch.device) -> None:
        self.sizes = [len(rows) for rows, _ in datasets]
        self.starts = [sum(self.sizes[:i]) for i in range(len(datasets))]
        spaces = datasets[0][1]
        table = np.empty((sum(self.sizes), 2 * spaces.obs_dim + spaces.act_dim + 2), np.float32)
        for (rows, spaces), start in zip(datasets, self.starts, strict=True):
            actions = spaces.to_unit(rows.actions)
            into = table[start : start + len(rows)]
            as_rows(rows.obs, actions, rows.rewards, rows.next_obs, rows.terminals, out=into)
        self.table = torch.from_numpy(table).to(device)


class Replay:
    """What the members of one phase sample from. Member m uses dataset `which[m]` of `datasets`."""

    def __init__(
        self,
        datasets: Datasets | None,
        which: Sequence[int],
        scalings: Sequence[Scaling],
        act_dim: int,
        capacity: int,
        device: torch.device,
    ) -> None:
        members, obs_dim = len(scalings), len(scalings[0].obs_mean)
        self.widths = [obs_dim, act_dim, 1, obs_dim, 1]
        self.table = datasets.table if datasets else None
        self.starts = torch.tensor([[datasets.starts[i] if datasets else 0] for i in which], device=device)
        self.offline_size = torch.tensor(
            [[datasets.sizes[i] if datasets else 0] for i in which], device=device
        )

        self.capacity = capacity
        self.ring = torch.zeros(members, capacity, sum(self.widths), device=device)
        self.ring_starts = torch.arange(members, device=device)[:, None] * capacity
        self.added = 0
        self.online_size = torch.zeros((), dtype=torch.int64, device=device)

        zeros, ones = np.zeros(act_dim), np.ones(act_dim)
        shift = [np.r_[s.obs_mean, zeros, 0, s.obs_mean, 0] for s in scalings]
        scale = [np.r_[s.obs_std, ones, 1 / s.reward_scale, s.obs_std, 1] for s in scalings]
        self.shift = torch.tensor(np.array(shift), dtype=torch.float32, device=device)[:, None]
        self.scale = torch.tensor(np.array(scale), dtype=torch.float32, device=device)[:, None]

    def add(self, rows: np.ndarray) -> None:
        """Store one of `as_rows`' rows for each member, over the oldest once the ring is full."""
        self.ring[:, self.added % self.capacity].copy_(torch.from_numpy(rows), non_blocking=True)
        self._count(self.added + 1)

    def online_rows(self, member: int) -> Tensor:
        return self.ring[member, : self.added].cpu()

    def restore(self, rows: Sequence[Tensor], added: int) -> None:
        for ring, saved in zip(self.ring, rows, strict=True):
            ring[: len(saved)] = saved
        self._count(added)

    def _count(self, added: int) -> None:
        self.added = added
        self.online_size.fill_(min(added, self.capacity))

    def sample(self, offline: Tensor, draws: Tensor, step: Tensor, path_length: int = 1) -> Batch:
        """Rows from the dataset where `offline`, else online ones. `draws` are `[M, B]` large integers."""
        if path_length == 1:
            return self._gather(offline, draws, step)
        draws = draws[..., None] + torch.arange(path_length, device=draws.device)
        paths = self._gather(offline[..., None].expand_as(draws), draws, step)
        columns = paths.obs, paths.actions, paths.rewards, paths.next_obs, paths.terminals, paths.offline
        obs, actions, rewards, next_obs, terminals, offline = (column[:, :, 0] for column in columns)
        return PathBatch(obs, actions, rewards, next_obs, terminals, offline, step, paths)

    def _gather(self, offline: Tensor, draws: Tensor, step: Tensor) -> Batch:
        shape, draws = draws.shape, draws.flatten(1)
        if self.table is None:
            rows, offline = self._online(draws), torch.zeros_like(offline)
        elif self.capacity == 0:
            rows, offline = self._offline(draws), torch.ones_like(offline)
        else:
            offline = offline | (self.online_size == 0)
            rows = torch.where(offline.flatten()[:, None], self._offline(draws), self._online(draws))
        rows = rows.view(*draws.shape, -1).sub_(self.shift).div_(self.scale).view(*shape, -1)
        obs, actions, rewards, next_obs, terminals = rows.split_with_sizes(self.widths, -1)
        return Batch(obs, actions, rewards.squeeze(-1), next_obs, terminals.squeeze(-1), offline, step)

    def _offline(self, draws: Tensor) -> Tensor:
        assert self.table is not None
        return self.table.index_select(0, (self.starts + draws % self.offline_size).flatten())

    def _online(self, draws: Tensor) -> Tensor:
        index = self.ring_starts + draws % self.online_size.clamp(min=1)
        return self.ring.flatten(0, 1).index_select(0, index.flatten())
