"""What makes two commands one run, and what keeps them apart."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from o2o import O2OError
from o2o.config import compose, identity
from tests.agents.settings import shipped


def name(*overrides):
    return identity.run_name(shipped("drb_tdc", "data=d4rl", *overrides))


@pytest.mark.parametrize(
    "spellings",
    [
        ["algo.offline.actor_lr=0.0001", "algo.offline.actor_lr='0.0001'", "algo.offline.actor_lr=1e-4"],
        ["algo.offline.hidden=[64]", "algo.offline.hidden=['64']", "algo.offline.hidden=[64.0]"],
        ["algo.online.scale_energy=false", "algo.online.scale_energy=no", "algo.online.scale_energy=0"],
        ["algo.sampler.cooling=0.5", "algo.sampler.cooling='.5'"],
    ],
)
def test_spellings_of_one_value_are_one_run(spellings):
    assert len({name(spelling) for spelling in spellings} | {name()}) == 2


def test_a_class_is_the_same_under_its_modules_name():
    assert name("algo.sampler._target_=o2o.replay.samplers.DRB") == name()
    assert name("algo.offline._target_=o2o.agents.td3_bc:TD3BC") == name()


@pytest.mark.parametrize("text", ["2024_1_15", "2024_11_5", "1e3", "007", "1.50", "true"])
def test_a_name_that_looks_like_a_number_stays_as_typed(text):
    run = shipped("sac", f"env.name={text}", f"algo.name={text}")
    assert (run.env.name, run.algo.name) == (text, text)


def test_so_do_names_in_a_sweep_and_in_a_list():
    assert compose.tidy("env.name=2024_1_15,2024_11_5,b2") == "++env.name='2024_1_15','2024_11_5',b2"
    assert shipped("sac", "wandb.tags=[1_0, v1.50]").wandb.tags == ["1_0", "v1.50"]


def test_in_a_file_such_a_name_needs_quotes(tmp_path):
    (tmp_path / "env").mkdir()
    (tmp_path / "env/day.yaml").write_text("name: 2024_1_15\nid: Pendulum-v1\n")
    with pytest.raises(O2OError, match=r"env\.name=2024115: should be text, so put it in quotes"):
        compose.members(compose.compose(["algo=sac", "env=day"], tmp_path))


@given(st.lists(st.text("ab.", min_size=1, max_size=3), min_size=1, max_size=3))
def test_shared_settings_keep_only_the_last_name_of_a_path(folders):
    path = "/home/someone/" + "/".join(folders) + "/robot.xml"
    shared = identity.shareable({"kwargs": {"files": [path], "mode": "a/b"}})
    assert shared["kwargs"]["files"][0].startswith("robot.xml#") and "someone" not in str(shared)
    assert shared["kwargs"]["mode"] == "a/b"
