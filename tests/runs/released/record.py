"""How this folder was written. It only runs on the first release: PYTHONPATH=CHECKOUT_OF_02bfb45/src."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np

import o2o
from o2o.errors import Interrupted
from o2o.training.member import Member
from tests.runs.released_540b73b.record import EARLIER_DRB_TDC

HERE = Path(__file__).parent.resolve()
STATES = [[1, 0, 0.5], [-0.6, 0.8, -2]]
FINISHED = ["drb_tdc", "sac", "crr"]  # seed 0
STOPPED = {"drb_tdc": "offline"}  # seed 1, and the phase that it was stopped in
STOPPED |= dict.fromkeys(["iql", "td3_bc", "sac", "drb_tdc_ensemble", "crr"], "online")
POLICY_ONLY = ["iql", "td3_bc", "drb_tdc_ensemble", "td3", "ddpg", "rlpd"]


def train(algo, *more):
    """The command behind every kept run. Its data is Minari's, since a file's absolute path enters a name."""
    phase = "online" if algo in ("td3", "ddpg", "sac", "rlpd") else "offline"
    return o2o.train(
        *(f"algo={algo}", f"algo.{phase}.hidden=[4]", "algo.updates_per_step=2", "batch_size=8"),
        *("env=custom", "env.id=Pendulum-v1", "env.max_episode_steps=5", "env.min_return=-80"),
        *("env.max_return=0", "data=minari", "data.id=tiny-v0", "out=runs", "wandb.mode=disabled"),
        *("offline.steps=16", "online.steps=16", "online.warmup=3", "log.every=8", "eval.every=8"),
        *("eval.offline_every=16", "eval.episodes=1", "device=cpu", "capture=false", *more),
        *(EARLIER_DRB_TDC if algo == "drb_tdc" else ()),
        config_dir="example" if algo == "crr" else None,
    )


def facts(result):
    last = json.loads((result.folder / "metrics.jsonl").read_text().splitlines()[-1])
    return {
        "folder": result.folder.name,
        "last_row": {key: value for key, value in last.items() if not key.startswith("time/")},
        "actions": o2o.load_policy(result.folder)(STATES).ravel().tolist(),
    }


def train_until_ctrl_c(algo, phase):
    log = Member.log

    def log_then_stop(member, row):
        log(member, row)
        if (row["phase"], row["step"]) == (phase, 8):
            signal.raise_signal(signal.SIGINT)

    with patch.object(Member, "log", log_then_stop), suppress(Interrupted):
        train(algo, "seed=1")


def command(*words):
    subprocess.run([sys.executable, "-m", "o2o", *words], check=True)


def record():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(21, 3)).astype(np.float32)
    rows = {"observations": states[:-1], "next_observations": states[1:], "rewards": rng.normal(size=20)}
    np.savez("data.npz", **rows, actions=rng.uniform(-2, 2, (20, 1)), terminals=np.arange(20) % 10 == 9)
    command("data", "convert", "data.npz", "tiny-v0", "--env", "Pendulum-v1")
    expected = {"finished": {algo: facts(*train(algo)) for algo in FINISHED}, "policies": {}}
    command("report", "runs", "--compact", "results", "--no-figures")
    for algo, phase in STOPPED.items():
        train_until_ctrl_c(algo, phase)
    for name in ("runs", "results", "minari"):
        shutil.copytree(name, HERE / name, ignore=shutil.ignore_patterns(".*"))

    # What the release itself makes of the folders that were just kept.
    expected["resumed"] = {algo: facts(*train(algo, "seed=1")) for algo in STOPPED}
    expected["extended"] = {algo: facts(*train(algo, "online.steps=24")) for algo in FINISHED}
    (HERE / "policies").mkdir()
    for algo in POLICY_ONLY:
        (result,) = train(algo)
        shutil.copy(result.folder / "policy.safetensors", HERE / f"policies/{algo}.safetensors")
        expected["policies"][algo] = facts(result)["actions"]
    (HERE / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["O2O_CACHE"] = str(Path("cache").resolve())
        os.environ["MINARI_DATASETS_PATH"] = str(Path("minari").resolve())
        shutil.copytree(HERE / "example", "example")
        record()
