"""Optuna's side of a search: proposing points, hearing their scores, and the study's file."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.trial import FrozenTrial, Trial, TrialState

from o2o.config.identity import derive_seed
from o2o.errors import O2OError
from o2o.sweep.searching import Dimension, Integers, Interval, Space, Value
from o2o.system.files import atomic

NAME = "o2o"
RANDOM_TRIALS = 5  # before TPE takes over


def stored_points(path: Path) -> list[dict[str, Value]]:
    return [trial.params for trial in stored_trials(path)]


def stored_trials(path: Path) -> list[FrozenTrial]:
    if not path.exists():
        return []
    try:
        return optuna.load_study(study_name=NAME, storage=_journal(path)).trials
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise O2OError(f"Cannot read the study {path}. Move it away: its finished runs are kept.") from error


class Study:
    """It takes only the points from an earlier command, never their scores, which could be stale.

    The scores are told again from the run folders, and `save` writes the whole file anew.
    """

    def __init__(self, space: Space, seed: int, trials: int, earlier: list[dict[str, Value]]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._seed = seed
        self._distributions = {key: _distribution(kind) for key, kind in space.dimensions.items()}
        self._study = optuna.create_study(study_name=NAME, direction="maximize")
        self.asked = 0
        grid = _whole_grid(space, trials)
        points = [*earlier, *(point for point in grid if point not in earlier)]
        self.total = len(points) if grid else max(trials, len(points))
        for point in points:
            self._study.enqueue_trial(point)

    def ask(self) -> Trial:
        # A seed for each trial, so that a resumed search proposes what an unbroken one does.
        seed = derive_seed("tune", self._seed, self.asked) % 2**32
        # Both options are spelt out, because their defaults differ between Optuna 4 and 5.
        self._study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=RANDOM_TRIALS, seed=seed, constant_liar=True, multivariate=True
        )
        self.asked += 1
        return self._study.ask(self._distributions)

    def tell(self, trial: Trial, score: float | None) -> None:
        """TPE counts a pruned trial among the worst. A failed one it ignores, and so proposes it forever."""
        self._study.tell(trial, score, TrialState.PRUNED if score is None else TrialState.COMPLETE)

    def save(self, path: Path) -> None:
        with atomic(path) as scratch:
            copy = optuna.create_study(study_name=NAME, direction="maximize", storage=_journal(scratch))
            copy.add_trials(trial for trial in self._study.trials if trial.state != TrialState.WAITING)


def _journal(path: Path) -> JournalStorage:
    return JournalStorage(JournalFileBackend(str(path)))


def _distribution(kind: Dimension) -> BaseDistribution:
    if isinstance(kind, Interval):
        return FloatDistribution(**asdict(kind))
    return IntDistribution(**asdict(kind)) if isinstance(kind, Integers) else CategoricalDistribution(kind)


def _whole_grid(space: Space, trials: int) -> list[dict[str, Value]]:
    """Every point, where there are no more than `trials`: a sampler would repeat some and miss others."""
    axes: list[Sequence[Value]] = []
    for kind in space.dimensions.values():
        if isinstance(kind, Interval):
            return []
        axes.append(range(kind.low, kind.high + 1, kind.step) if isinstance(kind, Integers) else kind)
    if math.prod(len(axis[: trials + 1]) for axis in axes) > trials:
        return []
    return [dict(zip(space.dimensions, values, strict=True)) for values in itertools.product(*axes)]
