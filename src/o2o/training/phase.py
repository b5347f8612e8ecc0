"""The loop that both phases run: step, log, evaluate, save."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter

import numpy as np

from o2o.agents.build import build_agent
from o2o.config import RunSettings
from o2o.config.identity import derive_seed
from o2o.engine import Engine
from o2o.envs.pool import Pool
from o2o.nn.state import State, member_of
from o2o.policies.acting import Actor, evaluate
from o2o.replay.buffers import Datasets, Replay
from o2o.replay.samplers import Sampler
from o2o.system.console import progress, say
from o2o.system.deferred_stop import Stop
from o2o.system.resources import usable_cores
from o2o.training.learner import Learner
from o2o.training.member import Member
from o2o.training.timers import Timers


@dataclass(frozen=True)
class Context:
    """What all members of a group share."""

    run: RunSettings  # any member's: they differ only in seed, task and dataset
    engine: Engine
    datasets: Datasets | None
    timers: Timers
    stop: Stop


class Phase:
    """Trains members that are at the same step: from their checkpoints, to their next ones."""

    name: str
    learner: Learner

    def __init__(self, context: Context, members: Sequence[Member], step: int) -> None:
        context.timers.switch("start-up", self.name)
        self.context, self.run, self.members, self.step = context, context.run, members, step
        self.keys = [member.key for member in members]
        self.scalings = [member.task.scaling for member in members]
        spaces, node = members[0].task.spaces, getattr(self.run.algo, self.name)
        self.agent = build_agent(node, self.name, self.keys, spaces.obs_dim, spaces.act_dim)
        self.agent.to(context.engine.device)
        self.last_step: int = getattr(self.run, self.name).steps
        self.eval_every = self.run.eval.every if self.name == "online" else self.run.eval.offline_every
        self.pools = ExitStack()

    def begin(self) -> None:
        """Set up `learner`, from the members' checkpoints if they have any."""
        raise NotImplementedError

    def advance(self, limit: int) -> None:
        """Take at least one step, and none past `limit`."""
        raise NotImplementedError

    def state(self, m: int) -> State:
        return {f"agent.{name}": value for name, value in member_of(self.agent, m).items()}

    def train(self, until: int) -> None:
        run, context = self.run, self.context
        with self.pools, progress() as bars:
            self.begin()
            origin = -run.online.warmup if self.name == "online" else 0
            bar = bars.add_task(self.name, total=self.last_step - origin, completed=self.step - origin)
            self._mark = self.step, perf_counter()
            while self.step < until and any(member.result is None for member in self.members):
                periods = (run.log.every, self.eval_every, run.checkpoint.every)
                self.advance(min(until, *(self.step - self.step % every + every for every in periods)))
                context.timers.switch("logging")
                bars.update(bar, completed=self.step - origin)
                if self._due(run.log.every) or self._due(self.eval_every):
                    self.record(self.step, self.training_metrics(), self._due(self.eval_every))
                stopping = context.stop.signal is not None
                if self._due(run.checkpoint.every) or self.step == until or stopping:
                    self._save()
                if stopping:
                    context.stop.check()

    def _due(self, every: int) -> bool:
        return self.step > 0 and (self.step % every == 0 or self.step == self.last_step)

    def training_metrics(self) -> list[dict[str, float]]:
        self.context.timers.switch("update")  # on a GPU, what is queued ends here
        means = self.learner.take_metrics()
        self.context.timers.switch("logging")
        rate = (self.step - self._mark[0]) / (perf_counter() - self._mark[1])
        self._mark = self.step, perf_counter()
        rows = [{name: float(mean[m]) for name, mean in means.items()} for m in range(len(self.members))]
        return [{**row, "time/steps_per_second": rate} for row in rows]

    def record(self, step: int, rows: list[dict[str, float]], evaluating: bool) -> None:
        if evaluating and self.run.env.id is not None:
            self.context.timers.switch("evaluation")
            returns = evaluate(*self._evaluation).reshape(len(rows), -1).mean(1).tolist()
            self.context.timers.switch("logging")
            for member, row, mean in zip(self.members, rows, returns, strict=True):
                score = member.run.env.score(mean)
                row |= {"eval/return": mean} | ({} if score is None else {"eval/score": score})
            key = "eval/score" if all("eval/score" in row for row in rows) else "eval/return"
            values = " ".join(f"{row[key]:.1f}" for row in rows)
            say(f"{self.run.algo.name} {self.name} step {step:,}: {key.removeprefix('eval/')} {values}")
        for member, row in zip(self.members, rows, strict=True):
            broken = [name for name, value in row.items() if not np.isfinite(value)]
            if member.result is None and broken:
                member.diverged(broken[0], self.name, step)
            elif member.result is None:
                member.log({"phase": self.name, "step": step, **row})

    def _save(self) -> None:
        self.context.timers.switch("saving")
        for m, member in enumerate(self.members):
            if member.result is None:
                state = self.state(m)
                broken = [name for name, value in state.items() if not value.isfinite().all()]
                if broken:  # it must not replace a good checkpoint
                    member.diverged(broken[0], self.name, self.step)
                else:
                    member.save(self.name, self.step, state)

    @cached_property
    def _evaluation(self) -> tuple[Actor, Pool]:
        """Every evaluation starts from the same states, so a change in its score is the policy's."""
        episodes = self.run.eval.episodes
        actor = Actor(self.agent, self.scalings, self.context.engine, episodes, explore=False)
        return actor, self.open_pool("evaluation", episodes)

    def open_pool(self, stream: str, slots: int) -> Pool:
        tasks = [member.run.env for member in self.members for _ in range(slots)]
        seeds = [derive_seed(*key, stream, slot) for key in self.keys for slot in range(slots)]
        workers = self.run.workers
        if workers == "auto" and self.context.engine.on_gpu:
            workers = usable_cores(on_gpu=True) - 1  # one core feeds the GPU
        elif workers == "auto":  # on a CPU the update has the cores, and only large evaluations repay workers
            workers = min(usable_cores(), len(tasks) // 16) if stream == "evaluation" else 0
            workers = workers if workers > 1 else 0
        return self.pools.enter_context(Pool(tasks, seeds, workers))

    def make_learner(self, sampler: Sampler | None, capacity: int, updates_per_step: int) -> Learner:
        context, which = self.context, [member.task.index for member in self.members]
        datasets = context.datasets if sampler or not capacity else None
        replay = Replay(datasets, which, self.scalings, self.agent.act_dim, capacity, context.engine.device)
        return Learner(
            self.agent,
            sampler,
            replay,
            context.engine,
            keys=self.keys,
            phase=self.name,
            batch_size=self.run.batch_size,
            updates_per_step=updates_per_step,
            done=max(self.step, 0) * updates_per_step,
            timers=context.timers,
        )
