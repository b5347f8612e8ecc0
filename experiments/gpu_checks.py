"""Every check that needs a GPU, in one command from the checkout.

    python experiments/gpu_checks.py

It runs `o2o doctor`, which also estimates the time of Table 4, and the CUDA tests. Then it prints updates per
second for each group size and precision, compiled and not, and where an online step's time goes for each of
the three robots. Without a GPU, these options rehearse it:

    --device cpu --members 2 --algos td3_bc --precisions float32 --robots hopper --steps 10 --seconds 1
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any, get_args
from unittest.mock import patch

import o2o
from o2o.bench import interleaved, workload
from o2o.config import Precision
from o2o.engine import Engine, memory
from o2o.errors import O2OError
from o2o.training.timers import Timers

ROBOTS = "halfcheetah", "hopper", "walker2d"  # a step of Walker2d costs about twice HalfCheetah's
PER_STEP = "sampling", "update", "acting", "simulation", "logging"
WARM_UP = 20  # updates: the first compiles, and ten make a graph
WAYS = {"compiled": True, "not compiled": False}


def print_rates(
    algo: str, sizes: list[int], precisions: list[Precision], engine: Engine, seconds: float
) -> None:
    """The contenders of one group size are timed in turn, so that a changing load treats them alike."""
    device = str(engine.device)
    for members in sizes:
        contenders = {
            f"{precision} {way}": workload("o2o", algo, members, device, precision=precision, compile=compile)
            for precision in precisions
            for way, compile in WAYS.items()
        }
        with engine.session(threads=1):
            for run in contenders.values():
                run(WARM_UP)
            repeats = interleaved(contenders, seconds)
        rates = "; ".join(f"{name} {members * median(each):,.0f}" for name, each in repeats.items())
        print(f"{algo}, {members} members, updates/s summed over members: {rates}", flush=True)
        del contenders, run
        memory.release()


def online_run(robot: str, members: int, steps: int, *overrides: str) -> Path:
    (result, *_) = o2o.train(
        *("algo=drb_tdc", f"env={robot}-medium", "data=replica", "data.rows=5000", "wandb.mode=disabled"),
        *(f"seed={list(range(members))}", "offline.steps=0", "online.warmup=1", f"online.steps={steps}"),
        *("eval.episodes=1", "env.max_episode_steps=100", *overrides),
    )
    return result.folder


def print_online_step(robot: str, members: int, steps: int, way: str, engine: Engine, scratch: Path) -> None:
    """The step as it runs, and then its parts with the device waited for after each.

    Without those waits, an update's time would go to whatever next reads from the device.
    """
    switch = Timers.switch

    def switch_after_waiting(*args: Any, **kwargs: Any) -> None:
        engine.wait()
        switch(*args, **kwargs)

    def run(length: int, name: str) -> Path:
        where = f"device={engine.device}", f"out={scratch / way / name}", f"compile={WAYS[way]}"
        same_buffer = f"online.buffer_size={steps}"  # or each length would be compiled anew
        return online_run(robot, members, length, f"log.every={steps}", same_buffer, *where)

    def parts(length: int) -> dict[str, float]:
        with patch.object(Timers, "switch", switch_after_waiting):
            folder = run(length, f"waiting {length}")
        return json.loads((folder / "timings.json").read_text())["online"]

    # The first stretch of a run captures its graphs, so only the two after it count.
    rows = map(json.loads, (run(3 * steps, "free") / "metrics.jsonl").read_text().splitlines())
    whole = median(1 / row["time/steps_per_second"] for row in rows if row["step"] > steps)
    long, short = parts(3 * steps), parts(steps)
    shares = ", ".join(f"{name} {1e6 * (long[name] - short[name]) / (2 * steps):,.0f}" for name in PER_STEP)
    title = f"{robot}, {members} members, {way}"
    print(f"{title}: {1e6 * whole:,.0f} µs an online step; apart, {shares}", flush=True)


def passes(*command: str) -> bool:
    return subprocess.run([sys.executable, "-m", *command]).returncode == 0


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--members", type=int, nargs="+", default=[1, 15, 30], help="the sizes of the groups")
    parser.add_argument("--algos", nargs="+", default=["td3_bc", "iql"], help="those whose rates are timed")
    parser.add_argument("--precisions", nargs="+", choices=get_args(Precision), default=get_args(Precision))
    parser.add_argument("--robots", nargs="+", choices=ROBOTS, default=ROBOTS)
    parser.add_argument("--steps", type=int, default=1000, help="online steps in a timed stretch")
    parser.add_argument("--seconds", type=float, default=5, help="for the rates of each group size")
    parser.add_argument("--no-tests", action="store_true", help="leave out the doctor and the tests")
    args = parser.parse_args()
    try:
        engine = Engine(args.device)
    except O2OError as error:
        sys.exit(f"{error} Without a GPU, --device cpu rehearses the checks.")

    checks = {
        "o2o doctor": ("o2o", "doctor", "--device", args.device),
        "the CUDA tests": ("pytest", "-q", "-k", "real_graphs or cuda_graph"),
    }
    failed = [name for name, command in checks.items() if not args.no_tests and not passes(*command)]
    for algo in args.algos:
        print_rates(algo, args.members, args.precisions, engine, args.seconds)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["O2O_CACHE"] = scratch
        for robot, way in product(args.robots, WAYS):
            print_online_step(robot, max(args.members), args.steps, way, engine, Path(scratch))
    sys.exit(f"Failed: {' and '.join(failed)}. See the top of this output." if failed else 0)


if __name__ == "__main__":
    main()
