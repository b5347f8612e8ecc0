"""Roll a policy out on all cores. Each episode has its own seed, so the rows do not depend on the cores."""

import itertools
import zlib
from pathlib import Path

import gymnasium
import joblib
import numpy as np
from threadpoolctl import threadpool_limits

from o2o.data.replica import steering
from o2o.data.replica.behaviour import TASKS, Behaviour, Rows, episode
from o2o.system.console import progress
from o2o.system.resources import usable_cores

_EPISODES_PER_JOB = 16
_ROWS_PER_WORKER = 20_000  # fewer take less time than a worker's start


def _job(name: str, policy: Path | None, first: int, enough: int) -> Rows:
    """The episodes from number `first` on, or as many of them as hold `enough` rows."""
    recipe = steering.RECIPES.get(name)
    env = gymnasium.make(recipe.task if recipe else TASKS[name.split("-")[0]])
    behaviour = Behaviour.load(policy) if policy else None
    episodes = []
    with threadpool_limits(1):  # the order of a sum must not depend on the number of threads
        for number in range(first, first + _EPISODES_PER_JOB):
            rng = np.random.default_rng([zlib.crc32(name.encode()), number])
            if behaviour and recipe:
                episodes.append(steering.episode(env, behaviour, recipe, rng))
            else:
                episodes.append(episode(env, behaviour, behaviour.level(number) if behaviour else 0.0, rng))
            enough -= len(episodes[-1]["rewards"])
            if enough <= 0:
                break
    return {key: np.concatenate([part[key] for part in episodes]) for key in episodes[0]}


def roll_out(name: str, policy: Path | None, rows: int) -> Rows:
    """The first `rows` rows of the endless series of episodes that `name` seeds."""
    result: Rows = {}
    filled = 0
    # joblib draws jobs as workers come free, so `filled` is read late, and never overstates what is there.
    firsts = itertools.takewhile(lambda _: filled < rows, itertools.count(0, _EPISODES_PER_JOB))
    jobs = (joblib.delayed(_job)(name, policy, first, rows - filled) for first in firsts)
    workers = max(1, min(usable_cores(), rows // _ROWS_PER_WORKER))
    with progress() as bars, joblib.parallel_config("loky", idle_worker_timeout=10):
        bar = bars.add_task(f"{name} replica", total=rows)
        for part in joblib.Parallel(workers, return_as="generator", batch_size=1, pre_dispatch="n_jobs")(
            jobs
        ):
            result = result or {key: np.empty((rows, *a.shape[1:]), a.dtype) for key, a in part.items()}
            count = min(len(part["rewards"]), rows - filled)
            for key, array in part.items():
                result[key][filled : filled + count] = array[:count]
            filled += count
            bars.update(bar, completed=filled)
    return result
