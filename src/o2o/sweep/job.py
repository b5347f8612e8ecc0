"""What a launcher executes: one group of runs."""

import signal
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from omegaconf import DictConfig

from o2o.config import RunSettings
from o2o.errors import CaptureFailed, DoesNotFit, Interrupted, O2OError
from o2o.runs.code import code_of, differing
from o2o.runs.folder import Result, finished, folder_of
from o2o.sweep.processes import Placement
from o2o.system.console import say, warn
from o2o.system.signals import Stopped

Labels = Mapping[Path, str]  # each run's swept values, by its folder


@dataclass(frozen=True)
class GroupJob:
    """Carries the settings as they were validated, so editing `conf/` cannot change a job in a queue."""

    groups: list[list[RunSettings]]
    labels: Labels
    placement: Placement
    fingerprints: list[dict[str, str]]  # of each group's code, as the command found it

    def __call__(self, config: DictConfig) -> list[Result]:
        number = config.group
        group = self.groups[number]

        def work(device: str | None) -> list[Result]:
            where = f" on {device}" if device else ""
            say(f"Group {number + 1} of {len(self.groups)}{where}: {title(group, self.labels)}")
            if edited := differing(code_of(group[0]).user, self.fingerprints[number]):
                reason = f"Edited since the sweep began: {', '.join(edited)}. Repeat the command."
                warn(f"{title(group, self.labels)} is not trained. {reason}")
                return [outcome(run, reason) for run in group]
            return train(
                [run.model_copy(update={"device": device or run.device}) for run in group], self.labels
            )

        return self.placement.run_job(number, work) or []


def train_through_signals(runs: list[RunSettings]) -> list[Result]:
    """Train, and give a signal to its handler only once the checkpoints are written.

    Ours stops the command. submitit's requeues the job, or ignores SLURM's early SIGTERM and lets it go on.
    """
    from o2o.training import trainer

    while True:
        try:
            return trainer.train(runs)
        except (Interrupted, Stopped) as stopped:
            number = stopped.signal
        signal.raise_signal(number)  # outside the `except` block, whose exception keeps the tensors alive
        runs = [run.model_copy(update={"rerun": False}) for run in runs]


def train(group: list[RunSettings], labels: Labels) -> list[Result]:
    """One result for each run.

    After an exception the two halves of the group are tried apart, so that only the runs which cause it stay
    failed. An error that every smaller group would meet too fails them all at once.
    """
    from o2o.engine import memory

    try:
        return train_through_signals(group)
    except Exception as error:
        reason = str(error) if isinstance(error, O2OError) else f"{type(error).__name__}: {error}"
        if cuda_failed := memory.is_lasting_cuda_error(error):
            reason = f"{reason.splitlines()[0]}. Check the GPU with `o2o doctor`, or try capture=false."
        final = cuda_failed or isinstance(error, CaptureFailed | DoesNotFit) or len(group) == 1
        if final and not isinstance(error, O2OError):
            say(traceback.format_exc().rstrip())
    # The rest is outside the `except` block, whose exception keeps the group's tensors alive.
    if final:
        warn(f"{title(group, labels)} failed: {reason}")
        return [failed(group[0], reason)] if len(group) == 1 else [outcome(run, reason) for run in group]
    warn(f"{title(group, labels)} failed: {reason}\nIts runs go on in two smaller groups.")
    results = []
    for half in (group[: len(group) // 2], group[len(group) // 2 :]):
        memory.release()
        results += train(half, labels)
    return results


def outcome(run: RunSettings, reason: str) -> Result:
    """The result of a run whose job did not report back."""
    return finished(run) or failed(run, reason)


def failed(run: RunSettings, reason: str) -> Result:
    return Result.of(run, "failed", {"source": run.data.source}, reason)


def title(group: list[RunSettings], labels: Labels) -> str:
    """As in `iql batch_size=64, hopper-medium seed 0,1`."""
    first = group[0]
    algo = first.algo.name if first.ablation == "none" else f"{first.algo.name} {first.ablation}"
    seeds: dict[tuple[str, str], list[str]] = {}
    for run in group:
        seeds.setdefault((run.env.name, labels[folder_of(run)]), []).append(str(run.seed))
    shared = labels[folder_of(first)] if len({label for _, label in seeds}) == 1 else ""
    datasets = [
        " ".join(filter(None, [name, label.removeprefix(shared), "seed", ",".join(numbers)]))
        for (name, label), numbers in seeds.items()
    ]
    return f"{f'{algo} {shared}'.strip()}, {'; '.join(datasets)}"
