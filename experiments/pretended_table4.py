"""Table 4 at a tiny budget on the pretended GPU: started, killed in mid-training, resumed and reported.

    python experiments/pretended_table4.py                    # on small replicas
    python experiments/pretended_table4.py --slices FOLDER    # on FOLDER/hopper-medium-v2.npz and the others
    python experiments/pretended_table4.py --device cpu compile=true    # on a real device instead

Further words are overrides, such as algo=iql,pex. The scores mean nothing: it shows that the sweep completes.
"""

import argparse
import csv
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from o2o.errors import O2OError
from o2o.runs import archive, checkpoint

ONLINE_STEPS = 60
BOTH = {"offline": True, "online": True}
TINY = (
    *("experiment=table4", "workers=2", "wandb.mode=disabled"),
    *("algo.offline.hidden=[16,16]", "batch_size=16", "env.max_episode_steps=15"),
    *("offline.steps=60", "online.warmup=10", f"online.steps={ONLINE_STEPS}"),
    *("checkpoint.every=20", "log.every=20"),
    *("eval.offline_every=60", "eval.every=30", "eval.episodes=2"),
)


def require(condition: object, otherwise: str) -> None:
    if not condition:
        sys.exit(f"Failed: {otherwise}.")


def finished(runs: Path) -> set[Path]:
    results = runs.glob("*/result.json")
    return {path.parent for path in results if json.loads(path.read_text())["status"] == "finished"}


def is_worth_killing(runs: Path) -> bool:
    """Whether the repeated command will have runs to skip, and online checkpoints to go on from."""
    done = finished(runs)
    under_way = [path for path in runs.glob(f"*/{checkpoint.LATEST}") if done and path.parent not in done]
    with suppress(O2OError, archive.Damaged):  # the sweep renames checkpoints while they are read
        saved = [checkpoint.Checkpoint.read(path) for path in under_way]
        return bool(saved) and all(each.phase == "online" and 0 < each.step < ONLINE_STEPS for each in saved)
    return False


def sweep(overrides: list[str], out: Path, device: str | None, kill: bool) -> str:
    """Run the command until it ends or is killed, and return what it printed."""
    log = out / ("killed.log" if kill else "resumed.log")
    module = ["o2o.run", f"device={device}"] if device else ["o2o.testing.gpu", "o2o.run", "device=cuda"]
    command = [sys.executable, "-m", *module, *overrides, f"out={out / 'runs'}"]
    env = {**os.environ, "O2O_CACHE": str(out / "cache")}
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file, env=env) as process:
        try:
            while process.poll() is None and not (kill and is_worth_killing(out / "runs")):
                time.sleep(0.05)
        finally:
            process.kill()
    printed = log.read_text()
    require(process.returncode == (-9 if kill else 0), f"exit code {process.returncode} after\n{printed}")
    require("cannot run in a worker process" not in printed, f"simulators ran without workers: see {log}")
    require("which is slower" not in printed, f"an update was left to plain Python: see {log}")
    return printed


def main(overrides: list[str], out: Path, device: str | None = None) -> None:
    runs, start = out / "runs", time.monotonic()
    require(not runs.exists(), f"{runs} exists: choose a new --out")
    out.mkdir(parents=True, exist_ok=True)
    print(f"Logs, runs and the report go to {out}", flush=True)

    planned = int(re.findall(r"(\d+) runs: 0 finished", sweep(overrides, out, device, kill=True))[0])
    print(f"Killed with {len(finished(runs))} of {planned} finished.", flush=True)
    printed = sweep(overrides, out, device, kill=False)
    require("Resuming the online phase" in printed, "the second command resumed no run")
    require(device or re.search(r"The pretended GPU: .*replays", printed), "no graph was replayed")
    require(len(finished(runs)) == planned, f"only {len(finished(runs))} of {planned} runs finished")
    compiled = sum(
        checkpoint.Checkpoint.read(run / checkpoint.LATEST).compiled == BOTH for run in finished(runs)
    )
    print(f"Resumed, and {planned} of {planned} finished, {compiled} of them compiled in both phases.")
    print(printed.splitlines()[-1], flush=True)

    report = ["report", runs, "--out", out / "report", "--compact", out / "compact"]
    subprocess.run([sys.executable, "-m", "o2o", *report], check=True)
    with (out / "compact" / "runs.csv").open() as file:
        scored = sum(bool(row["final"]) for row in csv.DictReader(file))
    require(scored == planned, f"the report has a final score for {scored} of {planned} runs")
    print(f"Reported {scored} of {planned} runs, {time.monotonic() - start:.0f} s after the start.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slices", type=Path, help="a folder with a DATASET-v2.npz for each dataset")
    parser.add_argument("--out", type=Path, help="by default a new temporary folder")
    parser.add_argument("--device", help="a real one, in place of the pretended GPU")
    parser.add_argument("overrides", nargs="*")
    args = parser.parse_args()
    data = ["data=replica", "data.rows=2000"]
    if args.slices:
        data = ["data=file", f"data.path='{args.slices.resolve()}/${{env.name}}-v2.npz'"]
    main(
        [*TINY, *data, *args.overrides], args.out or Path(tempfile.mkdtemp(prefix="o2o-table4-")), args.device
    )
