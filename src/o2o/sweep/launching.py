"""Handing groups to one of Hydra's launchers, and getting a result for every run whatever becomes of them."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

import joblib
from hydra.core.plugins import Plugins
from hydra.plugins.launcher import Launcher
from hydra.types import HydraContext
from omegaconf import DictConfig

from o2o.config import RunSettings
from o2o.runs.folder import Result
from o2o.sweep.job import GroupJob, outcome
from o2o.sweep.processes import crew
from o2o.system.console import warn


def launcher_name(master: DictConfig) -> str:
    return master.hydra.launcher["_target_"].rpartition(".")[2].removesuffix("Launcher").lower()


def places(master: DictConfig, devices: list[str] | None) -> tuple[str | None, ...]:
    """One entry for each job that runs at once on this machine: its device, or None for the run's own."""
    if launcher_name(master) != "joblib":
        return (None,)
    return tuple(devices or [None] * joblib.effective_n_jobs(master.hydra.launcher.n_jobs))


def launch(
    context: HydraContext,
    master: DictConfig,
    groups: list[list[RunSettings]],
    overrides: list[list[str]],
    devices: tuple[str | None, ...],
) -> list[Result]:
    """Run each group as one job, which Hydra knows by that group's entry in `overrides`."""
    name, settings = launcher_name(master), master.hydra.launcher
    with ExitStack() as stack:
        job = GroupJob(groups)
        if name == "joblib":
            devices = devices[: len(groups)]
            settings.n_jobs, settings.batch_size = len(devices), "1"  # joblib divides the cores among them
            if len(devices) > 1:
                job = GroupJob(groups, stack.enter_context(crew(devices)))
            elif devices[0]:  # joblib runs a lone job in this process
                job = GroupJob([[run.model_copy(update={"device": devices[0]}) for run in g] for g in groups])
        elif name == "ray" and settings.ray.init.get("address") == "local":
            stack.enter_context(_ray_on_loopback())
        launcher = Plugins.instance().instantiate_launcher(context, job, master)
        jobs = {number: [*typed, f"++group={number}"] for number, typed in enumerate(overrides)}
        return _attempt(launcher, job, jobs)


def _attempt(launcher: Launcher, job: GroupJob, jobs: dict[int, list[str]]) -> list[Result]:
    try:
        returns = launcher.launch(list(jobs.values()), initial_job_idx=min(jobs))
        return [result for returned in returns for result in returned.return_value]
    except Exception as error:  # a process was killed, or the cluster refused: the folders tell the rest
        reason = f"{type(error).__name__}: {' '.join(str(error).split())}"

    # When one of joblib's processes dies, it kills them all. The jobs that it had not reached go on, and
    # then those that were under way, one at a time to find the cause.
    batches = []
    if job.crew and len(jobs) > 1 and (suspects := [n for n in jobs if job.crew.has(n, "started")]):
        warn("A job's process died. The jobs that were stopped with it will resume.")
        waiting = [n for n in jobs if n not in suspects and not job.crew.has(n, "ended")]
        batches = [waiting, *([n] for n in suspects)]
    left = set(jobs).difference(*batches)
    results = [outcome(run, reason) for n in left for run in job.groups[n]]
    for batch in filter(None, batches):
        results += _attempt(launcher, job, {n: jobs[n] for n in batch})
    return results


@contextmanager
def _ray_on_loopback() -> Iterator[None]:
    """A private Ray that contacts nothing.

    Even with dashboard and usage statistics off, Ray starts an API server that asks cloud metadata services
    where it is, and no option turns that off. Tasks do not need the server.
    """
    quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # the second: loopback
    with patch.dict(os.environ, quiet), patch("ray._private.node.Node.start_api_server"):
        yield
