import gymnasium
import mujoco
import numpy as np
import pytest

from o2o.config import EnvSettings
from o2o.envs.make import make
from o2o.errors import O2OError

ROBOTS = ["HalfCheetah", "Hopper", "Walker2d", "AntMaze-Umaze"]
SCALES = ["mass_scale", "friction_scale", "gravity_scale"]


def robot(name, **kwargs):
    task = gymnasium.make(f"o2o.envs:o2o/{name}-D4RL-v0", **kwargs).unwrapped
    task.reset(seed=0)
    return task


def lift(task, by):
    position = task.init_qpos.copy()
    position[2 if task.model.nq == 15 else 1] += by
    task.set_state(position, task.init_qvel)


def properties(task):
    """The weight that the dynamics feel, the friction of the contacts, and the acceleration in free fall."""
    model, data, up = task.model, task.data, 2 if task.model.nq == 15 else 1
    lift(task, -0.7)
    friction = data.contact.friction[:, 0].max()
    lift(task, 3)
    mujoco.mj_subtreeVel(model, data)
    weight = data.qfrc_bias[up]
    task.step(np.zeros(model.nu))
    mujoco.mj_forward(model, data)
    mujoco.mj_subtreeVel(model, data)
    return np.array([weight, friction, data.subtree_linvel[1, 2] / task.dt])


@pytest.mark.parametrize("name", ROBOTS)
def test_each_scale_changes_its_own_property(name):
    plain = properties(robot(name))
    assert plain[2] == pytest.approx(-9.81, rel=0.01)
    for scale, factors in zip(SCALES, [(1.5, 1, 1), (1, 1.5, 1), (1.5, 1, 1.5)], strict=True):
        np.testing.assert_allclose(properties(robot(name, **{scale: 1.5})) / plain, factors, rtol=0.01)
    heavy, usual = robot(name, mass_scale=2).model, robot(name).model
    np.testing.assert_array_equal(heavy.body_inertia, 2 * usual.body_inertia)
    assert heavy.body_subtreemass[1] == pytest.approx(2 * usual.body_mass.sum())


@pytest.mark.parametrize("name", ROBOTS)
def test_scales_of_one_change_no_bit_and_any_other_changes_the_motion(name):
    def end(**kwargs):
        task = robot(name, **kwargs)
        return [
            task.step(action)[0] for action in np.random.default_rng(0).uniform(-1, 1, (40, task.model.nu))
        ][-1]

    plain = end()
    for scale in SCALES:
        assert np.abs(end(**{scale: 0.5}) - plain).max() > 1e-3
    np.testing.assert_array_equal(end(mass_scale=1, friction_scale=1.0, gravity_scale=np.float32(1)), plain)


@pytest.mark.parametrize("value", [0, -1.3, float("nan"), float("inf"), 1e6, "heavy", True, None, [1, 2]])
@pytest.mark.parametrize(("name", "scale"), list(zip(ROBOTS[1:], SCALES, strict=True)))
def test_a_bad_scale_is_refused_by_name(name, scale, value):
    with pytest.raises(O2OError, match=rf"{scale} must be a number from 0\.01 to 100, not"):
        make(EnvSettings(name="changed", id=f"o2o.envs:o2o/{name}-D4RL-v0", kwargs={scale: value}))
