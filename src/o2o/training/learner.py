"""Sample, update, observe: the part of training that stays on the device."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from o2o.agents.base import Agent, Metrics
from o2o.engine import Engine, Program
from o2o.engine.random_streams import BLOCK, Key, Stream
from o2o.errors import O2OError
from o2o.replay.batch import Batch
from o2o.replay.buffers import Replay
from o2o.replay.samplers import NO_ERRORS, Sampler
from o2o.training.timers import Timers

CHUNK = 10  # updates in one CUDA graph; it divides BLOCK, so no graph reads past a block of draws


class Learner:
    """Updates `agent` from `replay`. Without a `sampler`, the replay has only one kind of row."""

    def __init__(
        self,
        agent: Agent,
        sampler: Sampler | None,
        replay: Replay,
        engine: Engine,
        *,
        keys: Sequence[Key],
        phase: str,
        batch_size: int,
        updates_per_step: int = 1,
        done: int = 0,
        timers: Timers | None = None,
        compile: bool = False,
        check_stop: Callable[[], None] = lambda: None,
    ) -> None:
        self.agent, self.sampler, self.replay, self.engine = agent, sampler, replay, engine
        self.batch_size, self.updates_per_step = batch_size, updates_per_step
        self.timers = timers or Timers()
        self.done = done  # updates so far
        self._done = torch.tensor(done, device=engine.device)  # the same, where a graph can read it

        stream = partial(Stream, keys, phase=phase, device=engine.device)
        self._rows = stream("rows", shape=[batch_size], kind="integer")
        self._coins = stream("coins", shape=[batch_size], kind="uniform")
        shapes = agent.noise_shapes(batch_size)
        self._noise = {name: stream(f"noise/{name}", shape=shape) for name, shape in shapes.items()}
        self._streams = [self._rows, *self._noise.values(), *([self._coins] if sampler else [])]
        self._members = len(keys)

        self._compile, self._check_stop = compile, check_stop
        self.program = Program(
            engine,
            f"The {phase} update of {type(agent).__name__}",
            [partial(self._update, tick) for tick in range(agent.period)],
            owners=[agent, sampler],
            further=lambda: [self._done, *(sums for _, sums in self._sums.values())],
            ignoring=[replay],
        )
        self._sums: dict[int, tuple[list[str], Tensor]] = {}  # for each tick, names and `[names, M]` sums
        self._counts: Counter[int] = Counter()

    def prepare(self) -> None:
        """Compile the update, and get it ready to be captured. Nothing is learnt meanwhile."""
        self.timers.switch("compiling" if self._compile else "start-up")
        self._seek()
        with self.engine.updating(self.batch_size):
            self.program.prepare(self._compile)
        if self._compile:  # Ctrl-C ends the compiler too, and the run must not go on eagerly for that
            self._check_stop()
        self.clear_metrics()

    def verify(self) -> None:
        """Raise unless the updates so far are known to be what the agent's Python would have done."""
        with self.engine.updating(self.batch_size):
            self.program.verify()

    def update(self, count: int) -> None:
        if count and not self.program.prepared:
            self.prepare()
        period, end = self.agent.period, self.done + count
        while self.done < end:
            self.timers.switch("sampling")
            self._seek()
            tick, length = self.done % period, min(end - self.done, CHUNK - self.done % CHUNK)
            self.timers.switch("update")
            with self.engine.updating(self.batch_size):
                self.program.run(tick, length)
            self._counts.update((tick + i) % period for i in range(length))
            self.done += length

    def _seek(self) -> None:
        for stream in self._streams:
            stream.seek(self.done)

    def store(self, rows: np.ndarray, done: np.ndarray, returns: np.ndarray) -> None:
        """Add one row for each member. Where `done`, it ends an episode that had these `returns`."""
        self.replay.add(rows)
        with torch.no_grad():
            if self.sampler:
                self.sampler.row_added(self.replay)
            if done.any():
                for member in done.nonzero()[0].tolist():
                    self.replay.end_episode(member)
                heard = done, np.where(done, returns, 0).astype(np.float32)
                self.agent.episode_ended(*(torch.tensor(each, device=self.engine.device) for each in heard))

    def _sample(self, slot: Tensor) -> tuple[Batch, Metrics]:
        draws, step = self._rows.at(slot), self._done // self.updates_per_step
        if self.sampler:
            return self.sampler.sample(draws, self._coins.at(slot), self.replay, step)
        unused_mask = torch.zeros_like(draws, dtype=torch.bool)
        return self.replay.sample(unused_mask, draws, step), {}

    def _update(self, tick: int) -> None:
        sampler, slot = self.sampler, self._done % BLOCK
        batch, metrics = self._sample(slot)
        noise = {name: stream.at(slot) for name, stream in self._noise.items()}
        if sampler and sampler.needs_errors:
            batch = replace(batch, errors=[])
        metrics = metrics | self.agent.update(batch, noise, tick)
        with torch.no_grad():
            if sampler and batch.errors is not None:
                if not batch.errors:
                    raise O2OError(NO_ERRORS.format(type(sampler).__name__, type(self.agent).__name__))
                sampler.observe_errors(batch, batch.errors[0])
            if sampler:
                sampler.observe(metrics)
                metrics["offline_share"] = batch.offline.float().mean(1)
            self._accumulate(tick, metrics)
        self._done += 1

    def _accumulate(self, tick: int, metrics: dict[str, Tensor]) -> None:
        if not metrics:
            return
        values = torch.stack(list(metrics.values()))
        if tick not in self._sums:
            names = [name if "/" in name else f"train/{name}" for name in metrics]
            self._sums[tick] = names, torch.zeros_like(values, dtype=torch.float64)
        self._sums[tick][1].add_(values)

    def metric_totals(self) -> dict[str, tuple[np.ndarray, int]]:
        """Each metric's `[M]` sum over the updates since `clear_metrics`, and the number of those updates."""
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(self._members))
        counts: Counter[str] = Counter()
        for tick, (names, sums) in self._sums.items():
            for name, total in zip(names, sums.cpu().numpy(), strict=True):
                with np.errstate(invalid="ignore"):  # a diverged member's inf − inf
                    totals[name] += total
                counts[name] += self._counts[tick]
        return {name: (total, counts[name]) for name, total in totals.items() if counts[name]}

    def clear_metrics(self) -> None:
        for _, sums in self._sums.values():
            sums.zero_()
        self._counts.clear()

    def take_metrics(self) -> dict[str, np.ndarray]:
        """Each metric's `[M]` mean over the updates since the last call."""
        means = {name: total / count for name, (total, count) in self.metric_totals().items()}
        self.clear_metrics()
        return means
