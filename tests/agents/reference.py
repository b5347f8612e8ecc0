"""Every algorithm for one run, in plain PyTorch, written from the papers' equations.

Nothing here comes from `o2o`. `c` holds the settings, `b` one batch, and `eps` its standard normal draws.
"""

import copy
import math
from itertools import pairwise

import torch
from torch import nn
from torch.distributions import Normal, TanhTransform


def mlp(sizes, layer_norm=False):
    layers = []
    for n_in, n_out in pairwise(sizes[:-1]):
        layers += [nn.Linear(n_in, n_out), *([nn.LayerNorm(n_out)] if layer_norm else []), nn.ReLU()]
    return nn.Sequential(*layers, nn.Linear(*sizes[-2:]))


def values(critics, s, a):
    return torch.stack([critic(torch.cat([s, a], 1))[:, 0] for critic in critics])


def descend(optimiser, loss):
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
    return loss


def follow(target, live, tau):
    for old, new in zip(target.parameters(), live.parameters(), strict=True):
        old.data = (1 - tau) * old.data + tau * new.data


def drawn(critics, size, eps):
    """`size` of the critics, each subset as likely as any other: those with the smallest draws."""
    if size >= len(critics):
        return critics
    return [critics[i] for i in eps["subset"].topk(size, largest=False).indices]


class ActorCritic(nn.Module):
    def __init__(self, c, obs_dim, act_dim, actor):
        super().__init__()
        self.c, self.k, self.actor = c, 0, actor
        sizes = [obs_dim + act_dim, *c.hidden, 1]
        self.critic = nn.ModuleList(mlp(sizes, c.layer_norm) for _ in range(c.critics))
        self.target_critic = copy.deepcopy(self.critic)
        self.actor_adam = torch.optim.Adam(self.actor.parameters(), c.actor_lr)
        self.critic_adam = torch.optim.Adam(self.critic.parameters(), c.critic_lr)

    def take_over(self, offline):
        """The networks, the targets and Adam's moments carry over."""
        self.load_state_dict(offline.state_dict())
        for name, adam in vars(self).items():
            if isinstance(adam, torch.optim.Adam):
                adam.load_state_dict(
                    adam.state_dict() | {"state": getattr(offline, name).state_dict()["state"]}
                )

    def fit_critics(self, b, next_value, average=False):
        y = (b.rewards + self.c.discount * (1 - b.terminals) * next_value).detach()
        q = values(self.critic, b.obs, b.actions)
        loss = sum(nn.functional.mse_loss(one, y) for one in q)
        descend(self.critic_adam, loss / len(q) if average else loss)
        return {"critic_loss": loss, "q": q.mean()}


class DDPG(ActorCritic):
    def __init__(self, c, obs_dim, act_dim):
        super().__init__(c, obs_dim, act_dim, nn.Sequential(mlp([obs_dim, *c.hidden, act_dim]), nn.Tanh()))
        self.target_actor = copy.deepcopy(self.actor)

    def act(self, s, eps=None):
        return self.actor(s) if eps is None else (self.actor(s) + self.c.exploration_noise * eps).clip(-1, 1)

    def follow(self):
        follow(self.target_critic, self.critic, self.c.tau)
        follow(self.target_actor, self.actor, self.c.tau)

    def update(self, b, eps):
        out = self.fit_critics(
            b, values(self.target_critic, b.next_obs, self.target_actor(b.next_obs)).mean(0)
        )
        out["energy"] = values(self.critic, b.obs, self.actor(b.obs)).mean()
        out["actor_loss"] = descend(self.actor_adam, -out["energy"])
        self.follow()
        return out


class TD3(DDPG):
    def update(self, b, eps):
        c = self.c
        self.k += 1
        smoothing = (c.target_noise * eps["next"]).clip(-c.target_noise_clip, c.target_noise_clip)
        next_a = (self.target_actor(b.next_obs) + smoothing).clip(-1, 1)
        targets = drawn(self.target_critic, c.target_critics, eps)
        out = self.fit_critics(b, values(targets, b.next_obs, next_a).min(0).values)
        if self.k % c.actor_every == 0:
            pi = self.actor(b.obs)
            q = values(self.critic[: c.actor_critics], b.obs, pi).mean(0)
            out |= self.actor_loss(b, q, nn.functional.mse_loss(pi, b.actions))
            descend(self.actor_adam, out["actor_loss"])
            self.follow()
        return out

    def actor_loss(self, b, q, distance):
        return {"actor_loss": -q.mean(), "energy": q.mean()}


class TD3BC(TD3):
    def scale(self, q):
        return 1 if self.c.q_weight is None else self.c.q_weight / q.abs().mean().item()

    def actor_loss(self, b, q, distance):
        loss = -self.scale(q) * q.mean() + distance
        return {"actor_loss": loss, "bc_loss": distance, "energy": q.mean() - distance}


class DRBTDC(TD3BC):
    def actor_loss(self, b, q, distance):
        c = self.c
        f = c.f_start * math.exp(-c.f_decay * b.step)  # Eq. 8
        if b.offline.all():  # Eq. 4, and the second case of Eq. 9
            loss, penalty = -self.scale(q) * q.mean() + c.alpha * distance, distance
        else:  # Eq. 7, and the first case of Eq. 9
            loss, penalty = -self.scale(q) * q.mean() + f * distance, f * distance
        energy = (self.scale(q) if c.scale_energy else 1) * q.mean() - penalty
        return {"actor_loss": loss, "energy": energy, "tdc/f": torch.tensor(f)}


def along_paths(b, c):
    """Rows whose one-step target is the n-step one. The discount's other powers go into 1 − d."""
    b = copy.deepcopy(b)
    for i in range(len(b.obs) if c.n_step > 1 else 0):
        p, k = b.paths, 1
        while k < c.n_step and not p.terminals[i, k - 1] and p.obs[i, k].equal(p.next_obs[i, k - 1]):
            k += 1
        b.rewards[i] = sum(c.discount**j * p.rewards[i, j] for j in range(k))
        b.next_obs[i] = p.next_obs[i, k - 1]
        b.terminals[i] = 1 if p.terminals[i, k - 1] else 1 - c.discount ** (k - 1)
    return b


class NStepTD3BC(TD3BC):
    def update(self, b, eps):
        return super().update(along_paths(b, self.c), eps)

    def act(self, s, eps=None):
        return self.target_actor(s) if eps is None and self.c.evaluate_target else super().act(s, eps)


class DRBTDCEnsemble(DRBTDC):
    def update(self, b, eps):
        self.actor_adam.param_groups[0]["lr"] = self.c.actor_lr if b.step >= self.c.critic_only else 0
        return super().update(along_paths(b, self.c), eps)

    def act(self, s, eps=None):
        c = self.c
        if eps is None:
            return self.target_actor(s) if c.evaluate_target else self.actor(s)
        actions = torch.stack([DRBTDC.act(self, s, one) for one in eps.chunk(c.candidates, 1)])
        q = torch.stack([values(self.critic, s, a) for a in actions])
        best = (q.mean(1) + c.optimism * q.std(1, correction=0)).argmax(0)
        return actions[best, range(len(s))]


class SAC(ActorCritic):
    averages_critics = False

    def __init__(self, c, obs_dim, act_dim):
        super().__init__(c, obs_dim, act_dim, mlp([obs_dim, *c.hidden, 2 * act_dim]))
        self.log_alpha = nn.Parameter(torch.tensor([math.log(c.temperature)]))
        self.alpha_adam = torch.optim.Adam([self.log_alpha], c.temperature_lr)
        self.target_entropy = c.entropy_per_dim * act_dim

    def sample(self, s, eps):
        mean, log_std = self.actor(s).chunk(2, 1)
        normal = Normal(mean, log_std.clip(-20, 2).exp())
        u = normal.loc + normal.scale * eps
        return u.tanh(), (normal.log_prob(u) - TanhTransform().log_abs_det_jacobian(u, u.tanh())).sum(1)

    def act(self, s, eps=None):
        return self.actor(s).chunk(2, 1)[0].tanh() if eps is None else self.sample(s, eps)[0]

    def update(self, b, eps):
        c, alpha = self.c, self.log_alpha.exp().item()
        self.k += 1
        next_a, next_log_pi = self.sample(b.next_obs, eps["next"])
        next_q = values(drawn(self.target_critic, c.target_critics, eps), b.next_obs, next_a).min(0).values
        out = self.fit_critics(
            b, next_q - getattr(c, "backup_entropy", True) * alpha * next_log_pi, self.averages_critics
        )
        if self.k % c.actor_every == 0:
            a, log_pi = self.sample(b.obs, eps["now"])
            q = values(self.critic, b.obs, a)
            q = q.min(0).values if c.actor_value == "min" else q.mean(0)
            out["actor_loss"] = descend(self.actor_adam, (alpha * log_pi - q).mean())
            out |= {"entropy": -log_pi.mean(), "alpha": torch.tensor(alpha), "energy": -out["actor_loss"]}
            g = self.log_alpha if c.temperature_gradient == "log_alpha" else self.log_alpha.exp()
            descend(self.alpha_adam, -(g * (log_pi.detach() + self.target_entropy)).mean())
        follow(self.target_critic, self.critic, c.tau)
        return out


class RLPD(SAC):
    averages_critics = True


class Gaussian(nn.Module):
    def __init__(self, sizes, squash, floor):
        super().__init__()
        self.net, self.log_std = mlp(sizes), nn.Parameter(torch.zeros(sizes[-1]))
        self.squash, self.floor = squash, floor

    def forward(self, s):
        return Normal(self.squash(self.net(s)), self.log_std.clip(self.floor, 2).exp())

    def draw(self, s, eps=None):
        normal = self(s)
        return (normal.loc if eps is None else normal.loc + normal.scale * eps).detach()


class AWAC(ActorCritic):
    def __init__(self, c, obs_dim, act_dim):
        super().__init__(c, obs_dim, act_dim, Gaussian([obs_dim, *c.hidden, act_dim], lambda x: x, -20))

    def act(self, s, eps=None):
        return self.actor.draw(s, eps).clip(-1, 1)

    def update(self, b, eps):
        c = self.c
        next_q = values(self.target_critic, b.next_obs, self.act(b.next_obs, eps["next"])).min(0).values
        out = self.fit_critics(b, next_q)
        taken, own = (
            values(self.critic, b.obs, a).min(0).values for a in (b.actions, self.act(b.obs, eps["now"]))
        )
        scaled = (taken - own).detach() / c.temperature
        w = scaled.exp().clip(max=c.max_weight) if c.weights == "exp" else len(scaled) * scaled.softmax(0)
        out["actor_loss"] = descend(
            self.actor_adam, -(w * self.actor(b.obs).log_prob(b.actions).sum(1)).mean()
        )
        follow(self.target_critic, self.critic, c.tau)
        return out


class IQL(ActorCritic):
    def __init__(self, c, obs_dim, act_dim):
        super().__init__(c, obs_dim, act_dim, Gaussian([obs_dim, *c.hidden, act_dim], torch.tanh, -5))
        self.value = mlp([obs_dim, *c.hidden, 1], c.layer_norm)
        self.value_adam = torch.optim.Adam(self.value.parameters(), c.critic_lr)

    def act(self, s, eps=None):
        return self.actor.draw(s, eps).clip(-1, 1)

    def advantage(self, s, a):
        return values(self.target_critic, s, a).min(0).values.detach() - self.value(s)[:, 0]

    def fit_value(self, b):
        u = self.advantage(b.obs, b.actions)
        return {
            "value_loss": descend(self.value_adam, ((self.c.expectile - 1.0 * (u < 0)).abs() * u**2).mean())
        }

    def fit_actor(self, s, a):
        c = self.c
        if c.actor_decay_steps:
            done = min(self.k / c.actor_decay_steps, 1)
            self.actor_adam.param_groups[0]["lr"] = c.actor_lr * (1 + math.cos(math.pi * done)) / 2
        self.k += 1
        w = (c.beta * self.advantage(s, a).detach()).exp().clip(max=c.max_weight)
        return {"actor_loss": descend(self.actor_adam, -(w * self.actor(s).log_prob(a).sum(1)).mean())}

    def fit_q(self, b):
        out = self.fit_critics(b, self.value(b.next_obs)[:, 0])
        follow(self.target_critic, self.critic, self.c.tau)
        return out

    def update(self, b, eps):
        q = {"q": values(self.target_critic, b.obs, b.actions).min(0).values.mean()}
        return self.fit_value(b) | self.fit_actor(b.obs, b.actions) | self.fit_q(b) | q


class PEX(IQL):
    def __init__(self, c, obs_dim, act_dim):
        super().__init__(c, obs_dim, act_dim)
        self.offline_actor = copy.deepcopy(self.actor)

    def take_over(self, iql):
        for name in ("critic", "target_critic", "value"):
            getattr(self, name).load_state_dict(getattr(iql, name).state_dict())
        self.offline_actor.load_state_dict(iql.actor.state_dict())
        if self.c.new_policy == "copy":
            self.actor.load_state_dict(iql.actor.state_dict())

    def candidates(self, s, eps=None):
        """The two proposals, and the probability of the new policy's."""
        old, new = self.offline_actor.draw(s), self.actor.draw(s, eps)
        q = torch.stack([values(self.critic, s, a).min(0).values for a in (old, new)])
        return old, new, (self.c.kappa * q).softmax(0)[1]

    def composite(self, s, eps):
        """The last column of `eps` makes the choice."""
        old, new, p_new = self.candidates(s, eps[:, :-1])
        return torch.where((Normal(0, 1).cdf(eps[:, -1]) < p_new)[:, None], new, old)

    def act(self, s, eps=None):
        if eps is not None:
            return self.composite(s, eps)
        old, new, p_new = self.candidates(s)
        return torch.where((p_new > 0.5)[:, None], new, old)

    def update(self, b, eps):
        q = {"q": values(self.target_critic, b.obs, b.actions).min(0).values.mean()}
        return (
            self.fit_value(b) | self.fit_q(b) | self.fit_actor(b.obs, self.composite(b.obs, eps["now"])) | q
        )
