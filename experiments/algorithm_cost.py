"""What each algorithm's updates cost, as multiples of one TD3+BC update, at HalfCheetah's sizes.

It prints the floating-point operations in the matrix products, counted, and the CPU time of one thread.
"""

from collections.abc import Callable
from statistics import median
from time import process_time
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry

from o2o.config import compose
from o2o.engine import Engine
from o2o.engine.capture import Taped
from o2o.system.files import CONF
from o2o.testing.rig import Data, Rig

ROUNDS, SECONDS = 3, 0.3  # each round times TD3+BC and then the algorithm, for at least so long


class Counter(TorchDispatchMode):
    """Torch's own counter also follows modules, which fails on a parameter that is read with no gradient."""

    flops = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if count := flop_registry.get(func._overloadpacket):
            self.flops += count(*args, **(kwargs or {}), out_val=result)
        return result


def step_of(overrides: list[str], phase: str) -> tuple[Callable[[], float], float] | None:
    """A function that times a step, and a step's operations. None if the algorithm lacks the phase."""
    (run,) = compose.members(compose.compose(overrides))
    if getattr(run.algo, phase) is None:
        return None
    online = phase == "online"
    rows = (online and run.online.batch_size) or run.batch_size
    rig = Rig(run, phase, [0], data=Data(17, 6, rows), engine=Engine(capture=True))
    period, each = rig.agent.period, run.algo.updates_per_step if online else 1
    with Counter() as counter:
        rig.learner.update(period)

    def seconds() -> float:
        start, updates = process_time(), 0
        with rig.engine.session(1, "float32"):
            while process_time() - start < SECONDS:
                rig.learner.update(period)
                updates += period
        return (process_time() - start) / updates * each

    with rig.engine.session(1, "float32"):
        rig.learner.update((Taped.WARM_UP_CALLS + 2) * period)
    return seconds, counter.flops / period * each


def main() -> None:
    torch.set_num_threads(1)
    time_unit, unit_flops = step_of(["algo=td3_bc"], "offline")
    print(f"One TD3+BC update: {unit_flops / 1e9:.2f} GFLOP, {1000 * time_unit():.1f} ms")
    subjects = [[f"algo={path.stem}"] for path in sorted((CONF / "algo").glob("*.yaml"))]
    for overrides in [*subjects, ["algo=td3_bc", "algo/sampler=balanced"]]:
        for phase in ("offline", "online"):
            if step := step_of(overrides, phase):
                ratio = median(step[0]() / time_unit() for _ in range(ROUNDS))
                print(
                    *overrides,
                    phase,
                    f"operations {step[1] / unit_flops:.1f}",
                    f"time {ratio:.1f}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
