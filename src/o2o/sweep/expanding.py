"""From a sweep's overrides to its validated runs."""

import itertools
import math
from dataclasses import dataclass

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

from o2o.config import RunSettings, compose
from o2o.errors import O2OError

MAX_RUNS = 10_000

_SHOWN_ANYWAY = {"algo", "ablation", "env", "data", "seed", "seeds"}


@dataclass(frozen=True)
class Planned:
    run: RunSettings
    overrides: list[str]  # what Hydra composed it from, apart from the seed
    label: str  # the swept values that the score table has no column for


def expand(loader: ConfigLoader, master: DictConfig, arguments: list[str]) -> list[Planned]:
    """Every combination of the swept values. The command line wins over an experiment's own sweep."""
    typed = _axes(loader, arguments)
    planned: list[Planned] = []
    experiments = typed.get("experiment", [])
    for experiment in experiments or [""]:
        config = loader.load_sweep_config(master, [experiment]) if len(experiments) > 1 else master
        stored = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        axes = _axes(loader, stored) | typed
        swept = [key for key, values in axes.items() if len(values) > 1 and key not in _SHOWN_ANYWAY]
        if experiment:
            axes["experiment"] = [experiment]
        _check_size(len(planned) + math.prod(map(len, axes.values())))
        # Composing is slow, and a seed changes one value, so it is set afterwards.
        seeds = [OverridesParser.create().parse_override(seed).value() for seed in axes.pop("seed", [])]
        for overrides in itertools.product(*axes.values()):
            chosen = dict(zip(axes, overrides, strict=True))
            label = " ".join(chosen[key].lstrip("+") for key in swept)
            try:
                runs = _runs(loader, master, list(overrides), seeds)
            except O2OError as error:
                varied = " ".join(chosen[key].lstrip("+") for key in axes if len(axes[key]) > 1)
                raise O2OError(f"In the job {varied}: {error}" if varied else str(error)) from error
            planned += [Planned(run, list(overrides), label) for run in runs]
            _check_size(len(planned))
    return planned


def _runs(loader: ConfigLoader, master: DictConfig, overrides: list[str], seeds: list) -> list[RunSettings]:
    with compose.hydra_errors():
        config = loader.load_sweep_config(master, overrides)
    runs = []
    for seed in seeds or [config.get("seed")]:
        config.seed = seed
        runs += compose.members(config)
    return runs


def _axes(loader: ConfigLoader, arguments: list[str]) -> dict[str, list[str]]:
    """For each key, the overrides that it takes in turn."""
    axes = {}
    for override in OverridesParser.create(config_loader=loader).parse_overrides(
        [compose.tidy(argument) for argument in arguments]
    ):
        key, typed = override.key_or_group, str(override.input_line)
        if not override.is_sweep_override():
            axes[key] = [typed]
            continue
        if not override.is_discrete_sweep():
            raise O2OError(f"{typed.lstrip('+')} needs a hyperparameter sweeper: list the values instead.")
        values = list(itertools.islice(override.sweep_string_iterator(), MAX_RUNS + 1))
        if not values:
            options = ", ".join(loader.get_group_options(key))
            choices = f" The choices are {options}." if options else ""
            raise O2OError(f"{typed.lstrip('+')} matches nothing.{choices}")
        axes[key] = [f"{override.get_key_element()}={value}" for value in values]
    return axes


def _check_size(runs: int) -> None:
    if runs > MAX_RUNS:
        raise O2OError(f"The sweep has more than {MAX_RUNS:,} runs: split it into several commands.")
