import pytest

from o2o.config import EnvSettings
from o2o.config.compose import compose
from o2o.data.replica.steering import RECIPES
from o2o.envs.make import spaces_of


@pytest.mark.parametrize("name", RECIPES)
def test_each_dataset_is_an_option_in_the_maze_of_its_data(name):
    config = compose([f"env={name}"])
    env = EnvSettings(**config.env)
    assert (env.name, env.id, env.min_return, env.max_return) == (name, RECIPES[name].task, 0, 1)
    assert spaces_of(env).obs_dim == env.obs_dim == 29
    assert config.eval.episodes == 100


@pytest.mark.parametrize(("typed", "episodes"), [("eval.episodes=7", 7), ("experiment=quick", 5)])
def test_the_command_line_and_an_experiment_choose_their_own_evaluation(typed, episodes):
    assert compose(["env=antmaze-umaze", typed]).eval.episodes == episodes


def test_the_experiment_sweeps_six_algorithms_over_the_six_datasets():
    axes = compose(["experiment=antmaze"]).hydra.sweeper.params
    assert [name.strip() for name in axes.env.split(",")] == list(RECIPES)
    assert axes.algo.split(",") == ["iql", "pex", "cal_ql", "rlpd", "wsrl", "drb_tdc"]
