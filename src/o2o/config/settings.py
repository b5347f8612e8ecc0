"""Typed, frozen settings of one run, and their validation. The default values are in `conf/`."""

import difflib
import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PrivateAttr,
    ValidationError,
    field_validator,
    model_validator,
)

from o2o.errors import O2OError

MAX_STEPS = 10**9
MAX_BATCH_SIZE = 65_536
MAX_EVAL_EPISODES = 1_000


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Integer = Annotated[int, BeforeValidator(_not_a_flag)]
Real = Annotated[float, BeforeValidator(_not_a_flag)]
Count = Annotated[Integer, Field(ge=0, le=MAX_STEPS)]
PositiveCount = Annotated[Integer, Field(ge=1, le=MAX_STEPS)]
BatchSize = Annotated[Integer, Field(ge=1, le=MAX_BATCH_SIZE)]
Positive = Annotated[Real, Field(gt=0)]
NonNegative = Annotated[Real, Field(ge=0)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Hidden = Annotated[list[Annotated[Integer, Field(ge=1, le=8192)]], Field(min_length=1, max_length=32)]
Precision = Literal["float32", "tf32", "bf16"]
Node = dict[str, Any]  # a class's `_target_` and its hyperparameters, which that class checks


class Settings(BaseModel):
    """Base of every group of settings: frozen, typed, and closed to unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True)
    # Online settings that follow the offline class's default too, and not only a value in its node.
    follows_defaults: ClassVar[frozenset[str]] = frozenset()


class EnvSettings(Settings):
    """A task, and the name of the dataset recorded in it. Without an `id` there is no simulator."""

    name: str
    id: str | None = None
    kwargs: dict[str, Any] = Field(default_factory=dict)
    max_episode_steps: PositiveCount | None = None
    # The returns that score 0 and 100.
    min_return: Real | None = None
    max_return: Real | None = None
    # For data with no simulator, and for tasks whose own bounds are infinite.
    action_low: Real | list[Real] | None = None
    action_high: Real | list[Real] | None = None
    # Stated so that a sweep can be grouped on a host without a simulator.
    obs_dim: PositiveCount | None = None
    act_dim: PositiveCount | None = None
    obs_keys: Annotated[list[str], Field(min_length=1)] | None = None  # of a Dict observation; None: all
    single_instance: bool = False  # the task can be open only once, as a robot can

    @model_validator(mode="after")
    def _pairs(self) -> Self:
        if (self.min_return is None) != (self.max_return is None):
            raise ValueError("give both env.min_return and env.max_return, or neither")
        if self.min_return is not None and self.max_return is not None and self.min_return >= self.max_return:
            raise ValueError("env.max_return must be above env.min_return")
        if (self.action_low is None) != (self.action_high is None):
            raise ValueError("give both env.action_low and env.action_high, or neither")
        return self

    def score(self, episode_return: float) -> float | None:
        """D4RL's normalised score, or None for a task without reference returns."""
        if self.min_return is None or self.max_return is None:
            return None
        return 100 * ((episode_return - self.min_return) / (self.max_return - self.min_return))


class DataSettings(Settings):
    """Where the rows come from. `none` is what an algorithm that uses no dataset resolves to."""

    source: Literal["auto", "d4rl", "replica", "file", "minari", "none"]
    path: str | None = None
    id: str | None = None
    rows: PositiveCount | None = None
    columns: dict[str, str | list[str]] | None = None  # for each field of a transition, its names in the file

    @model_validator(mode="after")
    def _keys_fit_the_source(self) -> Self:
        for key, owner in (("path", "file"), ("id", "minari"), ("rows", "replica"), ("columns", "file")):
            given = getattr(self, key) is not None
            if given and self.source != owner:
                raise ValueError(f"data.{key} goes with data={owner}, not with data={self.source}")
            if not given and self.source == owner and key in ("path", "id"):
                raise ValueError(f"data={owner} needs data.{key}")
        return self


class AlgoSettings(Settings):
    """An agent for each phase, the samplers, and the scaling that both phases share."""

    name: str
    offline: Node | None = None
    online: Node | None = None
    sampler: Node | None = None  # None: online rows only
    offline_sampler: Node | None = None  # None: dataset rows are drawn evenly
    normalize: bool = False
    reward_scale: Positive | Literal["return_range"] = 1.0
    reward_shift: Real = 0.0
    updates_per_step: Annotated[Integer, Field(ge=1, le=1000)] = 1

    @field_validator("sampler", "offline_sampler", mode="before")
    @classmethod
    def _not_a_name(cls, value: Any) -> Any:
        if isinstance(value, str):
            raise ValueError(f"a sampler is chosen with a slash, as algo/sampler={value}")
        return value

    @property
    def uses_data(self) -> bool:
        return self.offline is not None or draws_on_dataset(self.sampler)

    def sampler_of(self, phase: str) -> Node | None:
        return self.sampler if phase == "online" else self.offline_sampler


def draws_on_dataset(sampler: Node | None) -> bool:
    """Whether online batches can hold dataset rows, under this node of `algo.sampler`."""
    return sampler is not None and sampler.get("dataset") is not False


class OfflineSettings(Settings):
    steps: Count


class OnlineSettings(Settings):
    steps: Count
    warmup: Count
    buffer_size: PositiveCount
    batch_size: BatchSize | None = None  # None: the run's batch_size


class EvalSettings(Settings):
    every: PositiveCount
    offline_every: PositiveCount
    episodes: Annotated[Integer, Field(ge=0, le=MAX_EVAL_EPISODES)]


class Schedule(Settings):
    every: PositiveCount


class WandbSettings(Settings):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: str
    entity: str | None
    tags: list[str]


class RunSettings(Settings):
    """Everything about one run: one algorithm, one dataset, one seed.

    A new key, here or in a group, needs a default that trains as before: `identity.canonical` relies on it.
    """

    algo: AlgoSettings
    ablation: str  # "none", or the names joined by "+"; already applied to `algo`
    env: EnvSettings
    data: DataSettings
    seed: Annotated[Integer, Field(ge=-(2**63), lt=2**64)]
    offline: OfflineSettings
    online: OnlineSettings
    pretrained: Annotated[str, Field(min_length=1)] | None = None
    batch_size: BatchSize
    eval: EvalSettings
    log: Schedule
    checkpoint: Schedule
    device: str
    precision: Precision = "float32"
    tf32: bool  # the first release's name for precision=tf32
    capture: bool | Literal["auto"]
    compile: bool | Literal["auto"] = "auto"
    threads: Annotated[Integer, Field(ge=1, le=1024)] | Literal["auto"]
    workers: Annotated[Integer, Field(ge=0, le=1024)] | Literal["auto"]
    wandb: WandbSettings
    tensorboard: bool = False
    out: Annotated[str, Field(min_length=1)]
    rerun: bool = False
    # What the run named by `pretrained` may set, since nobody typed it: "online.KEY", or a key of `algo`.
    _follows_pretrained: frozenset[str] = PrivateAttr(frozenset())

    @model_validator(mode="after")
    def _one_precision(self) -> Self:
        """Both spellings of TF32 give the same settings, and so the same run."""
        if self.tf32 and self.precision == "bf16":
            raise ValueError("tf32=true means precision=tf32, so it does not go with precision=bf16")
        if self.tf32 or self.precision == "tf32":
            vars(self).update(precision="tf32", tf32=True)
        return self

    @model_validator(mode="after")
    def _can_run(self) -> Self:
        if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", self.device):
            raise ValueError(f"device={self.device} should be auto, cpu, cuda or cuda:N")
        if self.offline.steps == 0 and self.online.steps == 0:
            raise ValueError(f"algo={self.algo.name} has nothing to train: give it online.steps above 0")
        if self.online.steps and self.algo.online is None:
            raise ValueError(f"algo={self.algo.name} has no online agent: set online.steps=0")
        if self.online.steps and self.env.id is None and self.data.source != "minari":
            raise ValueError("online steps need a simulator: give env.id, or set online.steps=0")
        if not self.eval.episodes and not self.env.single_instance:
            raise ValueError("eval.episodes=0 goes with env.single_instance=true: give 1 or more")
        if not self.algo.uses_data and (self.algo.normalize or self.algo.reward_scale == "return_range"):
            raise ValueError(f"algo={self.algo.name} has no dataset to scale states or rewards by")
        return self


S = TypeVar("S", bound=BaseModel)


def check(kind: type[S], values: Mapping[str, Any], where: str = "") -> S:
    """Build `kind` from `values`, or raise one message that names the first wrong key under `where`."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        # A misspelt key also shows up as a missing one, and the misspelling is the cause.
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    first = problems[0]
    path = _keys_along(first["loc"], values, first["type"] == "missing")
    key = ".".join([where, *path]).strip(".")
    if first["type"] == "extra_forbidden":
        meant = " or ".join(key.removesuffix(path[-1]) + name for name in _meant(kind, values, path))
        raise O2OError(f"Unknown setting {key}.{f' Did you mean {meant}?' if meant else ''}")
    if first["type"] == "missing":
        raise O2OError(f"The setting {key} is missing.")
    # A union reports once for each of its alternatives.
    reasons = [
        re.sub(r"^(Value error, |Input )", "", problem["msg"])
        for problem in problems
        if _keys_along(problem["loc"], values, False) == path
    ]
    reason = " or ".join(dict.fromkeys(reasons))
    if first["type"] == "value_error" and isinstance(first["input"], Mapping):
        raise O2OError(f"Bad settings{f' in {where}' if where else ''}: {reason}.")
    raise O2OError(f"Bad value {key}={first['input']!r}: {reason}.")


def _keys_along(location: tuple[int | str, ...], values: Any, missing: bool) -> list[str]:
    """The part of pydantic's location that is the user's keys, without its names for union members."""
    keys = []
    for part in location:
        if not (isinstance(values, Mapping) and (part in values or missing)):
            break
        keys.append(str(part))
        values = values.get(part)
    return keys


def _meant(kind: Any, values: Any, path: list[str]) -> list[str]:
    """For an unknown key: itself one level down, those that end in it (lr), or the closest in spelling."""
    *parents, typed = path
    for key in parents:
        kind, values = kind.model_fields[key].annotation, values[key]
    known = list(getattr(kind, "model_fields", ()))
    below = [f"{k}.{typed}" for k in known if isinstance(values.get(k), Mapping) and typed in values[k]]
    longer = [key for key in known if key.endswith(f"_{typed}")]
    return below or longer or difflib.get_close_matches(typed, known, n=1)
