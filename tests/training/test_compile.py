"""The `compile` setting: what a run chooses, and that it keeps to it."""

import json
import os
import signal

import pytest

from o2o import O2OError
from o2o.agents import TD3BC
from o2o.engine import compiling
from o2o.errors import Interrupted
from o2o.runs import checkpoint
from o2o.training import compile_choice
from tests.training import quick, tiny

BOTH = {"offline": True, "online": True}
NEITHER = {"offline": False, "online": False}


@pytest.fixture
def built(monkeypatch):
    """Each trace that is compiled. It is then run as it is, which takes no time to build."""
    traces = []

    def compiled(trace):
        traces.append(trace)
        return lambda: trace.graph(*trace.inputs)

    monkeypatch.setattr(compiling, "compiled", compiled)
    monkeypatch.setattr(compiling, "missing_compiler", lambda: None)
    return traces


def train(root, *more, **options):
    return quick.train(root, "capture=auto", *more, **options)


def choices(result):
    recorded = checkpoint.load(result.folder).compiled
    assert json.loads((result.folder / "provenance.json").read_text())["compiled"] == recorded
    return recorded


def test_auto_compiles_the_phase_that_repays_it_and_says_so(tmp_path, built, monkeypatch, capsys):
    monkeypatch.setattr(compile_choice, "COMPILING", 10 * compile_choice.SAVED_IN_PYTHON)
    (result,) = train(tmp_path, "offline.steps=12", "online.steps=8")
    assert choices(result) == {"offline": True, "online": False} and len(built) == 2  # one for each tick
    assert capsys.readouterr().err.count("The offline update of TD3BC is being compiled") == 1


def test_a_debugger_gets_plain_python(tmp_path, built):
    (result,) = train(tmp_path, "compile=true", "capture=false")
    assert choices(result) == NEITHER and not built


@pytest.mark.slow
@pytest.mark.parametrize("first", [True, False])
def test_a_choice_is_kept_until_another_is_typed(tmp_path, built, monkeypatch, first):
    monkeypatch.setattr(compile_choice, "COMPILING", 1e9 if first else 0)  # alone, auto would do otherwise
    with quick.stopped_at("online", 2):
        train(tmp_path, f"compile={first}")
    for steps in (4, 6):
        assert choices(*train(tmp_path, f"online.steps={steps}")) == (BOTH if first else NEITHER)
    changed = train(tmp_path, "online.steps=8", f"compile={not first}")
    assert choices(*changed) == {"offline": first, "online": not first}


@pytest.mark.slow
def test_a_typed_choice_holds_for_a_phase_that_had_not_begun(tmp_path, built):
    train(tmp_path, "compile=true", "online.steps=0")
    assert choices(*train(tmp_path)) == BOTH


@pytest.mark.slow
def test_runs_with_different_choices_keep_them_in_one_command(tmp_path, built):
    train(tmp_path, "seed=0", "compile=true")
    train(tmp_path, "seed=1", "compile=false")
    assert list(map(choices, train(tmp_path, "seed=[0,1]", "online.steps=8"))) == [BOTH, NEITHER]


@pytest.mark.slow
def test_a_cached_pretraining_is_of_the_kind_asked_for(tmp_path, built, capsys):
    train(tmp_path, "compile=true")
    assert choices(*train(tmp_path, "compile=false", out="eager")) == NEITHER
    assert "from the cache" not in capsys.readouterr().err
    assert choices(*train(tmp_path, "compile=true", out="again")) == BOTH
    assert "from the cache" in capsys.readouterr().err


@pytest.mark.slow
def test_a_pretraining_that_failed_to_compile_is_not_cached_as_compiled(tmp_path, built, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(compiling, "compiled", lambda trace: 1 / 0)
        assert choices(*train(tmp_path, "compile=true")) == NEITHER
    assert choices(*train(tmp_path, "compile=true", out="mended")) == BOTH


class Noting(TD3BC):
    def episode_ended(self, ended, returns):
        self.last_returns = returns


@pytest.mark.slow
def test_a_run_that_went_back_to_python_stays_there_when_it_is_resumed(tmp_path, built):
    how = "compile=true", f"algo.online._target_={__name__}.Noting", "online.steps=7"
    with quick.stopped_at("online", 5):
        train(tmp_path, *how)
    built.clear()
    assert choices(*train(tmp_path, *how)) == {"offline": True, "online": "python"} and not built


class Hiding(TD3BC):
    def critic_loss(self, batch, noise):
        loss, metrics = super().critic_loss(batch, noise)
        return float(os.getenv("WEIGHT")) * loss, metrics


@pytest.mark.slow
def test_steps_with_a_value_that_changed_unseen_are_never_saved(tmp_path, built, monkeypatch):
    monkeypatch.setenv("WEIGHT", "1")
    how = "compile=true", f"algo.online._target_={__name__}.Hiding", "checkpoint.every=2"
    changing = quick.after_step("online", 3, lambda: monkeypatch.setenv("WEIGHT", "2"))
    with changing, pytest.raises(O2OError, match="has changed unseen"):
        train(tmp_path, *how)
    assert checkpoint.load(next((tmp_path / "runs").glob("td3_bc*"))).step == 2


def test_without_a_compiler_a_run_trains_eagerly_and_says_how_to_get_one(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    assert choices(*train(tmp_path, "compile=true")) == NEITHER
    assert capsys.readouterr().err.count("there is no C++ compiler. Install one") == 1


@pytest.mark.slow
def test_ctrl_c_that_ends_the_compiler_costs_neither_the_choice_nor_the_warm_up(tmp_path, built, monkeypatch):
    def interrupted():
        signal.raise_signal(signal.SIGINT)
        raise RuntimeError("the compiler was stopped")

    train(tmp_path, "compile=true", "online.steps=0")
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(compiling, "compiled", lambda trace: interrupted)
        train(tmp_path, "compile=true")
    (folder,) = (tmp_path / "runs").glob("td3_bc*")
    saved = checkpoint.load(folder)
    assert (saved.phase, saved.step, saved.compiled) == ("online", 0, BOTH)
    (resumed,), (unbroken,) = (train(tmp_path, "compile=true", out=out) for out in ("runs", "unbroken"))
    tiny.assert_same_state(resumed.folder, unbroken.folder)


@pytest.mark.slow
def test_a_compiled_run_that_is_stopped_and_resumed_equals_an_unbroken_one(tmp_path, monkeypatch):
    how = "capture=auto", "seed=[0,1]"
    unbroken = tiny.train(tmp_path, *how, "compile=true", out="unbroken")
    monkeypatch.setenv("O2O_CACHE", str(tmp_path / "another"))
    for moment in (("offline", 13), ("online", 0), ("online", 17)):
        with quick.stopped_at(*moment):
            tiny.train(tmp_path, *how, "compile=true")
    for resumed, whole in zip(tiny.train(tmp_path, *how), unbroken, strict=True):
        assert choices(resumed) == BOTH
        tiny.assert_same_state(resumed.folder, whole.folder)
        assert tiny.rows(resumed.folder) == tiny.rows(whole.folder)
