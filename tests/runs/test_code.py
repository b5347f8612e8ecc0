"""A run knows its code: what the fingerprint covers, and what a command does when it differs."""

import importlib
import os
import shutil
import sys
import types

import gymnasium
import pytest
import yaml

import o2o
from o2o.config import compose
from o2o.runs import code, earlier
from o2o.runs.definitions import Definitions
from o2o.runs.folder import RunFolder, folder_of
from o2o.system import imports
from o2o.system.console import warn_once
from o2o.system.files import cache_root
from tests.training import quick

AGENT = """
from o2o.agents import TD3BC
from lab import weights

class Mine(TD3BC):
    def update(self, batch, noise, tick):
        from .lazy import ONE
        batch.rewards.mul_(weights.REWARD * ONE)
        return super().update(batch, noise, tick)
"""
TASK = """
import gymnasium
from gymnasium.envs.classic_control import PendulumEnv
import physics

gymnasium.register("Lab-v0", lambda: PendulumEnv(g=physics.GRAVITY))
"""
FILES = {
    "lab/__init__.py": "from lab.agent import Mine\nfrom . import registered\n",
    "lab/registered.py": "",
    "lab/agent.py": AGENT,
    "lab/weights.py": "REWARD = 1\n",
    "lab/lazy.py": "ONE = 1\n",
    "lab/other.py": "from o2o.agents import TD3BC\nclass Other(TD3BC): pass\n",
    "lab_task.py": TASK,
    "physics.py": "GRAVITY = 10\n",
    "plots.py": "",
}
MINE = ("algo.offline._target_=lab.Mine", "algo.online._target_=o2o.agents.TD3BC")


class Lab:
    """A user's modules, which a test edits and imports anew."""

    def __init__(self, root):
        self.root = root
        for name, text in FILES.items():
            self.write(name, text)

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_bytes(text.encode())

    def restart(self):
        for name in [name for name in sys.modules if name.split(".")[0] in ("lab", "lab_task", "physics")]:
            del sys.modules[name]
        gymnasium.registry.pop("Lab-v0", None)
        importlib.invalidate_caches()

    def edit(self, name, text):
        self.write(name, text)
        self.restart()


@pytest.fixture
def lab(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # it goes by a file's size and whole seconds
    made = Lab(tmp_path / "mine")
    monkeypatch.syspath_prepend(made.root)
    warn_once.cache_clear()
    yield made
    made.restart()


def settings(tmp_path, *more, **options):
    return compose.members(compose.compose(quick.overrides(tmp_path, *more, **options)))[0]


def test_the_fingerprint_covers_what_the_agent_and_the_task_import_and_no_more(tmp_path, lab):
    run = settings(tmp_path, *MINE, "env.id='lab_task:Lab-v0'")
    first = code.code_of(run)
    assert first.user.keys() == FILES.keys() - {"lab/other.py", "plots.py"}
    assert {"o2o/agents/td3_bc.py", "o2o/agents/td3.py", "o2o/nn/mlp.py"} <= first.installed.keys()
    unrelated = {"o2o/agents/iql.py", "o2o/agents/__init__.py", "o2o/envs/video.py", "o2o/runs/folder.py"}
    assert not unrelated & {*first.installed, *code.pretraining_engine()}
    assert "o2o/replay/samplers.py" not in code.code_of(run, "offline").installed | code.pretraining_engine()

    lab.edit("lab/agent.py", AGENT.replace("\n", "\r\n"))
    assert code.code_of(run) == first
    lab.write("physics.py", "GRAVITY = 3\n")
    assert code.code_of(run) == first and code.task_was_edited(run.env.id)
    lab.restart()
    assert code.differing(code.code_of(run).user, first.user) == ["physics.py"]
    assert not code.task_was_edited(run.env.id)


def test_an_edit_before_the_first_look_is_not_taken_for_what_was_imported(tmp_path, lab):
    run = settings(tmp_path, *MINE)
    lab.write("lab/weights.py", "REWARD = 5\n")
    assert imports.source(sys.modules["lab.weights"].__spec__) == b"REWARD = 1\n"
    old = code.code_of(run)
    importlib.reload(sys.modules["lab.weights"])
    assert code.differing(code.code_of(run).user, old.user) == ["lab/weights.py"]


SCRIPT = """
import gymnasium
from gymnasium.envs.classic_control import PendulumEnv
from o2o.agents import TD3BC
from physics import GRAVITY
import lab.weights
WEIGHT, SEEN, SEED, calls = 2, [], 0, 0

def penalty(x, power=2):
    return WEIGHT * x**power

class Mine(TD3BC):
    updates, SIGN = 0, 1

    class Settings(TD3BC.Settings):
        beta: float = 0.5

    def update(self, batch, noise, tick):
        global calls
        calls += 1
        Mine.updates += 1
        SEEN.append(penalty(tick) + lab.weights.REWARD)
        return super().update(batch, noise, tick)

gymnasium.register("Lab-v0", PendulumEnv, kwargs={"g": GRAVITY})
"""


def test_of_a_script_or_a_notebook_only_the_definitions_count(tmp_path, lab, monkeypatch):
    run = settings(tmp_path, "online.steps=0")
    offline = run.algo.offline | {"_target_": "__main__.Mine"}
    run = run.model_copy(update={"algo": run.algo.model_copy(update={"offline": offline})})

    def fingerprint(text):
        lab.restart()
        monkeypatch.setitem(sys.modules, "__main__", types.ModuleType("__main__"))
        exec(text, vars(sys.modules["__main__"]))
        return code.code_of(run).user

    first = fingerprint(SCRIPT)
    assert {"__main__.Mine", "lab/weights.py"} <= first.keys()
    exec("SEEN.append(1); calls = 7", vars(sys.modules["__main__"]))  # as training does
    assert code.code_of(run).user == first == fingerprint("\n\n" + SCRIPT.replace("[], 0", "[], 1"))
    assert first == fingerprint(SCRIPT + "Mine.updates = 5")
    for old, new in [("= 2, [", "= 3, ["), ("power=2", "power=3"), ("T * x", "T + x"), ("0.5", "0.6")]:
        assert code.differing(fingerprint(SCRIPT.replace(old, new)), first) == ["__main__.Mine"], new
    assert fingerprint(SCRIPT) == first
    sys.modules["__main__"].Mine.SIGN = -1  # as a loop in the script may
    assert code.differing(code.code_of(run).user, first) == ["__main__.Mine"]


def test_a_scripts_registration_of_an_installed_task_counts(tmp_path, lab):
    def fingerprint(g):
        lab.restart()
        gymnasium.register("Lab-v0", "gymnasium.envs.classic_control:PendulumEnv", kwargs={"g": g})
        return code.code_of(settings(tmp_path, "env.id=Lab-v0")).installed

    assert code.differing(fingerprint(10.0), fingerprint(1.0)) == ["the registration of Lab-v0"]


def test_a_modules_own_package_counts_and_so_does_a_module_that_grows_into_one(tmp_path, lab):
    run = settings(tmp_path, "algo.offline._target_=lab.other.Other", "online.steps=0")
    first = code.code_of(run).user
    assert "lab/registered.py" in first
    (lab.root / "lab/weights.py").unlink()
    lab.edit("lab/weights/__init__.py", "REWARD = -50\n")
    assert code.differing(first, code.code_of(run).user) == ["lab/weights.py"]


def test_a_process_that_holds_an_old_version_says_so(tmp_path, lab, capsys):
    quick.train(tmp_path, *MINE)
    assert "Edited since" not in capsys.readouterr().err
    lab.write("lab/weights.py", "REWARD = -50\n")
    quick.train(tmp_path, *MINE)
    assert "Edited since this process imported it: lab/weights.py." in capsys.readouterr().err


def test_named_weights_bring_the_code_that_made_them(tmp_path, lab):
    (source,) = quick.train(tmp_path, *MINE, "online.steps=0", out="source")
    (tuned,) = quick.train(tmp_path, f"pretrained={source.folder}", sizes=False)
    theirs = code.read_code(source.folder).user
    assert code.read_code(tuned.folder).user["pretrained/lab/weights.py"] == theirs["lab/weights.py"]


def test_a_description_does_not_depend_on_the_order_of_a_set():
    one, other = ({"names": set(numbers)} for numbers in ([0, 8], [8, 0]))
    assert repr(one) != repr(other)
    assert Definitions().describe(one) == Definitions().describe(other)


def test_an_edit_is_refused_until_rerun_sets_the_old_folder_aside(tmp_path, lab):
    (old,) = quick.train(tmp_path, *MINE)
    before = quick.contents(old.folder)
    lab.edit("plots.py", "unrelated = True\n")
    assert quick.train(tmp_path, *MINE) == [old]

    lab.edit("lab/weights.py", "REWARD = -50\n")
    for more in ([], ["online.steps=8"], ["seed=[0,1]"]):
        with pytest.raises(o2o.O2OError, match=r"It differs in lab/weights.py\. Add rerun=true"):
            quick.train(tmp_path, *MINE, *more)
    assert [quick.contents(folder) for folder in (tmp_path / "runs").iterdir()] == [before]

    (new,) = quick.train(tmp_path, *MINE, "rerun=true")
    assert new.folder == old.folder and new.offline_return != old.offline_return  # so not from the cache
    assert [quick.contents(folder) for folder in tmp_path.glob("runs/.replaced/*")] == [before]
    assert quick.train(tmp_path, *MINE) == [new]


def test_a_half_done_run_is_refused_only_for_code_that_it_has_run(tmp_path, lab):
    both = (*MINE, "algo.online._target_=lab.other.Other")
    with quick.stopped_at("offline", 2):
        quick.train(tmp_path, *both)
    lab.edit("lab/other.py", FILES["lab/other.py"] + "edited = 1\n")
    with quick.stopped_at("online", 2):
        quick.train(tmp_path, *both)
    lab.edit("lab/other.py", FILES["lab/other.py"])
    with pytest.raises(o2o.O2OError, match=r"It differs in lab/other\.py"):
        quick.train(tmp_path, *both)


def test_weights_are_cached_under_the_code_that_made_them(tmp_path, lab, capsys):
    def train(out):
        (result,) = quick.train(tmp_path, *MINE, "online.steps=0", out=out)
        return result.offline_return, "from the cache" in capsys.readouterr().err

    importlib.import_module("lab")
    lab.write("lab/weights.py", "REWARD = -50\n")  # as while a sweep is on an earlier group
    old, _ = train("first")
    lab.restart()
    new, hit = train("second")
    assert new != old and not hit
    lab.edit("lab/other.py", FILES["lab/other.py"] + "edited = 1\n")
    assert train("third") == (new, True)
    assert len(list(cache_root().glob("pretrained/Mine_Pendulum-v1_4steps_seed0_*.safetensors"))) == 2


def test_an_upgrade_only_earns_a_warning(tmp_path, lab, monkeypatch, capsys):
    (first,) = quick.train(tmp_path)
    before, file = quick.contents(first.folder), sys.modules["o2o.agents.td3"].__file__
    monkeypatch.setitem(imports._sources, file, imports._sources[file] + b"upgraded = True\n")
    assert (quick.train(tmp_path), quick.contents(first.folder)) == ([first], before)
    assert "It differs in o2o/agents/td3.py. What was trained is kept" in capsys.readouterr().err
    assert quick.train(tmp_path, "online.steps=5")[0].status == "finished"


def test_a_folder_of_other_settings_under_the_same_name_is_refused(tmp_path):
    ours, theirs = (settings(tmp_path, f"algo.online.tau={tau}", "rerun=true") for tau in (0.1, 0.2))
    RunFolder(theirs).write_config()
    shutil.move(folder_of(theirs), folder_of(ours))
    with pytest.raises(o2o.O2OError, match=r"its config.yaml differs in algo.online.tau\."):
        earlier.check([ours])
    same = ours.model_dump(mode="json") | {"device": "cuda", "out": "elsewhere"}
    for text in (yaml.safe_dump(same), "", "algo: [", "- 1"):
        RunFolder(ours).write("config.yaml", text)
        earlier.check([ours])


def test_a_requeued_job_sets_aside_once_and_a_live_run_never(tmp_path, monkeypatch):
    run = settings(tmp_path, "rerun=true")

    def set_aside(job, restarts):
        monkeypatch.setitem(os.environ, "SLURM_JOB_ID", job)
        monkeypatch.setitem(os.environ, "SLURM_RESTART_COUNT", restarts)
        assert not earlier.set_aside([run])[0].rerun
        return len(list(tmp_path.glob("runs/.replaced/*")))

    with RunFolder(run), pytest.raises(o2o.O2OError, match="Another process"):
        earlier.set_aside([run])
    assert [set_aside(*job) for job in [("7", "0"), ("7", "1"), ("7", "2"), ("8", "1")]] == [1, 1, 1, 2]
