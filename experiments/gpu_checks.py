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

import o2o

OFFLINE_UPDATES, ONLINE_STEPS, EVALUATIONS = 1_000_000, 255_000, {"offline": 20, "online": 51}
PER_STEP = ("sampling", "update", "acting", "simulation", "logging")


def group_seconds(algo: str, members: int, device: str, steps: int, out: str) -> float:
    """HalfCheetah stands in for every task: it never falls, so its evaluations are the longest."""
    episode = min(steps, 1000)
    (result, *_) = o2o.train(
        *(f"algo={algo}", "env=halfcheetah-medium", "data=replica", "data.rows=20000", f"out={out}"),
        *(f"seed={list(range(100 * members, 101 * members))}", f"device={device}", "wandb.mode=disabled"),
        *(f"offline.steps={5 * steps}", f"online.steps={steps}", "online.warmup=1"),
        f"env.max_episode_steps={episode}",
    )
    timings = json.loads((result.folder / "timings.json").read_text())
    online, offline = timings["online"], timings.get("offline", {})  # PEX finds IQL's pretraining
    shares = ", ".join(f"{name} {1e6 * online[name] / steps:.0f} µs" for name in PER_STEP)
    evaluation = online["evaluation"] / 2 * 1000 / episode  # of two, with their workers' start
    print(f"{algo}, {members} members, an online step: {shares}; an evaluation: {evaluation:.1f} s")
    total = sum(offline.get(name, 0) for name in PER_STEP) * OFFLINE_UPDATES / (5 * steps)
    total += sum(online[name] for name in PER_STEP) * ONLINE_STEPS / steps
    return total + evaluation * sum(count for phase, count in EVALUATIONS.items() if phase in timings)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--members", type=int, nargs="+", default=[15, 30], help="the sizes of the groups")
    args = parser.parse_args()

    subprocess.run([sys.executable, "-m", "pytest", "-q", "-k", "cuda"], check=True)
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
