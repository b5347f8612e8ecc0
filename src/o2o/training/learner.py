"""Sample, update, observe: the part of training that stays on the device."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from o2o.agents.base import Agent
from o2o.engine import Engine, Work
from o2o.engine.random_streams import BLOCK, Key, Stream
from o2o.replay.buffers import Replay
from o2o.replay.samplers import Sampler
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
        self._no_choice = torch.zeros(len(keys), batch_size, dtype=torch.bool, device=engine.device)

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

    def _updates(self, first_tick: int, length: int) -> None:
        for i in range(length):
            self._update((first_tick + i) % self.agent.period)

    def _update(self, tick: int) -> None:
        slot, step = (self._done % BLOCK)[None], self._done // self.updates_per_step
        offline, metrics = self._no_choice, dict[str, Tensor]()
        if self.sampler:
            offline, metrics = self.sampler.choose(self._coins.at(slot), self.replay, step)
        batch = self.replay.sample(offline, self._rows.at(slot), step, self.agent.path_length)
        noise = {name: stream.at(slot) for name, stream in self._noise.items()}
        metrics |= self.agent.update(batch, noise, tick)
        with torch.no_grad():
            if self.sampler:
                self.sampler.observe(metrics)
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

    def take_metrics(self) -> dict[str, np.ndarray]:
        """Each metric's `[M]` mean over the updates since the last call."""
        totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros(len(self._no_choice)))
        counts: Counter[str] = Counter()
        for tick, (names, sums) in self._sums.items():
            for name, total in zip(names, sums.cpu().numpy(), strict=True):
                with np.errstate(invalid="ignore"):  # a diverged member's inf − inf
                    totals[name] += total
                counts[name] += self._counts[tick]
            sums.zero_()
        self._counts.clear()
        return {name: total / counts[name] for name, total in totals.items() if counts[name]}
