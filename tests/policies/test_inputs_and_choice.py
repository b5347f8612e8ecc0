"""A policy takes what its task gives, and a run's policies are chosen by name."""

import json

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict

import o2o
from o2o.commands.evaluate import evaluate as evaluate_command
from o2o.policies.evaluation import evaluate
from o2o.policies.export import export
from o2o.runs import archive
from tests.training import quick


class Convoy(gym.Env):
    action_space = Box(-1, 1, (2, 2), np.float32)

    def __init__(self, rows=3, parts=False):
        box = Box(-9, 9, (rows, 6 // rows), np.float32)
        self.observation_space = Dict(a=box, b=box) if parts else box

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(1000)))
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), float(action.sum()), False, False, {}


gym.register("TestConvoy-v0", entry_point=Convoy)


def convoy(root, *more):
    return quick.train(root, "env.id=TestConvoy-v0", "offline.steps=0", *more, algo="sac")[0]


@pytest.mark.slow
def test_a_policy_and_its_exports_have_the_shapes_of_the_task(tmp_path):
    run = convoy(tmp_path)
    policy, obs = o2o.load_policy(run), np.random.default_rng(0).normal(size=(5, 3, 2)).astype(np.float32)
    want = policy(obs)
    assert want.shape == (5, 2, 2) and np.array_equal(policy(obs.reshape(5, 6)), want)
    assert policy(obs[1]) == pytest.approx(want[1], abs=1e-6)
    for wrong, message in [
        (obs[0].T, r"of the shape \(3, 2\), or states of size 6, not \(2, 3\)"),
        ((obs[0], {}), "obs, info = env.reset"),
        (np.full((3, 2), np.nan), "is nan"),
        ("state", "no array of numbers"),
    ]:
        with pytest.raises(o2o.O2OError, match=message):
            policy(wrong)

    act = torch.export.load(export(run, tmp_path / "policy.pt2")).module()
    assert act(torch.from_numpy(obs)).numpy() == pytest.approx(want, abs=1e-6)
    with pytest.raises(o2o.O2OError, match="overwrite=True"):
        export(run, tmp_path / "policy.pt2")
    session = pytest.importorskip("onnxruntime").InferenceSession(export(run, tmp_path / "policy.onnx"))
    assert session.run(["action"], {"obs": obs})[0] == pytest.approx(want, abs=2e-5)
    assert json.loads(session.get_modelmeta().custom_metadata_map["o2o.json"])["inputs"] == {"obs": [3, 2]}


def test_networks_are_handed_on_only_with_their_own_shapes_and_order(tmp_path):
    with pytest.raises(o2o.O2OError, match=r"of the shape \(3, 2\), and this run has \(2, 3\)"):
        convoy(tmp_path, f"start_from={convoy(tmp_path).folder}", "env.kwargs.rows=2")
    first = convoy(tmp_path, "env.kwargs.parts=true", "env.obs_keys=[b,a]")
    again = (f"start_from={first.folder}", "env.kwargs.parts=true")
    assert convoy(tmp_path, *again).settings["env.obs_keys"] == ["b", "a"]
    with pytest.raises(o2o.O2OError, match="Name the same parts"):
        convoy(tmp_path, *again, "env.obs_keys=[a,b]")


def test_each_policy_of_a_run_is_scored_by_name(tmp_path, capsys):
    (run,) = quick.train(tmp_path, "algo.online.actor_lr=0.05")
    for which in ("best", "pretrained"):  # as an earlier release left the folder
        (run.folder / archive.POLICIES[which]).unlink(missing_ok=True)
    assert run.final_return != pytest.approx(run.offline_return)
    assert evaluate(run).mean == pytest.approx(run.final_return)
    evaluate_command(run.folder, which="pretrained", as_json=True)
    facts = json.loads(capsys.readouterr().out)
    assert [facts["return"], facts["recorded_return"]] == pytest.approx([run.offline_return] * 2)
    fresh = evaluate(run, episodes=3, seed=9)
    assert (fresh.mean, fresh.std) == (fresh.returns.mean(), fresh.returns.std(ddof=1))
    for given, which, message in [
        (run, "best", "has no best policy, only: last"),
        (run, "bets", "Choose last, best, pretrained"),
        (run.folder / archive.POLICY, "best", "holds one policy"),
        (convoy(tmp_path), "pretrained", "no offline phase"),
        ([run], "last", "not a list"),
    ]:
        with pytest.raises(o2o.O2OError, match=message):
            evaluate(given, which)


def test_copies_that_are_one_object_need_a_single_instance(tmp_path):
    only = Convoy()
    gym.register("TestOnlyConvoy-v0", entry_point=lambda: only)
    with pytest.raises(o2o.O2OError, match=r"same object.* env\.single_instance=true"):
        convoy(tmp_path, "env.id=TestOnlyConvoy-v0")
    assert convoy(tmp_path, "env.id=TestOnlyConvoy-v0", "env.single_instance=true").status == "finished"
