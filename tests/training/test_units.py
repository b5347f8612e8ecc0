"""The units of a user's states, actions and rewards do not change what is learnt."""

import gymnasium as gym
import numpy as np
import pytest

import o2o
from tests.training import tiny

COLUMNS = 4


class Cart(gym.Env):
    """Its states are a position, a speed, a pressure and a constant. `units` multiply all that it shows."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (COLUMNS,))

    def __init__(self, units):
        self.states, self.action, self.reward = np.array(units[:COLUMNS]), *units[COLUMNS:]
        self.action_space = gym.spaces.Box(-self.action, 2 * self.action, (1,))

    def observe(self):
        return np.float32(self.states * [self.x, self.v, 10 + self.x**2, 24])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.x, self.v = self.np_random.uniform(-1, 1, 2)
        return self.observe(), {}

    def step(self, action):
        self.v = 0.8 * self.v + 0.2 * float(action[0]) / self.action
        self.x += 0.2 * self.v
        return self.observe(), self.reward * (0.5 - abs(self.x)), bool(abs(self.x) > 1.2), False, {}


gym.register("Cart-v0", entry_point=f"{__name__}:Cart", max_episode_steps=10)


def write_log(path, units):
    task, rng, rows = gym.make("Cart-v0", units=units), np.random.default_rng(0), []
    for seed in range(20):
        obs, ended = task.reset(seed=seed)[0], False
        while not ended:
            action = np.float32(units[COLUMNS] * rng.uniform(-1, 2, 1))
            after, reward, terminal, timeout, _ = task.step(action)
            rows.append((obs, action, reward, after, terminal, timeout))
            obs, ended = after, terminal or timeout
    names = "observations", "actions", "rewards", "next_observations", "terminals", "timeouts"
    np.savez(path, **dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))


def train(root, algo, units, *more):
    root.mkdir(exist_ok=True)
    write_log(root / "data.npz", units)
    task = "env=custom", f"env.id='{__name__}:Cart-v0'", f"env.kwargs.units={units}"
    sizes = "env.max_episode_steps=10", "algo.updates_per_step=1", "online.batch_size=16"
    (result,) = o2o.train(*tiny.overrides(root, *task, *sizes, *more, algo=algo))
    return result


def learnt(result, units):
    """The saved policy's actions and every evaluation's return, in the task's plain units."""
    states = np.random.default_rng(1).uniform([-1, -1, 10, 24], [1, 1, 11, 24.1], (20, COLUMNS))
    actions = o2o.load_policy(result.folder)(states * units[:COLUMNS]).ravel() / units[COLUMNS]
    return [*actions, *np.divide(list(tiny.evaluations(result.folder).values()), units[-1])]


ALGOS = ["iql", "td3_bc", "drb_tdc", "drb_tdc_plus", "bc", "awac", "cal_ql", "drb_tdc_ensemble", "fql", "pex"]
ALGOS += ["rebrac", "rlpd", "td7", "wsrl"]
PLAIN = [1.0] * (COLUMNS + 2)


@pytest.mark.slow
@pytest.mark.parametrize("algo", ALGOS)
def test_any_units_give_the_same_policy(tmp_path, algo):
    wanted = learnt(train(tmp_path / "plain", algo, PLAIN), PLAIN)
    drawn = np.random.default_rng(list(algo.encode())).uniform(-6, 6, len(PLAIN))
    for index, powers in enumerate([[-6, 6] * 3, [6, -6] * 3, drawn]):
        units = np.power(10.0, powers).tolist()
        found = learnt(train(tmp_path / str(index), algo, units), units)
        assert found == pytest.approx(wanted, abs=2e-3), units


def test_the_published_scaling_does_depend_on_the_units(tmp_path):
    units, published = [1e-6, 1e6] * 3, ("algo.normalize=false", "algo.reward_scale=1")
    wanted = learnt(train(tmp_path / "plain", "td3_bc", PLAIN, *published), PLAIN)
    assert learnt(train(tmp_path / "other", "td3_bc", units, *published), units) != pytest.approx(
        wanted, abs=0.1
    )


def test_pretrained_networks_keep_their_reward_factor_on_other_data(tmp_path, capsys):
    def announced():
        return [line for line in capsys.readouterr().err.splitlines() if "Rewards are multiplied" in line]

    source, first = train(tmp_path / "first", "iql", PLAIN), announced()
    train(tmp_path / "second", "iql", [*PLAIN[:-1], 100.0], f"pretrained={source.folder}")
    assert len(first) == 1 and announced() == first
