"""Sample, update, observe: the part of training that stays on the device."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from o2o.agents.base import Agent, Metrics, Noise
from o2o.engine import Engine, Work
from o2o.engine.random_streams import BLOCK, Key, Stream
from o2o.errors import O2OError
from o2o.replay.batch import Batch
from o2o.replay.buffers import Replay
from o2o.replay.samplers import NO_ERRORS, Sampler
from o2o.training.timers import Timers

CHUNK = 10  # updates in one graph; it divides BLOCK, so no graph reads past a block of draws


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

        self._work: dict[tuple[int, int], Work] = {}
        self._sums: dict[int, tuple[list[str], Tensor]] = {}  # for each tick, names and `[names, M]` sums
        self._counts: Counter[int] = Counter()

    def update(self, count: int) -> None:
        period, end = self.agent.period, self.done + count
        while self.done < end:
            self.timers.switch("sampling")
            for stream in self._streams:
                stream.seek(self.done)
            tick, chunk = self.done % period, CHUNK if self.engine.joins_updates else 1
            length = min(end - self.done, chunk - self.done % chunk)
            if (tick, length) not in self._work:
                self._work[tick, length] = self.engine.repeatable(partial(self._updates, tick, length))
            self.timers.switch("update")
            with self.engine.updating(self.batch_size):
                self._work[tick, length]()
            self._counts.update((tick + i) % period for i in range(length))
            self.done += length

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

    def _updates(self, first_tick: int, length: int) -> None:
        """What does not depend on an earlier update is done for all of them at once."""
        numbers = (
            self._done + torch.arange(length, device=self.engine.device) if length > 1 else self._done[None]
        )
        slots, steps = numbers % BLOCK, numbers // self.updates_per_step
        draws, noise = self._rows.at(slots), {name: stream.at(slots) for name, stream in self._noise.items()}
        if self.sampler:
            sample, coins = self.sampler.sample, self._coins.at(slots)
            batches = (sample(draws[i], coins[i], self.replay, steps[i]) for i in range(length))
        else:
            unused_mask = torch.zeros_like(draws, dtype=torch.bool)
            batches = ((batch, {}) for batch in self.replay.sample_several(unused_mask, draws, steps))
        for i, (batch, metrics) in enumerate(batches):
            tick = (first_tick + i) % self.agent.period
            self._update(batch, {name: each[i] for name, each in noise.items()}, tick, metrics)
        self._done += length

    def _update(self, batch: Batch, noise: Noise, tick: int, metrics: Metrics) -> None:
        sampler = self.sampler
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
