import random
import sys

import numpy as np
import pytest
import torch

from o2o.config.identity import derive_seed
from o2o.envs.pool import Pool
from o2o.envs.success import outcome_after, success_rate
from o2o.envs.trial import try_task
from o2o.errors import O2OError
from tests.envs import rigs
from tests.envs.rigs import breaking, rig
from tests.envs.test_pool import step
from tests.envs.toys import task

POOLS = [(3, 0), (1, 0)]


@pytest.mark.parametrize(
    ("kind", "message"),
    [
        (rigs.OldReset, "in reset: TypeError.*old Gym interface"),
        (rigs.BareReset, r"in reset: it did not return \(obs, info\).*old Gym interface"),
        (rigs.OldStep, "at step 1 of an episode: ValueError.*old Gym interface"),
        (rigs.Exiting, r"at step 1 of an episode: it called sys.exit\(0\) \(.*rigs.py, line \d+\)"),
        (breaking(5, obs=[1.0]), r"at step 5 .* shape \(1,\), but its observation_space has 3 numbers"),
        (breaking(2, obs=[0, np.inf, 0]), "at step 2 .* number 1 of its observation is inf"),
        (breaking(2, obs={"a": 1}), "at step 2 .* its observation is a dict"),
        (breaking(4, reward=np.nan), "at step 4 .* its reward is nan"),
        (breaking(1, reward=1e39), r"at step 1 .* its reward is 1e\+39"),
        (breaking(1, reward=None), "at step 1 .* its reward is None, which is not one number"),
        (breaking(1, reward=np.ones(2)), "at step 1 .* not one number"),
        (breaking(1, end=np.zeros(2)), "at step 1 .* not one bool each"),
        (breaking(1, reward=False, end=-0.5), "at step 1 .* flags are -0.5 and False"),
        (breaking(1, cut={"a": 1}), "at step 1 .* not one bool each"),
        (breaking(1, end="False"), "at step 1 .* not one bool each"),
        (breaking(1, end=torch.zeros(2)), "at step 1 .* not one bool each"),
        (breaking(1, reward=10**400), "at step 1 .* not one number"),
        (breaking(1, obs=torch.zeros(3, requires_grad=True)), "at step 1 .* is a Tensor.*requires grad"),
        (rigs.Transposed, r"in reset: .* shape \(3, 2\), .* shape \(2, 3\)"),
    ],
)
def test_a_fault_is_blamed_on_the_task(kind, message):
    with pytest.raises(O2OError, match=rf"^The task Rig\d+-v0 failed {message}"):
        try_task(rig(kind), POOLS)


def test_an_exit_while_the_task_is_built_is_a_message():
    with pytest.raises(O2OError, match=r"Cannot make env.id=Rig.*sys.exit\('no licence'\)"):
        try_task(rig(lambda: sys.exit("no licence")))


@pytest.mark.parametrize(
    ("kind", "warning"),
    [
        (rigs.Rig, ""),
        (rigs.Legacy, ""),
        (rigs.Global, ""),
        (breaking(1, obs=[[1, 2, 3]], reward=np.ones(1), end=0, info=None), ""),
        (rigs.Unseeded, "does not repeat"),
        (rigs.LateNoise, "does not repeat"),
        (rigs.Shared, "disturb each other"),
        (breaking(4, obs=[0, 0, 101]), "number 2 of an observation was 101, outside [-100, 100]"),
    ],
)
def test_what_only_weakens_a_run_is_one_warning(kind, warning, capsys):
    assert try_task(rig(kind), POOLS).obs_dim == 3
    said = capsys.readouterr().err
    assert warning in said and said.count("Warning") == bool(warning)


def test_every_copy_that_the_run_needs_is_opened_and_closed(monkeypatch):
    monkeypatch.setattr(rigs.Device, "most", 4)
    try_task(rig(rigs.Device), POOLS)
    with pytest.raises(O2OError, match=r"device is busy.*opens 5 copies at once.*env.single_instance=true"):
        try_task(rig(rigs.Device), [(3, 0), (2, 0)])
    assert rigs.Device.in_use == 0


def test_only_a_users_task_gets_short_seeds():
    whole = derive_seed(7, 0)
    with Pool([task("Pendulum-v1"), task(), task()], [7] * 3, long_seeds=[False, False, True]) as pool:
        assert pool.episode_seeds == [whole, whole % 2**31, whole] and whole > 2**32


def test_global_draws_are_each_copys_own_and_leave_the_callers_alone():
    noisy = rig(rigs.Global)
    np.random.seed(3)
    random.seed(3)
    with Pool([noisy] * 3, [0, 1, 2]) as group, Pool([noisy], [1]) as alone:
        together, apart = (np.array([step(pool).rewards for _ in range(8)]) for pool in (group, alone))
        assert together[:, 1].tolist() == apart[:, 0].tolist() and len(np.unique(together)) == 24
        assert alone.restore(0, group.state(1))
    assert (np.random.rand(), random.random()) == (np.random.RandomState(3).rand(), random.Random(3).random())


@pytest.mark.parametrize(
    ("info", "outcome"),
    [
        ({"success": True}, 1),
        ({"is_success": np.float32(0)}, 0),
        ({"goal_achieved": np.array([True])}, 1),
        ({"is_success": {"task": True, "grasp": False}}, 1),
        ({"success": np.nan}, 0),
        ({"success": None, "solved": 1}, 1),
        ({"success": "no"}, np.nan),
        ({"success": [[1], [1, 0]]}, np.nan),
        ({"successor": True}, np.nan),
        (None, np.nan),
    ],
)
def test_the_usual_ways_to_report_success(info, outcome):
    np.testing.assert_equal(outcome_after(np.nan, info), outcome)


def test_success_at_any_step_counts_for_that_episode_and_survives_a_restore():
    touch = rig(breaking(2, info={"success": True}), max_episode_steps=3)
    with Pool([touch], [0]) as pool, Pool([touch], [0]) as other:
        for _ in range(2):
            step(pool)
        other.restore(0, pool.state(0))
        last = step(other)
        assert last.done and last.successes == 1 and np.isnan(step(other).successes)
    assert success_rate(np.array([1, np.nan, 0, np.nan])) == 0.25
    assert success_rate(np.full(2, np.nan)) is None
