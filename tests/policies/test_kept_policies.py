"""Policy files that the first release wrote. Every later one must open them, so never write them again."""

from pathlib import Path

import numpy as np
import pytest

from o2o import load_policy

STATES = [[100, 100, 100], [99, 101.5, 98]]
ACTIONS = {
    "drb_tdc": [[-0.146678, -0.104662], [0.029162, 0.662968]],
    "awac": [[-0.132178, -0.104149], [0.068696, 0.684943]],
    "pex": [[0.139208, 0.083316], [1.705936, -1.123617]],
    "sac": [[-1.999876, -2.0], [-1.999936, -2.0]],
}


@pytest.mark.parametrize("algo", ACTIONS)
def test_a_format_1_policy_still_acts_as_it_did(algo):
    policy = load_policy(Path(__file__).with_name("format1") / f"{algo}.safetensors")
    np.testing.assert_allclose(policy(STATES), ACTIONS[algo], atol=2e-5)
