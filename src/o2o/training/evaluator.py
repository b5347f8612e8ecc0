"""Evaluation beside training: its simulators step in other processes, on a snapshot of the policy."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from o2o.agents.base import Agent
from o2o.engine import Engine
from o2o.envs.pool import Pool
from o2o.nn import Adam
from o2o.policies.acting import BatchedPolicy
from o2o.policies.rollout import Rollout
from o2o.replay.scaling import Scaling


class Evaluator:
    """Every evaluation starts from the same states, so a change in its score is the policy's.

    It is made before the agent moves to its device, and opens its simulators when they are first needed.
    """

    def __init__(
        self,
        agent: Agent,
        scalings: Sequence[Scaling],
        engine: Engine,
        seeds: Sequence[int],
        open_pool: Callable[[], Pool],
    ) -> None:
        self.agent, self.scalings, self.engine, self.seeds = agent, scalings, engine, seeds
        # A snapshot follows only the agent's tensors. A user's own `act`, or an agent that is not captured,
        # may depend on more, so it is evaluated itself while training waits.
        self._snapshot = agent
        if engine.capture and type(agent).act.__module__.startswith("o2o."):
            shared = {id(module): module for module in agent.modules() if isinstance(module, Adam)}
            self._snapshot = copy.deepcopy(agent, shared).to(engine.device)
        self._open_pool = open_pool
        self._rollout: Rollout | None = None
        self._waiting: list[Callable[[], None]] = []

    def __enter__(self) -> None:
        pass

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        """If training fails, the rows and checkpoints from before the fault are still written."""
        if raised and issubclass(raised, Exception):
            with suppress(Exception):  # the first fault is the one to report
                self.finish()

    @property
    def busy(self) -> bool:
        return self._rollout is not None

    def start(self, report: Callable[[np.ndarray], None]) -> None:
        """Evaluate the agent as it is now. `report` gets each member's mean return, when that is known."""
        self.finish()
        policy, pool = self._parts
        if self._snapshot is not self.agent:
            with torch.no_grad():
                for old, new in zip(_acting_state(self._snapshot), _acting_state(self.agent), strict=True):
                    old.copy_(new)
        rollout = self._rollout = Rollout(policy, pool, self.seeds)
        self._waiting.append(lambda: report(rollout.returns.reshape(len(self.scalings), -1).mean(1)))
        if self._snapshot is self.agent or not pool.has_workers:
            self.finish()

    def then(self, write: Callable[[], None]) -> None:
        """Rows and checkpoints wait for the evaluation under way, so they are written in order of step."""
        self._waiting.append(write)
        if not self.busy:
            self.finish()

    def proceed(self, wait: bool) -> None:
        if self._rollout:
            self._rollout.proceed(wait)
            if self._rollout.done:
                self.finish()

    def finish(self) -> None:
        if self._rollout:
            self._rollout.finish()
            self._rollout = None
        while self._waiting:
            self._waiting.pop(0)()

    @cached_property
    def _parts(self) -> tuple[BatchedPolicy, Pool]:
        episodes = len(self.seeds) // len(self.scalings)
        policy = BatchedPolicy(self._snapshot, self.scalings, self.engine, episodes, explore=False)
        return policy, self._open_pool()


def _acting_state(agent: nn.Module) -> list[Tensor]:
    modules = [module for module in agent.modules() if not isinstance(module, Adam)]
    return [t for module in modules for t in (*module.parameters(False), *module.buffers(False))]
