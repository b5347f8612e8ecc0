"""What a group draws its batches from: its datasets, and a ring of online rows for each member."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from o2o.engine.device import upload
from o2o.engine.tracing import needs_python
from o2o.errors import O2OError
from o2o.replay.batch import Batch, PathBatch
from o2o.replay.datasets import Datasets
from o2o.replay.extras import BatchRequest, OnlineExtras
from o2o.replay.scaling import Scaling
from o2o.replay.windows import OnlineWindows, Windows, as_transitions, dataset_windows

_COLUMNS = ("obs", "actions", "rewards", "next_obs", "terminals")


class Replay:
    """The rows that the members of one phase learn from. The trainer makes it, and a sampler reads it.

    A member's rows are numbered: first its dataset's, from 0, then the slots of its ring of online rows.

    Attributes:
        offline_size: `[M, 1]`; the rows of each member's dataset.
        online_size: 0-d; the online rows that each member holds.
        capacity: The most online rows that a member holds. After that the oldest is overwritten.
        most_rows: One more than the highest number that a row of any member can have.
    """

    def __init__(
        self,
        datasets: Datasets | None,
        which: Sequence[int],  # each member's dataset
        scalings: Sequence[Scaling],
        act_dim: int,
        capacity: int,
        device: torch.device,
        request: BatchRequest | None = None,
    ) -> None:
        members, obs_dim = len(scalings), len(scalings[0].obs_mean)
        request = request or BatchRequest()
        self.obs_dim, self.act_dim, self.device, self.request = obs_dim, act_dim, device, request
        self._widths = {"obs": obs_dim, "actions": act_dim, "rewards": 1, "next_obs": obs_dim, "terminals": 1}
        sizes = [datasets.sizes[i] if datasets else 0 for i in which]
        self.starts = torch.tensor([[datasets.starts[i] if datasets else 0] for i in which], device=device)
        self._datasets, self._table_starts = datasets, self.starts
        if datasets and datasets.labels is not None:
            self._table_starts = torch.tensor([[datasets.table_starts[i]] for i in which], device=device)
        self.offline_size = torch.tensor(sizes, device=device)[:, None]

        self.capacity, self.most_rows = capacity, max(sizes) + capacity
        self.ring = torch.zeros(members, capacity, sum(self._widths.values()), device=device)
        self.ring_starts = torch.arange(members, device=device)[:, None] * capacity
        self._added = 0
        self.online_size = torch.zeros((), dtype=torch.int64, device=device)

        self._raw_shifts = [s.reward_shift / s.reward_scale for s in scalings]  # in the task's units
        self._tables, self._rings = [datasets.table] if datasets else [], [self.ring]
        self._extras = OnlineExtras(request, act_dim, members, capacity, device) if request.extras else None
        if self._extras:
            self._rings.append(self._extras.ring)
            if datasets:
                self._tables.append(self._extras_of(datasets, which))
            self._widths |= self._extras.widths

        self._windows = self._online_windows = None
        if request.chunk > 1:
            self._windows = dataset_windows(datasets, which, request.chunk, device) if datasets else None
            self._online_windows = (
                OnlineWindows(request.chunk, members, capacity, device) if capacity else None
            )

        shifts, scales = zip(*map(self._scaling_by_column, scalings), strict=True)
        self.shift = torch.tensor(np.stack(shifts), device=device)[:, None]
        self.scale = torch.tensor(np.stack(scales), device=device)[:, None]

    def _scaling_by_column(self, scaling: Scaling) -> np.ndarray:
        """`[2, width]`: what is taken from each column of a row, and what it is then divided by."""
        states, divisor = (scaling.obs_mean, scaling.obs_std), 1 / scaling.reward_scale
        rewards = -(scaling.reward_shift / scaling.reward_scale), divisor
        pairs = {"obs": states, "next_obs": states, "rewards": rewards, "returns_to_go": (0, divisor)}
        parts = [[np.full(n, x) for x in pairs.get(name, (0, 1))] for name, n in self._widths.items()]
        return np.concatenate(parts, 1, dtype=np.float32)

    def _extras_of(self, datasets: Datasets, which: Sequence[int]) -> Tensor:
        shifts = dict(zip(which, self._raw_shifts, strict=True))
        shift = np.repeat([shifts.get(i, 0.0) for i in range(len(datasets.sizes))], datasets.sizes)
        stored = datasets.table[:, self.obs_dim : self.obs_dim + self.act_dim].cpu().numpy()
        places = zip(datasets.table_starts, datasets.sizes, strict=True)
        actions = np.concatenate([stored[start : start + size] for start, size in places])
        extras = self.request.of_episodes(
            actions, datasets.rewards + shift, datasets.terminals, datasets.ends
        )
        return torch.from_numpy(extras).to(self.device)

    def _columns(self, rows: Tensor, shift: float) -> list[np.ndarray]:
        """What the extras are made from: actions, shifted rewards and terminals."""
        _, actions, rewards, _, terminals = rows.split([self.obs_dim, self.act_dim, 1, self.obs_dim, 1], 1)
        return [actions.cpu().numpy(), rewards[:, 0].cpu().numpy() + shift, terminals[:, 0].cpu().numpy()]

    @property
    def added(self) -> int:
        """The online rows that each member has stored so far, overwritten ones included."""
        needs_python(
            "it reads replay.added or replay.newest_rows(), which Python counts; use replay.online_size"
        )
        return self._added

    def add(self, rows: np.ndarray) -> None:
        """Store one of `as_rows`' rows for each member, over the oldest once the ring is full."""
        slot = self.added % self.capacity
        upload(self.ring[:, slot], torch.from_numpy(rows))
        if self._extras:
            self._extras.add(slot, self.ring[:, slot, self.obs_dim : self.obs_dim + self.act_dim])
        self._count(self.added + 1)
        if self._online_windows:
            self._online_windows.add(self.added, rows[:, -1] != 0)

    def end_episode(self, member: int) -> None:
        """The member's newest row was its episode's last."""
        if self._online_windows:
            self._online_windows.end_episode(member, self.added)
        if self._extras:
            rows, shift = self.ring[member], self._raw_shifts[member]
            self._extras.end_episode(member, self.added, lambda slots: self._columns(rows[slots], shift))

    def require_rows(self) -> None:
        """Raise unless every member has something to draw."""
        if self._online_windows and self._online_windows.are_lacking and not self._tables:
            raise O2OError(
                f"No stored episode has a whole chunk of {self.request.chunk} steps, so there is nothing to "
                "learn from. Lower algo.chunk, or raise online.warmup."
            )

    def newest_rows(self) -> Tensor:
        """The `[M, 1]` numbers of the rows that were stored last."""
        return self.offline_size + (self.added - 1) % self.capacity

    def state(self, member: int) -> dict[str, Tensor]:
        """A copy of the member's online rows."""
        rings = zip(("online_rows", "online_extras"), self._rings, strict=False)
        state = {name: ring[member, : self.added].to("cpu", copy=True) for name, ring in rings}
        if self._online_windows:
            state["online_ends"] = torch.tensor(self._online_windows.ends[member, : self.added])
        return state

    def restore(self, states: Sequence[Mapping[str, Tensor]], added: int) -> None:
        for name, rings in zip(("online_rows", "online_extras"), self._rings, strict=False):
            for ring, state in zip(rings, states, strict=True):
                ring[: len(state[name])] = state[name]
        self._count(added)
        if self._online_windows:
            ends = np.stack([state["online_ends"].numpy() for state in states])
            self._online_windows.restore(added, ends, self.ring[..., -1].cpu().numpy() != 0)

    def _count(self, added: int) -> None:
        self._added = added
        self.online_size.fill_(min(added, self.capacity))

    def sample(self, offline: Tensor, draws: Tensor, step: Tensor) -> Batch:
        """Dataset rows where the `[M, B]` mask `offline` is set, else online ones; at `draws` modulo size."""
        n = self.request.path_length
        if not self._tables or not self.capacity:
            offline = torch.full_like(offline, bool(self._tables))
        elif self._online_windows:
            offline = offline | (self._online_windows.count == 0)
        else:
            offline = offline | (self.online_size == 0)
        if n == 1:
            return self._transitions(offline, draws, step)
        if self.request.chunk > 1:  # a path goes on from the window that its draw stands for
            draws = self._of_windows(Windows.starts, offline, draws)
        draws = draws[..., None] + self.request.chunk * torch.arange(n, device=draws.device)
        paths = self._transitions(offline[..., None].expand_as(draws), draws, step)
        columns = {name: getattr(paths, name)[:, :, 0] for name in _COLUMNS}
        extras = {name: column[:, :, 0] for name, column in paths.extras.items()}
        return PathBatch(**columns, offline=offline, step=step, extras=extras, paths=paths)

    def take(self, rows: Tensor, step: Tensor, weights: Tensor | None = None) -> Batch:
        """The rows with these `[M, B]` numbers, and the weights that their losses should get."""
        offline = rows < self.offline_size
        batch = self.sample(offline, torch.where(offline, rows, rows - self.offline_size), step)
        given = {"rows": rows} | ({} if weights is None else {"weights": weights})
        return replace(batch, extras={**batch.extras, **given})

    def _transitions(self, offline: Tensor, draws: Tensor, step: Tensor) -> Batch:
        """One for each of the `[M, ...]` draws: its row or, with chunks, the window that it stands for."""
        if (length := self.request.chunk) == 1:
            return self._batch(self._gather(offline, draws), offline, step)
        first = self._of_windows(Windows.starts, offline, draws)
        span = torch.arange(length * (2 if "next_actions" in self._widths else 1), device=draws.device)
        rows = first[..., None] + span.minimum(self._of_windows(Windows.reach, offline, first)[..., None] - 1)
        gathered = self._gather(offline[..., None].expand_as(rows), rows)
        return as_transitions(self._batch(gathered, offline, step), length, self.request.discount)

    def _of_windows(self, ask: Callable[..., Tensor], offline: Tensor, draws: Tensor) -> Tensor:
        """Ask each of the `[M, ...]` draws of the windows of its own buffer."""
        buffers = (self._windows, self.offline_size), (self._online_windows, self.online_size.clamp(min=1))
        found = [ask(windows, draws.flatten(1), size)[..., None] for windows, size in buffers if windows]
        return _either(offline.flatten(1), found).view(draws.shape)

    def _gather(self, offline: Tensor, draws: Tensor) -> Tensor:
        """`[M, ...]` draws to scaled `[M, ..., width]` rows."""
        found = [self._dataset_rows(draws.flatten(1) % self.offline_size)] if self._tables else []
        if self.capacity:
            slots = self._slots(draws.flatten(1))
            found.append(_side_by_side([_read(ring, slots) for ring in self._rings]))
        return _either(offline.flatten(1), found).sub_(self.shift).div_(self.scale).view(*draws.shape, -1)

    def _slots(self, draws: Tensor) -> Tensor:
        return self.ring_starts + draws % self.online_size.clamp(min=1)

    def _dataset_rows(self, rows: Tensor) -> Tensor:
        parts = [_read(self._tables[0], self._table_starts + rows)]
        if self._datasets and self._datasets.labels is not None:
            step, _, after, _ = parts[0].split([self.obs_dim + self.act_dim, 1, self.obs_dim, 1], 2)
            reward, terminal = _read(self._datasets.labels, self.starts + rows).split(1, 2)
            parts = [step, reward, after, terminal]
        return _side_by_side([*parts, *(_read(table, self.starts + rows) for table in self._tables[1:])])

    def _batch(self, rows: Tensor, offline: Tensor, step: Tensor) -> Batch:
        parts = zip(self._widths, rows.split_with_sizes(list(self._widths.values()), -1), strict=True)
        columns = {
            name: part if name.endswith(("obs", "actions")) else part.squeeze(-1) for name, part in parts
        }
        obs, actions, rewards, next_obs, terminals = (columns.pop(name) for name in _COLUMNS)
        return Batch(obs, actions, rewards, next_obs, terminals, offline, step, extras=columns)


def _read(table: Tensor, index: Tensor) -> Tensor:
    return table.flatten(0, -2).index_select(0, index.flatten()).view(*index.shape, -1)


def _side_by_side(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, 2) if len(parts) > 1 else parts[0]


def _either(offline: Tensor, found: list[Tensor]) -> Tensor:
    """Of the dataset's rows and the online ones, those that `offline` picks. There may be only one kind."""
    return torch.where(offline[..., None], found[0], found[1]) if len(found) > 1 else found[0]
