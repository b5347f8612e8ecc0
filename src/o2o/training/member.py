"""One member's life on disk: where it stands, what it logs and how it ends."""

import json
from typing import Any

import numpy as np

from o2o.config import RunSettings
from o2o.console import warn
from o2o.errors import O2OError
from o2o.nn.state import State, under
from o2o.policy import save_policy
from o2o.runs import checkpoint
from o2o.runs.checkpoint import Checkpoint
from o2o.runs.folder import Result, RunFolder, Status, finished
from o2o.runs.wandb_logger import WandbLogger
from o2o.storage import atomic
from o2o.training.tasks import Task, sample_states


class Member:
    """Making one reads its folder, which the caller owns, and refuses what must not be trained on."""

    def __init__(self, run: RunSettings, task: Task, folder: RunFolder) -> None:
        self.run, self.task, self.folder = run, task, folder
        self.key = (run.seed, run.env.name)
        self.reached: dict[str, int] = {}  # for each phase begun, the step of the latest checkpoint
        self._metrics = ""
        self._wandb = WandbLogger(run, folder.path)

        record = folder.record()
        was_finished = record.get("status") == "finished"
        if was_finished:
            self._check_continuable(record["data"]["sha256"], record["online_steps"])
        self.result: Result | None = finished(run)
        if self.result:
            return
        if saved := checkpoint.load(folder.path):
            self._check_continuable(saved.data_sha256, saved.step if saved.phase == "online" else 0)
            self.reached = {"offline": run.offline.steps, saved.phase: saved.step}
            self._metrics = saved.metrics
        elif was_finished:
            raise O2OError(f"{folder.path} has no checkpoint to extend it from. Choose another out=.")

    def _check_continuable(self, sha256: str | None, online_step: int) -> None:
        path, now = self.folder.path, self.task.data["sha256"]
        if sha256 != now:
            raise O2OError(
                f"The data has changed since {path} was trained on it (sha256 {str(sha256)[:12]}, "
                f"now {str(now)[:12]}). Put the old data back, or choose another out=."
            )
        if online_step > self.run.online.steps:
            raise O2OError(
                f"{path} has already trained for {online_step:,} online steps, more than "
                f"online.steps={self.run.online.steps}. Raise online.steps, or choose another out=."
            )

    def start(self, provenance: dict[str, Any]) -> None:
        """Rows logged after the checkpoint are dropped, since their steps are about to run again."""
        self.folder.write("metrics.jsonl", self._metrics)
        self.folder.write_result("running", self.task.data)
        self.folder.write_config()
        path = self.folder.path / "provenance.json"
        earlier = json.loads(path.read_bytes()) if self.reached and path.exists() else None
        if earlier:
            provenance = {**earlier, "resumed": [*earlier.get("resumed", []), provenance]}
        self.folder.write_json(path.name, provenance)
        (self.folder.path / "traceback.txt").unlink(missing_ok=True)
        self._metrics = ""

    def log(self, row: dict[str, Any]) -> None:
        self.folder.append(row)
        self._wandb.log(row)

    def save(self, phase: str, step: int, tensors: State) -> None:
        saved = Checkpoint(phase, step, self.task.data["sha256"], self.folder.metrics(), tensors)
        checkpoint.save(self.folder.path, saved)
        self.reached[phase] = step

    def adopt(self, pretrained: Checkpoint) -> None:
        """Take a cached offline phase, with its metrics, as if it had run here."""
        self.folder.write("metrics.jsonl", pretrained.metrics)
        self.save("offline", pretrained.step, pretrained.tensors)
        for row in self.folder.rows():
            self._wandb.log(row)

    def load(self) -> Checkpoint:
        saved = checkpoint.load(self.folder.path)
        if saved is None or self.reached.get(saved.phase) != saved.step:
            raise O2OError(f"The checkpoint in {self.folder.path} was just lost. Repeat the command.")
        return saved

    def diverged(self, what: str, phase: str, step: int) -> None:
        error = f"Diverged: {what} is not finite at {phase} step {step:,}."
        warn(f"{self.folder.path.name}: {error}")
        self.end("failed", error)

    def finish(self) -> None:
        """Write the policy and the sampled states, from the last checkpoint."""
        saved, task, path = self.load(), self.task, self.folder.path
        node = getattr(self.run.algo, saved.phase)
        save_policy(path, node, under("agent", saved.tensors), self.run.env, task.spaces, task.scaling)
        visited = task.states[:0]
        if "online_rows" in saved.tensors:
            visited = sample_states(saved.tensors["online_rows"][:, : task.spaces.obs_dim].numpy())
        with atomic(path / "states.npz") as scratch:
            np.savez(scratch, offline=task.states, online=visited)
        self.end("finished")
        checkpoint.drop_previous(path)

    def end(self, status: Status, error: str | None = None) -> None:
        self.result = self.folder.write_result(status, self.task.data, error)
        self._wandb.finish(self.result)
