"""What a sweep needs of joblib's processes: a device each, a clean stop, and no life after the parent."""

import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal, TypeVar

from filelock import BaseFileLock, FileLock, Timeout

from o2o.system.console import say, stderr
from o2o.system.signals import SIGNALS, Stopped, handled_by, stop

T = TypeVar("T")


@dataclass(frozen=True)
class Crew:
    parent: int
    folder: Path  # a lock for each place, a file for each job under way, and the file that says stop
    devices: tuple[str | None, ...]  # one for each process; None leaves the run's own

    def perform(self, job: int, work: Callable[[str | None], T]) -> T | None:
        """In one of the processes: do `work` on that process's device, unless the sweep is stopping."""
        device, _ = _enlist(self)
        with suppress(Stopped), handled_by(stop):
            if not (self.folder / "stop").exists():
                (self.folder / f"{job}.started").touch()
                result = work(device)
                (self.folder / f"{job}.started").rename(self.folder / f"{job}.ended")
                return result
        (self.folder / "stop").touch()
        return None

    def has(self, job: int, mark: Literal["started", "ended"]) -> bool:
        return (self.folder / f"{job}.{mark}").exists()


@contextmanager
def crew(devices: tuple[str | None, ...]) -> Iterator[Crew]:
    """In the parent: on a signal, wait for the jobs to checkpoint. joblib would kill them at once."""
    received: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if received:
            raise Stopped(number)
        received.append(number)
        (folder / "stop").touch()
        say("Saving checkpoints. A second signal stops at once.")
        for child in multiprocessing.active_children():
            if child.pid and (folder / f"{child.pid}.ready").exists():
                with suppress(ProcessLookupError):
                    os.kill(child.pid, number)

    with TemporaryDirectory(prefix="o2o-") as name, handled_by(pass_on):
        folder = Path(name)
        try:
            yield Crew(os.getpid(), folder, devices)
        finally:
            if received or (folder / "stop").exists():
                raise Stopped(received[0] if received else signal.SIGTERM)


@cache  # a process keeps its place for life, so it only ever opens one GPU
def _enlist(crew: Crew) -> tuple[str | None, BaseFileLock]:
    os.setpgid(0, 0)  # Ctrl-C then reaches this process once, through the parent
    for number in SIGNALS:  # joblib ends every job when an idle process dies
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_follow, args=(crew.parent,), daemon=True).start()
    os.environ["TTY_COMPATIBLE"] = "0"  # progress bars of several processes would overwrite each other
    stderr.is_interactive = False
    (crew.folder / f"{os.getpid()}.ready").touch()
    while True:
        for place, device in enumerate(crew.devices):
            lock = FileLock(crew.folder / f"{place}.lock")
            with suppress(Timeout):
                lock.acquire(timeout=0.1)
                return device, lock


def _follow(parent: int) -> None:
    """A job that outlived a killed sweep would keep its runs locked against the repeated command."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
