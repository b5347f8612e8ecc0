import os
import signal
import subprocess
import sys
import threading

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2o.config.identity import derive_seed
from o2o.envs.pool import Pool
from o2o.errors import O2OError
from tests.envs.toys import Counter, task


def step(pool, actions=0.0, active=None):
    pool.send(np.broadcast_to(np.reshape(actions, (-1, 1)), (len(pool.obs), 1)), active)
    return pool.receive()


def test_a_time_limit_keeps_the_true_successor_and_only_a_fall_is_terminal():
    pool = Pool([task(), task(kwargs={"falls_at": 3}), task(kwargs={"falls_at": 2})], [0, 1, 2])
    before, steps = zip(*[(pool.obs, step(pool)) for _ in range(4)], strict=True)
    assert [obs[0, 0] for obs in before] == [0, 1, 2, 0]
    assert [s.next_obs[0, 0] for s in steps] == [s.rewards[0] for s in steps] == [1, 2, 3, 1]
    assert [s.done.tolist() for s in steps] == [[0, 0, 0], [0, 0, 1], [1, 1, 0], [0, 0, 1]]
    assert [s.terminals.tolist() for s in steps] == [[0, 0, 0], [0, 0, 1], [0, 1, 0], [0, 0, 1]]
    assert [s.returns[s.done].tolist() for s in steps] == [[], [3], [6, 6], [3]]


def test_each_episode_has_its_own_seed_and_reset_goes_back_to_the_first():
    pool = Pool([task(max_episode_steps=1)] * 2, [5, 6])
    first = pool.obs
    for episode in range(3):
        expected = [Counter().reset(seed=derive_seed(seed, episode) % 2**31)[0] for seed in (5, 6)]
        np.testing.assert_array_equal(pool.obs, np.float32(expected))
        step(pool)
    pool.reset()
    np.testing.assert_array_equal(pool.obs, first)


def test_actions_reach_each_task_within_its_bounds():
    pool = Pool([task(kwargs={"low": 2.0, "high": 6.0})] * 4 + [task()], [0] * 5)
    assert step(pool, [-1, 0.5, np.inf, np.nan, 0.5]).next_obs[:, 1].tolist() == [2, 5, 6, 6, 0.5]


@given(st.lists(st.lists(st.booleans(), min_size=3, max_size=3), min_size=1, max_size=10))
def test_a_slot_moves_only_while_active(masks):
    pool = Pool([task()] * 3, [0, 1, 2])
    for mask in np.array(masks):
        result = step(pool, active=mask)
        assert not result.done[~mask].any() and not result.rewards[~mask].any()
    assert pool.obs[:, 0].tolist() == (np.sum(masks, axis=0) % 3).tolist()


@pytest.mark.slow
def test_a_restored_slot_continues_bit_for_bit_in_any_pool():
    cheetah = task("o2o.envs:o2o/HalfCheetah-D4RL-v0", max_episode_steps=90)
    walker = task("o2o.envs:o2o/Walker2d-D4RL-v0")
    actions = np.random.default_rng(0).uniform(-1, 1, (300, 3, 6))
    with Pool([cheetah, walker, walker], [0, 1, 2]) as pool:
        for action in actions[:170]:
            pool.send(action)
            pool.receive()
        with Pool([walker, walker, cheetah], [2, 1, 0], workers=2) as other:
            for i in range(3):
                other.restore(2 - i, pool.state(i))
            ends = np.zeros(3)
            for action in actions[170:]:
                pool.send(action)
                other.send(action[::-1])
                ours, theirs = pool.receive(), other.receive()
                for a, b in zip((pool.obs, *ours), (other.obs, *theirs), strict=True):
                    np.testing.assert_array_equal(a, b[::-1])
                ends += ours.done
            np.testing.assert_equal(other.state(2), pool.state(0))
    assert ends.all()


def test_an_episode_that_cannot_be_repeated_gives_way_to_a_new_one(capsys):
    pool = Pool([task()], [0])
    step(pool)
    state = pool.state(0)
    pool.restore(0, {**state, "obs": state["obs"] + 1})
    assert pool.obs[0, 0] == 0 and pool.state(0)["episode"] == 1 and step(pool).returns == 1
    assert "a new episode begins" in capsys.readouterr().err


def test_tasks_of_different_sizes_are_refused():
    with pytest.raises(O2OError, match="differ in their sizes"):
        Pool([task(), task("MountainCarContinuous-v0")], [0, 0])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("raises_at", "Counter-v0 failed at step 1.*the counter broke"),
        ("exits_at", "Counter-v0.*exit code 7"),
    ],
)
def test_a_fault_in_a_worker_reaches_the_caller(fault, message):
    with Pool([task(kwargs={fault: 1})], [0], workers=1) as pool, pytest.raises(O2OError, match=message):
        step(pool)


def test_a_task_that_cannot_leave_this_process_runs_in_it(capsys):
    lock = threading.Lock()
    gym.register("Locked-v0", lambda: lock and Counter(), max_episode_steps=3)
    with Pool([task("Locked-v0")], [0], workers=1) as pool:
        assert step(pool).rewards == 1
    assert "cannot run in a worker process" in capsys.readouterr().err


SCRIPT = """
import multiprocessing, os, sys, time
import gymnasium as gym, numpy as np
from o2o.config import EnvSettings
from o2o.envs.pool import Pool

class Mine(gym.Env):
    observation_space = action_space = gym.spaces.Box(-1, 1, (2,))
    def reset(self, seed=None, options=None):
        return np.array([os.getpid(), "torch" in sys.modules]), {}
    def step(self, action):
        time.sleep(100 * float(action[0]))
        return action, 3.0, False, False, {}

gym.register("Mine-v0", "__main__:Mine", max_episode_steps=9)
multiprocessing.current_process().daemon = True
pool = Pool([EnvSettings(name="mine", id="Mine-v0")], [0], workers=1)
print(*pool.obs[0].astype(int), flush=True)
input()
pool.send(np.zeros((1, 2)))
reward = pool.receive().rewards[0]
pool.send(np.ones((1, 2)))
print(reward, flush=True)
pool.receive()
"""


def test_a_worker_of_an_unguarded_script_outlives_signals_but_not_its_parent(tmp_path):
    (tmp_path / "mine.py").write_text(SCRIPT)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, tmp_path / "mine.py"], **pipes) as parent:
        try:
            worker, has_torch = map(int, parent.stdout.readline().split())
            assert worker != parent.pid and not has_torch
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2):
                os.kill(worker, number)
            print(file=parent.stdin, flush=True)
            assert parent.stdout.readline() == "3.0\n"
        finally:
            parent.kill()
        parent.communicate(
            timeout=30
        )  # the worker, in mid-step, holds the output open for as long as it lives
