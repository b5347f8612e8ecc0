"""Running `python -m o2o.run` as users do, on tasks that train in a moment."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

from o2o import run

QUIET = ["wandb.mode=disabled", "device=cpu", "eval.episodes=1", "batch_size=8"]
SWING = [*QUIET, "algo=td3", "algo.online.hidden=[8]", "online.steps=4", "online.warmup=2"]
SWING += ["env=custom", "env.id=Pendulum-v1", "env.max_episode_steps=3"]
TOY = [*SWING, "env.id=tests.envs.toys:Counter-v0", "env.name=toy"]
WEARING = [*TOY, "env.id=tests.sweep.tasks:Wearing-v0", "online.steps=10", "workers=0"]
ENDLESS = [*SWING, "online.steps=1e8", "log.every=20", "eval.every=1e8", "checkpoint.every=1e8"]


def call(*arguments):
    """The exit code of the command, run in this process."""
    with patch.object(sys, "argv", ["o2o.run", *arguments]), patch.dict(os.environ):
        try:
            run.main()
        except SystemExit as exit:
            return exit.code
    return 0


class Command(subprocess.Popen):
    """The command in a process group of its own, as a shell would start it."""

    def __init__(self, *arguments, program=("-m", "o2o.run"), **env):
        self.log = Path("command.log")
        path = os.pathsep.join(
            [str(Path.cwd()), str(Path(__file__).parents[2]), *filter(None, [os.getenv("PYTHONPATH")])]
        )
        with self.log.open("w") as log:
            super().__init__(
                [sys.executable, *program, *arguments],
                env={**os.environ, "PYTHONPATH": path, **env},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def finish(self):
        return self.wait(timeout=240), self.log.read_text()

    def wait_until(self, condition):
        deadline = time.monotonic() + 240
        while not condition():
            assert self.poll() is None and time.monotonic() < deadline, self.log.read_text()
            time.sleep(0.1)

    def __exit__(self, *_):
        self.kill()
        self.wait()


def results(out="runs"):
    return {path.parent: json.loads(path.read_text()) for path in sorted(Path(out).glob("*/result.json"))}


def statuses(out="runs"):
    return sorted(result["status"] for result in results(out).values())


def training(count):
    """Whether `count` runs have logged a training step."""
    return sum("train/critic_loss" in p.read_text() for p in Path("runs").glob("*/metrics.jsonl")) >= count
