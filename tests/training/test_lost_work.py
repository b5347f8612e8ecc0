"""A hang-up, a closed pipe, a read-only cache or a call to `sys.exit` loses no work, and hides no failure."""

import errno
import os
import signal
import sys

import pytest
from filelock import FileLock

import o2o
from o2o.runs import checkpoint
from o2o.system import console
from o2o.system.files import cache_root
from tests.training import quick


def test_a_hang_up_writes_a_checkpoint(tmp_path):
    before = signal.signal(signal.SIGHUP, signal.SIG_DFL)  # the tests themselves may run under nohup
    try:
        with quick.stopped_at("online", 3, signal.SIGHUP):
            quick.train(tmp_path)
    finally:
        signal.signal(signal.SIGHUP, before)
    (folder,) = (tmp_path / "runs").iterdir()
    assert (checkpoint.load(folder).step, quick.result(folder)["status"]) == (3, "interrupted")


@pytest.mark.parametrize("opened", [os.pipe, os.openpty])
def test_training_goes_on_when_nobody_reads_its_output(tmp_path, monkeypatch, opened):
    reader, writer = opened()
    with os.fdopen(writer, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(console.stderr, "quiet", False)
        with quick.after_step("offline", 2, lambda: os.close(reader)):
            assert quick.train(tmp_path)[0].status == "finished"


def test_a_read_only_cache_gives_its_entries_and_takes_none(tmp_path, monkeypatch, capsys):
    quick.train(tmp_path, "online.steps=0", out="first")
    acquire, write = FileLock.acquire, checkpoint.Checkpoint.write

    def refuse(path):
        if str(path).startswith(str(cache_root())):
            raise OSError(errno.EROFS, "Read-only file system")

    def writing(self, path):
        with o2o.system.files.writing(path):
            refuse(path)
        write(self, path)

    # Permissions would not stop root, which CI may be.
    monkeypatch.setattr(
        FileLock, "acquire", lambda self, **how: refuse(self.lock_file) or acquire(self, **how)
    )
    monkeypatch.setattr(checkpoint.Checkpoint, "write", writing)
    assert [result.status for result in quick.train(tmp_path, "seed=[0,1]")] == ["finished"] * 2
    said = capsys.readouterr().err
    assert "from the cache: 1 of 2" in said and "Read-only file system. The run goes on" in said


def test_sys_exit_is_a_failure(tmp_path):
    with (
        quick.after_step("online", 1, lambda: sys.exit(0)),
        pytest.raises(o2o.O2OError, match=r"sys.exit\(0\)"),
    ):
        quick.train(tmp_path)
    (folder,) = (tmp_path / "runs").iterdir()
    assert quick.result(folder)["status"] == "failed" and __file__ in quick.result(folder)["error"]
