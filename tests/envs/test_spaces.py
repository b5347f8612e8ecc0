import numpy as np
import torch

from o2o.envs.pool import Pool
from o2o.envs.spaces import ActionBounds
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
