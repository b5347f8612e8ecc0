"""What a launcher executes: one group of runs."""

import signal
import traceback
from dataclasses import dataclass

from omegaconf import DictConfig

from o2o.config import RunSettings
from o2o.errors import Interrupted, O2OError
from o2o.runs.folder import Result, finished, folder_of
from o2o.sweep.processes import Crew
from o2o.system.console import say, warn


@dataclass(frozen=True)
class GroupJob:
    """Carries the settings as they were validated, so editing `conf/` cannot change a job in a queue."""

    groups: list[list[RunSettings]]
    crew: Crew | None = None

    def __call__(self, config: DictConfig) -> list[Result]:
        number = config.group
        group = self.groups[number]

        def work(device: str | None) -> list[Result]:
            say(
                f"Group {number + 1} of {len(self.groups)}{f' on {device}' if device else ''}: {title(group)}"
            )
            return train([run.model_copy(update={"device": device or run.device}) for run in group])

        return (self.crew.perform(number, work) or []) if self.crew else work(None)


def train(group: list[RunSettings]) -> list[Result]:
    """One result for each run. After an exception the halves go on apart, so only its cause stays failed."""
    from o2o.training import trainer

    try:
        return trainer.train(group)
    except Interrupted as interrupted:
        number = interrupted.signal
    except Exception as error:
        number = None
        reason = str(error) if isinstance(error, O2OError) else f"{type(error).__name__}: {error}"
        if len(group) == 1 and not isinstance(error, O2OError):
            say(traceback.format_exc().rstrip())
    # Out here the exception is gone, and the memory that its frames held with it.
    if number is not None:
        # The checkpoints are written, and the signal goes to the handler it was meant for. Ours stops the
        # sweep. submitit's requeues the job or, for SLURM's warning SIGTERM, lets it work until the end.
        signal.raise_signal(number)
        return train(group)
    if len(group) == 1:
        warn(f"{title(group)} failed: {reason}")
        return [unfinished(group[0], reason)]
    warn(f"{title(group)} failed: {reason}\nIts runs go on in two smaller groups.")
    return train(group[: len(group) // 2]) + train(group[len(group) // 2 :])


def outcome(run: RunSettings, reason: str) -> Result:
    """The result of a run whose job did not report back."""
    return finished(run) or unfinished(run, reason)


def unfinished(run: RunSettings, reason: str) -> Result:
    return Result(
        folder=folder_of(run),
        status="failed",
        algo=run.algo.name,
        ablation=run.ablation,
        env=run.env.name,
        seed=run.seed,
        offline_return=None,
        final_return=None,
        offline_score=None,
        final_score=None,
        data={"source": run.data.source},
        error=reason,
    )


def title(group: list[RunSettings]) -> str:
    first = group[0]
    algo = first.algo.name if first.ablation == "none" else f"{first.algo.name} {first.ablation}"
    datasets = [
        f"{name} seed {','.join(str(run.seed) for run in group if run.env.name == name)}"
        for name in dict.fromkeys(run.env.name for run in group)
    ]
    return f"{algo}, {'; '.join(datasets)}"
