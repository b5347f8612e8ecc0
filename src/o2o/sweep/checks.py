"""What only the code that trains can check, done for every run before the first job starts."""

from collections import defaultdict

from o2o import engine
from o2o.agents import build
from o2o.config import RunSettings
from o2o.data import sources
from o2o.envs.make import spaces_of
from o2o.errors import O2OError
from o2o.runs.folder import finished


def check(runs: list[RunSettings]) -> None:
    """The algorithms' settings, the tasks, and the data that users bring."""
    for run in {repr(run.algo): run for run in runs}.values():
        build.check(run)
    by_data = defaultdict(list)
    for run in runs:
        by_data[repr((run.env, run.data))].append(run)
    for sharing in by_data.values():
        settled = sources.resolve(sharing[0], fetch=False)
        env, data = settled.env, settled.data
        spaces = spaces_of(env) if env.id else None
        if data.source not in ("file", "minari"):
            continue
        dataset = sources.load(env, data)
        sources.fit(dataset, env, spaces)
        for run in sharing:  # a finished run never reaches the trainer, which would notice this
            result = finished(run.model_copy(update={"env": env, "data": data}))
            if result and result.data["sha256"] != dataset.sha256:
                raise O2OError(
                    f"The data has changed since {result.folder} was trained on it. "
                    "Put the old data back, or choose another out=."
                )


def present(devices: set[str]) -> None:
    for device in sorted(devices):
        engine.Engine(device)


def has_gpu() -> bool:
    return engine.gpu_count() > 0


def gpus() -> list[str]:
    if not has_gpu():
        raise O2OError("launcher=gpus found no GPU. To spread a sweep over the cores, write launcher=cores.")
    return [f"cuda:{index}" for index in range(engine.gpu_count())]
