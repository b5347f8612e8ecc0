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
from unittest.mock import patch

import o2o
from o2o.engine import Engine
from o2o.training.timers import Timers

OFFLINE_UPDATES, ONLINE_STEPS, EVALUATIONS = 1_000_000, 255_000, {"offline": 20, "online": 51}
PER_STEP = ("sampling", "update", "acting", "simulation", "logging")
Seconds = Counter[tuple[str, str]]  # by phase and activity


def marginal(algo: str, members: int, device: str, steps: int, out: str) -> Seconds:
    """What `5 * steps` offline updates, `steps` online steps and one online evaluation add to a run.

    It is the difference of two runs, so that capturing and starting workers do not count.
    """

    def timed(length: int) -> Seconds:
        (result, *_) = o2o.train(
            *(f"algo={algo}", "env=halfcheetah-medium", "data=replica", "data.rows=20000", f"out={out}"),
            *(f"seed={list(range(100 * members, 101 * members))}", f"device={device}", "wandb.mode=disabled"),
            *(f"offline.steps={5 * length}", f"online.steps={length}", "online.warmup=1"),
            *(f"env.max_episode_steps={min(steps, 1000)}", f"eval.every={steps}"),
        )
        timings = json.loads((result.folder / "timings.json").read_text())
        return Counter({(phase, name): spent for phase in timings for name, spent in timings[phase].items()})

    short = timed(steps)
    return timed(2 * steps) - short


def group_seconds(algo: str, members: int, device: str, steps: int, out: str) -> float:
    """HalfCheetah stands in for every task, since it never falls. A Walker2d takes longer to simulate."""
    seconds = marginal(algo, members, device, steps, out)
    offline, online = (sum(seconds[phase, name] for name in PER_STEP) for phase in ("offline", "online"))
    evaluation = seconds["online", "evaluation"] * 1000 / min(steps, 1000)
    evaluations = EVALUATIONS["online"] + (EVALUATIONS["offline"] if offline else 0)  # PEX has IQL's result
    total = offline * OFFLINE_UPDATES / (5 * steps) + online * ONLINE_STEPS / steps + evaluation * evaluations
    print(f"{algo}, {members} members: {total / 60:.1f} minutes; an evaluation takes {evaluation:.1f} s")
    return total


def print_split(members: int, device: str, steps: int, out: str) -> None:
    """Each timer waits for the device here. Otherwise an update's time goes to whoever next reads from it."""
    engine, switch = Engine(device), Timers.switch
    with patch.object(Timers, "switch", lambda *args, **kwargs: (engine.wait(), switch(*args, **kwargs))):
        seconds = marginal("drb_tdc", members, device, steps, out)
    shares = ", ".join(f"{name} {1e6 * seconds['online', name] / steps:.0f} µs" for name in PER_STEP)
    print(f"drb_tdc, {members} members, an online step with the device's work waited for: {shares}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--members", type=int, nargs="+", default=[15, 30], help="the sizes of the groups")
    args = parser.parse_args()

    tests = subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda"])
    sizes = [f"--members={size}" for size in (1, 5, *args.members)]
    for options in ([], ["--tf32"]):
        subprocess.run(
            [sys.executable, "-m", "o2o", "bench", f"--device={args.device}", *sizes, *options], check=True
        )
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["O2O_CACHE"] = scratch
        groups = [(algo, members) for algo in ("awac", "iql", "pex", "drb_tdc") for members in args.members]
        seconds = sum(group_seconds(*group, args.device, args.steps, scratch) for group in groups)
        print(f"Table 4 on {args.device}, extrapolated: {seconds / 60:.0f} minutes")
        print_split(args.members[0], args.device, args.steps, f"{scratch}/split")
    sys.exit("The CUDA tests failed: see the top of this output." if tests.returncode else 0)
