"""Many environments stepped together, in this process or in workers, with the same results either way."""

from typing import NamedTuple, Self

import numpy as np

from o2o.config import EnvSettings
from o2o.console import warn
from o2o.envs.make import spaces_of
from o2o.envs.slots import DONE, REWARD, STATES, TERMINAL
from o2o.envs.worker import Local, Worker
from o2o.errors import O2OError


class Step(NamedTuple):
    """A slot that was not stepped has its present state as successor, no reward and no flag."""

    next_obs: np.ndarray  # [N, obs_dim] float32; the true successor, never the next episode's first state
    rewards: np.ndarray  # [N] float32
    terminals: np.ndarray  # [N] bool; false at a time limit
    done: np.ndarray  # [N] bool; terminated or truncated
    returns: np.ndarray  # [N] float64; the episode's raw return so far, which is all of it where `done`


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
        self._low, self._high, self._centre, self._radius = (
            np.stack([getattr(space, key) for space in spaces]) for key in ("low", "high", "centre", "radius")
        )
        self._taken = np.zeros((len(tasks), 64, spaces[0].act_dim), np.float32)  # this episode's actions
        self._stepping: np.ndarray | None = None
        self._hosts = _start(tasks, seeds, min(workers, len(tasks)))
        self.reset()

    def reset(self) -> None:
        """Every slot goes back to the start of its episode 0."""
        if self._stepping is not None:
            self.receive()
        count = len(self._taken)
        self._episodes, self._lengths = np.zeros(count, np.int64), np.zeros(count, np.int64)
        self._returns = np.zeros(count)
        for host in self._hosts:
            host.ask("reset")
        first = [host.answer() for host in self._hosts]
        self.obs = np.empty((count, first[0].shape[1]), np.float32)
        for h, obs in enumerate(first):
            self.obs[h :: len(first)] = obs

    def send(self, unit_actions: np.ndarray, active: np.ndarray | None = None) -> None:
        """Start a step of the `active` slots. A diverged policy's NaN becomes the middle of the range."""
        unit = np.asarray(unit_actions, np.float32)
        unit = np.where(np.isnan(unit), 0, unit).clip(-1, 1)
        self._actions = (self._centre + self._radius * unit).clip(self._low, self._high)
        active = np.ones(len(unit), bool) if active is None else np.asarray(active)
        stride, stepping = len(self._hosts), []
        for h, host in enumerate(self._hosts):
            which = active[h::stride].nonzero()[0]
            stepping.append(h + stride * which)
            host.ask("step", which.tolist(), self._actions[stepping[-1]])
        self._stepping = np.concatenate(stepping)

    def receive(self) -> Step:
        """Finish the step. A slot whose episode ends begins its next one, which `obs` then shows."""
        stepped, self._stepping = self._stepping, None
        assert stepped is not None, "receive follows send"
        count, width = self.obs.shape
        if self._lengths.max() == self._taken.shape[1]:
            self._grow()
        self._taken[stepped, self._lengths[stepped]] = self._actions[stepped]
        rows = np.zeros((count, STATES + 2 * width))
        rows[:, STATES:-width] = rows[:, -width:] = self.obs
        rows[stepped] = np.concatenate([host.answer() for host in self._hosts])

        done, returns = rows[:, DONE] > 0, self._returns + rows[:, REWARD]
        self._lengths[stepped] += 1
        self._lengths[done] = 0
        self._episodes += done
        self._returns = np.where(done, 0, returns)
        self.obs = rows[:, -width:].astype(np.float32)
        next_obs = rows[:, STATES:-width].astype(np.float32)
        return Step(next_obs, rows[:, REWARD].astype(np.float32), rows[:, TERMINAL] > 0, done, returns)

    def state(self, i: int) -> dict[str, np.ndarray]:
        """What brings any pool's slot with the same task and seed to where slot `i` is."""
        return {
            "episode": self._episodes[[i]],
            "actions": self._taken[i, : self._lengths[i]].copy(),
            "return": self._returns[[i]],
            "obs": self.obs[i].copy(),
        }

    def restore(self, i: int, state: dict[str, np.ndarray]) -> None:
        """Reseed and replay the episode so far, which also recovers what a simulator keeps hidden."""
        episode, actions, total = state["episode"].item(), state["actions"], state["return"].item()
        obs = self._replay(i, episode, actions)
        if not np.array_equal(obs, state["obs"], equal_nan=True):
            warn("The simulator did not repeat the interrupted episode, so a new episode begins.")
            episode, actions, total = episode + 1, actions[:0], 0.0
            obs = self._replay(i, episode, actions)
        while self._taken.shape[1] < len(actions):
            self._grow()
        self._taken[i, : len(actions)] = actions
        self._episodes[i], self._lengths[i], self._returns[i] = episode, len(actions), total
        self.obs = self.obs.copy()
        self.obs[i] = obs

    def close(self) -> None:
        while self._hosts:
            self._hosts.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _replay(self, i: int, episode: int, actions: np.ndarray) -> np.ndarray:
        slot, h = divmod(i, len(self._hosts))
        self._hosts[h].ask("replay", slot, episode, actions.copy())
        return self._hosts[h].answer().astype(np.float32)

    def _grow(self) -> None:
        self._taken = np.concatenate([self._taken, np.zeros_like(self._taken)], axis=1)


def _start(tasks: list[EnvSettings], seeds: list[int], workers: int) -> list[Local | Worker]:
    """Slots are dealt out in turn, which gives every worker a like share of slow and quick tasks."""
    hosts: list[Local | Worker] = []
    try:
        for w in range(workers):
            hosts.append(Worker(tasks[w::workers], seeds[w::workers]))
        for host in hosts:
            host.answer()
    except Exception as error:  # the task was made here already, so it is the move that failed
        while hosts:
            hosts.pop().close()
        reason = str(error).strip().splitlines()[-1]
        warn(f"{tasks[0].id} cannot run in a worker process ({reason}), so it runs in this one.")
    return hosts or [Local(tasks, seeds)]
