"""Many environments stepped together, in this process or in workers, with the same results either way.

A slot is one environment of a pool. Actions and their results pass through the step memory, a block that
the pool and its workers all map, so a step sends no data through a pipe.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from tempfile import TemporaryFile
from typing import NamedTuple, Self

import numpy as np

from o2o.config import EnvSettings
from o2o.envs.make import spaces_of
from o2o.envs.slots import open_step_memory, step_memory_type
from o2o.envs.spaces import ActionBounds
from o2o.envs.worker import Local, Worker
from o2o.errors import O2OError
from o2o.system.console import warn, warn_once


class Step(NamedTuple):
    """What one step gave in each of N slots. An idle slot keeps its state, with reward 0 and no flag set."""

    next_obs: np.ndarray  # [N, obs_dim] float32; the true successor, never the next episode's first state
    rewards: np.ndarray  # [N] float32
    terminals: np.ndarray  # [N] bool; false at a time limit
    done: np.ndarray  # [N] bool; terminated or truncated
    returns: np.ndarray  # [N] float64; where `done`, the episode's raw return
    successes: np.ndarray  # [N] float64; where `done`, 1 or 0, or NaN if the task did not say


class Pool:
    """Slot `i` runs `tasks[i]`, and its episode `k` starts from the seed `derive_seed(seeds[i], k)`.

    A user's task gets that seed cut to 31 bits, except in the slots that `long_seeds` marks. They are for
    runs and policies from the first release, which gave every task all 60.

    `obs` holds the states to act in. Each step makes a new array, so a caller may keep the old one.
    """

    obs: np.ndarray  # [N, obs_dim] float32

    def __init__(
        self,
        tasks: list[EnvSettings],
        seeds: Sequence[int],
        workers: int = 0,
        long_seeds: Sequence[bool] | bool = False,
    ) -> None:
        distinct = {repr(task): task for task in tasks}
        known = {key: spaces_of(task) for key, task in distinct.items()}
        spaces = [known[repr(task)] for task in tasks]
        if len({(space.obs_dim, space.act_dim) for space in spaces}) > 1:
            names = ", ".join(task.name for task in distinct.values())
            raise O2OError(f"{names} differ in their sizes, so they cannot be stepped together.")
        self._bounds = ActionBounds(np.stack([s.low for s in spaces]), np.stack([s.high for s in spaces]))
        # Each slot's actions since its episode began, from which `restore` can play that episode again.
        self._episode_actions = np.zeros((len(tasks), 64, spaces[0].act_dim), np.float32)
        self._slots = np.arange(len(tasks))
        self._stepping = False
        self._single_instance = any(task.single_instance for task in tasks)
        layout = step_memory_type(len(tasks), spaces[0].obs_dim, spaces[0].act_dim)
        with TemporaryFile() as file:
            file.truncate(layout.itemsize)
            self._step_memory = open_step_memory(file.fileno(), layout)
            self._runners = _start(tasks, min(workers, len(tasks)), file.fileno(), self._step_memory)
        self.has_workers = isinstance(self._runners[0], Worker)
        self._step_memory["long_seeds"] = long_seeds
        try:
            self.reset(seeds)
        except BaseException:
            self.close()
            raise

    @property
    def episode_seeds(self) -> list[int]:
        """What each slot's present episode was reset with."""
        return self._latest["seeds"].tolist()

    def reset(self, seeds: Sequence[int] | None = None, episode: int = 0) -> None:
        """Every slot goes to the start of `episode`. Any `seeds` replace the pool's."""
        if self._stepping:
            self._finish()
        if seeds is not None:
            self._seeds = list(seeds)
        for runner in self._runners:
            runner.ask("reset", self._seeds, episode)
        self._finish()

    @contextmanager
    def lent(self) -> Iterator[None]:
        """Lets a borrower reset and step a pool of one slot. An episode that was under way is given up."""
        seeds, episode = self._seeds, self._latest["episodes"].item() + (self._latest["lengths"].item() > 0)
        yield
        self.reset(seeds, episode)

    def send(self, unit_actions: np.ndarray, active: np.ndarray | None = None) -> None:
        """Start a step of the `active` slots, by default all, with `[N, act_dim]` actions in [-1, 1]."""
        step_memory = self._step_memory
        wanted = self._bounds.from_unit(np.asarray(unit_actions, np.float32))
        # fmin turns a diverged policy's NaN into the upper bound, so that no task ever sees one.
        actions = np.fmin(wanted, self._bounds.high, out=step_memory["actions"])
        step_memory["active"] = True if active is None else active
        if active is not None:
            step_memory["next_obs"] = step_memory["obs"]
            step_memory["rewards"] = step_memory["terminals"] = step_memory["done"] = 0
        self._stepping = True
        for runner in self._runners:
            runner.ask("step")
        lengths = self._latest["lengths"]
        if max(lengths.tolist()) == self._episode_actions.shape[1]:
            self._make_room_for_actions()
        # An idle slot's length does not grow, so what is written for it here is overwritten later.
        self._episode_actions[self._slots, lengths] = actions

    def ready(self) -> bool:
        """Whether `receive` would return at once."""
        return all(runner.ready() for runner in self._runners)

    def receive(self) -> Step:
        """Finish the step. A slot whose episode ends begins its next one, which `obs` then shows."""
        assert self._stepping, "receive follows send"
        self._finish()
        return Step(*[self._latest[name] for name in Step._fields])

    def state(self, i: int) -> dict[str, np.ndarray]:
        """What `restore` needs to bring a slot with the same task and seed, in any pool, to this point."""
        return {
            "episode": self._latest["episodes"][[i]],
            "actions": self._episode_actions[i, : self._latest["lengths"][i]].copy(),
            "obs": self.obs[i].copy(),
        }

    def restore(self, i: int, state: dict[str, np.ndarray]) -> bool:
        """Play the saved episode again from its seed, which also recovers the simulator's hidden state.

        If that leads to another observation than the saved one, begin the next episode and return False.
        A task with a single instance may be a robot, which is never made to repeat actions blindly.
        """
        episode, actions = state["episode"].item(), state["actions"]
        if self._single_instance:
            self._replay(i, episode + (len(actions) > 0), actions[:0])
            return len(actions) == 0
        while self._episode_actions.shape[1] < len(actions):
            self._make_room_for_actions()
        self._episode_actions[i, : len(actions)] = actions
        self._replay(i, episode, actions)
        repeated = np.array_equal(self.obs[i], state["obs"], equal_nan=True)
        if not repeated:
            warn("The simulator did not repeat the interrupted episode, so a new episode begins.")
            self._replay(i, episode + 1, actions[:0])
        return repeated

    def close(self) -> None:
        while self._runners:
            self._runners.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _finish(self) -> None:
        self._stepping = False
        for runner in self._runners:
            runner.wait()
        self._copy_latest()

    def _replay(self, i: int, episode: int, actions: np.ndarray) -> None:
        runner = self._runners[i % len(self._runners)]
        runner.ask("replay", i, episode, actions.copy())
        runner.wait()
        self._copy_latest()

    def _copy_latest(self) -> None:
        self._latest = self._step_memory.copy()
        self.obs = self._latest["obs"]

    def _make_room_for_actions(self) -> None:
        self._episode_actions = np.concatenate(
            [self._episode_actions, np.zeros_like(self._episode_actions)], axis=1
        )


def _start(
    tasks: list[EnvSettings], workers: int, memory_file: int, step_memory: np.ndarray
) -> list[Local | Worker]:
    """Slot `i` goes to worker `i % workers`, so that each gets a similar mix of slow and quick tasks."""
    runners: list[Local | Worker] = []
    try:
        for w in range(workers):
            share = {i: tasks[i] for i in range(w, len(tasks), workers)}
            runners.append(Worker(share, memory_file, step_memory.dtype))
        for runner in runners:
            runner.wait()
    except Exception as error:  # the task could be made in this process, so only the worker is at fault
        while runners:
            runners.pop().close()
        reason = str(error).strip().splitlines()[-1]
        warn_once(f"{tasks[0].id} cannot run in a worker process ({reason}), so it runs in this one.")
    return runners or [Local(dict(enumerate(tasks)), step_memory)]
