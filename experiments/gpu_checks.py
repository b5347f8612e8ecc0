"""Every check that needs a GPU, in one command from the checkout.

    python experiments/gpu_checks.py            # --device cpu --steps 20 rehearses it without one

It tests graphs against eager execution, also after a resume; prints updates per second at 1, 5, 15 and 30
members; and extrapolates the time of the paper's Table 4 from short runs of its eight groups.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import o2o
from o2o.commands.bench import bench
from o2o.engine import Engine
from o2o.errors import O2OError
from o2o.training.timers import Timers

OFFLINE_UPDATES, ONLINE_STEPS, EPISODE = 1_000_000, 255_000, 1000
OFFLINE_EVALUATIONS, ONLINE_EVALUATIONS = 20, 51
PER_STEP = ("sampling", "update", "acting", "simulation", "logging")


def short_run(algo: str, members: int, *overrides: str) -> Path:
    """HalfCheetah stands in for every task, since it never falls. A Walker2d takes longer to simulate."""
    (result, *_) = o2o.train(
        *(f"algo={algo}", "env=halfcheetah-medium", "data=replica", "data.rows=20000", "online.warmup=1"),
        *(f"seed={list(range(100 * members, 101 * members))}", "wandb.mode=disabled", *overrides),
    )
    return result.folder


def group_seconds(algo: str, members: int, steps: int, *overrides: str) -> float:
    """From stretches of `steps` steps. Each phase's first one captures graphs, and does not count."""
    budget = f"offline.steps={2 * steps}", f"online.steps={3 * steps}", f"env.max_episode_steps={steps}"
    folder = short_run(algo, members, *budget, f"log.every={steps}", f"eval.every={2 * steps}", *overrides)
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    each = {
        (row["phase"], row["step"] // steps): 1 / row["time/steps_per_second"] for row in rows if row["step"]
    }
    offline, online = each["offline", 2], each["online", 2]
    evaluation = (each["online", 3] - online) * EPISODE  # the third stretch begins with one
    total = online * ONLINE_STEPS + evaluation * ONLINE_EVALUATIONS
    if algo != "pex":  # which has IQL's pretraining
        total += offline * OFFLINE_UPDATES + evaluation * OFFLINE_EVALUATIONS
    print(
        f"{algo}, {members} members: {1e6 * offline:.0f} µs an offline update, "
        f"{1e6 * online:.0f} µs an online step, {evaluation:.1f} s an evaluation; {total / 60:.1f} minutes"
    )
    return total


def print_split(members: int, steps: int, device: str, *overrides: str) -> None:
    """Each timer waits for the device here. Otherwise an update's time goes to whoever next reads from it.

    It is the difference of two runs, so that capturing does not count.
    """
    engine, switch = Engine(device), Timers.switch

    def timed(length: int) -> Counter[str]:
        budget = (
            "offline.steps=0",
            f"online.steps={length}",
            "eval.episodes=1",
            f"env.max_episode_steps={steps}",
        )
        with patch.object(Timers, "switch", lambda *args, **kwargs: (engine.wait(), switch(*args, **kwargs))):
            folder = short_run("drb_tdc", members, *budget, f"log.every={5 * steps}", *overrides)
        return Counter(json.loads((folder / "timings.json").read_text())["online"])

    short = timed(steps)
    seconds = timed(11 * steps) - short  # that run goes on for ten times its length
    shares = ", ".join(f"{name} {1e6 * seconds[name] / (9 * steps):.0f} µs" for name in PER_STEP)
    print(f"drb_tdc, {members} members, an online step with the device's work waited for: {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=300, help=f"in a timed stretch; at most {EPISODE}")
    parser.add_argument("--members", type=int, nargs="+", default=[15, 30], help="the sizes of the groups")
    parser.add_argument("--no-tests", action="store_true")
    args = parser.parse_args()
    try:
        Engine(args.device)
    except O2OError as error:
        sys.exit(f"{error} Without a GPU, --device cpu --steps 20 rehearses the checks.")

    failed = (
        not args.no_tests and subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda"]).returncode
    )
    for tf32 in (False, True):
        bench(members=[1, 5, *args.members], device=args.device, tf32=tf32, seconds=5)
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["O2O_CACHE"] = scratch
        where = f"device={args.device}", f"out={scratch}"
        groups = [(algo, members) for algo in ("awac", "iql", "pex", "drb_tdc") for members in args.members]
        seconds = sum(group_seconds(*group, args.steps, *where) for group in groups)
        print(f"Table 4 on {args.device}, extrapolated: {seconds / 60:.0f} minutes")
        print_split(args.members[0], args.steps, args.device, *where)
    sys.exit("The CUDA tests failed: see the top of this output." if failed else 0)
