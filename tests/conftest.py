"""Every test runs with no network, its own caches and one thread."""

import gc
import os
import site
from pathlib import Path

import pytest
from hypothesis import settings

from o2o.system import console

os.environ["O2O_OFFLINE"] = "1"
os.environ.setdefault("OMP_NUM_THREADS", "1")
# Compiled code alone is shared between tests, in one place that outlasts them.
os.environ.setdefault(
    "TORCHINDUCTOR_CACHE_DIR", str(Path(__file__).parents[1] / ".pytest_cache" / "compiled")
)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

_DATA = Path(os.environ.get("O2O_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data").resolve()


def pytest_addoption(parser):
    parser.addoption("--compile-all", action="store_true", help="compile the update of every algorithm")


@pytest.hookimpl(tryfirst=True)  # before `-m` chooses among them
def pytest_collection_modifyitems(config, items):
    """Compiling takes half a minute for each update, so the contract usually does it for a few agents.

    Replaying takes seconds, so it runs for every agent, but among the slow tests.
    """
    for item in items:
        if getattr(item, "originalname", None) in ("test_compiled_equals_eager", "test_replay_equals_eager"):
            item.add_marker(pytest.mark.slow)
    if not config.getoption("--compile-all"):
        items[:] = [item for item in items if not _is_left_uncompiled(item)]


def _is_left_uncompiled(item):
    compiles = getattr(item, "originalname", None) == "test_compiled_equals_eager"
    return compiles and item.callspec.params["phase"] not in getattr(item.cls, "usually_compiled", ())


def pytest_collection_finish():
    """Every capture collects garbage first, which is slow while it has to walk all the imported modules."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def a_fresh_process():
    """A test sees every warning, and holds no secret of an earlier one."""
    console.warned.clear()
    yield
    for name in [name for name in os.environ if name.startswith("O2O_SECRET_")]:
        del os.environ[name]


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory):
    """OGBench's folder has no variable of its own, so HOME moves, for child processes and all fixtures too.

    Other programs keep their caches, such as Matplotlib's fonts, and Python keeps its user's packages.
    """
    kept = {"XDG_CACHE_HOME": Path.home() / ".cache", "PYTHONUSERBASE": site.getuserbase()}
    with pytest.MonkeyPatch.context() as patch:
        for name, path in kept.items():
            patch.setenv(name, os.environ.get(name) or str(path))
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.delenv("O2O_OGBENCH_URLS", raising=False)
        yield


@pytest.fixture(autouse=True)
def private_caches(tmp_path, monkeypatch):
    for name in ("O2O_CACHE", "D4RL_DATASET_DIR", "MINARI_DATASETS_PATH"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))


@pytest.fixture(scope="session")
def slices():
    """The folder of real D4RL rows, one `{task}-{quality}-v2.npz` for each dataset."""
    folder = _DATA / "d4rl_v2_slices"
    if not folder.is_dir():
        pytest.skip(f"no D4RL slices in {folder}: set O2O_TEST_DATA")
    return folder
