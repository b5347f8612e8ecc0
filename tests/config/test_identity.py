"""A run's name must survive releases. `tests/runs/test_formats.py` pins the released names themselves."""

import pytest
from pydantic import create_model

from o2o import O2OError
from o2o.config import AlgoSettings, RunSettings, identity
from tests.agents.settings import shipped


def name(*overrides):
    return identity.run_name(shipped("drb_tdc", "data=d4rl", *overrides))


def test_a_key_added_later_enters_the_name_only_away_from_its_default(monkeypatch):
    released, values = name(), shipped("drb_tdc", "data=d4rl").model_dump()
    algo = create_model("Algo", __base__=AlgoSettings, shift=(float, 0.0))
    later = create_model("Run", __base__=RunSettings, algo=(algo, ...), start=(str | None, None))
    monkeypatch.setattr(identity, "RunSettings", later)

    assert identity.run_name(later(**values)) == released
    assert identity.run_name(later(**values, start=None)) == released
    others = [later(**values, start="a"), later(**values | {"algo": values["algo"] | {"shift": -1}})]
    assert len({released, *map(identity.run_name, others)}) == 3


def test_both_spellings_of_tf32_are_one_run_with_its_released_name():
    assert shipped("iql", "tf32=true") == shipped("iql", "precision=tf32")
    assert name("precision=tf32") == "drb_tdc_hopper-medium_d4rl_082a6f93_seed0"
    assert len({name(), name("precision=tf32"), name("precision=bf16")}) == 3
    with pytest.raises(O2OError, match="does not go with precision=bf16"):
        name("tf32=true", "precision=bf16")


def test_a_samplers_old_and_new_import_paths_are_one_run():
    paths = ("o2o.data.samplers.DRB", "o2o.replay.DRB", "o2o.replay.samplers.DRB")
    assert {name(f"algo.sampler._target_={path}") for path in paths} == {name()}
