"""Logs whose flags do not say all about their resets."""

import numpy as np
import pytest

from o2o.config import DataSettings, EnvSettings
from o2o.data import d4rl, sources
from tests.data.datasets import load, save

MAZE = EnvSettings(name="antmaze-umaze")


def maze(goals, length=1001, episodes=4, noise=False):
    """D4RL's AntMaze layout. The state counts up from 10,000 e, and `goals` are the rewarded rows."""
    rows = np.arange(episodes * length)
    obs = (10_000 * (rows // length) + rows % length)[:, None]
    paid = np.isin(rows, goals).astype(np.float32)
    return {
        "observations": np.random.default_rng(0).normal(size=(len(rows), 3)) if noise else obs,
        "actions": np.zeros((len(rows), 1)),
        "rewards": paid,
        "terminals": paid,
        "timeouts": (rows % length == length - 1).astype(np.float32),
    }


@pytest.mark.parametrize("source", ["d4rl", "file"])
def test_a_trajectory_goes_on_after_its_terminals(source):
    goals = [500, 501, 502, 700, 701, 3001, 3002]  # the last is a timeout too
    path = save(d4rl.users_path(MAZE.name), maze(goals))
    dataset = sources.load(MAZE, DataSettings(source="d4rl")) if source == "d4rl" else load(path)
    rows = dataset.transitions
    assert dataset.returns.tolist() == [1, 0, 1, 0]  # the task would have stopped at the first reward
    assert dataset.dropped_rows.tolist() == [1000, 2001, 4003]
    assert [dataset.stored_row(row) for row in np.flatnonzero(rows.terminals)] == goals
    assert rows.rewards.sum() == len(goals)
    assert rows.obs[(rows.next_obs != rows.obs + 1)[:, 0], 0].tolist() == [21_000]
    assert [dataset.stored_row(row) for row in np.flatnonzero(dataset.ends)] == sorted(
        [*goals, 999, 2000, 4002]
    )


@pytest.mark.parametrize("noise", [False, True])
def test_lone_terminals_are_told_by_the_regular_timeouts_or_by_the_task(tmp_path, noise):
    assert load(save(tmp_path / "d.h5", maze([5, 47], 20, noise=noise))).returns.tolist() == [1, 0, 1, 0]
    assert load(save(tmp_path / "d.h5", maze([5], 20, 1, noise)), MAZE).returns.tolist() == [1]


@pytest.mark.parametrize("env", [MAZE, EnvSettings(name="mine")])
def test_a_sparse_task_that_resets_at_its_goal_keeps_its_episodes(tmp_path, env):
    arrays = maze([4, 14, 24], 5, 6)
    arrays["timeouts"] -= arrays["terminals"]
    assert load(save(tmp_path / "d.h5", arrays), env).returns.tolist() == [1, 0] * 3
