"""What release 540b73b stored, in `released_540b73b/`. Never write it again.

`expected.json` holds what that release itself got when it went on from each folder.
"""

import gzip
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import yaml

import o2o
from o2o.config import compose
from o2o.config.identity import digest
from o2o.report.status import listing
from o2o.runs import checkpoint, migrations, stored_settings
from o2o.runs.record import Record
from o2o.training.learner import Learner
from tests.runs.released_540b73b.record import (
    EXTENDING,
    FINISHED,
    HERE,
    POLICY_ONLY,
    STATES,
    STOPPED,
    facts,
    train,
)
from tests.runs.test_released import assert_as_released, contents, final_scores
from tests.sweep.commands import call
from tests.training.tiny import NOISE

EXPECTED = json.loads((HERE / "expected.json").read_text())
RESOLVED = json.loads(gzip.decompress((HERE / "settings.json.gz").read_bytes()))
WHOLE = [name for name in FINISHED if name != EXTENDING]


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """Work in a copy, as a user who has upgraded."""
    monkeypatch.chdir(shutil.copytree(HERE, tmp_path / "copy"))
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(HERE.parent / "released" / "minari"))
    monkeypatch.syspath_prepend(Path("mine").resolve())
    yield
    sys.modules.pop("anchored", None)


def folder_of(state, name):
    return Path("runs", EXPECTED[state][name]["folder"])


@pytest.mark.parametrize("name", STOPPED)
def test_a_stopped_run_ends_as_it_would_have(kept, name):
    folder = folder_of("resumed", name)
    saved, logged = checkpoint.load(folder), (folder / "metrics.jsonl").read_text()
    assert (saved.phase, saved.step) == (STOPPED[name], 8)
    assert_as_released(*train(name, "seed=1"), EXPECTED["resumed"][name])
    assert (folder / "metrics.jsonl").read_text().startswith(logged)
    assert train(name, "seed=1")[0].folder == folder.resolve()  # under its old name, in the new format


@pytest.mark.parametrize("name", WHOLE)
def test_a_finished_run_is_found_by_its_settings_and_left_as_it_is(kept, name, monkeypatch):
    before = contents(folder_of("finished", name))
    monkeypatch.setattr(Learner, "__init__", lambda *_, **__: pytest.fail("it began to train"))
    assert_as_released(*train(name), EXPECTED["finished"][name])
    assert contents(folder_of("finished", name)) == before


@pytest.mark.parametrize("name", EXPECTED["extended"])
def test_a_finished_run_is_extended(kept, name):
    assert_as_released(*train(name, "online.steps=32"), EXPECTED["extended"][name])


def test_a_stopped_extension_gives_back_the_finished_run(kept):
    assert_as_released(*train(EXTENDING), EXPECTED["finished"][EXTENDING])


def test_its_pretrained_networks_start_another_run(kept):
    (result,) = train("no_drb", f"pretrained={folder_of('finished', 'drb_tdc')}", "out=borrowed", NOISE)
    assert facts(result)["actions"] == pytest.approx(EXPECTED["borrowed"]["actions"], abs=2e-5)


def test_a_run_is_repeated_from_its_folder(kept):
    assert call("--from-run", str(folder_of("finished", "pair")), "out=again", NOISE) == 0
    (repeated,) = Path("again").iterdir()
    np.testing.assert_allclose(
        o2o.load_policy(repeated)(STATES).ravel(), EXPECTED["finished"]["pair"]["actions"], atol=2e-5
    )


@pytest.mark.parametrize("name", POLICY_ONLY)
def test_a_policy_gives_its_recorded_actions(name):
    policy = o2o.load_policy(HERE / f"policies/{name}.safetensors")
    np.testing.assert_allclose(policy(STATES).ravel(), EXPECTED["policies"][name], atol=2e-5)


def test_folders_and_compact_results_are_read_alike(kept):
    folders, compact = (o2o.load_results(path).runs.set_index("run") for path in ("runs", "results"))
    names = [EXPECTED["finished"][name]["folder"] for name in WHOLE]
    columns = compact.columns.drop("folder")
    shared = [
        table.loc[names, columns].map(lambda x: round(x, 9) if isinstance(x, float) else x)
        for table in (folders, compact)
    ]
    assert shared[0].astype(str).to_dict() == shared[1].astype(str).to_dict()
    assert list(compact.loc[names, "scored_policy"]).count("selected") == 1
    assert list(compact.loc[names, "precision"]).count("tf32") == 1
    assert listing([Path("runs")], False).endswith("15 runs: 9 interrupted, 6 finished.")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "label"), [("drb_tdc", "DRB-TDC"), ("plus", "DRB-TDC+"), ("tf32", "IQL")])
def test_a_report_pools_an_old_seed_with_a_new_one(kept, name, label):
    (new,) = train(name, "seed=2", NOISE)  # beside the old seeds, whose scaling it then keeps
    Path("new").mkdir()
    new.folder.rename(Path("new", new.folder.name))
    both = (2, (EXPECTED["finished"][name]["last_row"]["eval/score"] + new.final_score) / 2)
    for inputs in (["runs"], ["results"]):
        assert final_scores(*inputs, "new")[label] == both


def test_a_number_that_it_stored_in_quotes_is_that_number(kept):
    folder = folder_of("finished", "tf32")
    plain, config = Record.read(folder).settings, yaml.safe_load((folder / "config.yaml").read_text())
    node = config["algo"]["offline"]
    node |= {"actor_lr": str(node["actor_lr"]), "hidden": list(map(str, node["hidden"]))}
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert Record.read(folder).settings == plain
    assert migrations.node({"_target_": "mine.Agent", "version": "1.10"})["version"] == "1.10"


LATER_KEYS = dict.fromkeys(["compile", "outputs", "start_from"], True)
LATER_KEYS["data"] = {"timing", "ends", "axes", "accept", "holdout", "best", "fraction", "seed"}
LATER_KEYS |= {"algo": {"chunk"}, "env": {"scored_by"}}


CHANGED_DEFAULTS = {
    "o2o.agents.DRBTDC": ["exploration_noise", "scale_energy"],
    "o2o.agents.EmbeddedTD3BC": ["n_step", "exploration_noise"],
    "o2o.agents.DRBTDCPlus": ["n_step", "exploration_noise", "fall_cap", "average_rate", "judged_episodes"],
    "o2o.replay.Annealed": ["final_share"],
}
LATER_HYPERPARAMETERS = {"fall_cap", "average_rate", "final_share"}


def upgrade_steps(command, stored):
    """The earlier value of each default that the changelog says has changed."""
    algo = migrations.settings(stored, {})["algo"]
    nodes = {part: algo[part] for part in ("offline", "online", "sampler") if algo[part]}
    steps = [
        f"algo.{part}.{key}={json.dumps(node[key])}"
        for part, node in nodes.items()
        for key in CHANGED_DEFAULTS.get(node["_target_"], ())
    ]
    lengths = [f"{phase}.steps={stored[phase]['steps']}" for phase in ("offline", "online")]
    return steps + lengths * ("drb_tdc_plus" in command)


def assert_resolves_as_released(command):
    """The settings that the release trained with, and those that its folders are found by."""
    stored, used = RESOLVED[command]["stored"], RESOLVED[command]["used"]
    (run,) = compose.members(compose.compose([*command.split(), *upgrade_steps(command, stored)]))
    assert (run.algo.chunk, run.env.scored_by) == (1, None), command
    for part, values in used.items():
        node = getattr(run.algo, part)
        earlier = {key: value for key, value in node.items() if key not in LATER_HYPERPARAMETERS}
        assert earlier == {"_target_": stored["algo"][part]["_target_"], **values}, command
    assert digest(run.model_dump(mode="json", exclude=LATER_KEYS)) == digest(
        migrations.settings(stored, {})
    ), command


@pytest.mark.slow
def test_each_algorithm_resolves_as_it_did_on_each_suite():
    commands = [command for command in RESOLVED if len(command.split()) == 2 and "algo=" in command]
    for command in (command for command in commands if command.endswith(("hopper-medium", "large-play"))):
        assert_resolves_as_released(command)


@pytest.mark.slow
@pytest.mark.parametrize("part", range(4))
def test_every_pair_ablation_sampler_and_dataset_resolves_as_it_did(part):
    assert len(RESOLVED) == 667
    for command in list(RESOLVED)[part::4]:
        if "no_selection" not in command:  # which is now the default
            assert_resolves_as_released(command)


def test_infinities_that_it_stored_as_null_are_told_by_the_folders_name(tmp_path):
    config = yaml.safe_load((HERE / "runs/drb_tdc_tiny-v0_minari_3cbecaca_seed0/config.yaml").read_text())
    config["env"]["kwargs"] = {"limits": [None, None, None]}
    folder = tmp_path / "drb_tdc_tiny-v0_minari_ea406e43_seed0"  # its name for limits=[-inf,null,inf]
    folder.mkdir()
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    assert stored_settings.read(folder)["env"]["kwargs"] == {"limits": ["<-inf>", None, "<inf>"]}
