import errno
import hashlib
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from pathlib import Path
from types import SimpleNamespace

import pytest
from urllib3.util import retry

from o2o.data import d4rl, download, sources
from o2o.errors import O2OError
from tests.data.datasets import logged, run, save
from tests.data.loopback import serving

NAME, FILE = "hopper-medium", "hopper_medium-v2.hdf5"
ORIGIN, MIRROR = f"/origin/{FILE}", f"/mirror/{FILE}"


@pytest.fixture
def waits(monkeypatch):
    """The pauses between tries, which are noted and not taken."""
    noted = []
    monkeypatch.setattr(retry, "time", SimpleNamespace(sleep=noted.append, time=time.time))
    return noted


@pytest.fixture
def server(monkeypatch, waits):
    with serving(monkeypatch) as server:
        yield server


@pytest.fixture
def body(tmp_path):
    return save(tmp_path / "served.hdf5", logged(obs_dim=11, act_dim=3)).read_bytes()


def kept():
    return [path.name for path in d4rl.cached_path(NAME).parent.iterdir() if path.suffix != ".lock"]


def turns(server):
    """The addresses asked, with the repeated tries at one counted once."""
    return [path for path, _ in groupby(server.asked)]


def test_auto_downloads_the_real_file_once_and_warns_of_its_unknown_hash(server, body, capsys):
    server.replies[ORIGIN] = {"body": body}
    resolved = sources.resolve(run())
    record = sources.load(resolved.env, resolved.data).record()
    sha256 = hashlib.sha256(body).hexdigest()
    assert (record["source"], record["rows"], record["sha256"]) == ("unverified", 10, sha256)
    assert (server.asked, kept()) == ([ORIGIN], [FILE])
    said = capsys.readouterr().err
    assert f"unknown SHA-256 hash, {sha256}" in said
    assert f"{len(body) // 1000}/{len(body) // 1000}" in said  # the finished progress bar


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ("antmaze-umaze-v2", "u-maze_noisy_multistart_False_multigoal_False"),
        ("AntMaze-medium-play", "big-maze_noisy_multistart_True_multigoal_False"),
        ("antmaze_large_diverse", "hardest-maze_noisy_multistart_True_multigoal_True"),
    ],
)
def test_antmaze_files_have_d4rls_own_names_and_folder(server, body, monkeypatch, typed, words):
    monkeypatch.delenv("O2O_D4RL_URLS")
    monkeypatch.setattr(d4rl, "ORIGIN", server.url)
    monkeypatch.setattr(d4rl, "MIRROR", f"{server.url}/mirror")
    name, file = d4rl.known_name(typed), f"Ant_maze_{words}_sparse_fixed.hdf5"
    server.replies[f"/ant_maze_v2/{file}"] = server.replies[f"/gym_mujoco_v2/{FILE}"] = {"body": body}
    assert d4rl.fetch(name).read_bytes() == d4rl.fetch(NAME).read_bytes() == body
    own = save(Path(os.environ["D4RL_DATASET_DIR"], file), logged())
    assert d4rl.find(name) == own


FAULTS = {
    "status 503": lambda body: {"status": 503},
    "status 404": lambda body: {"status": 404},
    "no answer": lambda body: {"hang_up": True},
    "broke off": lambda body: {"body": body, "break_after": 999},
    "truncated": lambda body: {"body": body[:999], "headers": {"Content-Length": None}},
    "neither HDF5 nor NPZ": lambda body: {"body": b"<html>Please sign in</html>"},
    "larger than 4.0 GB": lambda body: {"body": bytes(2**18), "headers": {"Content-Length": 2**40}},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_nothing_bad_is_kept_and_the_mirror_takes_over(server, body, fault):
    server.replies[ORIGIN] = FAULTS[fault](body)
    with pytest.raises(O2OError, match=f"{ORIGIN}: [^;]*{fault}"):
        d4rl.fetch(NAME)
    assert kept() == []
    server.replies[MIRROR] = {"body": body}
    download._failures.clear()  # as in the next command
    assert d4rl.fetch(NAME).read_bytes() == body
    assert (turns(server), kept()) == ([ORIGIN, MIRROR] * 2, [FILE])


def test_a_host_that_declares_no_size_is_held_to_the_limit_too(server, body, monkeypatch):
    monkeypatch.setattr(download, "MAX_BYTES", 1000)
    server.replies[ORIGIN] = {"body": body, "headers": {"Content-Length": None}}
    with pytest.raises(O2OError, match=r"larger than 1\.0 kB"):
        d4rl.fetch(NAME)
    assert kept() == []


@pytest.mark.parametrize(
    ("status", "asks_for", "pauses"),
    [(429, "7", [7, 7]), (503, "600", [30, 30]), (429, None, [1]), (502, None, [1])],
)
def test_a_busy_host_is_asked_again_after_a_bounded_wait(server, body, waits, status, asks_for, pauses):
    busy = {"status": status, "headers": {"Retry-After": asks_for}}
    server.replies[ORIGIN] = [busy, busy, {"body": body}]
    assert d4rl.fetch(NAME).read_bytes() == body
    assert (server.asked, waits) == ([ORIGIN] * 3, pauses)


def test_a_file_with_the_recorded_hash_is_kept_without_being_read(server, monkeypatch):
    server.replies[ORIGIN] = {"body": b"no reader would accept this"}
    monkeypatch.setitem(d4rl.SHA256, NAME, hashlib.sha256(b"no reader would accept this").hexdigest())
    assert d4rl.fetch(NAME).read_bytes() == b"no reader would accept this"


def test_a_job_that_is_stopped_leaves_nothing_and_does_not_block_the_next(server, body):
    def stop(path):
        raise KeyboardInterrupt

    server.replies[ORIGIN] = {"body": body}
    with pytest.raises(KeyboardInterrupt):
        download.download(d4rl.hosts(NAME), d4rl.cached_path(NAME), stop)
    assert kept() == []
    assert d4rl.fetch(NAME).read_bytes() == body


def test_every_file_has_a_name_and_a_hash_of_its_own(capsys):
    assert len({*map(d4rl.file_name, d4rl.NAMES)}) == len({*d4rl.SHA256.values()}) == 21
    assert d4rl.is_verified(
        "walker2d-expert", "2985dc3d436a8baa10e8f43f946fe1d7c6337a4e4fbc65def70618093b18c59a"
    )
    assert capsys.readouterr().err == ""


def test_a_damaged_file_in_the_cache_is_downloaded_again(server, body):
    server.replies[ORIGIN] = {"body": body}
    d4rl.fetch(NAME).write_bytes(body[:999])
    assert d4rl.fetch(NAME).read_bytes() == body


def test_a_silent_host_is_given_up(server, body, monkeypatch):
    monkeypatch.setattr(download, "TIMEOUT", (5, 0.05))
    monkeypatch.setenv("O2O_D4RL_URLS", f"{server.url}/origin")
    server.replies[ORIGIN] = {"delay": 1, "hang_up": True}
    server.block_on_close = False
    with pytest.raises(O2OError, match="no answer") as caught:
        d4rl.fetch(NAME)
    assert d4rl.may_download(NAME) is False
    assert "o2o data fetch hopper-medium" in str(caught.value)


def test_a_mistyped_address_is_not_called_a_broken_transfer(server, tmp_path, monkeypatch):
    plain = server.url.replace("http:", "https:")  # the server speaks no TLS
    monkeypatch.setenv("O2O_D4RL_URLS", f"{tmp_path} {plain}")
    with pytest.raises(O2OError, match=r"No scheme supplied.*; .*no secure connection"):
        d4rl.fetch(NAME)


def test_five_jobs_meet_half_a_file_then_a_page_and_only_one_asks(server, body):
    server.replies[ORIGIN] = FAULTS["truncated"](body) | {"delay": 0.2}
    server.replies[MIRROR] = FAULTS["neither HDF5 nor NPZ"](body)
    job = run("data=d4rl")
    with ThreadPoolExecutor(5) as pool:
        errors = [future.exception() for future in [pool.submit(sources.resolve, job) for _ in range(5)]]
    assert all(f"Copy it by hand to {d4rl.users_path(NAME)}" in str(error) for error in errors)
    assert (server.asked, kept()) == ([ORIGIN, MIRROR], [])


@pytest.mark.slow
def test_concurrent_processes_share_one_download_and_clear_a_killed_jobs_part(server, body):
    server.replies[ORIGIN] = {"body": body, "delay": 1}
    save(d4rl.cached_path(NAME).with_name(f".{FILE}.part"), {})
    code = f"from o2o.data import d4rl; print(d4rl.fetch('{NAME}').stat().st_size)"
    jobs = [subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE) for _ in range(2)]
    assert [int(job.communicate()[0]) for job in jobs] == [len(body)] * 2
    assert (server.asked, kept()) == ([ORIGIN], [FILE])


def test_a_sweep_asks_a_dead_host_once_and_again_an_hour_later(server, monkeypatch):
    server.replies |= {ORIGIN: {"hang_up": True}, MIRROR: {"status": 503}}
    jobs = [run(), run("seed=1"), run("env=walker2d-expert")]
    assert "will be downloaded, or else its replica" in sources.describe(jobs[0])
    assert [sources.resolve(job).data.source for job in jobs] == ["replica"] * 3
    assert sources.resolve(jobs[2], fetch=False).data.source == "replica"
    assert turns(server) == [ORIGIN, MIRROR]
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    sources.resolve(jobs[0])
    assert turns(server) == [ORIGIN, MIRROR] * 2


def test_one_missing_file_does_not_condemn_the_host(server, body):
    server.replies[ORIGIN] = {"body": body}
    assert [sources.resolve(job).data.source for job in (run("env=hopper-random"), run())] == [
        "replica",
        "d4rl",
    ]


def test_offline_and_planning_ask_nobody(server, body, monkeypatch):
    server.replies[ORIGIN] = {"body": body}
    assert sources.resolve(run(), fetch=False).data.source == "d4rl"
    monkeypatch.setenv("O2O_OFFLINE", "1")
    assert sources.resolve(run()).data.source == "replica"
    with pytest.raises(O2OError, match="O2O_OFFLINE"):
        sources.resolve(run("data=d4rl"))
    assert server.asked == []


def test_a_full_disk_is_an_error_and_no_reason_to_use_the_replica(server, monkeypatch):
    def fill(url, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(download, "_transfer", fill)
    with pytest.raises(O2OError, match=r"Cannot write .*No space left"):
        sources.resolve(run())
    assert kept() == []
