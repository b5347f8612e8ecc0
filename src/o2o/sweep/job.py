"""What a launcher executes: one group of runs."""

import os
import signal
import traceback
from dataclasses import dataclass

from omegaconf import DictConfig

from o2o.config import RunSettings
from o2o.errors import CaptureFailed, DoesNotFit, Interrupted, O2OError
from o2o.runs.folder import Result, finished
from o2o.sweep.processes import Coordinator
from o2o.system import resources
from o2o.system.console import say, warn


@dataclass(frozen=True)
class GroupJob:
    """Carries the settings as they were validated, so editing `conf/` cannot change a job in a queue."""

    groups: list[list[RunSettings]]
    coordinator: Coordinator | None = None  # under joblib, with several processes
    cores: int | None = None  # its share, where jobs run side by side on one machine

    def __call__(self, config: DictConfig) -> list[Result]:
        number = config.group
        group = self.groups[number]
        if self.cores:
            os.environ[resources.SHARE] = str(self.cores)

        def work(device: str | None) -> list[Result]:
            say(
                f"Group {number + 1} of {len(self.groups)}{f' on {device}' if device else ''}: {title(group)}"
            )
            return train([run.model_copy(update={"device": device or run.device}) for run in group])

        return (self.coordinator.run_job(number, work) or []) if self.coordinator else work(None)


def train(group: list[RunSettings]) -> list[Result]:
    """One result for each run.

    After an exception the two halves of the group are tried apart, so that only the runs which cause it stay
    failed. An error that every smaller group would meet too fails them all at once.
    """
    from o2o.engine import memory
    from o2o.training import trainer

    number = None
    try:
        return trainer.train(group)
    except Interrupted as interrupted:
        number = interrupted.signal
    except Exception as error:
        reason = str(error) if isinstance(error, O2OError) else f"{type(error).__name__}: {error}"
        if cuda_failed := memory.is_lasting_cuda_error(error):
            reason = f"{reason.splitlines()[0]}. Check the GPU with `o2o doctor`, or try capture=false."
        final = cuda_failed or isinstance(error, CaptureFailed | DoesNotFit) or len(group) == 1
        if final and not isinstance(error, O2OError):
            say(traceback.format_exc().rstrip())
    # The rest is outside the `except` blocks, whose exception keeps the group's tensors alive.
    if number is not None:
        # The checkpoints are written, so the signal can go to its handler now. Ours stops the sweep.
        # submitit's requeues the job, or ignores SLURM's early SIGTERM, in which case training goes on.
        signal.raise_signal(number)
        return train(group)
    if final:
        warn(f"{title(group)} failed: {reason}")
        return [failed(group[0], reason)] if len(group) == 1 else [outcome(run, reason) for run in group]
    warn(f"{title(group)} failed: {reason}\nIts runs go on in two smaller groups.")
    results = []
    for half in (group[: len(group) // 2], group[len(group) // 2 :]):
        memory.release()
        results += train(half)
    return results


def outcome(run: RunSettings, reason: str) -> Result:
    """The result of a run whose job did not report back."""
    return finished(run) or failed(run, reason)


def failed(run: RunSettings, reason: str) -> Result:
    return Result.of(run, "failed", {"source": run.data.source}, reason)


def title(group: list[RunSettings]) -> str:
    first = group[0]
    algo = first.algo.name if first.ablation == "none" else f"{first.algo.name} {first.ablation}"
    datasets = [
        f"{name} seed {','.join(str(run.seed) for run in group if run.env.name == name)}"
        for name in dict.fromkeys(run.env.name for run in group)
    ]
    return f"{algo}, {'; '.join(datasets)}"
