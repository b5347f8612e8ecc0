"""What DRB-TDC+ adds: its updates, the floor under its constraint, and its selected policy."""

from dataclasses import replace

import pytest
import torch

from o2o.agents.build import build_agent
from tests.agents.settings import small
from tests.agents.test_references import BRISK, both_phases_agree
from tests.agents.twins import ACT, KEYS, OBS, ROWS, Twins, batch_at

PLUS = "drb_tdc_plus"


@pytest.mark.parametrize(
    ("settings", "overrides"),
    [
        (BRISK, ["algo.online.actor_lr=0.01"]),
        (
            BRISK | {"encoder_tau": 0.4, "input_gain": 0.7},
            ["algo.online.actor_lr=0.01", "algo.online.alpha=0.25"],
        ),
        (
            BRISK | {"encoder_tau": 0.4, "critics": 4, "evaluate_target": False},
            ["algo.online.actor_lr=0.01", "algo.online.judged_episodes=0", "algo.online.n_step=2"],
        ),
    ],
)
def test_both_phases_equal_the_reference(settings, overrides):
    both_phases_agree(small(PLUS, *overrides, **settings))


def test_late_updates_equal_the_reference():
    """Here the falls decide the constraint, at first below its cap and then at it."""
    Twins(small(PLUS, "algo.online.actor_lr=0.01", **BRISK), "online").update(12, first_step=50_000)


@pytest.mark.parametrize(
    ("step", "falls", "weights"),
    [(0, 1, [1, 1]), (10_000, 1, [0.125, 0.049787]), (10**6, 2, [0.25, 0]), (10**6, ROWS, [1, 0])],
)
def test_the_constraint_stays_only_for_the_member_that_falls(step, falls, weights):
    agent = build_agent(small(PLUS, "algo.online.fall_weight=3").algo.online, "online", KEYS, OBS, ACT)
    terminals = torch.zeros(2, ROWS)
    terminals[0, :falls] = 1
    batch = replace(batch_at(step, torch.Generator()), terminals=terminals)
    for _ in range(2500):
        f = agent.constraint_weight(batch)
    assert f.tolist() == pytest.approx(weights, rel=1e-3)


def test_a_policy_is_selected_whenever_the_mean_return_sets_a_record():
    """The second member's episodes never end."""
    agent = build_agent(small(PLUS, "algo.online.judged_episodes=2").algo.online, "online", KEYS, OBS, ACT)
    obs = torch.randn(2, 6, OBS, generator=torch.Generator().manual_seed(0))
    start = agent.target_actor(obs)

    def episode(episode_return):
        """Whether it selects the target actor, and the record after it."""
        for weights in agent.target_actor.parameters():  # as learning would, its embedding included
            weights += 0.01
        before = agent.act(obs, torch.zeros(2, 6, ACT), explore=False)
        agent.episode_ended(torch.tensor([True, False]), torch.tensor([episode_return, 99]))
        after = agent.act(obs, torch.zeros(2, 6, ACT), explore=False)
        selected = not after.equal(before)
        assert torch.allclose(after[0], (agent.target_actor(obs) if selected else before)[0], atol=1e-6)
        assert after[1].equal(start[1])
        assert agent.act(obs, torch.zeros(2, 6, ACT), explore=True).equal(agent.actor(obs))
        return selected, agent.record[0].item()

    assert [episode(-50.0), episode(-30.0)] == [(False, -50), (False, -40)]
    assert episode(-20.0) == (True, -30)
    assert episode(-90.0) == (False, -30)  # a fall takes the mean to -60
    assert episode(-10.0) == (False, -30)  # -35: the best episode so far does not make up for it
    assert episode(-15.0) == (True, -25)
