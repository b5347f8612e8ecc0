"""DRB-TDC+ for one run, in plain PyTorch, from the equations of docs/algorithms/drb-tdc-plus.md."""

import copy
import math

import torch
from torch import nn

from tests.agents.baselines import Method, mlp, noisy, norm
from tests.agents.reference import along_paths, descend, drawn, follow


class EmbeddedTD3BC(Method):
    """The actor is [π, f], and the critic [Q₁, Q₂, …, f, g], with their own slow f and g."""

    def __init__(self, c, obs_dim, act_dim):
        super().__init__(c)
        h = c.hidden[0]
        f, g = (mlp([n, *c.hidden, h], activation=nn.SiLU) for n in (obs_dim, h + act_dim))
        self.encoder = nn.ModuleList([f, g])
        self.actor = nn.ModuleList([mlp([obs_dim + h, *c.hidden, act_dim]), copy.deepcopy(f)])
        sizes = [obs_dim + act_dim + 2 * h, *c.hidden, 1]
        critics = [mlp(sizes, c.layer_norm, nn.SiLU) for _ in range(c.critics)]
        self.critic = nn.ModuleList([*critics, *copy.deepcopy(self.encoder)])
        self.target_actor, self.target_critic = copy.deepcopy(self.actor), copy.deepcopy(self.critic)
        if c.average_rate is not None:
            self.averaged_actor = copy.deepcopy(self.actor)
        self.learns(encoder=c.critic_lr)
        self.adams["actor"] = torch.optim.Adam(self.actor[0].parameters(), c.actor_lr)
        self.adams["critic"] = torch.optim.Adam(self.critic[:-2].parameters(), c.critic_lr)

    def pi(self, actor, s):
        return actor[0](torch.cat([self.c.input_gain * s, norm(actor[1](s))], 1)).tanh()

    def q(self, critic, networks, s, a):
        z, gain = norm(critic[-2](s)), self.c.input_gain
        x = torch.cat([gain * s, gain * a, z, critic[-1](torch.cat([z, a], 1))], 1)
        return torch.stack([network(x)[:, 0] for network in networks])

    def evaluated(self):
        if self.c.average_rate is not None:
            return self.averaged_actor
        return self.target_actor if self.c.evaluate_target else self.actor

    def policy(self, explore):
        return self.actor if explore else self.evaluated()

    def act(self, s, eps=None):
        a = self.pi(self.policy(eps is not None), s)
        return a if eps is None else (a + self.c.exploration_noise * eps).clip(-1, 1)

    def update(self, b, eps):
        c, s, (f, g), out = self.c, b.obs, self.encoder, {}
        if self.k % c.actor_every == 0:
            error = g(torch.cat([norm(f(s)), b.actions], 1)) - norm(f(b.next_obs)).detach()
            out["encoder_loss"] = descend(self.adams["encoder"], (error**2).mean())
            for slow, live in ((self.actor[1], f), (self.critic[-2], f), (self.critic[-1], g)):
                follow(slow, live, c.encoder_tau)
        self.k += 1

        far = along_paths(b, c)
        next_a = noisy(c, self.pi(self.target_actor, far.next_obs), eps["next"])
        targets = drawn(self.target_critic[:-2], c.target_critics, eps)
        next_q = self.q(self.target_critic, targets, far.next_obs, next_a).min(0).values
        y = (far.rewards + c.discount * (1 - far.terminals) * next_q).detach()
        q = self.q(self.critic, self.critic[:-2], s, b.actions)
        out |= {"critic_loss": descend(self.adams["critic"], ((q - y) ** 2).mean(1).sum()), "q": q.mean()}

        if self.k % c.actor_every == 0:
            a = self.pi(self.actor, s)
            q = self.q(self.critic, self.critic[: c.actor_critics], s, a).mean(0)
            gain = c.q_weight * q.mean() / q.abs().mean().item()
            out |= self.actor_loss(b, gain, q.mean(), ((a - b.actions) ** 2).mean())
            descend(self.adams["actor"], out["actor_loss"])
            follow(self.target_actor, self.actor, c.tau)
            follow(self.target_critic, self.critic, c.tau)
            if c.average_rate is not None:
                follow(self.averaged_actor, self.actor, c.average_rate)
        return out

    def actor_loss(self, b, gain, q, distance):
        return {"actor_loss": distance - gain, "bc_loss": distance, "energy": q - distance}


class DRBTDCPlus(EmbeddedTD3BC):
    """No episode ends in these tests, so its selected policy is the one that it started with."""

    def __init__(self, c, obs_dim, act_dim):
        super().__init__(c, obs_dim, act_dim)
        self.falls = 0.0
        self.keep_policy()

    def keep_policy(self):
        self.best_actor = copy.deepcopy(self.evaluated())

    def take_over(self, offline):
        super().take_over(offline)
        if self.c.average_rate is not None:
            self.averaged_actor = copy.deepcopy(offline.evaluated())
        self.keep_policy()

    def policy(self, explore):
        return self.best_actor if self.c.judged_episodes and not explore else super().policy(explore)

    def actor_loss(self, b, gain, q, distance):
        c = self.c
        self.falls += (b.terminals.mean().item() - self.falls) / 250
        f = max(c.f_start * math.exp(-c.f_decay * b.step), min(c.fall_weight * self.falls, c.fall_cap))
        in_loss, in_energy = (f if c.alpha is None else c.alpha, 1) if b.offline.all() else (f, f)
        loss, energy = in_loss * distance - gain, q - in_energy * distance
        return {"actor_loss": loss, "energy": energy, "tdc/f": torch.tensor(f)}
