"""o2o, and the plain loop and the bound that come with it."""

import json
import statistics
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import torch
from sizes import BATCH, HIDDEN, TASK, WARM_UP, Workload, stepped_by, timed
from torch.optim.optimizer import register_optimizer_step_post_hook

import o2o
from o2o import bench
from o2o.engine import cpu_matmul
from o2o.nn import Adam

LEAD = 20  # online steps in a row of metrics. The first row includes the warm-up, and is left out

_adams: list[Adam] = []
_plain_adams: set[torch.optim.Optimizer] = set()
_build_adam = Adam.__init__


def _build_and_keep(adam: Adam, *args: Any, **kwargs: Any) -> None:
    _build_adam(adam, *args, **kwargs)
    _adams.append(adam)


Adam.__init__ = _build_and_keep
register_optimizer_step_post_hook(lambda adam, *_: _plain_adams.add(adam))


def _stepped() -> float:
    """From Adam's own step counts, since a replayed update runs none of its Python."""
    ours = sum(float(adam.count) * weights.numel() for adam in _adams for weights in adam.weights)
    return ours + stepped_by(*_plain_adams)


def workload(name: str, algo: str, members: int) -> Workload:
    """With `-mkl`, products go to torch's default library. With `-bf16`, that is the precision."""
    if name == "o2o-bf16":
        return timed(bench.workload("o2o", algo, members, precision="bf16"), _stepped)
    work = _workload(name.removesuffix("-mkl"), algo, members)

    def without_onednn(count: int) -> tuple[float, float]:
        with patch.object(cpu_matmul, "onednn_helps", lambda: False):
            return work(count)

    return without_onednn if name.endswith("-mkl") else work


def _workload(name: str, algo: str, members: int) -> Workload:
    if algo in ("td3_bc", "iql"):
        return timed(bench.workload(name, algo, members), _stepped)

    def online(count: int) -> tuple[float, float]:
        before = _stepped()
        with TemporaryDirectory() as out:
            (result,) = o2o.train(
                *(f"algo={algo}", f"algo.online.hidden={HIDDEN}", f"batch_size={BATCH}"),
                *("env=custom", f"env.id={TASK}", f"online.steps={LEAD + count}", f"online.warmup={WARM_UP}"),
                *(f"log.every={LEAD}", "eval.episodes=1", "device=cpu", "threads=1", "workers=0"),
                *("wandb.mode=disabled", f"out='{out}'"),
            )
            rows = map(json.loads, (result.folder / "metrics.jsonl").read_text().splitlines())
            rate = statistics.harmonic_mean(r["time/steps_per_second"] for r in rows if r["step"] > LEAD)
        return count / rate, (_stepped() - before) * count / (LEAD + count)

    return online
