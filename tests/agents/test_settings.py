"""The shipped defaults are the published ones, every setting has an effect, and bad ones are refused."""

import copy

import pytest
import torch

from o2o import O2OError
from o2o.agents import build
from o2o.testing.rig import Rig
from tests.agents.settings import PRETRAINED, shipped, small
from tests.agents.twins import KEYS, as_plain

COMMON = {"hidden": [256, 256], "critics": 2, "layer_norm": False}
COMMON |= {"actor_lr": 3e-4, "critic_lr": 3e-4, "discount": 0.99, "tau": 0.005}
TD3 = COMMON | {"target_critics": 2, "actor_critics": 1, "actor_every": 2}
TD3 |= {"target_noise": 0.2, "target_noise_clip": 0.5, "exploration_noise": 0.1}
TD3_BC = TD3 | {"q_weight": 2.5}
SAC = COMMON | {"init": "torch", "target_critics": 2, "actor_value": "min", "actor_every": 1}
SAC |= {"temperature": 1, "temperature_lr": 3e-4, "temperature_gradient": "log_alpha", "entropy_per_dim": -1}
RLPD = SAC | {"critics": 10, "layer_norm": True, "init": "xavier", "actor_value": "mean", "actor_every": 20}
RLPD |= {"temperature_gradient": "alpha", "entropy_per_dim": -0.5}
AWAC = COMMON | {"hidden": [256] * 3, "temperature": 0.3333, "weights": "exp", "max_weight": 100}
IQL = COMMON | {"expectile": 0.7, "beta": 3, "max_weight": 100, "actor_decay_steps": None}
IQL_OFFLINE = IQL | {"actor_decay_steps": 1_000_000}
TDC = TD3_BC | {"alpha": 1, "f_start": 1, "f_decay": 1e-4, "scale_energy": True, "exploration_noise": 0.2}
UNIFORM, HALF = ("Uniform", {}), ("Mix", {"offline_share": 0.5})
DRB = ("DRB", {"cooling": 0.99998, "p_off": "algorithm1"})

PUBLISHED = {  # offline, online, sampler, normalize, reward scale, updates for each step, warm-up
    "td3": (None, ("TD3", TD3), None, False, 1, 1, 25_000),
    "ddpg": (None, ("DDPG", COMMON | {"critics": 1, "exploration_noise": 0.1}), None, False, 1, 1, 25_000),
    "sac": (None, ("SAC", SAC), None, False, 1, 1, 5_000),
    "rlpd": (None, ("SAC", RLPD), HALF, False, 1, 20, 5_000),
    "td3_bc": (("TD3BC", TD3_BC), ("TD3BC", TD3_BC), UNIFORM, True, 1, 1, 0),
    "drb_tdc": (("TD3BC", TD3_BC), ("DRBTDC", TDC), DRB, True, 1, 1, 5_000),
    "awac": (("AWAC", AWAC), ("AWAC", AWAC), UNIFORM, True, 1, 1, 0),
    "iql": (("IQL", IQL_OFFLINE), ("IQL", IQL), UNIFORM, False, "return_range", 1, 0),
    "pex": (
        ("IQL", IQL_OFFLINE),
        ("PEX", IQL | {"kappa": 10, "new_policy": "random"}),
        *(HALF, False, "return_range", 1, 5_000),
    ),
}


# The papers' networks are plain, and their targets have no further options.
PLAIN = {"tanh_mean": True, "actor_layer_norm": False, "critic_hidden": None, "spread": "network"}
PLAIN |= {"backup_entropy": True, "backup_actions": 1}


def stated(node):
    plain = PLAIN | {"tanh_mean": not node["_target_"].endswith("AWAC")}
    assert {key: node[key] for key in plain if key in node}.items() <= plain.items()
    return {key: value for key, value in node.items() if key not in ("_target_", *plain)}


def summary(run):
    algo = run.algo
    nodes = [
        node and (node["_target_"].rpartition(".")[2], stated(node))
        for node in (algo.offline, algo.online, algo.sampler)
    ]
    return (*nodes, algo.normalize, algo.reward_scale, algo.updates_per_step, run.online.warmup)


FLOW = COMMON | {"hidden": [512] * 4, "layer_norm": "after", "flow_steps": 10, "target_value": "mean"}
BEST_OF_32 = FLOW | {"candidates": 32, "decay_steps": None}
FLOWS = {  # the class, its settings on scene, the chunk and the warm-up
    "qc": ("QC", BEST_OF_32, 5, 5_000),
    "ifql": ("IFQL", BEST_OF_32 | {"target_value": "min", "expectile": 0.9}, 1, 0),
    "qc_fql": ("FQL", FLOW | {"distill_weight": 300, "normalize_q": False}, 5, 5_000),
}


@pytest.mark.parametrize("algo", FLOWS)
def test_the_flow_methods_have_their_authors_settings(algo):
    run, (name, settings, chunk, warmup) = shipped(algo, "env=scene-play-singletask"), FLOWS[algo]
    assert summary(run) == ((name, settings), (name, settings), UNIFORM, False, 1, 1, warmup)
    assert (run.algo.chunk, run.batch_size) == (chunk, 256)


@pytest.mark.parametrize("algo", PUBLISHED)
def test_defaults_are_the_published_ones(algo):
    run = shipped(algo)
    assert summary(run) == PUBLISHED[algo]
    assert (run.batch_size, run.online.steps) == (256, 250_000)
    assert run.offline.steps == (1_000_000 if algo in PRETRAINED else 0)


def test_the_ensemble_differs_from_drb_tdc_in_its_documented_settings_only():
    (_, offline), (_, online), *rest = PUBLISHED["drb_tdc"]
    changed = {"critics": 5, "actor_critics": 5, "layer_norm": True, "n_step": 3, "evaluate_target": True}
    off = {"critic_only": 0, "candidates": 1, "optimism": 0}
    off |= {"scale_energy": False, "exploration_noise": 0.1}  # it has the other reading of the paper
    expected = ("NStepTD3BC", offline | changed), ("DRBTDCEnsemble", online | changed | off), *rest
    assert summary(shipped("drb_tdc_ensemble")) == expected


def test_each_ablation_changes_one_thing():
    offline, (name, online), sampler, *rest = PUBLISHED["drb_tdc"]
    coin, unconstrained = ("Coin", {"p_off": 0.5}), (name, online | {"f_start": 0})
    assert summary(shipped("drb_tdc", "ablation=no_drb")) == (offline, (name, online), coin, *rest)
    assert summary(shipped("drb_tdc", "ablation=no_tdc")) == (offline, unconstrained, sampler, *rest)
    assert summary(shipped("drb_tdc", "ablation=[no_drb,no_tdc]")) == (offline, unconstrained, coin, *rest)
    eq5 = ("DRB", sampler[1] | {"p_off": "eq5"})
    assert summary(shipped("drb_tdc", "ablation=eq5")) == (offline, (name, online), eq5, *rest)


@pytest.mark.parametrize(
    ("ablation", "override"),
    [
        ("no_encoder", "algo.offline.encoder_tau=0.0"),  # which the online phase follows
        ("no_n_step", "algo.offline.n_step=1"),
        ("no_drb", "algo/sampler=coin"),
        ("no_tdc", "algo.online.f_start=0.0"),
        ("no_floor", "algo.online.fall_weight=0.0"),
    ],
)
def test_each_ablation_of_drb_tdc_plus_is_one_override(ablation, override):
    ablated = summary(shipped("drb_tdc_plus", f"ablation={ablation}"))
    assert ablated == summary(shipped("drb_tdc_plus", override)) != summary(shipped("drb_tdc_plus"))


@pytest.mark.parametrize(
    ("algo", "phase", "network", "variance"),
    [
        ("td3", "online", "critic", 1 / 3),
        ("awac", "offline", "actor", 1 / 3),
        ("iql", "offline", "actor", 2),
        ("iql", "offline", "critic", 2),
        ("iql", "offline", "value", 2),
        ("pex", "online", "actor", 1),
        ("rlpd", "online", "actor", 1),
        ("rlpd", "online", "critic", 1),
    ],
)
def test_initial_weights_have_the_authors_scale(algo, phase, network, variance):
    """Times its width, a square layer has variance 1/3 in PyTorch, 2 if orthogonal and 1 with Xavier's."""
    agent = build.build_agent(getattr(shipped(algo).algo, phase), phase, KEYS[:1], 3, 2)
    square = next(view for view in as_plain(getattr(agent, network), 0) if view.shape == (256, 256))
    assert 256 * square.var().item() == pytest.approx(variance, rel=0.03)


OTHER = {"hidden": [12, 9], "init": "orthogonal", "weights": "softmax", "new_policy": "copy"}
OTHER |= {"critics": 3, "target_critics": 1, "actor_critics": 2, "actor_every": 3, "actor_decay_steps": 4}
OTHER |= {"max_weight": 0.5, "f_decay": 0.1, "cooling": 0.5, "p_off": "eq5", "decay_steps": 4}
OTHER |= {"critic_hidden": [7], "spread": "free", "backup_actions": 2, "candidates": 2, "flow_steps": 2}
SWAPS = {"after": True, "min": "mean", "mean": "min", "alpha": "log_alpha", "log_alpha": "alpha"}


def another(key, value):
    if key in OTHER:
        return OTHER[key]
    return not value if isinstance(value, bool) else SWAPS.get(value) or value / 2


def trained(run, part):
    """With its network sizes changed an online agent cannot take over, so most start from scratch."""
    if part == "online" and "new_policy" not in run.algo.online:
        run = run.model_copy(update={"algo": run.algo.model_copy(update={"offline": None})})
    rig = Rig(run, "offline" if part == "offline" else "online", [1])
    rig.train(6)
    return rig.outcome()


@pytest.mark.parametrize("algo", [*PUBLISHED, pytest.param("ifql", marks=pytest.mark.slow)])
def test_every_hyperparameter_changes_the_weights_the_metrics_or_the_action(algo):
    run = small(algo, *(["algo.updates_per_step=2"] if algo == "rlpd" else []))
    for part in ("offline", "online", "sampler"):
        node = getattr(run.algo, part) or {}
        usual = node and trained(run, part)
        for key in node.keys() - {"_target_"}:
            changed = copy.deepcopy(run)
            getattr(changed.algo, part)[key] = another(key, node[key])
            if algo == "pex" and key in ("hidden", "critics", "layer_norm", *PLAIN):
                changed.algo.offline[key] = another(key, node[key])
            outcome = trained(changed, part)
            same = all(name in outcome and torch.equal(outcome[name], value) for name, value in usual.items())
            assert not same, f"algo.{part}.{key} is ignored"


@pytest.mark.parametrize("word", ["no", "off", "False", "'false'", "0"])
def test_a_word_for_no_switches_an_option_off(word):
    assert shipped("td3_bc", f"algo.normalize={word}").algo.normalize is False
    node = shipped("rlpd", f"algo.online.layer_norm={word}").algo.online
    assert build.resolve(node, build.Agent, "algo.online")[1].layer_norm is False


@pytest.mark.parametrize(
    ("algo", "override", "message"),
    [
        ("td3_bc", "algo.normalize=nope", "algo.normalize='nope'"),
        ("iql", "algo.offline.expectle=0.9", "Did you mean algo.offline.expectile"),
        ("iql", "algo.tau=0.1", "Did you mean algo.offline.tau or algo.online.tau"),
        ("sac", "algo.tau=0.1", "Did you mean algo.online.tau"),
        ("iql", "algo.offline.lr=1e-3", "Did you mean algo.offline.actor_lr or algo.offline.critic_lr"),
        ("sac", "algo.sampler=mix", "as algo/sampler=mix"),
        ("iql", "algo.offline.expectile=7", "algo.offline.expectile=7"),
        ("qc", "algo.offline.candidates=0", "algo.offline.candidates=0"),
        ("ifql", "algo.offline.target_value=max", "'mean' or 'min'"),
        ("awac", "algo.offline.weights=soft", "'exp' or 'softmax'"),
        ("td3", "algo.online.critics=1", "cannot exceed critics"),
        ("sac", "algo.online.target_critics=3", "cannot exceed critics"),
        ("drb_tdc", "algo.online.hidden=[4]", "Set network sizes under algo.offline"),
        ("pex", "algo.online.hidden=[4]", "PEX needs the offline policy"),
        ("iql", "algo/sampler=drb", "needs an energy"),
        ("td3", "algo.online._target_=absent.Agent", "Put its module in the --config-dir folder"),
    ],
)
def test_bad_settings_are_refused_with_their_cause(algo, override, message):
    with pytest.raises(O2OError, match=message):
        build.check(small(algo, override))
