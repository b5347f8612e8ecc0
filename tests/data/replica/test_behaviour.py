from pathlib import Path

import gymnasium
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors import safe_open

from experiments.replicas.published import RETURNS
from o2o.data import replica
from o2o.data.replica.behaviour import TASKS, Behaviour, episode

POLICIES = Path(replica.__file__).parent / "policies"


def test_an_action_by_hand():
    policy = Behaviour(
        shift=np.array([1.0]),
        scale=np.array([2.0]),
        weights=[np.array([[1.0, 0.5], [-1.0, 0.0]]), np.array([[0.1, 7.0], [0.0, 7.0]])],
        biases=[np.zeros(2), np.array([0.05, np.log(0.5)])],
        levels=np.zeros(1),
    )
    # The scaled state is 2 and the level 1, so the hidden units are 2.5 and 0.
    assert policy.act(np.array([5.0]), 1.0, np.array([0.4])) == pytest.approx(np.tanh([0.3 + 0.5 * 0.4]))


@given(st.integers(0, 10**6))
def test_any_twenty_episodes_cover_every_tenth_of_the_levels(first):
    policy = Behaviour(np.zeros(1), np.ones(1), [], [], levels=np.arange(10))
    assert {policy.level(number) for number in range(first, first + 20)} == set(range(10))


def test_the_policies_are_small_and_credit_d4rl():
    files = list(POLICIES.iterdir())
    assert {file.name for file in files} == {f"{name}.safetensors" for name in [*RETURNS, "ant"]}
    assert sum(file.stat().st_size for file in files) < 6e6
    assert all("D4RL" in safe_open(file, "np").metadata()["credit"] for file in files)


@pytest.mark.parametrize("name", [name for name in RETURNS if not name.endswith("replay")])
def test_a_policy_acts_like_the_real_one(slices, name):
    real, policy = np.load(slices / f"{name}-v2.npz"), Behaviour.load(POLICIES / f"{name}.safetensors")
    obs, actions = real["observations"][::20], real["actions"][::20]
    noise = np.random.default_rng(0).standard_normal(actions.shape)
    modes = np.array([policy.act(state, 0.0, 0 * draw) for state, draw in zip(obs, noise, strict=True)])
    drawn = np.array([policy.act(state, 0.0, draw) for state, draw in zip(obs, noise, strict=True)])
    assert (actions - modes).std() < 0.6 * actions.std(axis=0).mean()
    assert 0.55 < (drawn - modes).std() / (actions - modes).std() < 1.2


@pytest.mark.parametrize("task", TASKS)
def test_medium_replay_runs_from_helpless_to_medium(task):
    env, rng = gymnasium.make(TASKS[task]), np.random.default_rng(0)
    policy = Behaviour.load(POLICIES / f"{task}-medium-replay.safetensors")
    worst, best = (
        [episode(env, policy, policy.levels[end], rng)["rewards"].sum() for _ in range(5)] for end in (0, -1)
    )
    medium = RETURNS[f"{task}-medium"][0]
    assert min(worst) < (0.1 * medium if task == "halfcheetah" else 30)  # a cheetah cannot fall
    assert max(best) > 0.8 * medium
