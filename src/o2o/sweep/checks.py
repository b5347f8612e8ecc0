"""The checks of a sweep that need torch or a simulator. They cover every run before the first job starts."""

from collections import defaultdict

from o2o import engine
from o2o.agents import build
from o2o.config import RunSettings
from o2o.data import d4rl, files, minari_sets, replica, sources
from o2o.envs.make import spaces_of
from o2o.errors import O2OError
from o2o.runs.folder import finished
from o2o.training import capacity


def settings(runs: list[RunSettings]) -> None:
    """The algorithms and the tasks, before anything is downloaded. A Minari dataset brings its own task."""
    for run in {repr(run.algo): run for run in runs}.values():
        capacity.check_agents(run)
        build.check(run)
    for env in {repr(run.env): run.env for run in runs if run.data.source != "minari"}.values():
        if env.id:
            spaces_of(env)


def data(runs: list[RunSettings], fetch: bool) -> None:
    """That a user's own data fits its task, and that no data has changed since a finished run used it."""
    by_data = defaultdict(list)
    for run in runs:
        by_data[repr((run.env, run.data))].append(run)
    for sharing in by_data.values():
        run, done = sharing[0], [result for result in map(finished, sharing) if result]
        if run.data.source == "file" or (run.data.source == "minari" and _at_hand(run)):
            dataset = sources.load(run.env, run.data)
            sources.fit(dataset, run.env, spaces_of(run.env) if run.env.id else None)
            sha256 = dataset.sha256
        # A deleted replica is made again for this comparison only if unfinished runs need it anyway.
        elif done and run.algo.uses_data and (_at_hand(run) or (fetch and len(done) < len(sharing))):
            is_replica = run.data.source == "replica"
            name = d4rl.plain_name(run.env.name)
            sha256 = files.sha256(
                replica.ensure(name, run.data.rows) if is_replica else sources.prefetch(run.env, run.data)[1]
            )
        else:
            continue
        for result in done:  # a finished run never reaches the trainer, which would notice this
            if result.data["sha256"] != sha256:
                raise O2OError(
                    f"The data has changed since {result.folder} was trained on it (sha256 "
                    f"{str(result.data['sha256'])[:12]}, now {sha256[:12]}). "
                    "Put the old data back, or choose another out=."
                )


def _at_hand(run: RunSettings) -> bool:
    if run.data.source == "minari":
        return minari_sets.is_local(str(run.data.id))
    name = d4rl.plain_name(run.env.name)
    if run.data.source == "replica":
        return replica.cached_path(name, run.data.rows).exists()
    return d4rl.find(name) is not None


def present(devices: set[str]) -> None:
    for device in sorted(devices):
        engine.Engine(device)


def fitting(runs: list[RunSettings], job_devices: tuple[str | None, ...]) -> int:
    """How many of `runs` one job has memory for, beside the other jobs on this machine."""
    return capacity.largest_group(runs, job_devices[0] or runs[0].device, len(job_devices))


def has_gpu() -> bool:
    return engine.gpu_count() > 0


def gpus() -> list[str]:
    if not has_gpu():
        raise O2OError("launcher=gpus found no GPU. To spread a sweep over the cores, write launcher=cores.")
    return [f"cuda:{index}" for index in range(engine.gpu_count())]
