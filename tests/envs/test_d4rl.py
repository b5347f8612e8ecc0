import copy
import subprocess
import sys

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from experiments.replicas.physics import one_step_errors, replay
from o2o.envs import recorded_steps

TASKS = ["HalfCheetah", "Hopper", "Walker2d"]
MASSES = {
    "HalfCheetah": [6.360313, 1.535248, 1.580940, 1.069191, 1.425587, 1.178851, 0.849869],
    "Hopper": [3.534292, 3.926991, 2.714336, 5.089380],
    "Walker2d": [3.534292, *[3.926991, 2.714336, 2.940531] * 2],
}


def make(task, **kwargs):
    return gymnasium.make(f"o2o.envs:o2o/{task}-D4RL-v0", **kwargs)


@pytest.mark.parametrize("quality", ["medium", "medium-replay", "expert"])
@pytest.mark.parametrize("task", TASKS)
def test_real_transitions_replay(slices, task, quality):
    obs_error, reward_error = one_step_errors(make(task), slices / f"{task.lower()}-{quality}-v2.npz", 300)
    assert obs_error < 1e-5
    assert reward_error < 1e-5


@pytest.mark.parametrize("task", TASKS)
def test_recorded_steps_replay_in_our_task_and_not_in_todays(task, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # v5's HalfCheetah leaves a log behind
    assert recorded_steps.error(task) < 1e-5
    assert recorded_steps.error(task, gymnasium.make(f"{task}-v5")) > 0.01


def test_real_transitions_do_not_replay_in_todays_task(slices):
    assert one_step_errors(gymnasium.make("Hopper-v5"), slices / "hopper-medium-v2.npz", 100)[0] > 1e-3


@pytest.mark.parametrize("task", ["Hopper", "Walker2d"])
def test_real_falls_end_the_episode_and_earn_the_alive_bonus(slices, task):
    env, rows = make(task), dict(np.load(slices / f"{task.lower()}-medium-replay-v2.npz"))
    falls = np.flatnonzero(rows["terminals"])
    falls = [row for row in falls if np.abs(rows["observations"][row - 1 : row + 1]).max() < 10]
    assert falls
    for row in falls:
        assert not replay(env, rows["observations"][row - 1], rows["actions"][row - 1])[2]
        _, reward, fallen = replay(env, rows["observations"][row], rows["actions"][row])
        assert fallen
        assert reward == pytest.approx(rows["rewards"][row], abs=1e-3)


@pytest.mark.parametrize("task", TASKS)
def test_body_masses(task):
    np.testing.assert_allclose(make(task).unwrapped.model.body_mass[1:], MASSES[task], atol=1e-6)


def test_the_walkers_feet_have_unequal_friction():
    model = make("Walker2d").unwrapped.model
    assert [model.geom(foot).friction[0] for foot in ("foot_geom", "foot_left_geom")] == [0.9, 1.9]


@pytest.mark.filterwarnings("ignore:.*out of date")
@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize(
    "kwargs", [{}, {"forward_reward_weight": 2, "ctrl_cost_weight": 0.3, "reset_noise_scale": 0.02}]
)
def test_all_but_the_model_is_v4(task, kwargs, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # v4's HalfCheetah leaves a log behind
    ours, v4 = make(task, **kwargs), gymnasium.make(f"{task}-v4", **kwargs)
    v4.unwrapped.model = copy.copy(ours.unwrapped.model)
    v4.unwrapped.data = mujoco.MjData(v4.unwrapped.model)
    assert (ours.observation_space, ours.action_space) == (v4.observation_space, v4.action_space)
    np.testing.assert_array_equal(ours.reset(seed=3)[0], v4.reset(seed=3)[0])
    ends = 0
    for action in np.random.default_rng(0).uniform(-1, 1, (1000, *v4.action_space.shape)):
        got, expected = ours.step(action), v4.step(action)
        np.testing.assert_array_equal(got[0], expected[0])
        assert got[1] == pytest.approx(expected[1], abs=1e-9)
        assert got[2:4] == expected[2:4]
        if got[2] or got[3]:
            ends += 1
            np.testing.assert_array_equal(ours.reset()[0], v4.reset()[0])
    assert ends


@pytest.mark.filterwarnings("ignore:.*infinity")
@pytest.mark.parametrize("task", TASKS)
def test_gymnasiums_checker_passes(task):
    check_env(make(task).unwrapped, skip_render_check=True)


def test_changing_one_model_leaves_the_next_alone():
    make("Hopper").unwrapped.model.body_mass[1] = 99
    assert make("Hopper").unwrapped.model.body_mass[1] == pytest.approx(MASSES["Hopper"][0])


@pytest.mark.parametrize(("action", "cause"), [(0.5, "shape"), ([0, 0], "shape"), ([0, np.nan, 0], "finite")])
def test_a_bad_action_is_refused(action, cause):
    env = make("Hopper").unwrapped
    env.reset(seed=0)
    with pytest.raises(ValueError, match=cause):
        env.step(action)


def test_the_tasks_work_alone_and_in_silence(tmp_path):
    script = f"""
import sys, gymnasium
for task in {TASKS}:
    env = gymnasium.make(f"o2o.envs:o2o/{{task}}-D4RL-v0")
    env.reset(seed=0)
    env.step(env.action_space.sample())
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())
