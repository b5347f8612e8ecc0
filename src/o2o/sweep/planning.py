"""The steps that a grid and a search share: validate every run, skip the finished, fold the rest, launch."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from pydantic import Field

from o2o.config import PositiveCount, RunSettings, Settings, check
from o2o.data import sources
from o2o.errors import O2OError
from o2o.runs.code import code_of
from o2o.runs.folder import Result, finished, folder_of
from o2o.sweep import launching, progress
from o2o.sweep.expanding import Planned, expand
from o2o.sweep.folding import default_cap, fold
from o2o.sweep.job import GroupJob, Labels
from o2o.sweep.processes import Placement
from o2o.system.files import writing
from o2o.system.signals import refusing_exits

Device = Annotated[str, Field(pattern=r"^(cpu|cuda:\d+)$")]


class Options(Settings):
    params: dict[str, Any] | None
    max_members: PositiveCount | Literal["auto"]
    devices: Annotated[list[Device], Field(min_length=1)] | Literal["all"] | None
    dry_run: bool


@dataclass(frozen=True)
class Plan:
    entries: dict[Path, Planned]
    results: dict[Path, Result]  # of the runs that need no training
    reruns: set[Path]  # the folders to set aside first
    groups: list[list[RunSettings]]

    @property
    def labels(self) -> Labels:
        return {folder: entry.label for folder, entry in self.entries.items()}

    @property
    def overview(self) -> str:
        runs, done = len(self.entries), len(self.results)
        return f"{runs} runs: {done} finished, {runs - done} to train in {len(self.groups)} groups."


class Planner:
    """One command's. It imports `checks`, and so torch, only once the settings are known to be good."""

    def __init__(self, context: HydraContext, master: DictConfig, given: Mapping[str, Any]) -> None:
        self.context, self.master = context, master
        plain: Any = OmegaConf.to_container(OmegaConf.create(dict(given)))
        self.options = check(Options, plain, "hydra.sweeper")
        self.launcher = launching.launcher_name(master)
        if self.options.devices and self.launcher != "joblib":
            raise O2OError("hydra.sweeper.devices goes with launcher=gpus.")
        self._settled: dict[str, RunSettings] = {}
        self._tried: set[str] = set()
        self._set_aside: set[Path] = set()

    @cached_property
    def job_devices(self) -> tuple[str | None, ...]:
        from o2o.sweep import checks

        devices = self.options.devices
        return launching.job_devices(self.master, checks.gpus() if devices == "all" else devices)

    @refusing_exits()
    def expand(self, arguments: list[str]) -> list[Planned]:
        asked = expand(self.context.config_loader, self.master, arguments)

        from o2o.sweep import checks

        checks.agents([entry.run for entry in asked])
        checks.tasks([entry.run for entry in asked], self._tried)
        _ = self.job_devices  # a missing GPU is reported before anything is downloaded
        return asked

    def settle(self, asked: list[Planned]) -> list[Planned]:
        """Data is settled and downloaded here, once: a cluster's nodes often have no network."""
        from o2o.sweep import checks

        runs = []
        for entry in asked:
            key = repr((entry.run.env, entry.run.data))
            if key not in self._settled:
                self._settled[key] = sources.resolve(entry.run, fetch=not self.options.dry_run)
            out = str(Path(entry.run.out).expanduser().absolute())  # a job may start in another directory
            update = {"env": self._settled[key].env, "data": self._settled[key].data, "out": out}
            runs.append(entry.run.model_copy(update=update))
        return [
            replace(entry, run=run) for entry, run in zip(asked, checks.with_named_weights(runs), strict=True)
        ]

    @refusing_exits()
    def plan(self, settled: list[Planned], retry_diverged: bool = True) -> Plan:
        """Check the runs against what their folders hold, and fold those that need training."""
        from o2o.sweep import checks

        entries = _by_folder(settled)
        reruns = {folder for folder, entry in entries.items() if entry.run.rerun} - self._set_aside
        checks.folders([entry.run for entry in entries.values()])
        # A job never reruns: it may be requeued or retried, and must then go on with what it began.
        runs = {folder: entry.run.model_copy(update={"rerun": False}) for folder, entry in entries.items()}
        results = {}
        for folder, run in runs.items():
            result = finished(run) or (None if retry_diverged else checks.diverged(run))
            if result and folder not in reruns:
                results[folder] = result
        checks.data(list(runs.values()), results, fetch=not self.options.dry_run)
        todo = [run for folder, run in runs.items() if folder not in results]
        side_by_side = len(self.job_devices) > 1 or self.launcher not in ("basic", "joblib")
        if side_by_side and sum(run.env.single_instance for run in todo) > 1:
            raise O2OError(
                "With env.single_instance=true the task can be open only once, but this launcher runs jobs "
                "side by side. Leave launcher= out."
            )

        devices = {device or run.device for run in todo for device in self.job_devices}
        trains_here = self.launcher in ("basic", "joblib") and not self.options.dry_run
        if trains_here:
            checks.present(devices)
        cap = self.options.max_members
        if cap == "auto":
            on_gpu = "cpu" not in devices and ("auto" not in devices or checks.has_gpu())
            cap = default_cap(len(todo), len(self.job_devices), on_gpu)
        groups = fold(
            todo, cap, partial(checks.fitting, job_devices=self.job_devices) if trains_here else len
        )
        if not self.options.dry_run:
            for out in {folder.parent for folder in entries}:
                with writing(out):
                    out.mkdir(parents=True, exist_ok=True)
        return Plan(entries, results, reruns, groups)

    def set_aside(self, plan: Plan) -> None:
        """Once for each folder, though a search may come back to it."""
        from o2o.sweep import checks

        checks.set_aside([plan.entries[folder].run for folder in plan.reruns])
        self._set_aside |= plan.reruns

    def train(self, plan: Plan, placement: Placement) -> dict[Path, Result]:
        """A result for each of the plan's runs, in their order."""
        self.set_aside(plan)
        results = dict(plan.results)
        if plan.groups:
            overrides = [plan.entries[folder_of(group[0])].overrides for group in plan.groups]
            fingerprints = [code_of(group[0]).user for group in plan.groups]
            job = GroupJob(plan.groups, plan.labels, placement, fingerprints)
            with progress.shown([run for group in plan.groups for run in group], len(results)):
                launched = launching.launch(self.context, self.master, job, overrides)
            results |= {result.folder: result for result in launched}
        return {folder: results[folder] for folder in plan.entries}


def _by_folder(settled: list[Planned]) -> dict[Path, Planned]:
    entries: dict[Path, Planned] = {}
    for entry in settled:
        folder = folder_of(entry.run)
        other = entries.setdefault(folder, entry)
        if other.run != entry.run:
            raise O2OError(
                f"{other.label} and {entry.label} are one run, {folder.name}: online.steps and the "
                "settings of execution do not make a new one. Choose one value."
            )
    return entries
