"""An agent of two members, beside a reference for each that starts from the same weights."""

from dataclasses import fields, replace
from types import SimpleNamespace

import torch
from torch import nn

from o2o.agents import Batch, PathBatch
from o2o.agents.build import build_agent
from o2o.agents.handover import hand_over
from o2o.nn import MLP, Vector
from tests.agents import baselines, plus, reference

OBS, ACT, ROWS, KEYS = 5, 3, 24, [(11, "twins"), (12, "twins")]
COLUMNS = [field.name for field in fields(Batch) if field.name not in ("step", "extras", "errors")]
ROLES = {"target": "next", "actor": "now", "baseline": "now", "composite": "now", "subset": "subset"}


def as_plain(module, m):
    """Views of member m's weights, in the order and shapes of a plain module's `parameters()`."""
    views = []
    for part in module.modules():
        if isinstance(part, Vector):
            views.insert(0, part()[m].detach())
        elif isinstance(part, MLP):
            *hidden, head = part.layout.split(part.weights.detach()[m])
            for e in range(len(head[0])):
                for weight, *vectors in hidden:
                    views += [weight[e].T, *(vector[e].flatten() for vector in vectors)]
                views += [head[0][e], head[1][e].flatten()]
    return views


def normal(generator, *shape):
    return torch.randn(len(KEYS), *shape, generator=generator)


def batch_at(step, generator):
    """The members draw from different buffers, and each changes buffer between two actor steps."""
    return Batch(
        obs=2 * normal(generator, ROWS, OBS),
        actions=normal(generator, ROWS, ACT).clamp(-1, 1),
        rewards=normal(generator, ROWS),
        next_obs=2 * normal(generator, ROWS, OBS),
        terminals=(normal(generator, ROWS) > 0.7).float(),
        offline=torch.tensor([[step % 4 < 2], [step % 4 >= 2]]).expand(-1, ROWS),
        step=torch.tensor(step),
    )


def with_paths(batch, length, generator):
    """A quarter of the later rows do not start where the row before them ended."""
    rows = [batch]
    while len(rows) < length:
        row = batch_at(int(batch.step), generator)
        rows.append(
            replace(row, obs=torch.where(normal(generator, ROWS, 1) < 0.7, rows[-1].next_obs, row.obs))
        )
    paths = {name: torch.stack([getattr(row, name) for row in rows], 2) for name in COLUMNS}
    return PathBatch(**vars(batch), paths=Batch(**paths, step=batch.step))


def with_extras(batch, generator):
    extras = {
        "next_actions": normal(generator, ROWS, ACT).clamp(-1, 1),
        "returns_to_go": normal(generator, ROWS),
        "finished": (normal(generator, ROWS) < 0.7).float(),
    }
    return replace(batch, extras=extras)


def rows_of(batch, m):
    columns = {name: getattr(batch, name)[m].double() for name in (*COLUMNS, *batch.extras)}
    return SimpleNamespace(**columns, step=int(batch.step))


class Twins:
    def __init__(self, run, phase, after=None):
        """`after` is the offline phase's twins. Without it, no two networks start equal, targets included."""
        node = getattr(run.algo, phase)
        self.generator = torch.Generator().manual_seed(0)
        self.agent = build_agent(node, phase, KEYS, OBS, ACT)
        name = "RLPD" if run.algo.name == "rlpd" else type(self.agent).__name__
        kind = getattr(baselines, name, None) or getattr(plus, name, None) or getattr(reference, name)
        self.references = [kind(SimpleNamespace(**node), OBS, ACT).double() for _ in KEYS]
        self.updates = 0
        if after is None:
            for _, view, _ in self.weights():
                view += 0.1 * torch.randn(view.shape, generator=self.generator)
        self.copy_weights()
        if after is not None:
            hand_over(after.agent, self.agent)
            for online, offline in zip(self.references, after.references, strict=True):
                online.take_over(offline)

    def weights(self):
        for m, plain in enumerate(self.references):
            for name, module in self.agent.named_children():
                if list(module.parameters()):
                    twin = getattr(plain, name)
                    parameters = [twin] if isinstance(twin, nn.Parameter) else twin.parameters()
                    for view, parameter in zip(as_plain(module, m), parameters, strict=True):
                        yield name, view, parameter

    def copy_weights(self):
        for _, view, parameter in self.weights():
            parameter.data.copy_(view)

    def update(self, count, first_step=0):
        """Update both sides, and compare their metrics, then their weights and actions."""
        for step in range(first_step, first_step + count):
            batch, shapes = batch_at(step, self.generator), self.agent.noise_shapes(ROWS)
            if self.agent.path_length > 1:
                batch = with_paths(batch, self.agent.path_length, self.generator)
            if self.agent.extras:
                batch = with_extras(batch, self.generator)
            noise = {name: 1.5 * normal(self.generator, *shape) for name, shape in shapes.items()}
            metrics = self.agent.update(batch, noise, self.updates % self.agent.period)
            self.updates += 1
            for m, plain in enumerate(self.references):
                rows = rows_of(batch, m)
                if isinstance(batch, PathBatch):
                    rows.paths = rows_of(batch.paths, m)
                eps = {ROLES.get(name, name): value[m].double() for name, value in noise.items()}
                wanted = plain.update(rows, eps)
                assert metrics.keys() == wanted.keys(), f"other losses were stepped at step {step}"
                for name, value in wanted.items():
                    close(metrics[name][m], value, f"{name} at step {step}", rtol=2e-4, atol=2e-5)
        # A step of Adam moves a weight by about the learning rate.
        for name, view, parameter in self.weights():
            close(view, parameter, name, rtol=0, atol=0.01 * self.agent.cfg.actor_lr)
        self.compare_actions()
        return self

    @torch.no_grad()
    def compare_actions(self):
        obs, noise = 3 * normal(self.generator, 50, OBS), normal(self.generator, 50, self.agent.act_noise_dim)
        for explore in (False, True):
            actions = self.agent.act(obs, noise, explore)
            for m, plain in enumerate(self.references):
                samples = explore or self.agent.samples_in_evaluation
                wanted = plain.act(obs[m].double(), noise[m].double() if samples else None)
                close(actions[m], wanted, f"actions with {explore=}", rtol=1e-3, atol=1e-3)


def close(got, wanted, what, **tolerance):
    got, wanted = got.detach().double(), wanted.detach().double()
    torch.testing.assert_close(got, wanted, msg=lambda details: f"{what}: {details}", **tolerance)
