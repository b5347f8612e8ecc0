"""Samplers: which rows an online batch has, from the dataset and from the member's own steps."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import torch
from pydantic import StrictBool, model_validator
from torch import Tensor, nn

from o2o import config
from o2o.config.settings import Share
from o2o.nn import Spec
from o2o.nn.state import State, restore, stack
from o2o.replay.batch import Batch
from o2o.replay.buffers import Replay
from o2o.replay.priorities import Priorities

NO_ERRORS = (
    "The sampler {} needs each row's error, which {} does not report. "
    "Set reports_errors, and give the batch to bellman_error or call batch.report_errors."
)


class Sampler(nn.Module):
    """The base class of samplers. Override `choose` to pick a buffer for each row, or `sample` to pick rows.

    A sampler follows the same rules as an agent. Its state is in registered buffers with the member axis
    first, and its Python code never reads a tensor's value.

    Args:
        members: The number of members, M.
        cfg: The sampler's settings as an instance of its `Settings`. It is kept as `self.cfg`.
    """

    class Settings(config.Settings):
        pass

    needs_energy: ClassVar[bool] = False  # whether it reads the metric "energy"
    needs_errors: ClassVar[bool] = False  # whether `observe_errors` is to be called

    def __init__(self, members: int, cfg: Any) -> None:
        super().__init__()
        self.cfg = cfg

    def prepare(self, spec: Spec, replay: Replay) -> None:
        """Called once before any other method. Build priorities or networks here, where sizes are known."""

    def sample(
        self, draws: Tensor, coins: Tensor, replay: Replay, step: Tensor
    ) -> tuple[Batch, dict[str, Tensor]]:
        """Return a batch and `[M]` metrics.

        `draws` are `[M, B]` large random integers, and `coins` are `[M, B]` uniform numbers in [0, 1).
        """
        offline, metrics = self.choose(coins, replay, step)
        return replay.sample(offline, draws, step), metrics

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """Return an `[M, B]` mask of the rows to draw uniformly from the dataset, and `[M]` metrics."""
        raise NotImplementedError

    def row_added(self, replay: Replay) -> None:
        """Called after each member has stored an online row, which `replay.newest_rows()` numbers."""

    def observe_errors(self, batch: Batch, errors: Tensor) -> None:
        """Called after each update with the `[M, B]` errors of its batch, if `needs_errors`."""

    def observe(self, metrics: Mapping[str, Tensor]) -> None:
        """Called after each update with the metrics that the agent returned."""

    def restore(self, states: Sequence[State]) -> None:
        """Go on from each member's checkpoint."""
        # A table of priorities ends in zeros, whose number depends on the group and on `online.steps`.
        tables = [name for name, part in self.named_modules() if isinstance(part, Priorities)]
        own = self.state_dict()

        def fitted(name: str, saved: Tensor) -> Tensor:
            is_table = name.rpartition(".")[0] in tables
            return nn.functional.pad(saved, (0, own[name].shape[1] - saved.shape[1])) if is_table else saved

        restore(self, stack([{name: fitted(name, saved) for name, saved in each.items()} for each in states]))


class Uniform(Sampler):
    """Draws uniformly from the dataset and the online transitions, as if they were in one buffer."""

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return coins < replay.offline_size / (replay.offline_size + replay.online_size), {}


class Mix(Sampler):
    """Takes a fixed share of every batch from the dataset, and the rest from the online transitions."""

    class Settings(Sampler.Settings):
        offline_share: config.Fraction
        """The share of each batch that comes from the dataset."""

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        rows = coins.shape[1]
        offline = torch.arange(rows, device=coins.device) < round(self.cfg.offline_share * rows)
        return offline.expand_as(coins), {}


class Coin(Sampler):
    """Takes each whole batch from one buffer, which is the dataset with a fixed probability."""

    class Settings(Sampler.Settings):
        p_off: config.Fraction
        """The probability that a whole batch comes from the dataset."""

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return (coins[:, :1] < self.cfg.p_off).expand_as(coins), {}


class Prioritized(Sampler):
    """Prioritised replay (Schaul et al., 2016) over the dataset and the online rows as one buffer."""

    class Settings(Sampler.Settings):
        exponent: config.Fraction
        """The paper's α. A transition's priority is max(|error|, floor) to this power."""
        floor: config.Positive
        """The smallest error that counts, so that every transition keeps some priority."""
        correction: config.Fraction
        """The paper's β. A transition's loss is weighted by its priority to the power −β."""
        dataset: StrictBool
        """Whether online batches draw from the dataset too."""
        refresh_every: config.PositiveCount | None
        """The number of new transitions after which the highest priority is recomputed. `null` never does."""

    needs_errors = True
    highest: Tensor

    def prepare(self, spec: Spec, replay: Replay) -> None:
        self.priorities = Priorities(replay)
        self.register_buffer("highest", torch.ones(spec.members, 1))  # so far; a new row starts with it

    def sample(
        self, draws: Tensor, coins: Tensor, replay: Replay, step: Tensor
    ) -> tuple[Batch, dict[str, Tensor]]:
        rows = self.priorities.draw(draws, coins)
        drawn = self.priorities.of(rows)
        weights = (self.cfg.correction * (drawn.amin(1, keepdim=True) / drawn).log()).exp()  # at most 1
        return replay.take(rows, step, weights), {"priority": drawn.mean(1)}

    def row_added(self, replay: Replay) -> None:
        if self.cfg.refresh_every and replay.added > 1 and replay.added % self.cfg.refresh_every == 0:
            self.highest.copy_(self.priorities.values.amax(1, keepdim=True))
        self.priorities.set(replay.newest_rows(), self.highest)

    def observe_errors(self, batch: Batch, errors: Tensor) -> None:
        new = (self.cfg.exponent * errors.abs().clamp(min=self.cfg.floor).log()).exp()
        self.priorities.set(batch.rows, new)
        self.highest.copy_(self.highest.maximum(new.amax(1, keepdim=True)))


class DRB(Sampler):
    """The dynamic replay buffer of Yan, Zhu and Liu (2025), which anneals on the agent's energy.

    While the energy rises, the batch comes from the online transitions. When it falls, the batch comes from
    the dataset with a probability P_off that shrinks as the temperature cools.
    """

    class Settings(Sampler.Settings):
        cooling: Share
        """The factor on the temperature at each online step."""
        p_off: Literal["algorithm1", "eq5"]
        """The paper's formula for the probability of a dataset batch: Algorithm 1's, or Eq. 5."""

    needs_energy = True
    energy: Tensor
    delta: Tensor
    seen: Tensor

    def __init__(self, members: int, cfg: Settings) -> None:
        super().__init__(members, cfg)
        self.register_buffer("energy", torch.zeros(members))
        self.register_buffer("delta", torch.zeros(members))
        self.register_buffer("seen", torch.zeros((), dtype=torch.int64))

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        temperature = _temperature(self.cfg.cooling, step)
        fall = self.delta.abs() if self.cfg.p_off == "algorithm1" else torch.ones_like(self.delta)
        p_off = torch.exp(-fall / temperature) * (self.seen >= 2)  # line 10, or Eq. 5; ΔE takes two energies
        offline = (self.delta <= 0) & (coins[:, 0] < p_off)  # lines 7 to 11
        metrics = {
            "drb/p_off": p_off,
            "drb/temperature": temperature.expand_as(p_off),
            "drb/energy": self.energy.clone(),
            "drb/delta": self.delta.clone(),
        }
        return offline[:, None].expand_as(coins), metrics

    def observe(self, metrics: Mapping[str, Tensor]) -> None:
        if "energy" in metrics:
            self.delta.copy_((metrics["energy"] - self.energy) * (self.seen >= 1))
            self.energy.copy_(metrics["energy"])
            self.seen += 1


class Annealed(Sampler):
    """Takes a share of every batch from the dataset, and lets that share decay with each online step."""

    class Settings(Sampler.Settings):
        offline_share: config.Fraction
        """The dataset's share of a batch at step t is this times cooling^t."""
        cooling: Share
        """The factor on that share at each online step."""
        final_share: config.Fraction
        """The share below which it does not decay."""

        @model_validator(mode="after")
        def _decays(self) -> Self:
            if self.final_share > self.offline_share:
                raise ValueError("final_share cannot exceed offline_share, so lower it too")
            return self

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        share = self.cfg.offline_share * _temperature(self.cfg.cooling, step)
        return coins < share.clamp(min=self.cfg.final_share), {}


def _temperature(cooling: float, step: Tensor) -> Tensor:
    """DRB's Eq. 6. The floor keeps 0 / T a number after millions of steps."""
    return torch.exp(step * math.log(cooling)).clamp(min=1e-30)
