"""A step has its effect exactly once for each call, whatever it depends on and however it is run."""

import argparse
import dataclasses
import itertools
import os
import random
import time

import numpy as np
import pytest
import torch
from torch import nn

from o2o import O2OError
from o2o.agents import Agent
from o2o.engine import Engine, Program, compiling
from o2o.engine.python_state import PythonState
from o2o.testing.rig import Rig
from tests.agents.settings import small

RATE = 1.0
SETTINGS = {"rate": 1.0}


@dataclasses.dataclass(slots=True)
class Slotted:
    rate: float = 1.0


class Inheriting(Slotted):
    pass


class Sum(nn.Module):
    """Adds up what `term` gives."""

    rate = 1.0

    def __init__(self, term):
        super().__init__()
        self.register_buffer("total", torch.zeros(2))
        self.term, self.rates, self.array, self.cfg = term, [1.0], np.ones(1), {"inner": {"rate": 1.0}}
        self.args, self.slotted, self.layer = argparse.Namespace(rate=1.0), Inheriting(), nn.Identity()
        self.weight = nn.Parameter(torch.ones(2))
        self.optimiser = torch.optim.SGD([self.weight], lr=1.0)

    def step(self):
        self.total.mul_(0.5).add_(self.term(self))


def prepared(term):
    owner = Sum(term)
    program = Program(Engine(capture=True), "The sum", [owner.step], [owner])
    program.prepare(compile=True)
    return owner, program


@pytest.fixture
def uncompiled(monkeypatch):
    """The trace is run as it is. That freezes what compiled code would, and takes no time to build."""
    monkeypatch.setattr(compiling, "compiled", lambda trace: lambda: trace.graph(*trace.inputs))


@pytest.mark.slow
def test_preparing_changes_nothing_and_compiled_steps_run_no_python():
    owner, program = prepared(lambda self: 4.0)
    assert program.compiled and owner.total.tolist() == [0, 0]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.Tensor, "mul_", None)
        program.run(count=3)
    assert owner.total.tolist() == [7, 7]


def from_closure():
    rate = 1.0

    def double():
        nonlocal rate
        rate = 2.0

    return lambda self: rate, lambda self, patch: double()


@pytest.mark.parametrize(
    ("term", "double"),
    [
        (lambda self: self.rate, lambda self, patch: setattr(self, "rate", 2.0)),
        (lambda self: self.rate, lambda self, patch: patch.setattr(Sum, "rate", 2.0)),
        (lambda self: self.rates[-1], lambda self, patch: self.rates.append(2.0)),
        (lambda self: float(self.array[0]), lambda self, patch: self.array.fill(2)),
        (lambda self: self.cfg["inner"]["rate"], lambda self, patch: self.cfg["inner"].update(rate=2.0)),
        (lambda self: RATE, lambda self, patch: patch.setitem(globals(), "RATE", 2.0)),
        (lambda self: SETTINGS["rate"], lambda self, patch: patch.setitem(SETTINGS, "rate", 2.0)),
        (lambda self: 1.0 if self.training else 2.0, lambda self, patch: self.eval()),
        (lambda self: self.args.rate, lambda self, patch: setattr(self.args, "rate", 2.0)),
        (lambda self: self.slotted.rate, lambda self, patch: setattr(self.slotted, "rate", 2.0)),
        (lambda self: self.layer(1.0), lambda self, patch: self.layer.register_forward_hook(lambda *_: 2.0)),
        (
            lambda self: self.weight.detach(),
            lambda self, patch: setattr(self.weight, "data", 2 * self.weight),
        ),
        (
            lambda self: self.optimiser.param_groups[0]["lr"],
            lambda self, patch: self.optimiser.param_groups[0].update(lr=2.0),
        ),
        from_closure(),
    ],
)
def test_a_value_that_changes_later_is_followed(uncompiled, monkeypatch, term, double):
    owner, program = prepared(term)
    program.run()
    assert program.compiled
    double(owner, monkeypatch)
    program.run()
    assert owner.total.tolist() == [2.5, 2.5]
    assert not program.compiled and "has changed in Python" in program.eager_because


def test_a_step_that_counts_in_python_is_not_counted_by_its_rehearsal(uncompiled):
    def counting(self):
        self.rate += 1
        return self.rate

    owner, program = prepared(counting)
    program.run(count=2)
    assert owner.total.tolist() == [4, 4] and "it changes Sum.rate in Python" in program.eager_because


def test_torchs_optimiser_and_schedule_lose_no_step_to_the_rehearsal(uncompiled):
    def descending(self):
        self.optimiser.zero_grad()
        self.weight.sum().backward()
        self.optimiser.step()
        self.schedule.step()
        return self.weight.detach()

    owner = Sum(descending)
    owner.optimiser = torch.optim.SGD([owner.weight], lr=1.0, momentum=0.5)
    owner.schedule = torch.optim.lr_scheduler.StepLR(owner.optimiser, 1, 0.5)
    program = Program(Engine(capture=True), "The sum", [owner.step], [owner])
    program.prepare(compile=True)
    program.run(count=2)
    assert owner.weight.tolist() == [1 - 1 - 0.5 * 1.5] * 2 and program.needs_python


def test_memory_and_generators_that_the_rehearsal_replaced_are_put_back(uncompiled):
    def rebinding(self):
        self.weight.data = self.weight.data + 1
        return random.random() + np.random.rand() + torch.rand(())

    def draws():
        return random.random(), np.random.rand(), torch.rand(())

    def seed():
        random.seed(0), np.random.seed(0), torch.manual_seed(0)

    seed()
    wanted = draws()
    seed()
    owner, _ = prepared(rebinding)
    assert owner.weight.tolist() == [1, 1] and draws() == wanted


def test_a_change_that_cannot_be_watched_is_found_by_tracing_again(uncompiled, monkeypatch):
    monkeypatch.setenv("RATE", "1")
    owner, program = prepared(lambda self: float(os.getenv("RATE")))
    program.run()
    program.verify()
    assert program.compiled and owner.total.tolist() == [1, 1]
    monkeypatch.setenv("RATE", "2")
    with pytest.raises(O2OError, match="has changed unseen"):
        program.verify()


COUNT = itertools.count()


@pytest.mark.parametrize(
    ("term", "reason"),
    [
        (lambda self: next(COUNT), "is an iterator"),
        (lambda self: float(time.time() > 0), "reads the clock"),
        (lambda self: float(random.random() < 2), "random numbers"),
        (lambda self: float(np.random.rand() < 2), "random numbers"),
        (lambda self: self.total[0].item(), "reads values on the host"),
        (lambda self: self.total.tolist()[0], "reads values on the host"),
        (lambda self: 1.0 if self.total[0] > 0 else 2.0, "reads values on the host"),
        (lambda self: self.total[self.total > 0].sum(), "boolean mask"),
    ],
)
def test_what_a_trace_cannot_follow_stays_in_python(uncompiled, term, reason):
    _, program = prepared(term)
    assert not program.compiled and reason in program.eager_because


@pytest.mark.parametrize(
    ("wrong", "reason"),
    [
        (lambda total: total.add_(1.1), "the compiled one differs"),
        (lambda total: None, "the compiled one differs"),
        (lambda total: total.fill_(torch.nan), "the compiled one differs"),
        (lambda total: total.add_(1) and None, "compiling failed (RuntimeError"),
    ],
)
def test_compiled_code_that_is_wrong_or_fails_is_not_used(monkeypatch, wrong, reason):
    monkeypatch.setattr(compiling, "compiled", lambda trace: lambda: wrong(*trace.inputs))
    owner, program = prepared(lambda self: 1.0)
    program.run(count=2)
    assert owner.total.tolist() == [1.5, 1.5] and reason in program.eager_because


@pytest.mark.slow
def test_code_for_separate_tensors_is_not_reused_for_tensors_that_share_memory():
    def final(shared):
        owner = nn.Module()
        owner.a = torch.ones(4)
        owner.b = owner.a.data if shared else torch.ones(4)

        def step():
            owner.a.add_(1)
            owner.b.mul_(2)

        program = Program(Engine(capture=True), "The step", [step], [owner])
        program.prepare(compile=True)
        program.run(count=2)
        assert program.compiled
        return owner.a[0].item(), owner.b[0].item()

    assert (final(shared=False), final(shared=True)) == ((3, 4), (10, 10))


def test_a_shipped_agent_is_watched_once_a_user_replaces_one_of_its_methods(monkeypatch):
    agent = Rig(small("td3"), "online").agent
    assert not PythonState([agent]).has_users_code
    monkeypatch.setattr(Agent, "episode_ended", lambda self, ended, returns: None)
    assert PythonState([agent]).has_users_code
