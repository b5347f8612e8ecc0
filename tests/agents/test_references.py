"""Each agent's updates and actions equal those of the plain implementation in `reference.py`."""

import math

import pytest
import torch

from tests.agents.settings import ALGOS, small
from tests.agents.twins import ACT, OBS, Twins, as_plain, batch_at

# Large and unequal, so that the order of the steps shows, and a setting read in place of another.
BRISK = {"actor_lr": 0.01, "critic_lr": 0.02, "tau": 0.3, "discount": 0.8}


def both_phases_agree(run):
    """Several updates, since Adam's first shows only the sign of a gradient."""
    offline = Twins(run, "offline").update(6) if run.algo.offline else None
    online = Twins(run, "online", after=offline)
    return online.update(max(6, 2 * online.agent.period))


@pytest.mark.parametrize("algo", ALGOS)
def test_shipped_settings(algo):
    both_phases_agree(small(algo))


@pytest.mark.parametrize(
    ("algo", "settings", "overrides"),
    [
        (
            "td3",
            {"actor_every": 3, "target_noise": 0.7, "target_noise_clip": 0.9, "exploration_noise": 0.3},
            [],
        ),
        ("ddpg", {"exploration_noise": 0.3}, []),
        ("td3_bc", {"q_weight": 0.7}, []),
        ("drb_tdc_ensemble", {"n_step": 1, "evaluate_target": False}, ["algo.online.critic_only=3"]),
        ("drb_tdc_ensemble", {"n_step": 4}, ["algo.online.candidates=4", "algo.online.optimism=3"]),
        ("sac", {"temperature": 0.3, "temperature_lr": 0.05, "entropy_per_dim": 0.4}, []),
        ("rlpd", {"temperature": 0.3, "temperature_lr": 0.05}, ["algo.updates_per_step=3"]),
        ("awac", {"temperature": 0.05, "max_weight": 3}, []),
        ("awac", {"weights": "softmax", "temperature": 2}, []),
        ("iql", {"expectile": 0.9, "beta": 1, "max_weight": 2}, ["offline.steps=6"]),
        ("iql", {"actor_decay_steps": 3}, []),
        ("pex", {"max_weight": 2}, ["algo.online.kappa=2"]),
    ],
)
def test_other_settings(algo, settings, overrides):
    both_phases_agree(small(algo, *overrides, **BRISK, **settings))


def test_pex_can_start_its_new_policy_as_a_copy():
    """No update follows: where the old policy acts, the copy's gradient is rounding, which Adam magnifies."""
    run = small("pex", "algo.online.new_policy=copy", **BRISK)
    online = Twins(run, "online", after=Twins(run, "offline").update(6)).update(0).agent
    assert torch.equal(online.actor.net.weights, online.offline_actor.net.weights)


ANTMAZE = ["suite=antmaze"]
SMALL_CRITICS = {"critic_hidden": [9, 8, 7], "penalty_actions": 3}


@pytest.mark.parametrize(
    ("algo", "settings", "overrides"),
    [
        ("cql", {"penalty_actions": 4}, []),
        ("cql", {**SMALL_CRITICS, "backup_actions": 4}, ANTMAZE),
        ("cal_ql", {"penalty_actions": 2}, []),
        ("cal_ql", {**SMALL_CRITICS, "target_gap": 30}, ANTMAZE),
        ("wsrl", {"penalty_actions": 2, "backup_actions": 3}, []),
        ("wsrl", {**SMALL_CRITICS, "critics": 4}, [*ANTMAZE, "algo.online.slices=3"]),
        ("rebrac", {}, []),
        ("rebrac", {"actor_bc": 0.4, "critic_bc": 0.7, "bc_floor": 0.6}, ["algo.online.bc_decay_steps=8"]),
        ("fql", {}, []),
        ("fql", {"flow_steps": 3, "critics": 3}, ANTMAZE),
        ("qc", {"candidates": 4, "flow_steps": 3}, []),
        ("qc", {"candidates": 2, "flow_steps": 1, "critics": 3, "target_value": "min"}, []),
        ("ifql", {"candidates": 4, "flow_steps": 3, "decay_steps": 3}, []),
        ("ifql", {"candidates": 1, "critics": 3, "target_value": "mean", "expectile": 0.6}, []),
        ("td7", {"target_every": 2, "tau": 1}, []),
        ("td7", {"target_every": 3, "critics": 3, "layer_norm": True}, ["algo.online.checkpoints=false"]),
        ("rlpd", {}, [*ANTMAZE, "algo.updates_per_step=2"]),
    ],
)
def test_the_baselines(algo, settings, overrides):
    both_phases_agree(small(algo, *overrides, **BRISK | settings))


def test_cloning():
    Twins(small("bc", actor_lr=0.01), "offline").update(6)


@pytest.mark.parametrize("algo", ALGOS)
def test_more_critics_with_layer_norm(algo):
    more = {"actor_critics": 3, "target_critics": 3} if algo == "td3_bc" else {}
    agent = both_phases_agree(small(algo, critics=5, layer_norm=True, **BRISK, **more)).agent
    assert agent.critic(torch.zeros(2, 1, OBS), torch.zeros(2, 1, ACT)).unique().numel() == 2 * 5


@pytest.mark.parametrize(
    "override",
    [
        "ablation=none",
        "ablation=no_drb",
        "ablation=no_tdc",
        "algo.online.q_weight=null",
        "algo.online.scale_energy=false",
        "algo.online.alpha=0.3",
        "algo.online.f_start=2",
        "algo.online.f_decay=0.001",
        "algo.online.actor_every=1",
    ],
)
def test_drb_tdc_readings_early_and_late(override):
    twins = Twins(small("drb_tdc", override, **BRISK), "online")
    for t in (0, 7_000, 249_996):
        twins.update(4, first_step=t)


@pytest.mark.parametrize(("t", "f"), [(0, 1), (10_000, 0.367879), (46_052, 0.01), (250_000, 1.38879e-11)])
def test_the_constraint_fades_as_in_equation_8(t, f):
    twins = Twins(small("drb_tdc"), "online")
    _, metrics = twins.agent.actor_loss(batch_at(t, twins.generator))
    assert metrics["tdc/f"].tolist() == pytest.approx([f, f], rel=1e-4)


@pytest.mark.parametrize(("algo", "floor"), [("awac", -20), ("iql", -5)])
def test_a_free_log_std_is_clamped(algo, floor):
    actor = Twins(small(algo), "offline").agent.actor
    as_plain(actor, 0)[0].copy_(torch.tensor([-30, 0.5, 9]))
    assert actor.log_std()[0, 0].tolist() == [floor, 0.5, 2]


def test_sacs_log_std_is_clamped():
    actor = Twins(small("sac"), "online").agent.actor
    *_, weight, bias = as_plain(actor, 0)
    weight.zero_()
    bias.copy_(torch.tensor([0, 0, 0, -30, 0.5, 9]))
    _, log_prob = actor.sample(torch.zeros(2, 1, OBS), torch.zeros(2, 1, ACT))
    assert log_prob[0].item() == pytest.approx(-(-20 + 0.5 + 2) - 1.5 * math.log(2 * math.pi))


@torch.no_grad()
def test_pex_picks_each_policy_with_the_softmax_of_its_value():
    twins, draws = Twins(small("pex"), "online"), 20_000
    obs = torch.randn(2, 4, OBS, generator=twins.generator)
    proposals = torch.randn(2, 4, ACT, generator=twins.generator)
    coins = torch.randn(2, 4 * draws, 1, generator=twins.generator)
    noise = torch.cat([proposals.repeat(1, draws, 1), coins], -1)
    actions = twins.agent.act(obs.repeat(1, draws, 1), noise, explore=True).view(2, draws, 4, ACT)
    for m, plain in enumerate(twins.references):
        _, new, p_new = plain.candidates(obs[m].double(), proposals[m].double())
        share = ((actions[m] - new).abs().amax(-1) < 1e-4).double().mean(0)
        assert p_new.max() - p_new.min() > 0.2
        assert share.tolist() == pytest.approx(p_new.tolist(), abs=0.015)  # 4 standard errors


def test_pex_freezes_the_offline_policy_and_starts_its_own_at_random():
    run = small("pex", **BRISK)
    offline = Twins(run, "offline").update(2)
    online = Twins(run, "online", after=offline)
    pretrained = offline.agent.actor
    assert not torch.equal(online.agent.actor.net.weights, pretrained.net.weights)
    assert not online.agent.actor.log_std().any()
    online.update(2)
    torch.testing.assert_close(
        online.agent.offline_actor.state_dict(), pretrained.state_dict(), rtol=0, atol=0
    )
