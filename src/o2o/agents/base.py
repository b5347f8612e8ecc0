"""What the trainer asks of an agent."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar

from pydantic import Field
from torch import Tensor, nn

from o2o import config
from o2o.nn import Spec
from o2o.nn.state import restore
from o2o.replay.buffers import Batch

Noise = Mapping[str, Tensor]  # standard normal draws, `[M, *shape]` for each entry of `noise_shapes`
Metrics = dict[str, Tensor]  # `[M]` each; a name without "/" is logged under "train/"

Hidden = Annotated[list[Annotated[config.Integer, Field(ge=1, le=8192)]], Field(min_length=1, max_length=32)]
EnsembleSize = Annotated[config.Integer, Field(ge=1, le=1000)]
Period = Annotated[config.Integer, Field(ge=1, le=1000)]


class ActorCriticSettings(config.Settings):
    """The hyperparameters that all the agents here have."""

    hidden: Hidden
    critics: EnsembleSize
    layer_norm: bool  # in the critics
    actor_lr: config.Positive
    critic_lr: config.Positive
    discount: config.Fraction
    tau: config.Fraction


class Agent(nn.Module):
    """The networks and optimisers of M members. It does no I/O and knows no phase.

    Whatever changes during training is a parameter or a registered buffer, leads with the member axis
    or is 0-d, and is changed in place. Randomness comes only from `noise`.
    """

    Settings: ClassVar[type[config.Settings]] = config.Settings
    acting: ClassVar[tuple[str, ...] | None] = None  # the submodules that `act` uses; None for all
    reports_energy: ClassVar[bool] = False  # whether actor updates return the "energy" that DRB follows
    path_length = 1  # above 1, `update` is given a `PathBatch`

    def __init__(self, spec: Spec, cfg: Any) -> None:
        super().__init__()
        self.cfg = cfg
        self.act_dim = spec.act_dim
        self.period = 1  # `tick` counts updates modulo this
        self.act_noise_dim = spec.act_dim

    def noise_shapes(self, batch_size: int) -> dict[str, tuple[int, ...]]:
        """The draws that one update needs for one member."""
        return {}

    def update(self, batch: Batch, noise: Noise, tick: int) -> Metrics:
        """One gradient step. Python may branch on `tick` and on settings, never on a tensor."""
        raise NotImplementedError

    def act(self, obs: Tensor, noise: Tensor, explore: bool) -> Tensor:
        """`[M, N, act_dim]` actions. Unless `explore`, they ignore the `[M, N, act_noise_dim]` `noise`."""
        raise NotImplementedError

    def load_pretrained(self, state: Mapping[str, Tensor]) -> None:
        """Take over from the offline agent: by default its networks, targets and Adam states."""
        restore(self, state)


def bellman_target(batch: Batch, discount: float, next_value: Tensor) -> Tensor:
    """y = r + γ·(1 − d)·V(s'), as `[M, B]`."""
    return batch.rewards.addcmul(1 - batch.terminals, next_value, value=discount)


def bellman_error(q: Tensor, y: Tensor) -> Tensor:
    """Σ_i E(Q_i − y)² for `[M, E, B]` values, as `[M]`."""
    return nn.functional.mse_loss(q, y[:, None].expand_as(q), reduction="none").mean(2).sum(1)
