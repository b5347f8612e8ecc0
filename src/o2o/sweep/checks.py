"""What only the code that trains can check, done for every run before the first job starts."""

from o2o import engine
from o2o.agents import build
from o2o.config import RunSettings
from o2o.data import sources
from o2o.envs.make import spaces_of
from o2o.errors import O2OError


def check(runs: list[RunSettings]) -> None:
    """The algorithms' settings, the tasks, and the data that users bring."""
    for run in {repr((run.algo, run.batch_size)): run for run in runs}.values():
        build.check(run)
    for run in {repr((run.env, run.data)): run for run in runs}.values():
        run = sources.resolve(run, fetch=False)
        spaces = spaces_of(run.env) if run.env.id else None
        if run.data.source in ("file", "minari"):
            sources.fit(sources.load(run.env, run.data), run.env, spaces)


def present(devices: set[str]) -> None:
    for device in sorted(devices):
        engine.Engine(device)


def has_gpu() -> bool:
    return engine.gpu_count() > 0


def gpus() -> list[str]:
    if not has_gpu():
        raise O2OError("launcher=gpus found no GPU. To spread a sweep over the cores, write launcher=cores.")
    return [f"cuda:{index}" for index in range(engine.gpu_count())]
