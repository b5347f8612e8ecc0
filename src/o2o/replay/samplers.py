"""Samplers: which rows of an online batch come from the dataset, and which from the member's own steps."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from o2o import config
from o2o.replay.buffers import Replay


class Sampler(nn.Module):
    class Settings(config.Settings):
        pass

    needs_energy: ClassVar[bool] = False

    def __init__(self, members: int, cfg: Any) -> None:
        super().__init__()
        self.cfg = cfg

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        """The `[M, B]` mask of dataset rows, and `[M]` metrics. `coins` are `[M, B]` uniforms in [0, 1)."""
        raise NotImplementedError

    def observe(self, metrics: Mapping[str, Tensor]) -> None:
        """Called with what the agent's update returned."""


class Uniform(Sampler):
    """Every stored row is as likely as any other, as if both were in one buffer."""

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return coins < replay.offline_size / (replay.offline_size + replay.online_size), {}


class Mix(Sampler):
    """A fixed share of every batch, rounded to whole rows, comes from the dataset."""

    class Settings(Sampler.Settings):
        offline_share: config.Fraction

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        rows = coins.shape[1]
        offline = torch.arange(rows, device=coins.device) < round(self.cfg.offline_share * rows)
        return offline.expand_as(coins), {}


class Coin(Sampler):
    """The whole batch comes from one buffer: the dataset with a fixed probability."""

    class Settings(Sampler.Settings):
        p_off: config.Fraction

    def choose(self, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        return (coins[:, :1] < self.cfg.p_off).expand_as(coins), {}


class DRB(Sampler):
    """The dynamic replay buffer of Yan, Zhu and Liu (2025): annealing on the agent's energy E.

    While E rises the batch comes from B_on. When it falls, the batch comes from B_off with
    probability P_off.
    """

    class Settings(Sampler.Settings):
        cooling: Annotated[config.Real, Field(gt=0, le=1)]
        p_off: Literal["algorithm1", "eq5"]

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
        # Eq. 6. The floor keeps 0 / T a number after millions of steps.
        temperature = torch.exp(step * math.log(self.cfg.cooling)).clamp(min=1e-30)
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
