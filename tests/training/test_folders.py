"""Run folders as users leave them: edited, thinned out, moved, or half extended."""

import errno
import json
import shutil

import pytest

import o2o
from o2o.agents import TD3
from o2o.runs import checkpoint
from tests.training import tiny
from tests.training.test_resume import contents, interrupt


def edited(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:50],
        lambda text: text.replace("online_steps", "steps"),
        edited(data=None),
        edited(data={"source": "mine", "sha256": None}),
        edited(final_score="good"),
        edited(format="one"),
    ],
)
def test_a_damaged_result_is_made_again_without_training(tmp_path, monkeypatch, damage):
    (first,) = tiny.train(tmp_path, "online.steps=3")
    path, rows = first.folder / "result.json", tiny.rows(first.folder)
    path.write_text(damage(path.read_text()))
    monkeypatch.setattr(TD3, "update", None)
    assert tiny.train(tmp_path, "online.steps=3") == [first]
    assert tiny.rows(first.folder) == rows


def test_a_policy_is_never_trained_over_from_the_start(tmp_path):
    folder = tiny.train(tmp_path)[0].folder
    (folder / checkpoint.LATEST).unlink()
    (folder / "result.json").write_text("{")
    before = contents(folder)
    with pytest.raises(o2o.O2OError, match="no checkpoint to go on from"):
        tiny.train(tmp_path)
    assert contents(folder) == before


@pytest.mark.parametrize("text", ["{", "[1]", '{"resumed": 1}'])
def test_damaged_provenance_does_not_stop_a_resume(tmp_path, text):
    folder = interrupt(tmp_path, 9, "online.steps=0")
    (folder / "provenance.json").write_text(text)
    assert tiny.train(tmp_path, "online.steps=0")[0].status == "finished"
    assert (folder / "provenance.damaged").read_text() == text
    assert "versions" in json.loads((folder / "provenance.json").read_text())


@pytest.mark.parametrize("left", [b"", b"a note \xff\n"])
def test_editing_the_metrics_during_a_run_loses_no_row(tmp_path, monkeypatch, left):
    update = TD3.update

    def editing(*arguments):
        next(tmp_path.glob("runs/*/metrics.jsonl")).write_bytes(left)
        return update(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(TD3, "update", editing)
        (result,) = tiny.train(tmp_path)
    monkeypatch.setenv("O2O_CACHE", str(tmp_path / "empty"))
    assert tiny.rows(result.folder) == tiny.rows(tiny.train(tmp_path, out="untouched")[0].folder)


@pytest.mark.slow
@pytest.mark.parametrize("first", [0, 20])
def test_an_unfinished_extension_loses_neither_the_run_nor_its_own_steps(tmp_path, first):
    (short,) = tiny.train(tmp_path, f"online.steps={first}")
    before = contents(short.folder)
    del before[checkpoint.LATEST], before["provenance.json"], before["code.json"]
    for _ in range(2):
        interrupt(tmp_path, 3 * 8)
    with pytest.raises(o2o.O2OError, match=f"online.steps={first} gives back the finished run"):
        tiny.train(tmp_path, f"online.steps={first + 1}")
    assert tiny.train(tmp_path, f"online.steps={first}") == [short]
    assert before.items() <= contents(short.folder).items()
    assert checkpoint.load(short.folder).step == first + 16

    (long,), (unbroken,) = tiny.train(tmp_path), tiny.train(tmp_path, out="unbroken")
    tiny.assert_same_state(long.folder, unbroken.folder)
    assert contents(long.folder).keys() == contents(unbroken.folder).keys()


def test_an_extension_on_a_full_disk_leaves_the_run_finished(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    (short,) = tiny.train(tmp_path, "online.steps=3")
    before = contents(short.folder)
    monkeypatch.setattr(shutil, "copyfile", full)
    with pytest.raises(o2o.O2OError, match="No space left"):
        tiny.train(tmp_path)
    assert contents(short.folder) == before


def test_a_moved_run_resumes_but_does_not_pass_for_another_seed(tmp_path):
    name = interrupt(tmp_path, 40).name
    moved = (tmp_path / "runs").rename(tmp_path / "moved") / name
    assert tiny.train(tmp_path, out="moved")[0].folder == moved
    assert len(json.loads((moved / "provenance.json").read_text())["resumed"]) == 1
    shutil.copytree(moved, moved.with_name(name.replace("seed0", "seed1")))
    with pytest.raises(o2o.O2OError, match="is of seed 0"):
        tiny.train(tmp_path, "seed=1", out="moved")
