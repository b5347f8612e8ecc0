import numpy as np
import pytest
import torch

from o2o.envs.pool import Pool
from o2o.envs.spaces import ActionBounds, flatten_obs, obs_shapes
from o2o.errors import O2OError
from tests.envs.toys import task

LOW, HIGH = np.float32([[-0.4, 0.1, 3, -3e38], [0.4, 0.7, 3, 3e38]])
UNIT = np.float32([*np.random.default_rng(0).uniform(-1.1, 1.1, (500, 4)), [1] * 4, [-1] * 4])


def test_arrays_and_tensors_get_the_same_bits_as_the_formula():
    expected = np.fmax(np.fmin((HIGH / 2 - LOW / 2) * UNIT + (LOW / 2 + HIGH / 2), HIGH), LOW)
    assert ActionBounds(LOW, HIGH).from_unit(UNIT).tobytes() == expected.tobytes()
    low, high, unit = map(torch.from_numpy, (LOW, HIGH, UNIT))
    assert ActionBounds(low, high).from_unit(unit).numpy().tobytes() == expected.tobytes()


def test_only_the_pool_replaces_nan():
    assert np.isnan(ActionBounds(LOW, HIGH).from_unit(np.float32([np.nan] * 4))).all()
    with Pool([task(kwargs={"low": 2.0, "high": 6.0})] * 2, [0, 1]) as pool:
        pool.send(np.float32([[np.nan], [-np.inf]]))
        assert pool.receive().next_obs[:, 1].tolist() == [6, 2]


NESTED = {"speed": 7, "goal": {"y": [5.0, 6.0], "x": True}, "arm": [[1, 2], [3, 4]], "goal_2": 9.0}


def test_a_dictionary_is_joined_by_name_or_in_the_order_of_its_chosen_keys():
    assert flatten_obs(NESTED).tolist() == [1, 2, 3, 4, 1, 5, 6, 9, 7]
    assert flatten_obs(NESTED, ["speed", "goal"]).tolist() == [7, 1, 5, 6]
    assert flatten_obs(NESTED, ["goal/y", "goal"]).tolist() == [5, 6, 1]
    assert flatten_obs({"goal_2": 9, "goal/y": [5, 6], "goal/x": 1}).tolist() == [1, 5, 6, 9]
    assert list(obs_shapes(NESTED, ["goal", "arm"]).items()) == [
        ("goal/x", ()),
        ("goal/y", (2,)),
        ("arm", (2, 2)),
    ]


@pytest.mark.parametrize("rows", [(0,), (5,), (2, 3)])
def test_rows_of_dictionaries_are_flattened_as_each_would_be(rows):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(*rows, 2, 2)), rng.integers(9, size=rows)
    flat = flatten_obs({"b": b, "a": {"c": a}}, row_axes=len(rows))
    assert flat.shape == (*rows, 5) and flat.dtype == np.float32
    for row in np.ndindex(rows):
        assert flat[row].tolist() == flatten_obs({"a": {"c": a[row]}, "b": b[row]}).tolist()


@pytest.mark.parametrize(
    ("obs", "keys", "message"),
    [
        ({"a": [1], "b": {"c": [2]}}, ["c"], "names 'c', but the observation has only a, b/c"),
        ({"a": [1], "b": ["left"]}, None, "b does not hold numbers"),
        ({"a": [1], "b": [1, 2]}, None, r"b has the shape \(2,\), but a has \(1,\) rows"),
        ({}, None, "empty"),
    ],
)
def test_a_dictionary_that_cannot_be_flattened_is_named(obs, keys, message):
    with pytest.raises(O2OError, match=message):
        flatten_obs(obs, keys, row_axes=1)
