import os
import shutil
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import gymnasium
import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.replicas.physics import replay
from experiments.replicas.published import RETURNS
from o2o.data import replica
from o2o.data.replica import rollout
from o2o.data.replica.behaviour import TASKS
from o2o.errors import O2OError


def read(name, rows):
    with h5py.File(replica.ensure(name, rows)) as file:
        return {key: file[key][:] for key in file}


def returns(data):
    ends = np.flatnonzero(data["terminals"] | data["timeouts"])
    return np.diff(np.cumsum(data["rewards"], dtype=np.float64)[ends], prepend=0)


def test_the_sizes_are_d4rls():
    sizes = {name: replica.default_rows(name) for name in replica.NAMES}
    assert len(sizes) == 21
    assert [sizes.pop(f"{task}-medium-replay") for task in TASKS] == [202_000, 402_000, 302_000]
    assert {sizes.pop(f"{task}-medium-expert") for task in TASKS} == {2_000_000}
    assert set(sizes.values()) == {1_000_000}


@pytest.mark.parametrize("name", [name for name in replica.NAMES if name.split("-")[0] in TASKS])
def test_a_replica_holds_true_transitions_in_d4rls_layout(name):
    data, env = read(name, 301), gymnasium.make(TASKS[name.split("-")[0]])
    obs, act = env.observation_space.shape, env.action_space.shape
    assert {key: (array.shape, array.dtype) for key, array in data.items()} == {
        "observations": ((301, *obs), np.float32),
        "next_observations": ((301, *obs), np.float32),
        "actions": ((301, *act), np.float32),
        "rewards": ((301,), np.float32),
        "terminals": ((301,), bool),
        "timeouts": ((301,), bool),
    }
    assert np.abs(data["actions"]).max() <= 1
    follows = (data["next_observations"][:-1] == data["observations"][1:]).all(axis=1)
    np.testing.assert_array_equal(follows, ~(data["terminals"] | data["timeouts"])[:-1])
    for row in np.flatnonzero((np.abs(data["observations"]) < 10).all(axis=1))[::5]:
        successor, reward, fallen = replay(env, data["observations"][row], data["actions"][row])
        np.testing.assert_allclose(successor, data["next_observations"][row], atol=1e-2)
        assert reward == pytest.approx(data["rewards"][row], abs=1e-3)
        assert fallen == data["terminals"][row]


@pytest.mark.parametrize("name", [name for name in RETURNS if not name.endswith("replay")])
def test_a_few_episodes_reach_d4rls_level(name):
    # A handful of episodes is a coarse check. experiments/replicas/compare.py measures the means.
    mean, sd = RETURNS[name]
    assert 0.9 * mean < returns(read(name, 6000)).max() < 1.1 * mean + 4 * sd


def test_a_short_medium_replay_keeps_the_spread():
    totals = returns(read("hopper-medium-replay", 8000))
    assert totals.min() < 30
    assert totals.max() > 1100
    assert totals.mean() == pytest.approx(RETURNS["hopper-medium-replay"][0], rel=0.3)


def test_random_is_uniform_and_times_out_every_thousand_steps():
    data = read("halfcheetah-random", 2500)
    quantiles = np.linspace(0, 1, 5)
    np.testing.assert_allclose(np.quantile(data["actions"], quantiles), 2 * quantiles - 1, atol=0.03)
    assert np.flatnonzero(data["timeouts"]).tolist() == [999, 1999]
    assert not data["terminals"].any()


def test_medium_expert_is_medium_followed_by_expert():
    both = read("halfcheetah-medium-expert", 401)
    medium, expert = read("halfcheetah-medium", 200), read("halfcheetah-expert", 201)
    for key in ("observations", "actions", "rewards"):
        np.testing.assert_array_equal(both[key], np.concatenate([medium[key], expert[key]]))
    assert np.flatnonzero(both["timeouts"]).tolist() == [199]


def test_a_shorter_replica_is_the_start_of_a_longer_one():
    longer = rollout.roll_out("hopper-random", None, 500)

    @settings(max_examples=12)
    @given(st.integers(1, 500))
    def check(rows):
        for key, array in rollout.roll_out("hopper-random", None, rows).items():
            np.testing.assert_array_equal(array, longer[key][:rows])

    check()


def test_no_episode_comes_twice():
    obs = read("hopper-random", 2000)["observations"]
    assert len(np.unique(obs, axis=0)) == len(obs)


def test_the_file_says_what_it_is():
    with h5py.File(replica.ensure("hopper-medium", 10)) as file:
        assert (file.attrs["source"], file.attrs["name"]) == ("replica", "hopper-medium")
        assert "Not D4RL's data" in file.attrs["description"]


# No `__main__` guard, as in many a user's script.
SCRIPT = """
import multiprocessing, sys
from o2o.data import replica
from o2o.data.replica import rollout
rollout._ROWS_PER_WORKER, rollout._EPISODES_PER_JOB, rollout.usable_cores = 100, 2, lambda: 3
multiprocessing.current_process().daemon = sys.argv[1] == "daemon"
print(replica.ensure("hopper-medium-replay", 2000))
assert "torch" not in sys.modules
assert len(multiprocessing.active_children()) == (0 if sys.argv[1] == "daemon" else 3)
"""


@pytest.mark.slow
@pytest.mark.parametrize("process", ["plain", "daemon"])
def test_more_cores_give_the_same_bytes(tmp_path, process):
    alone = replica.ensure("hopper-medium-replay", 2000)
    (tmp_path / "script.py").write_text(SCRIPT)
    variables = {**os.environ, "O2O_CACHE": "other", "OMP_NUM_THREADS": "3"}
    done = subprocess.run(
        [sys.executable, "script.py", process], cwd=tmp_path, env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "2000/2000" in done.stderr
    assert (tmp_path / done.stdout.strip()).read_bytes() == alone.read_bytes()


def test_five_jobs_at_once_make_it_once(monkeypatch):
    made, real = [], rollout.roll_out

    def slowly(*args):
        made.append(args)
        time.sleep(0.2)
        return real(*args)

    monkeypatch.setattr(rollout, "roll_out", slowly)
    with ThreadPoolExecutor(5) as jobs:
        paths = set(jobs.map(lambda _: replica.ensure("hopper-medium", 50), range(5)))
    assert paths == {replica.cached_path("hopper-medium", 50)}
    assert len(made) == 1


def test_an_interrupted_write_leaves_nothing_and_can_be_repeated(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(h5py.File, "__setitem__", interrupt)
        replica.ensure("hopper-medium", 50)
    assert not list(replica.cached_path("hopper-medium", 50).parent.glob("*.hdf5"))
    assert len(read("hopper-medium", 50)["rewards"]) == 50


def test_a_cache_that_cannot_be_written_is_named(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("O2O_CACHE", str(tmp_path / "file"))
    with pytest.raises(O2OError, match=r"Cannot write .*hopper-medium"):
        replica.ensure("hopper-medium", 50)


def test_the_cached_name_follows_the_policies_and_the_generator(tmp_path, monkeypatch):
    def changed():
        return {name for name in replica.NAMES if replica.cached_path(name) != before[name]}

    before = {name: replica.cached_path(name) for name in replica.NAMES}
    assert before["hopper-medium"] == replica.cached_path("hopper-medium", np.int64(1_000_000))
    monkeypatch.setattr(replica, "_POLICIES", shutil.copytree(replica._POLICIES, tmp_path / "policies"))
    (tmp_path / "policies" / "hopper-expert.safetensors").write_bytes(b"retrained")
    assert changed() == {"hopper-expert", "hopper-medium-expert"}
    monkeypatch.setattr(replica, "_GENERATOR", replica._GENERATOR + 1)
    assert changed() == set(replica.NAMES)


@pytest.mark.parametrize("rows", [0, -5, 1, 20_000_001, 10**12, 2.5, "many", True])
def test_absurd_rows_are_refused(rows):
    with pytest.raises(O2OError, match="from 2 to 20,000,000 rows"):
        replica.ensure("hopper-medium-expert", rows)


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(O2OError, match=r"no replica of ant-medium.*walker2d-expert"):
        replica.ensure("ant-medium")
