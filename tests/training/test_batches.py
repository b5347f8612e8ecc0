"""Extra columns, priorities and episodes' returns, through the whole trainer and a resume."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch

from o2o import O2OError
from o2o.agents import IQL
from o2o.testing import pretended_gpu
from tests.training import tiny


class Curious(IQL):
    extras = ("returns_to_go", "next_actions")

    def __init__(self, spec, cfg):
        super().__init__(spec, cfg)
        self.register_buffer("heard", torch.zeros(spec.members, 2))

    def episode_ended(self, ended, returns):
        self.heard += torch.stack([ended, returns], 1)

    def update(self, batch, noise, tick):
        return super().update(batch, noise, tick) | {"to_go": batch.returns_to_go.amax(1)}


class Mute(IQL):
    reports_errors = False


def train(root, *more, **options):
    """Every episode has three steps that pay 1 each. In the data they are not told apart by their states."""
    root.mkdir(exist_ok=True)
    obs = np.arange(31.0)[:, None]
    columns = {"actions": np.zeros((30, 1)), "rewards": np.ones(30), "terminals": np.zeros(30, bool)}
    np.savez(
        root / "data.npz",
        observations=obs[:-1],
        next_observations=obs[1:],
        timeouts=np.arange(30) % 3 == 2,
        **columns,
    )
    classes = [f"algo.{phase}._target_={__name__}.Curious" for phase in ("offline", "online")]
    settings = "algo.offline.discount=0.5", "algo.reward_scale=2", "algo/sampler=prioritized", "seed=[0,1]"
    return tiny.train(
        root, *tiny.COUNTING, "env.max_episode_steps=3", *classes, *settings, *more, algo="iql", **options
    )[1].folder


def test_an_agent_gets_its_columns_and_hears_of_every_episode(tmp_path):
    folder = train(tmp_path, "algo.updates_per_step=1")
    state = tiny.tensors(folder)
    assert {row["train/to_go"] for row in tiny.rows(folder) if row["phase"] == "offline"} == {2 * 1.75}
    next_actions, to_go, finished = state["online_extras"].T
    assert to_go.tolist() == [1.75, 1.5, 1] * 16 + [0] and finished.sum() == 48
    assert torch.equal(next_actions[:48:3], state["online_rows"][1::3, 1])
    assert state["agent.heard"].tolist() == [[16, 48]]
    priorities = state["sampler.priorities.values"][0]
    assert (
        priorities[: 30 + 49].min() > 0 and not priorities[30 + 49 :].any() and len(priorities.unique()) > 20
    )


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_extended_in_mid_episode_on_either_device_equals_an_unbroken_one(tmp_path, monkeypatch, device):
    # The extension stores rows 255 to 274, and so passes the first block of 256 priorities.
    longer = "offline.steps=4", "online.warmup=204", "online.steps=40", "algo.updates_per_step=1"
    unbroken = train(tmp_path, *longer)
    monkeypatch.setenv("O2O_CACHE", str(tmp_path / "another cache"))
    with pretended_gpu() if device == "cuda" else nullcontext():
        captured = "capture=true", f"device={device}", "workers=0"
        train(tmp_path, *longer, *captured, "online.steps=20", out="parts")
        tiny.assert_same_state(train(tmp_path, *longer, *captured, out="parts"), unbroken)


def test_a_sampler_that_needs_errors_is_refused_before_training_if_the_agent_has_none(tmp_path):
    with pytest.raises(O2OError, match="Prioritized needs each row's error, which Mute does not report"):
        train(tmp_path, f"algo.online._target_={__name__}.Mute")
    assert not (tmp_path / "runs").exists()
