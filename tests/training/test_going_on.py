"""`start_from=`: a run goes on from another's latest networks, which get the inputs that they learnt with."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

import o2o
from o2o.config import compose
from o2o.policies.export import export
from o2o.runs import checkpoint, weights
from o2o.training import going_on
from tests.runs.released.record import HERE
from tests.training import quick, tiny

STATES = np.random.default_rng(0).normal(size=(7, 3)).astype(np.float32)
STILL = ("algo.offline.actor_lr=1e-12", "online.steps=0")  # so that the policy stays the one that it took


def go_on(root, source, *more, **options):
    return quick.train(root, f"start_from={source}", *more, sizes=False, **options)


def actions(run):
    return o2o.load_policy(run)(STATES)


@pytest.fixture
def source(tmp_path):
    return quick.train(tmp_path, "algo.online.actor_lr=0.05", out="first")[0]


def test_it_takes_the_latest_networks_and_their_scaling_round_after_round(tmp_path, source):
    assert not np.allclose(actions(source), o2o.load_policy(source, "pretrained")(STATES), atol=1e-3)
    run, factor = source, weights.read_latest(source.folder).header.reward_factor
    for seed in (5, 6):
        log = tiny.write_data(tmp_path / f"{seed}.npz", 3, 1, seed=seed)
        (run,) = go_on(tmp_path, run.folder, f"data.path={log}", *STILL)
        assert actions(run) == pytest.approx(actions(source), abs=1e-6)
        assert (run.settings["algo.offline.hidden"], run.settings["algo.reward_scale"]) == ([4], factor)


def test_online_the_policy_acts_from_the_first_step_of_the_warm_up(tmp_path, source):
    (run,) = go_on(tmp_path, source.folder, "offline.steps=0", "algo.online.exploration_noise=0")
    assert tiny.evaluations(run.folder)["online", 0] == pytest.approx(source.final_return)
    rows = checkpoint.load(run.folder).tensors["online_rows"][:2].numpy()
    assert 2 * rows[:, 3] == pytest.approx(o2o.load_policy(source)(rows[:, :3])[:, 0], abs=1e-5)


@pytest.mark.parametrize("algo", ["iql", "pex", "sac", "td7", "drb_tdc_plus", "fql", "rlpd"])
def test_a_method_goes_on_online_from_itself(tmp_path, algo):
    more = ["offline.steps=0"] if algo in tiny.SCRATCH else []
    (first,) = quick.train(tmp_path, *more, algo=algo, out="first")
    (run,) = go_on(tmp_path, first.folder, "offline.steps=0", algo=algo)
    assert run.status == "finished"
    if first.scored_policy != "selected":
        assert tiny.evaluations(run.folder)["online", 0] == pytest.approx(first.final_return)


@pytest.mark.parametrize(
    ("phase", "more"), [("offline", []), ("online", ["offline.steps=0", "algo.online.average_rate=null"])]
)
def test_an_agent_that_keeps_no_long_average_starts_from_that_of_its_source(tmp_path, phase, more):
    (first,) = quick.train(tmp_path, "algo.online.actor_lr=0.05", algo="drb_tdc_plus", out="first")
    (run,) = compose.members(compose.compose(quick.overrides(tmp_path, *more, algo="drb_tdc_plus")))
    found = weights.read_latest(first.folder)
    agent, _ = going_on._taken_over(run, (0, ""), found)
    scored = found.tensors["agent.averaged_actor.net.weights"]
    assert going_on.first_phase(run) == phase
    assert not scored.equal(found.tensors["agent.target_actor.net.weights"])
    assert agent.actor.net.weights.equal(scored) and agent.target_actor.net.weights.equal(scored)


def test_a_record_of_returns_stays_with_the_run_that_set_it(tmp_path):
    selecting = "algo.online.judged_episodes=3"
    (first,) = quick.train(tmp_path, selecting, algo="drb_tdc_plus", out="first")
    found = weights.read_latest(first.folder)
    assert found.tensors["agent.episodes"].item() == 1
    (run,) = compose.members(
        compose.compose(quick.overrides(tmp_path, selecting, "offline.steps=0", algo="drb_tdc_plus"))
    )
    agent, _ = going_on._taken_over(run, (0, ""), found)
    assert (agent.episodes.item(), agent.record.item()) == (0, 0)


@pytest.mark.parametrize(("phase", "more"), [("offline", []), ("online", ["offline.steps=0"])])
def test_it_resumes_exactly_and_each_seed_has_its_own_source(tmp_path, monkeypatch, phase, more):
    firsts = quick.train(tmp_path, "seed=[0,1]")
    with quick.stopped_at(phase, 2):
        go_on(tmp_path, tmp_path / "runs", "seed=[0,1]", *more)
    resumed = go_on(tmp_path, tmp_path / "runs", "seed=[0,1]", *more)
    monkeypatch.setenv("O2O_CACHE", str(tmp_path / "empty"))
    unbroken = go_on(tmp_path, tmp_path / "runs", "seed=[0,1]", *more, out="again")
    for one, other, first in zip(resumed, unbroken, firsts, strict=True):
        tiny.assert_same_state(one.folder, other.folder)
        assert actions(one) == pytest.approx(actions(first), abs=0.05)


def test_other_networks_are_another_run_and_another_pretraining(tmp_path, source):
    (other,) = quick.train(tmp_path, "seed=1", out="first")
    (ours,) = go_on(tmp_path, source.folder, *STILL)
    shutil.copy(other.folder / checkpoint.LATEST, source.folder)
    with pytest.raises(o2o.O2OError, match="have changed since"):
        go_on(tmp_path, source.folder, *STILL)
    (ours,) = go_on(tmp_path, source.folder, *STILL, "rerun=true")
    assert actions(ours) == pytest.approx(actions(other), abs=1e-6)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["algo.offline.hidden=[9]"], r"cannot take over the policy .* hidden=\[4\]"),
        (["algo=fql"], "cannot take over the policy"),
        (["algo.normalize=false"], "would be ignored"),
        (["algo=sac"], "no offline phase, so offline.steps would be ignored"),
        (["offline.steps=0", "online.steps=0"], "nothing to train"),
        (["pretrained=x"], "not both"),
    ],
)
def test_what_cannot_be_done_as_typed_is_refused(tmp_path, source, more, message):
    with pytest.raises(o2o.O2OError, match=message):
        go_on(tmp_path, source.folder, *more)
    assert not (tmp_path / "runs").exists()


@pytest.mark.parametrize("algo", ["drb_tdc_tiny", "sac"])
def test_an_earlier_releases_run_is_a_source(algo):
    folder = next(HERE.glob(f"runs/{algo}*_seed0"))
    found, policy = weights.read_latest(folder), o2o.load_policy(folder)._controller
    assert torch.equal(found.tensors["agent.actor.net.weights"], policy.agent.actor.net.weights)
    assert torch.equal(found.tensors["obs_std"], policy.obs_std)


def plant(root, name, *more, columns=("obs_heat", "obs_flow", "act_valve", "act_fan"), reach=1.0):
    """A run on a table with these columns, and no simulator."""
    rng = np.random.default_rng(0)
    table = {column: rng.normal(0, 0.1, 60).cumsum() for column in columns if column.startswith("obs")}
    table |= {
        column: rng.permutation(np.linspace(-reach, reach, 60)) for column in columns if column not in table
    }
    table |= {"reward": rng.random(60), "terminated": False, "truncated": np.arange(60) % 20 == 19}
    pd.DataFrame(table).to_csv(root / f"{name}.csv", index=False)
    words = [word for word in quick.overrides(root, algo="awac") if not word.startswith("env.")]
    return o2o.train(*words, f"data.path={root / name}.csv", "data.timing=step", *STILL, *more)[0]


def test_a_new_log_is_read_in_the_order_and_within_the_bounds_of_the_first(tmp_path):
    first = plant(tmp_path, "spring")
    shuffled = ("obs_flow", "obs_heat", "act_fan", "act_valve")
    second = plant(tmp_path, "summer", f"start_from={first.folder}", columns=shuffled, reach=0.3)
    assert second.data["schema"]["columns"]["observations"] == ["obs_heat", "obs_flow"]
    assert second.data["schema"]["columns"]["actions"] == ["act_valve", "act_fan"]
    policy, want = o2o.load_policy(second), o2o.load_policy(first)([0.1, 0.2])
    assert policy.spaces.high.tolist() == [1, 1]
    assert policy({"obs_flow": 0.2, "obs_heat": 0.1, "time": "noon"}) == pytest.approx(want, abs=1e-6)
    assert policy(pd.DataFrame({"obs_flow": [0.2], "obs_heat": [0.1]}))[0] == pytest.approx(want, abs=1e-6)
    with pytest.raises(o2o.O2OError, match="lacks obs_heat"):
        policy({"obs_flow": 0.2})

    extra = {"o2o.json": ""}
    torch.export.load(export(second, tmp_path / "policy.pt2"), extra_files=extra)
    assert json.loads(extra["o2o.json"])["observation_columns"] == ["obs_heat", "obs_flow"]


@pytest.mark.parametrize(
    ("more", "log", "message"),
    [
        ([], {"columns": ("obs_heat", "obs_load", "act_valve", "act_fan")}, "observations from the columns"),
        (["data.columns.actions=[act_fan,act_valve]"], {}, "actions from the columns"),
        ([], {"reach": 3.0}, r"learnt action 0 within \[-1, 1\], and this log has it from -3 to 3"),
    ],
)
def test_a_log_that_means_something_else_is_refused(tmp_path, more, log, message):
    first = plant(tmp_path, "spring")
    with pytest.raises(o2o.O2OError, match=message):
        plant(tmp_path, "summer", f"start_from={first.folder}", *more, **log)
