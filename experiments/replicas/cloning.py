"""Fit a tanh-Gaussian policy to real D4RL rows by maximum likelihood, and save it for NumPy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save
from torch import Tensor, nn

from o2o.data.replica.behaviour import Behaviour

CREDIT = "Fitted to rows of D4RL v2 (Fu, Kumar, Nachum, Tucker and Levine, 2020), CC BY 4.0."


@dataclass(frozen=True)
class Episode:
    obs: np.ndarray
    actions: np.ndarray
    total: float  # the return


def read_episodes(file: Path) -> list[Episode]:
    """The episodes of a slice, which has no time-limit rows: a break in the states shows where they were."""
    rows = dict(np.load(file))
    breaks = (rows["next_observations"][:-1] != rows["observations"][1:]).any(axis=1)
    starts = np.flatnonzero(rows["terminals"][:-1] | breaks) + 1
    pieces = zip(
        *(np.split(rows[key], starts) for key in ("observations", "actions", "rewards")), strict=True
    )
    return [Episode(obs, actions, float(rewards.sum())) for obs, actions, rewards in pieces if len(obs) > 1]


def mlp(inputs: int, outputs: int, width: int = 256) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU(), nn.Linear(width, outputs)
    )


class Clone(nn.Module):
    """The trainable twin of `Behaviour`, with the rows that it imitates."""

    def __init__(self, episodes: list[Episode], levels: list[float] | None = None) -> None:
        super().__init__()
        obs = np.concatenate([episode.obs for episode in episodes])
        actions = np.concatenate([episode.actions for episode in episodes])
        self.shift, self.scale = obs.mean(axis=0), obs.std(axis=0)
        self.levels = np.zeros(1, np.float32)
        self.noise = 1.0  # the share of the fitted deviation that is sampled
        self.real_obs = obs
        row_levels = np.repeat(levels or [0.0] * len(episodes), [len(episode.obs) for episode in episodes])
        self.real_inputs = self.inputs(obs, row_levels)
        self.real_targets = torch.from_numpy(np.arctanh(actions.clip(-0.9999, 0.9999)))  # before the tanh
        self.net = mlp(obs.shape[1] + 1, 2 * actions.shape[1])

    def inputs(self, obs: np.ndarray, levels: np.ndarray) -> Tensor:
        return torch.from_numpy(np.c_[(obs - self.shift) / self.scale, levels]).float()

    def forward(self, inputs: Tensor) -> torch.distributions.Normal:
        mean, log_deviation = self.net(inputs).chunk(2, dim=-1)
        return torch.distributions.Normal(mean, log_deviation.clamp(max=2).exp(), validate_args=False)

    def fit(self, steps: int, jitter: float) -> "Clone":
        """`jitter` is noise on the scaled states, against learning the rows' own noise by heart."""
        optimiser = torch.optim.AdamW(self.parameters(), 2e-3, weight_decay=0.1, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            rows = torch.randint(len(self.real_inputs), (256,))
            inputs = self.real_inputs[rows]
            loss = -self(inputs + jitter * torch.randn_like(inputs)).log_prob(self.real_targets[rows]).mean()
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(self.parameters(), 1.0)
            optimiser.step()
            schedule.step()
        return self

    def behaviour(self) -> Behaviour:
        """The policy as it will be shipped: its weights are rounded to float16."""
        weights = [layer.weight.detach().half().float().numpy() for layer in self.net[::2]]
        biases = [layer.bias.detach().numpy().copy() for layer in self.net[::2]]
        biases[-1][len(biases[-1]) // 2 :] += np.log(self.noise)
        return Behaviour(self.shift, self.scale, weights, biases, self.levels)

    def save(self, path: Path) -> None:
        policy = self.behaviour()
        arrays = {"shift": policy.shift, "scale": policy.scale, "levels": policy.levels}
        for layer, (weight, bias) in enumerate(zip(policy.weights, policy.biases, strict=True)):
            arrays |= {f"weight{layer}": weight.astype(np.float16), f"bias{layer}": bias}
        path.write_bytes(save(arrays, metadata={"credit": CREDIT}))
