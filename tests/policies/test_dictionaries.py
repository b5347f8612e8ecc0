"""A policy that was trained on dictionary observations takes them as its task gives them."""

import json

import numpy as np
import pytest

from o2o import O2OError, load_policy
from o2o.runs import archive
from tests.commands.far_task import PARTS, in_parts
from tests.commands.saved_runs import STATES, command, rewrite, trained


def test_it_learns_and_acts_as_on_the_flat_states(tmp_path):
    flat, parts = (
        load_policy(trained(tmp_path, "td3_bc")),
        load_policy(trained(tmp_path / "b", "td3_bc", *PARTS)),
    )
    assert np.ptp(flat(STATES), axis=0).min() > 0.1
    for states in (STATES, STATES[0], STATES.reshape(4, 50, 3)):
        np.testing.assert_array_equal(parts(in_parts(states)), flat(states))
        np.testing.assert_array_equal(parts(states), flat(states))
    for policy, obs, message in [
        (parts, {"action": 1.0}, "a dictionary with b/x"),
        (parts, {"action": 1.0, "b": {"x": [1.0]}}, r"b/x has the shape \(1,\), and should have \(2,\)"),
        (flat, in_parts(STATES), "size 3, not dictionaries"),
    ]:
        with pytest.raises(O2OError, match=message):
            policy(obs)


def test_it_is_scored_only_in_a_task_with_the_same_parts(tmp_path):
    run = trained(tmp_path, "td3_bc", *PARTS)
    assert json.loads(command("evaluate", run, "--json").stdout)["success"] is None
    assert ", reproduced" in command("evaluate", run).stdout
    with pytest.raises(O2OError, match="task has changed since training: the policy observes"):
        command("evaluate", rewrite(run, env={"obs_keys": ["b", "action"]}))
    facts, tensors = archive.read(run / "policy.safetensors", "policy")
    archive.write(run / "policy.safetensors", "policy", {**facts, "obs_shapes": {"a": [10**9]}}, tensors)
    with pytest.raises(O2OError, match="do not make 3 numbers"):
        load_policy(run)
