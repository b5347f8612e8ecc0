"""A sweep from start to end: validate every run, skip the finished, fold the rest, launch, sum up."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from hydra.types import HydraContext
from omegaconf import DictConfig, OmegaConf
from pydantic import Field

from o2o.config import PositiveCount, RunSettings, Settings, check
from o2o.data import sources
from o2o.errors import O2OError
from o2o.runs import summary
from o2o.runs.folder import Result, finished, folder_of
from o2o.sweep import launching
from o2o.sweep.expanding import Planned, expand
from o2o.sweep.folding import default_cap, fold
from o2o.sweep.job import title
from o2o.system.console import say, stdout
from o2o.system.files import writing

Device = Annotated[str, Field(pattern=r"^(cpu|cuda:\d+)$")]


class Options(Settings):
    params: dict[str, Any] | None
    max_members: PositiveCount | Literal["auto"]
    devices: Annotated[list[Device], Field(min_length=1)] | Literal["all"] | None
    dry_run: bool


def sweep(
    context: HydraContext, master: DictConfig, arguments: list[str], given: Mapping[str, Any]
) -> list[Result]:
    plain: Any = OmegaConf.to_container(OmegaConf.create(dict(given)))
    options = check(Options, plain, "hydra.sweeper")
    if options.devices and launching.launcher_name(master) != "joblib":
        raise O2OError("hydra.sweeper.devices goes with launcher=gpus.")
    asked = expand(context.config_loader, master, arguments)

    from o2o.sweep import checks  # torch is imported only once the settings are known to be good

    checks.settings([entry.run for entry in asked])
    job_devices = launching.job_devices(
        master, checks.gpus() if options.devices == "all" else options.devices
    )
    planned = _by_folder(asked, fetch=not options.dry_run)
    checks.data([entry.run for entry in planned.values()], fetch=not options.dry_run)
    results = {folder: result for folder, entry in planned.items() if (result := finished(entry.run))}
    todo = [entry.run for folder, entry in planned.items() if folder not in results]

    devices = {device or run.device for run in todo for device in job_devices}
    trains_here = launching.launcher_name(master) in ("basic", "joblib") and not options.dry_run
    if trains_here:
        checks.present(devices)
    on_gpu = "cpu" not in devices and ("auto" not in devices or checks.has_gpu())
    cap = options.max_members
    if cap == "auto":
        cap = default_cap(len(todo), len(job_devices), on_gpu)
    groups = fold(todo, cap, partial(checks.fitting, job_devices=job_devices) if trains_here else len)
    overview = f"{len(planned)} runs: {len(results)} finished, {len(todo)} to train in {len(groups)} groups."
    if options.dry_run:
        _print_plan(groups, list(results), [entry.run for entry in asked], overview)
        return []

    for out in {folder.parent for folder in planned}:
        with writing(out):
            out.mkdir(parents=True, exist_ok=True)
    say(overview)
    if groups:
        overrides = [planned[folder_of(group[0])].overrides for group in groups]
        results |= {r.folder: r for r in launching.launch(context, master, groups, overrides, job_devices)}
    ordered = [results[folder] for folder in planned]
    summary.conclude(ordered, {folder: entry.label for folder, entry in planned.items()})
    return ordered


def _by_folder(asked: list[Planned], fetch: bool) -> dict[Path, Planned]:
    """Data is settled and downloaded here, once: a cluster's nodes often have no network."""
    settled: dict[str, RunSettings] = {}
    planned: dict[Path, Planned] = {}
    for entry in asked:
        key = repr((entry.run.env, entry.run.data))
        if key not in settled:
            settled[key] = sources.resolve(entry.run, fetch=fetch)
        out = str(Path(entry.run.out).expanduser().absolute())  # a job may start in another directory
        run = entry.run.model_copy(update={"env": settled[key].env, "data": settled[key].data, "out": out})
        other = planned.setdefault(folder_of(run), replace(entry, run=run))
        if other.run != run:
            raise O2OError(
                f"{other.label} and {entry.label} are one run, {folder_of(run).name}: online.steps and the "
                "settings of execution do not make a new one. Choose one value."
            )
    return planned


def _print_plan(
    groups: list[list[RunSettings]], done: list[Path], asked: list[RunSettings], overview: str
) -> None:
    lines = []
    for number, group in enumerate(groups, 1):
        lines.append(f"Group {number}: {title(group)}")
        lines += [f"  {folder}{' (started)' if folder.exists() else ''}" for folder in map(folder_of, group)]
    if done:
        lines += ["Finished:", *(f"  {folder}" for folder in done)]
    needs = {repr((run.env, run.data)): run for run in asked if run.algo.uses_data}
    if needs:
        lines += ["Data:", *dict.fromkeys(f"  {sources.describe(run)}" for run in needs.values())]
    stdout.print("\n".join([*lines, overview]))
