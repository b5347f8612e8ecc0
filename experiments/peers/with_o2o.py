"""o2o, and the plain loop and the bound that come with it."""

import json
import statistics
from tempfile import TemporaryDirectory
from typing import Any

import torch
from sizes import BATCH, HIDDEN, TASK, WARM_UP, Workload, timed
from torch.optim.optimizer import register_optimizer_step_post_hook

import o2o
from o2o import bench

LEAD = 20  # online steps in a row of metrics. The first row includes the warm-up, and is left out

_stepped = 0
_fused_adam = torch._fused_adam_


def _count(weights: Any) -> None:
    global _stepped
    _stepped += sum(tensor.numel() for tensor in weights)


def _counting_adam(weights: Any, *args: Any, **kwargs: Any) -> None:
    _count(weights)
    _fused_adam(weights, *args, **kwargs)


torch._fused_adam_ = _counting_adam  # o2o calls the kernel, and the plain loop an optimiser
register_optimizer_step_post_hook(lambda adam, *_: _count(adam.param_groups[0]["params"]))


def workload(name: str, algo: str, members: int) -> Workload:
    if algo in ("td3_bc", "iql"):
        return timed(bench.workload(name, algo, members), lambda: _stepped)

    def online(count: int) -> tuple[float, float]:
        before = _stepped
        with TemporaryDirectory() as out:
            (result,) = o2o.train(
                *(f"algo={algo}", f"algo.online.hidden={HIDDEN}", f"batch_size={BATCH}"),
                *("env=custom", f"env.id={TASK}", f"online.steps={LEAD + count}", f"online.warmup={WARM_UP}"),
                *(f"log.every={LEAD}", "eval.episodes=1", "device=cpu", "threads=1", "workers=0"),
                *("wandb.mode=disabled", f"out='{out}'"),
            )
            rows = map(json.loads, (result.folder / "metrics.jsonl").read_text().splitlines())
            rate = statistics.harmonic_mean(r["time/steps_per_second"] for r in rows if r["step"] > LEAD)
        return count / rate, (_stepped - before) * count / (LEAD + count)

    return online
