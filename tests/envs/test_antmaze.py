import pickle

import gymnasium
import mujoco
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from experiments.replicas.ant_physics import UNCORRECTED, ant_without, one_step_errors, real_rows
from o2o.config import EnvSettings
from o2o.data.replica.steering import RECIPES
from o2o.envs import recorded_steps
from o2o.envs.antmaze import AntMaze
from o2o.envs.mazes import MAZES
from o2o.envs.pool import Pool

VERSION = tuple(map(int, mujoco.__version__.split(".")[:2]))
NEEDED_FROM = {"weigh_capsules_as_cylinders": (2, 2), "restore_margins": (3, 5), "classical_rk4": (4, 0)}
STILL = np.zeros(8)


def make(maze="Umaze", **kwargs):
    return gymnasium.make(f"o2o.envs:o2o/AntMaze-{maze}-D4RL-v0", **kwargs)


def put(task, x, y, velocity=(0, 0), height=0.75, turn=(1, 0, 0, 0)):
    legs = np.array([0, 1, 0, -1, 0, -1, 0, 1])
    task.set_state(np.r_[x, y, height, turn, legs], np.r_[velocity, np.zeros(12)])


def replays(errors):
    return np.median(errors) < 1e-6 and np.percentile(errors, 99) < 1e-5


@pytest.fixture
def real(slices):
    folder = slices.with_name("sparse_slices")
    if not folder.is_dir():
        pytest.skip(f"no AntMaze slices in {folder}: set O2O_TEST_DATA")
    return folder


def test_real_rows_replay(real):
    assert replays(one_step_errors(AntMaze(), real, 20))


@pytest.mark.parametrize("correction", UNCORRECTED)
def test_real_rows_do_not_replay_without_a_correction_that_this_mujoco_needs(real, correction):
    needed = NEEDED_FROM[correction] <= VERSION
    assert replays(one_step_errors(ant_without(correction), real, 100)) != needed


def test_the_recorded_steps_tell_each_missing_correction_with_no_data():
    assert recorded_steps.error("AntMaze-Umaze") < 1e-5
    for correction, version in NEEDED_FROM.items():
        error = recorded_steps.error("AntMaze-Umaze", ant_without(correction))
        assert (error > recorded_steps.TOLERANCE) == (version <= VERSION), correction


@pytest.mark.parametrize("name", ["antmaze-umaze", "antmaze-umaze-diverse"])
def test_the_replicas_point_explains_every_real_reward(real, name):
    rows = real_rows(real, name)
    near = np.linalg.norm(rows["next_observations"][:, :2] - RECIPES[name].rewarded, axis=1) <= 0.5
    assert near.any()
    np.testing.assert_array_equal(near, rows["rewards"])


def test_body_masses():
    expected = [0.327249, *[0.036477, 0.036477, 0.064911] * 4]
    np.testing.assert_allclose(AntMaze().model.body_mass[1:], expected, atol=1e-6)


@pytest.mark.parametrize(
    ("maze", "cell", "walls", "limit"),
    [("Umaze", (0, 8), 18, 700), ("Medium", (20, 20), 38, 1000), ("Large", (32, 24), 62, 1000)],
)
def test_goals_starts_and_limits(maze, cell, walls, limit):
    env = make(maze)
    task = env.unwrapped
    task.reset(seed=0)
    starts, goals = map(np.array, zip(*[(task.reset()[0], task.goal) for _ in range(400)], strict=True))
    offsets = goals - cell
    assert 0 <= offsets.min() < 0.1 and 1.4 < offsets.max() <= 1.5
    np.testing.assert_allclose(offsets.mean(axis=0), 0.75, atol=0.05)
    np.testing.assert_allclose(np.cov(offsets.T), np.eye(2) * (1 + 0.25) / 12, atol=0.02)
    # MuJoCo 3.2 normalises the quaternion in place, so the position and the legs are what is checked.
    noise = np.delete(starts[:, :15] - np.r_[0, 0, 0.75, np.zeros(12)], range(3, 7), axis=1)
    assert 0.099 < np.abs(noise).max() <= 0.1
    assert starts[:, 15:].std() == pytest.approx(0.1, rel=0.05)
    assert (task.model.geom_type == int(mujoco.mjtGeom.mjGEOM_BOX)).sum() == walls
    assert env.spec.max_episode_steps == limit


def test_a_seed_repeats_pose_and_goal_whatever_came_before():
    def begin(task, seed):
        return np.r_[task.reset(seed=seed)[0], task.goal, task.step(STILL)[0]]

    used, untouched = AntMaze(), np.random.get_state()[1].copy()
    put(used, 8.9, 4)
    used.step(np.ones(8))
    np.testing.assert_array_equal(begin(used, 1), begin(AntMaze(), 1))
    assert (begin(used, 1) != begin(used, 2)).all()
    np.testing.assert_array_equal(np.random.get_state()[1], untouched)


@pytest.mark.parametrize(("distance", "success"), [(0, True), (0.5, True), (0.5 + 1e-9, False)])
def test_the_goal_pays_and_ends_the_episode_within_half_a_metre_after_the_step(distance, success):
    task = AntMaze()
    task.reset(seed=0)
    put(task, 0.75, 8.5, velocity=(1, 0))
    arrival = task.step(STILL)[0][:2]
    task.reset(seed=0)
    put(task, 0.75, 8.5, velocity=(1, 0))
    task.goal = arrival + np.array([0, distance])  # exact, as 8.5 and 9 have one exponent
    _, reward, terminated, truncated, info = task.step(STILL)
    assert (reward, terminated, truncated, info["success"]) == (float(success), success, False, success)


def test_an_ant_on_its_back_lies_there_until_the_time_limit():
    env = make(max_episode_steps=20)
    env.reset(seed=0)
    put(env.unwrapped, 0, 0, height=0.3, turn=(0, 1, 0, 0))
    steps = [env.step(STILL) for _ in range(20)]
    assert [step[1:4] for step in steps] == [(0, False, False)] * 19 + [(0, False, True)]
    assert abs(steps[-1][0][4]) > 0.9
    assert env.unwrapped.data.time == pytest.approx(2.0)


def test_actions_are_clipped():
    def after(action):
        task.reset(seed=0)
        return task.step(np.array(action * 4))[0]

    task = AntMaze()
    np.testing.assert_array_equal(after([7.0, -3.0]), after([1.0, -1.0]))


@pytest.mark.parametrize("maze", MAZES)
def test_leaving_out_far_walls_changes_no_bit(maze):
    task, plain, rng, touches = AntMaze(maze), AntMaze(maze), np.random.default_rng(0), 0
    plain._collide_near = lambda qpos: None
    for _ in range(12):
        row, column = rng.choice(task.maze.cells("S.G"))
        place = 4 * np.array([column - 1, row - 1]) + rng.uniform(-1, 1, 2)
        velocity, actions = rng.uniform(-6, 6, 2), rng.uniform(-1, 1, (5, 8))
        for ant in (task, plain):
            put(ant, *place, velocity)
        for action in actions:
            np.testing.assert_array_equal(task.step(action)[0], plain.step(action)[0])
            touches += (task.model.geom_type[task.data.contact.geom] == int(mujoco.mjtGeom.mjGEOM_BOX)).any()
    assert touches >= 3


def test_a_restored_pool_continues_bit_for_bit_into_later_episodes():
    env = EnvSettings(name="maze", id="o2o.envs:o2o/AntMaze-Medium-D4RL-v0", max_episode_steps=40)
    actions = np.random.default_rng(0).uniform(-1, 1, (110, 1, 8))

    def walk(pool, actions):
        return [(pool.send(action), pool.receive().next_obs.copy())[1] for action in actions]

    with Pool([env], [3]) as pool, Pool([env], [3]) as restored:
        walk(pool, actions[:65])
        assert restored.restore(0, pool.state(0))
        np.testing.assert_array_equal(walk(restored, actions[65:]), walk(pool, actions[65:]))


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_gymnasiums_checker_passes_and_a_copy_keeps_its_arguments():
    check_env(make().unwrapped, skip_render_check=True)
    copy = pickle.loads(pickle.dumps(AntMaze("Large", gravity_scale=2)))
    assert (copy.maze, copy.model.opt.gravity[2]) == (MAZES["Large"], -19.62)


def test_an_unknown_maze_is_refused():
    with pytest.raises(ValueError, match="one of Umaze, Medium, Large, not 'huge'"):
        AntMaze("huge")
