"""What a report knows about one run, and how it reads that from a run folder."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, field_validator

from o2o.config.identity import canonical

FORMAT = 1
EVALUATION = "eval"  # the score, or the return where a task has no reference returns
OFFLINE_SHARE = "train/offline_share"  # kept as a trace of the runs that have others online
# Keys of config.yaml that have a field of their own, or that cannot change what a run learns.
_NOT_SETTINGS = {"seed", "ablation", "data", "algo.name", "env.name", "offline.steps", "online.steps"}
_NOT_SETTINGS |= {"log", "checkpoint", "device", "capture", "threads", "workers", "wandb", "out"}

Curve = dict[int, float]  # step -> value, in order of step


class Outcome(BaseModel):
    """Which run this is, and how it ended. One row of the compact `runs.csv`."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    name: str
    algo: str
    ablation: str
    env: str
    seed: int
    status: str
    source: str
    offline_steps: int
    online_steps: int
    unit: str
    offline: float | None = None
    final: float | None = None
    data: str | None = None  # Minari's id, or the file's name
    rows: int | None = None
    sha256: str | None = None
    hardware: str | None = None
    settings: dict[str, Any]

    @field_validator("settings")
    @classmethod
    def _plain(cls, settings: dict[str, Any]) -> dict[str, Any]:
        return json.loads(json.dumps(settings, default=str, sort_keys=True))


@dataclass(frozen=True)
class Run:
    outcome: Outcome
    curves: dict[tuple[str, str], Curve] = field(default_factory=dict)  # by phase and key
    folder: Path | None = None

    @property
    def finished(self) -> bool:
        return self.outcome.status == "finished"

    def curve(self, phase: str, key: str = EVALUATION) -> Curve:
        return self.curves.get((phase, key), {})


def read_folder(folder: Path) -> Run:
    """Raises ValueError, KeyError or the like where `folder` only looks like a run's."""
    if (folder / "traceback.txt").exists() and not (folder / "config.yaml").exists():
        raise ValueError("it crashed before training, see its traceback.txt")
    config = yaml.safe_load((folder / "config.yaml").read_bytes())
    try:
        result = json.loads((folder / "result.json").read_bytes())
    except FileNotFoundError:
        result = {"status": "running"}
    except ValueError:
        result = {"status": "unreadable"}
    check_format(result.get("format", FORMAT))

    unit = "return" if config["env"].get("min_return") is None else "score"
    finished = result["status"] == "finished"
    ended, data, wanted = result if finished else {}, result.get("data") or {}, config["data"]
    outcome = Outcome(
        name=folder.resolve().name,
        algo=config["algo"]["name"],
        ablation=config["ablation"],
        env=config["env"]["name"],
        seed=config["seed"],
        status=result["status"],
        source=wanted["source"],
        offline_steps=ended.get("offline_steps", config["offline"]["steps"]),
        online_steps=ended.get("online_steps", config["online"]["steps"]),
        unit=unit,
        offline=ended.get(f"offline_{unit}"),
        final=ended.get(f"final_{unit}"),
        data=Path(wanted["path"]).name if wanted.get("path") else wanted.get("id"),
        rows=data.get("rows"),
        sha256=data.get("sha256"),
        hardware=_hardware(folder / "provenance.json"),
        settings=dict(_flatten(canonical(config))),
    )
    return Run(outcome, _read_curves(folder / "metrics.jsonl", outcome), folder)


def check_format(version: Any) -> None:
    if int(version) > FORMAT:
        raise ValueError(f"its format is {version} and this release reads up to {FORMAT}: upgrade o2o")


def _hardware(path: Path) -> str | None:
    """The GPU or else the processor, of each machine that trained the run."""
    try:
        first = json.loads(path.read_bytes())
        starts = [first, *first.get("resumed", [])]
        names = {start["cpu"] if start["device"] == "cpu" else start["device"] for start in starts}
        return " and ".join(sorted(names)) or None
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return None  # the scores count without it


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterable[tuple[str, Any]]:
    for key, value in values.items():
        if (path := f"{prefix}{key}") in _NOT_SETTINGS:
            continue
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{path}.")
        elif value is not None:
            yield path, value


def is_trace(key: str) -> bool:
    """Whether a metric has a prefix that an agent or a sampler chose, as opposed to one of the trainer's."""
    return "/" in key and not key.startswith(("train/", "eval/", "time/"))


def _read_curves(path: Path, outcome: Outcome) -> dict[tuple[str, str], Curve]:
    common = {f"eval/{outcome.unit}": EVALUATION, OFFLINE_SHARE: OFFLINE_SHARE}
    budget = {"offline": outcome.offline_steps, "online": outcome.online_steps}
    curves: dict[tuple[str, str], Curve] = {}
    for line in path.read_bytes().splitlines() if path.exists() else ():
        try:
            row = json.loads(line)
            phase, step = row["phase"], int(row["step"])
            for key, name in (common | {key: key for key in row if is_trace(key)}).items():
                if 0 <= step <= budget[phase] and row.get(key) is not None and math.isfinite(row[key]):
                    curves.setdefault((phase, name), {})[step] = float(row[key])
        except (ValueError, KeyError, TypeError, OverflowError):
            continue  # a line that is being written, or that a kill cut short
    if outcome.final is not None and ("online", EVALUATION) in curves:
        curves["online", EVALUATION][outcome.online_steps] = outcome.final
    if not any(phase == "online" and is_trace(key) for phase, key in curves):
        curves.pop(("online", OFFLINE_SHARE), None)
    return {name: dict(sorted(curve.items())) for name, curve in curves.items()}
