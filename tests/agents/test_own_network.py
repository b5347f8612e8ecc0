"""An agent with ordinary modules, from training to an export; and the example that brings its own."""

from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

import o2o
from o2o.agents import TD3BC
from o2o.nn import Adam, Stacked, StackedCritic, target_of
from o2o.policies import export, saved
from o2o.testing import AgentContract
from tests.agents import slider
from tests.agents.test_example import python
from tests.agents.test_learning import GOOD, OFFLINE, ONLINE, evaluations
from tests.nn.test_mlp import spec
from tests.nn.test_stacked import Product, X
from tests.training import tiny

EXAMPLE = Path(__file__).parents[2] / "examples" / "own_network"


class Normed(TD3BC):
    def __init__(self, spec, cfg):
        super().__init__(spec, cfg)

        def make():
            return nn.Sequential(nn.Linear(spec.obs_dim, 6), Norm(6), nn.Linear(6, spec.act_dim), nn.Tanh())

        self.actor = Stacked(spec, make)
        self.target_actor, self.actor_adam = target_of(self.actor), Adam(self.actor, 0.01)


class Norm(nn.BatchNorm1d):
    def forward(self, x):
        return x if self.training and len(x) == 1 else super().forward(x)  # one row has no statistics


class Bare(TD3BC):
    def __init__(self, spec, cfg):
        super().__init__(spec, cfg)
        self.actor = nn.Linear(spec.obs_dim, spec.act_dim)


def classes(name):
    return [f"algo.{phase}._target_={__name__}.{name}" for phase in ("offline", "online")]


@pytest.mark.slow
class TestBatchNorm(AgentContract):
    overrides = ("algo=td3_bc", "algo.offline.hidden=[8]", *classes("Normed"))
    usually_compiled = ("offline",)


@pytest.mark.slow
def test_a_batch_normed_actor_resumes_and_exports(tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    settings = *classes("Normed"), "seed=[0,1]", "algo.updates_per_step=1"
    unbroken = tiny.train(tmp_path, *settings, algo="td3_bc")[1].folder
    tiny.train(tmp_path, *settings, "capture=true", "online.steps=10", algo="td3_bc", out="parts")
    folder = tiny.train(tmp_path, *settings, "capture=true", algo="td3_bc", out="parts")[1].folder
    tiny.assert_same_state(folder, unbroken)
    state = tiny.tensors(folder)
    assert state["agent.actor.module.1.num_batches_tracked"] == 25 // 2 + 40 // 2  # acting does not count

    plain = nn.Sequential(nn.Linear(11, 6), nn.BatchNorm1d(6), nn.Linear(6, 3), nn.Tanh()).eval()
    plain.load_state_dict({name: state[f"agent.actor.module.{name}"][0] for name in plain.state_dict()})
    controller, obs = saved.read_policy(folder).controller, torch.linspace(-2, 2, 55).view(5, 11)
    wanted = plain((obs - controller.obs_mean) / controller.obs_std).detach().numpy()
    (tmp_path / "policy.pt2").write_bytes(export.as_pt2(controller))
    for got in (
        o2o.load_policy(folder)(obs.numpy()),
        torch.export.load(tmp_path / "policy.pt2").module()(obs).detach(),
        onnxruntime.InferenceSession(export.as_onnx(controller)).run(None, {"obs": obs.numpy()})[0],
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-5)


def test_a_bare_layer_is_refused_before_training(tmp_path):
    with pytest.raises(o2o.O2OError, match=r"Bare\.actor is a plain Linear.*o2o\.nn\.Stacked"):
        tiny.train(tmp_path, classes("Bare")[1], algo="td3_bc")
    assert not (tmp_path / "runs").exists()


def test_a_stacked_critic_runs_the_first_or_the_chosen_networks():
    critic = StackedCritic(spec(0, 1), Product, 4)
    every, noise = critic(X, X), torch.tensor([[0.5, -2.0, 3.0, -1.0], [0.0, 1.0, -1.0, 2.0]])
    assert every.shape == (2, 4, 9)
    torch.testing.assert_close(critic.frozen(X, X, first=3), every[:, :3])
    torch.testing.assert_close(
        critic.subset(X, X, 2, noise), torch.stack([every[0, [1, 3]], every[1, [2, 0]]])
    )


@pytest.mark.slow
def test_the_examples_contract_passes():
    """Both phases have the same class, and the online one adds the sampler and the hand-over."""
    assert " passed" in python(EXAMPLE, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not offline")


@pytest.mark.slow
def test_the_example_learns_from_its_recent_rows(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)
    settings = "capture=true", "algo.sampler.window=201", "algo.offline.q_weight=50"
    assert (
        slider.train(
            tmp_path, "residual", *OFFLINE, "capture=true", episodes=200, config_dir=EXAMPLE
        ).final_return
        > GOOD
    )
    result = slider.train(tmp_path, "residual", *ONLINE, *settings, episodes=1, config_dir=EXAMPLE)
    first, *_, last = evaluations(result)
    assert first < GOOD < last
    assert tiny.rows(result.folder)[-1]["train/age"] == pytest.approx(
        95, abs=1
    )  # the window fills after 100 of 500 steps
