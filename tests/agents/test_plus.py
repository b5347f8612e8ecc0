"""What DRB-TDC+ adds: its updates, the floor under its constraint, and its selected policy."""

from dataclasses import replace

import pytest
import torch

from o2o.agents.build import build_agent, check
from o2o.errors import O2OError
from tests.agents.settings import shipped, small
from tests.agents.test_references import BRISK, both_phases_agree
from tests.agents.twins import ACT, KEYS, OBS, ROWS, Twins, batch_at

PLUS = "drb_tdc_plus"
NO_AVERAGE = "algo.online.average_rate=null"


@pytest.mark.parametrize(
    ("settings", "overrides"),
    [
        (BRISK, ["algo.online.actor_lr=0.01"]),
        (
            BRISK | {"encoder_tau": 0.4, "input_gain": 0.7},
            ["algo.online.actor_lr=0.01", "algo.online.alpha=0.25", "algo.online.average_rate=0.3"],
        ),
        (
            BRISK | {"encoder_tau": 0.4, "critics": 4, "evaluate_target": False},
            [
                "algo.online.actor_lr=0.01",
                "algo.online.judged_episodes=3",
                "algo.online.n_step=2",
                NO_AVERAGE,
            ],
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
    [(0, 1, [1, 1]), (10_000, 1, [0.125, 0.049787]), (10**6, 2, [0.25, 0]), (10**6, ROWS, [0.3, 0])],
)
def test_the_constraint_stays_only_for_the_member_that_falls(step, falls, weights):
    run = small(PLUS, "algo.online.fall_weight=3", "algo.online.fall_cap=0.3")
    agent = build_agent(run.algo.online, "online", KEYS, OBS, ACT)
    terminals = torch.zeros(2, ROWS)
    terminals[0, :falls] = 1
    batch = replace(batch_at(step, torch.Generator()), terminals=terminals)
    for _ in range(2500):
        f = agent.constraint_weight(batch)
    assert f.tolist() == pytest.approx(weights, rel=1e-3)


@pytest.mark.parametrize("evaluated", ["averaged_actor", "target_actor", "actor"])
def test_a_policy_is_selected_whenever_the_mean_return_reaches_the_record(evaluated):
    settings = ["algo.online.judged_episodes=2"]
    settings += [] if evaluated == "averaged_actor" else [NO_AVERAGE]
    cfg = small(PLUS, *settings, evaluate_target=evaluated != "actor")
    agent = build_agent(cfg.algo.online, "online", KEYS, OBS, ACT)
    obs, noise = torch.randn(2, 6, OBS, generator=torch.Generator().manual_seed(0)), torch.zeros(2, 6, ACT)
    policy = agent.get_submodule(evaluated)

    def episode(member, episode_return):
        """Whether it selects that member's policy, and the record after it."""
        for weights in policy.parameters():  # as learning would, its embedding included
            weights.data += 0.01
        before, ended = agent.act(obs, noise, explore=False), torch.arange(2) == member
        agent.episode_ended(ended, ended * episode_return)
        after = agent.act(obs, noise, explore=False)
        selected = not after.equal(before)
        assert torch.allclose(after[member], (policy(obs) if selected else before)[member], atol=1e-6)
        assert after[~ended].equal(before[~ended])
        assert agent.act(obs, noise, explore=True).equal(agent.actor(obs))
        return selected, agent.record[member].item()

    steps = [  # each member's return, and what it leads to
        ((-50.0, False, -50), (8.0, False, 8)),
        ((-30.0, False, -40), (4.0, False, 6)),
        ((-20.0, True, -30), (6.0, True, 6)),  # a tie counts
        ((-90.0, False, -30), (10.0, True, 8)),  # a fall takes the first member's mean to -60
        ((-10.0, False, -30), (0.0, False, 8)),  # -35: its best episode so far does not make up for that
        ((-15.0, True, -25), (16.0, True, 10)),
    ]
    for both in steps:
        for member, (episode_return, selected, record) in enumerate(both):
            assert episode(member, episode_return) == (selected, record)


def test_by_default_the_scored_policy_is_the_present_one_whatever_training_returned():
    run = shipped(PLUS)
    assert (run.offline.steps, run.online.steps) == (30_000, 100_000)
    agent = build_agent(small(PLUS).algo.online, "online", KEYS, OBS, ACT)
    obs, noise = torch.randn(2, 5, OBS), torch.zeros(2, 5, ACT)
    for episode_return in (100.0, 90.0, 80.0, 0.0):
        agent.episode_ended(torch.ones(2, dtype=torch.bool), torch.full((2,), episode_return))
        agent.averaged_actor.net.weights.add_(0.1)
        assert torch.equal(agent.act(obs, noise, False), agent.averaged_actor(obs))


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("algo.online.evaluate_target=false", "needs average_rate=null"),
        ("algo.online.average_rate=0", "average_rate"),
        ("algo.sampler.offline_share=0.2", "final_share cannot exceed offline_share"),
    ],
)
def test_a_setting_that_another_would_overrule_is_refused(setting, message):
    with pytest.raises(O2OError, match=message):
        check(small(PLUS, setting))
