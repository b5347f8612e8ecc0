"""What DRB-TDC+ adds: its updates, the floor under its constraint, and its trials."""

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
        (BRISK | {"encoder_tau": 0.4, "input_gain": 0.7}, ["algo.online.actor_lr=0.01"]),
        (
            BRISK | {"encoder_tau": 0.4, "critics": 4, "evaluate_target": False},
            ["algo.online.actor_lr=0.01", "algo.online.trial_episodes=0", "algo.online.n_step=2"],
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


def test_a_policy_is_evaluated_only_after_its_worst_trial_episode_beats_the_record():
    agent = build_agent(small(PLUS, "algo.online.trial_episodes=2").algo.online, "online", KEYS[:1], OBS, ACT)
    obs = torch.randn(1, 6, OBS, generator=torch.Generator().manual_seed(0))

    def after_episodes(*returns):
        """The actions of the exploring policy without its noise, and of the evaluated one."""
        for weights in agent.target_actor.parameters():  # as learning would, its embedding included
            weights += 0.01
        for each in returns:
            agent.episode_ended(torch.tensor([True]), torch.tensor([each]))
        return [agent.act(obs, torch.zeros(1, 6, ACT), explore).tolist() for explore in (True, False)]

    first, evaluated = after_episodes(50.0)
    assert evaluated == first
    second, evaluated = after_episodes(40.0)  # the first sets the record, and makes way
    assert evaluated == first != second == agent.target_actor(obs).tolist()
    third, evaluated = after_episodes(90.0, 39.0)
    assert evaluated == first and third != second
    assert after_episodes(45.0) == [third, first]
    assert after_episodes(41.0)[1] == third
    assert agent.checkpoints.record.item() == 41
