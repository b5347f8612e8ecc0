import pytest
from typer.testing import CliRunner

from o2o import O2OError
from o2o.cli import app
from o2o.system.files import cache_root, exclusive

SIZES = {
    "pretrained/IQL_hopper_seed0.safetensors": 2_500,
    "replicas/hopper.hdf5": 1_000_000,
    "d4rl/ant.hdf5": 40,
}


@pytest.fixture(autouse=True)
def filled(private_caches):
    for name, size in (SIZES | {"notes/mine.txt": 1}).items():
        (cache_root() / name).parent.mkdir(parents=True, exist_ok=True)
        (cache_root() / name).write_bytes(bytes(size))


def cache(*words):
    return CliRunner().invoke(app, ["cache", *words], catch_exceptions=False).stdout.splitlines()


def left():
    return sorted(path.name for path in cache_root().glob("*/[!.]*"))


def test_entries_are_listed_by_name_and_size():
    assert [line.split() for line in cache()[:3]] == [
        ["2.5", "kB", "pretrained/IQL_hopper_seed0.safetensors"],
        ["1.0", "MB", "replicas/hopper.hdf5"],
        ["40", "bytes", "d4rl/ant.hdf5"],
    ]
    assert cache()[3:] == [f"3 entries, 1.0 MB, in {cache_root()}"]


def test_compiled_code_is_one_entry_for_each_processor():
    for name in ("ab/one.so", "two.cpp"):
        (path := cache_root() / "compiled" / "zen" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(1_000_000))
    assert cache("list", "compiled")[0].split() == ["2.0", "MB", "compiled/zen"]
    cache("clear", "compiled")
    assert left() == ["IQL_hopper_seed0.safetensors", "ant.hdf5", "hopper.hdf5", "mine.txt"]


@pytest.mark.parametrize(
    ("words", "kept"),
    [
        (["pretrained"], ["ant.hdf5", "hopper.hdf5"]),
        (["*Hopper*"], ["ant.hdf5"]),
        (["d4rl/ant.hdf5", "iql_hopper_seed0"], ["hopper.hdf5"]),
        (["--all"], []),
    ],
)
def test_only_what_is_named_is_cleared(words, kept):
    cache("clear", *words)
    assert left() == [*kept, "mine.txt"]


@pytest.mark.parametrize("words", [[], ["replicas", "notes"], ["../*"], ["replicas", "--all"]])
def test_a_doubtful_request_clears_nothing(words):
    with pytest.raises(O2OError, match=r"Say what to clear|Nothing in"):
        cache("clear", *words)
    assert len(left()) == 4


def test_what_a_job_is_making_stays():
    partial = cache_root() / "d4rl/.walker.hdf5.part"
    partial.touch()
    with exclusive(cache_root() / "d4rl/walker.hdf5", "fetching it"):
        cache("clear", "d4rl")
    assert partial.exists() and "ant.hdf5" not in left()
    cache("clear", "d4rl")
    assert not partial.exists()
