"""The online phase."""

import numpy as np
import torch

from o2o.agents.build import build_sampler
from o2o.engine.random_streams import BLOCK, Stream
from o2o.nn.state import State, member_of, restore, stack, under
from o2o.policies.acting import Actor
from o2o.replay.buffers import as_rows
from o2o.training.phase import Phase


class Online(Phase):
    """A step is one action in the simulator and its updates. Steps below 0, the warm-up, have none."""

    name = "online"

    def begin(self) -> None:
        run, engine = self.run, self.context.engine
        self.sampler = build_sampler(run.algo.sampler, len(self.members))
        if self.sampler:
            self.sampler.to(engine.device)
        capacity = min(run.online.buffer_size, run.online.warmup + run.online.steps)
        self.learner = self.make_learner(self.sampler, capacity, run.algo.updates_per_step)
        self.replay = self.learner.replay
        self.actor = Actor(self.agent, self.scalings, engine, 1, explore=True)
        host = torch.device("cpu")
        self.noise = Stream(self.keys, "acting", self.name, [1, self.agent.act_noise_dim], host)
        self.uniform = Stream(self.keys, "warm-up", self.name, [self.agent.act_dim], host, "uniform")
        self.pool = self.open_pool("training", 1)
        self.returns: list[list[float]] = [[] for _ in self.members]  # of episodes since the last row

        if self.step > -run.online.warmup:
            self._resume([member.load().tensors for member in self.members])
            return
        if run.offline.steps:
            pretrained = stack([under("agent", member.load().tensors) for member in self.members])
            with torch.no_grad():
                self.agent.load_pretrained({name: v.to(engine.device) for name, v in pretrained.items()})
        self.record(0, [{} for _ in self.members], evaluating=True)

    def _resume(self, saved: list[State]) -> None:
        restore(self.agent, stack([under("agent", state) for state in saved]))
        if self.sampler:
            restore(self.sampler, stack([under("sampler", state) for state in saved]))
        self.replay.restore([state["online_rows"] for state in saved], self.step + self.run.online.warmup)
        for m, state in enumerate(saved):
            self.pool.restore(m, {name: value.numpy() for name, value in under("simulator", state).items()})

    def state(self, m: int) -> State:
        sampler = member_of(self.sampler, m) if self.sampler else {}
        return {
            **super().state(m),
            **{f"sampler.{name}": value for name, value in sampler.items()},
            **{f"simulator.{name}": torch.from_numpy(value) for name, value in self.pool.state(m).items()},
            "online_rows": self.replay.online_rows(m),
        }

    def advance(self, limit: int) -> None:
        timers, obs = self.context.timers, self.pool.obs
        timers.switch("acting")
        actions = self._act(obs)
        timers.switch("simulation")
        self.pool.send(actions)
        # The update runs while the simulator steps, so it sees every row but the one being made.
        updates = self.run.algo.updates_per_step if self.step >= 0 else 0
        overlapped = updates if self.replay.added else 0
        self.learner.update(overlapped)
        timers.switch("simulation")
        step = self.pool.receive()
        timers.switch("sampling")
        self.replay.add(as_rows(obs, actions, step.rewards, step.next_obs, step.terminals))
        self.learner.update(updates - overlapped)
        for m in step.done.nonzero()[0]:
            self.returns[m].append(step.returns[m])
        self.step += 1

    def _act(self, obs: np.ndarray) -> np.ndarray:
        at_random = self.step < 0 and not self.run.offline.steps  # a pretrained policy warms up itself
        stream = self.uniform if at_random else self.noise
        stream.seek(self.replay.added)
        draws = stream.draws[:, self.replay.added % BLOCK]
        return 2 * draws.numpy() - 1 if at_random else self.actor(obs, draws)

    def training_metrics(self) -> list[dict[str, float]]:
        rows = super().training_metrics()
        for row, returns in zip(rows, self.returns, strict=True):
            if returns:
                row["train/return"] = float(np.mean(returns))
                returns.clear()
        return rows
