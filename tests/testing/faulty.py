"""Agents with one mistake each, of the kinds that go unnoticed in a run of one seed on a CPU."""

import torch
from torch import nn

from o2o.agents import TD3


class Scaled(TD3):
    """Sound as it is: it rescales the critic's loss by a constant."""

    def scale(self, batch):
        return 1.0

    def critic_loss(self, batch, noise):
        loss, metrics = super().critic_loss(batch, noise)
        return self.scale(batch) * loss, metrics


class MeanOverMembers(Scaled):
    def scale(self, batch):
        return batch.rewards.abs().mean()


class ZeroTimesNeighbours(Scaled):
    def scale(self, batch):
        return 1 + 0 * batch.rewards.sum()


class Item(Scaled):
    def scale(self, batch):
        return batch.step.item()


class Branch(Scaled):
    def scale(self, batch):
        return 1.0 if batch.step > 3 else 2.0


class ToList(Scaled):
    def scale(self, batch):
        return batch.step.tolist()


class Mask(Scaled):
    def scale(self, batch):
        return batch.rewards[batch.rewards > 0].sum()


class HostCopy(Scaled):
    def scale(self, batch):
        return torch.tensor([1.0, 2.0]).sum()


class MadeOnTheHost(Scaled):
    def scale(self, batch):
        return torch.ones(len(batch.obs))


class LeftOnTheHost(Scaled):
    def __init__(self, spec, cfg):
        super().__init__(spec, cfg)
        self.factors = torch.ones(spec.members)

    def scale(self, batch):
        return self.factors


class Numpy(Scaled):
    def scale(self, batch):
        return float(batch.step.numpy())


class ListAsIndex(Scaled):
    def scale(self, batch):
        return batch.obs[:, :, [0, 2]].abs().mean((1, 2))


class KeepsItsLoss(TD3):
    def critic_loss(self, batch, noise):
        self.last_loss, metrics = super().critic_loss(batch, noise)
        return self.last_loss, metrics


class GlobalRandom(Scaled):
    def scale(self, batch):
        return torch.rand(())


class DividesByTheSpread(Scaled):
    def scale(self, batch):
        return 1 / batch.rewards.std(1, correction=0)


class PythonCounter(Scaled):
    calls = 0

    def scale(self, batch):
        self.calls += 1
        return 1 / self.calls


class CountsOnlyCriticSteps(PythonCounter):
    """The mistake is in one tick alone."""

    def update(self, batch, noise, tick):
        self.tick = tick
        return super().update(batch, noise, tick)

    def scale(self, batch):
        return super().scale(batch) if self.tick == 0 else 1.0


class Rebinds(Scaled):
    def __init__(self, spec, cfg):
        super().__init__(spec, cfg)
        self.register_buffer("average", torch.ones(spec.members))

    def scale(self, batch):
        self.average = 0.9 * self.average + 0.1 * batch.rewards.abs().mean(1)
        return self.average


class UnsavedBuffer(Scaled):
    def __init__(self, spec, cfg):
        super().__init__(spec, cfg)
        self.register_buffer("average", torch.ones(spec.members), persistent=False)

    def scale(self, batch):
        return self.average.lerp_(batch.rewards.abs().mean(1), 0.1)


class SharedLayer(TD3):
    def __init__(self, spec, cfg):
        super().__init__(spec, cfg)
        self.encoder = nn.Linear(spec.obs_dim, 3)


class ScalarMetric(TD3):
    def update(self, batch, noise, tick):
        return super().update(batch, noise, tick) | {"reward": batch.rewards.mean()}


class NoEnergy(TD3):
    def actor_loss(self, batch):
        return super().actor_loss(batch)[0], {}


class NoisyEvaluation(TD3):
    def act(self, obs, noise, explore):
        return super().act(obs, noise, True)


class Unbounded(TD3):
    def act(self, obs, noise, explore):
        return self.actor.net(obs).squeeze(1)


class ActsWithItsTarget(TD3):
    def act(self, obs, noise, explore):
        return self.target_actor(obs)


class FadingExploration(TD3):
    spread = 1.0

    def act(self, obs, noise, explore):
        self.spread *= 0.9
        return super().act(obs, self.spread * noise, explore)
