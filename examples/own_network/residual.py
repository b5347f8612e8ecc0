"""TD3+BC with residual critics, fine-tuned on the dataset and on its most recent online rows."""

import torch
from torch import Tensor, nn

from o2o.agents import TD3BC, Batch, Metrics
from o2o.config import Fraction, PositiveCount
from o2o.nn import Adam, Spec, StackedCritic, target_of
from o2o.replay import Replay, Sampler


class ResidualQ(nn.Module):
    """One critic, written as for a single run: `[B, ·]` states and actions to `[B]` values."""

    def __init__(self, inputs: int, width: int, blocks: int) -> None:
        super().__init__()
        self.embed = nn.Linear(inputs, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, width))
            for _ in range(blocks)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, obs: Tensor, actions: Tensor) -> Tensor:
        x = self.embed(torch.cat([obs, actions], -1))
        for block in self.blocks:
            x = x + block(x)
        return self.head(x).squeeze(-1)


class ResidualTD3BC(TD3BC):
    class Settings(TD3BC.Settings):
        blocks: PositiveCount

    def __init__(self, spec: Spec, cfg: Settings) -> None:
        super().__init__(spec, cfg)
        inputs = spec.obs_dim + spec.act_dim
        self.critic = StackedCritic(spec, lambda: ResidualQ(inputs, cfg.hidden[0], cfg.blocks), cfg.critics)
        self.target_critic = target_of(self.critic)
        self.critic_adam = Adam(self.critic, cfg.critic_lr, weight_decay=0.01, decoupled_weight_decay=True)


class Recent(Sampler):
    """A row comes from the dataset with a fixed probability, and otherwise from the newest online rows."""

    class Settings(Sampler.Settings):
        offline_share: Fraction
        window: PositiveCount

    newest: Tensor

    def prepare(self, spec: Spec, replay: Replay) -> None:
        self.register_buffer("newest", torch.zeros(spec.members, 1, dtype=torch.int64))

    def row_added(self, replay: Replay) -> None:
        self.newest.copy_(replay.newest_rows() - replay.offline_size)  # its slot in the ring of online rows

    def sample(self, draws: Tensor, coins: Tensor, replay: Replay, step: Tensor) -> tuple[Batch, Metrics]:
        age = draws % replay.online_size.clamp(max=self.cfg.window)
        online = replay.offline_size + (self.newest - age) % replay.capacity
        rows = torch.where(coins < self.cfg.offline_share, draws % replay.offline_size, online)
        return replay.take(rows, step), {"age": age.float().mean(1)}
