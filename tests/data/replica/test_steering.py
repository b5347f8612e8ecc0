from dataclasses import replace
from pathlib import Path

import gymnasium
import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2o.config import DataSettings, EnvSettings
from o2o.data import replica, sources
from o2o.data.replica import steering
from o2o.data.replica.behaviour import Behaviour
from o2o.envs import recorded_steps
from o2o.envs.mazes import MAZES, cell_at, centre

ANT = Behaviour.load(Path(replica.__file__).with_name("policies") / "ant.safetensors")


def test_every_antmaze_dataset_has_a_recipe_on_free_cells():
    assert set(steering.RECIPES) == {name for name in replica.NAMES if name.startswith("antmaze")}
    for name, recipe in steering.RECIPES.items():
        maze = MAZES[recipe.maze]
        assert recipe.maze.lower() == name.split("-")[1]
        assert cell_at(*recipe.rewarded) == maze.goal_cell
        assert maze.goal_cell in recipe.targets and set(recipe.targets) <= set(maze.cells("S.G"))


@pytest.mark.parametrize(("name", "moves"), [("Umaze", 6), ("Medium", 10), ("Large", 14)])
def test_waypoints_lead_from_every_cell_to_the_target_by_a_shortest_path(name, moves):
    maze = MAZES[name]
    target = np.add(centre(maze.goal_cell), 1.25)
    aims = steering.waypoints(maze, target)

    def path(cell):
        return [] if cell == maze.goal_cell else [cell, *path(cell_at(*aims[cell]))]

    assert set(aims) == set(maze.cells("S.G"))
    assert aims[maze.goal_cell] == tuple(target)
    assert len(path((1, 1))) == moves
    assert all(
        np.abs(np.subtract(cell, cell_at(*aim))).sum() == 1 for cell, aim in aims.items() if path(cell)
    )


@given(st.integers(0, 10**6), st.floats(-3, 3))
def test_the_ant_senses_the_same_wherever_it_stands_and_faces(seed, angle):
    rng = np.random.default_rng(seed)
    obs, way = rng.normal(size=29), rng.normal(size=2)
    obs[3:7] /= np.linalg.norm(obs[3:7])
    (w, x, y, z), cos, sin = obs[3:7], np.cos(angle / 2), np.sin(angle / 2)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    moved = obs.copy()
    moved[:2], moved[15:17] = rng.normal(size=2), turn @ obs[15:17]
    moved[3:7] = cos * w - sin * z, cos * x - sin * y, cos * y + sin * x, cos * z + sin * w
    np.testing.assert_allclose(steering.senses(moved, turn @ way), steering.senses(obs, way), atol=1e-6)


def test_the_umaze_replica_holds_true_steps_and_goes_on_after_a_reward():
    with h5py.File(replica.ensure("antmaze-umaze", 2100)) as file:
        rows = {key: file[key][:] for key in file}
    obs, actions, rewards = rows["observations"], rows["actions"], rows["rewards"]
    assert set(rows) == {"observations", "actions", "rewards", "terminals", "timeouts"}
    assert (obs.shape, obs.dtype, actions.shape, actions.dtype) == ((2100, 29), "f4", (2100, 8), "f4")
    assert np.abs(actions).max() == 1
    assert np.flatnonzero(rows["timeouts"]).tolist() == [699, 1399, 2099]
    assert np.abs(obs[::700, :2]).max() <= 0.1
    np.testing.assert_array_equal(rows["terminals"], rewards)

    inner = np.flatnonzero(~rows["timeouts"])
    np.testing.assert_array_equal(rewards[inner], np.hypot(*(obs[inner + 1, :2] - (0.525, 9.469)).T) <= 0.5)
    rewarded = inner[rewards[inner] > 0]
    assert len(rewarded)
    checked = np.r_[inner[::40], rewarded[:10]]
    now = recorded_steps.outcomes(recorded_steps.make("AntMaze-Umaze"), obs[checked], actions[checked])
    assert np.percentile(np.abs(now[:, :-1] - obs[checked + 1]).max(axis=1), 95) < 1e-4


def test_diverse_trajectories_start_all_over_the_maze_but_never_at_the_goal():
    recipe = replace(steering.RECIPES["antmaze-medium-diverse"], steps=1)
    env, rngs = gymnasium.make(recipe.task), map(np.random.default_rng, range(150))
    starts = {cell_at(*steering.episode(env, ANT, recipe, rng)["observations"][0, :2]) for rng in rngs}
    assert starts == set(MAZES["Medium"].cells("S."))


@pytest.mark.parametrize("name", ["Medium", pytest.param("Large", marks=pytest.mark.slow)])
def test_the_steered_ant_solves_the_task(name):
    def solves(seed):
        obs, _ = env.reset(seed=seed)
        aims, done = steering.waypoints(MAZES[name], env.unwrapped.goal), False
        while not done:
            obs, reward, terminated, truncated, _ = env.step(steering.steer(ANT, obs, aims))
            done = terminated or truncated
        return reward == 1

    env = gymnasium.make(f"o2o.envs:o2o/AntMaze-{name}-D4RL-v0")
    assert any(map(solves, range(4)))  # it falls now and then


@pytest.mark.parametrize("name", ["hopper-medium", "antmaze-large-play"])
def test_a_changed_robot_pretrains_on_the_unchanged_robots_replica(name, tmp_path, monkeypatch):
    def rows(cache, **kwargs):
        monkeypatch.setenv("O2O_CACHE", str(tmp_path / cache))
        return sources.load(EnvSettings(name=name, kwargs=kwargs), DataSettings(source="replica", rows=30))

    assert rows("first", mass_scale=2, gravity_scale=0.5).sha256 == rows("second").sha256
