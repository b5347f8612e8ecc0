"""Many environments stepped together, in this process or in workers, with the same results either way."""

from tempfile import TemporaryFile
from typing import NamedTuple, Self

import numpy as np

from o2o.config import EnvSettings
from o2o.envs.make import spaces_of
from o2o.envs.slots import open_shared, shared_type
from o2o.envs.spaces import ActionBounds
from o2o.envs.worker import Local, Worker
from o2o.errors import O2OError
from o2o.system.console import warn


class Step(NamedTuple):
    """A slot that was not stepped has its present state as successor, no reward and no flag."""

    next_obs: np.ndarray  # [N, obs_dim] float32; the true successor, never the next episode's first state
    rewards: np.ndarray  # [N] float32
    terminals: np.ndarray  # [N] bool; false at a time limit
    done: np.ndarray  # [N] bool; terminated or truncated
    returns: np.ndarray  # [N] float64; where `done`, the episode's raw return


class Pool:
    """Slot `i` runs `tasks[i]`, and its episode `k` starts from the seed `derive_seed(seeds[i], k)`.

    `obs` holds the states to act in. It is replaced, never written to, so a caller may keep it.
    """

    obs: np.ndarray  # [N, obs_dim] float32

    def __init__(self, tasks: list[EnvSettings], seeds: list[int], workers: int = 0) -> None:
        distinct = {repr(task): task for task in tasks}
        known = {key: spaces_of(task) for key, task in distinct.items()}
        spaces = [known[repr(task)] for task in tasks]
        if len({(space.obs_dim, space.act_dim) for space in spaces}) > 1:
            names = ", ".join(task.name for task in distinct.values())
            raise O2OError(f"{names} differ in their sizes, so they cannot be stepped together.")
        self._bounds = ActionBounds(np.stack([s.low for s in spaces]), np.stack([s.high for s in spaces]))
        self._taken = np.zeros((len(tasks), 64, spaces[0].act_dim), np.float32)  # this episode's actions
        self._slots = np.arange(len(tasks))
        self._stepping = False
        kind = shared_type(len(tasks), spaces[0].obs_dim, spaces[0].act_dim)
        with TemporaryFile() as file:
            file.truncate(kind.itemsize)
            self._shared = open_shared(file.fileno(), kind)
            self._hosts = _start(tasks, seeds, min(workers, len(tasks)), file.fileno(), self._shared)
        self.has_workers = isinstance(self._hosts[0], Worker)
        self.reset()

    def reset(self) -> None:
        """Every slot goes back to the start of its episode 0."""
        if self._stepping:
            self._finish()
        for host in self._hosts:
            host.ask("reset")
        self._finish()

    def send(self, unit_actions: np.ndarray, active: np.ndarray | None = None) -> None:
        """Start a step of the `active` slots, by default all, with `[N, act_dim]` actions in [-1, 1]."""
        shared = self._shared
        wanted = self._bounds.from_unit(np.asarray(unit_actions, np.float32))
        # fmin turns a diverged policy's NaN into the upper bound, so that no task ever sees one.
        actions = np.fmin(wanted, self._bounds.high, out=shared["actions"])
        shared["active"] = True if active is None else active
        if active is not None:
            shared["next_obs"] = shared["obs"]
            shared["rewards"] = shared["terminals"] = shared["done"] = 0
        self._stepping = True
        for host in self._hosts:
            host.ask("step")
        lengths = self._seen["lengths"]
        if max(lengths.tolist()) == self._taken.shape[1]:
            self._grow()
        self._taken[self._slots, lengths] = actions  # an idle slot's lands past its episode's end

    def ready(self) -> bool:
        """Whether `receive` would return at once."""
        return all(host.ready() for host in self._hosts)

    def receive(self) -> Step:
        """Finish the step. A slot whose episode ends begins its next one, which `obs` then shows."""
        assert self._stepping, "receive follows send"
        self._finish()
        seen = self._seen
        return Step(seen["next_obs"], seen["rewards"], seen["terminals"], seen["done"], seen["returns"])

    def state(self, i: int) -> dict[str, np.ndarray]:
        """What brings any pool's slot with the same task and seed to where slot `i` is."""
        return {
            "episode": self._seen["episodes"][[i]],
            "actions": self._taken[i, : self._seen["lengths"][i]].copy(),
            "obs": self.obs[i].copy(),
        }

    def restore(self, i: int, state: dict[str, np.ndarray]) -> bool:
        """Reseed and replay the episode, which also recovers what a simulator hides. False if it differs."""
        episode, actions = state["episode"].item(), state["actions"]
        while self._taken.shape[1] < len(actions):
            self._grow()
        self._taken[i, : len(actions)] = actions
        self._replay(i, episode, actions)
        repeated = np.array_equal(self.obs[i], state["obs"], equal_nan=True)
        if not repeated:
            warn("The simulator did not repeat the interrupted episode, so a new episode begins.")
            self._replay(i, episode + 1, actions[:0])
        return repeated

    def close(self) -> None:
        while self._hosts:
            self._hosts.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _finish(self) -> None:
        self._stepping = False
        for host in self._hosts:
            host.wait()
        self._look()

    def _replay(self, i: int, episode: int, actions: np.ndarray) -> None:
        host = self._hosts[i % len(self._hosts)]
        host.ask("replay", i, episode, actions.copy())
        host.wait()
        self._look()

    def _look(self) -> None:
        self._seen = self._shared.copy()
        self.obs = self._seen["obs"]

    def _grow(self) -> None:
        self._taken = np.concatenate([self._taken, np.zeros_like(self._taken)], axis=1)


def _start(
    tasks: list[EnvSettings], seeds: list[int], workers: int, descriptor: int, shared: np.ndarray
) -> list[Local | Worker]:
    """Slots are dealt out in turn, which gives every worker a like share of slow and quick tasks."""
    hosts: list[Local | Worker] = []
    try:
        for w in range(workers):
            share = {i: tasks[i] for i in range(w, len(tasks), workers)}
            hosts.append(Worker(share, seeds, descriptor, shared.dtype))
        for host in hosts:
            host.wait()
    except Exception as error:  # the task was made here already, so it is the move that failed
        while hosts:
            hosts.pop().close()
        reason = str(error).strip().splitlines()[-1]
        warn(f"{tasks[0].id} cannot run in a worker process ({reason}), so it runs in this one.")
    return hosts or [Local(dict(enumerate(tasks)), seeds, shared)]
