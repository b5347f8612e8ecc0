"""Coordinating joblib's processes: each gets its own device, stops cleanly, and ends with the sweep."""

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

from o2o.system import resources
from o2o.system.console import say, stderr
from o2o.system.signals import SIGNALS, Stopped, handled_by, stop

T = TypeVar("T")


@dataclass(frozen=True)
class Coordinator:
    """Sent to every process. joblib gives them no channel to the sweep, so they use files in one folder.

    The folder holds a lock for each entry of `devices`, a mark for each job that has started or ended, a mark
    for each process that can take a signal, and the file `stop` once no further job should start.
    """

    parent: int  # the sweep's process id
    folder: Path
    devices: tuple[str | None, ...]  # one for each process; None keeps the device of the run's settings

    def run_job(self, job: int, work: Callable[[str | None], T]) -> T | None:
        """In one of the processes: do `work` on that process's device, unless the sweep is stopping."""
        device, _ = _set_up_process(self)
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

    def end_launch(self) -> None:
        """In the sweep's process: stop if a signal came, or free the jobs' numbers for the next launch."""
        if (self.folder / "stop").exists():
            raise Stopped(signal.SIGTERM)  # `coordinating` puts the signal that it received in its place
        for mark in [*self.folder.glob("*.started"), *self.folder.glob("*.ended")]:
            mark.unlink()


@dataclass(frozen=True)
class Placement:
    """The device and the cores that a launcher's job may use."""

    coordinator: Coordinator | None = None  # under joblib, with several processes
    cores: int | None = None  # its share, where jobs run side by side on one machine
    device: str | None = None  # of a lone process

    def run_job(self, job: int, work: Callable[[str | None], T]) -> T | None:
        if self.cores:
            os.environ[resources.SHARE] = str(self.cores)
        return self.coordinator.run_job(job, work) if self.coordinator else work(self.device)


@contextmanager
def coordinating(devices: tuple[str | None, ...]) -> Iterator[Coordinator]:
    """In the sweep's process: pass a signal on and let the jobs checkpoint, where joblib would kill them."""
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
            yield Coordinator(os.getpid(), folder, devices)
        finally:
            if received or (folder / "stop").exists():
                raise Stopped(received[0] if received else signal.SIGTERM)


@cache  # once for each process, which so keeps its device's lock and never opens a second GPU
def _set_up_process(coordinator: Coordinator) -> tuple[str | None, BaseFileLock]:
    os.setpgid(0, 0)  # outside the terminal's process group, Ctrl-C arrives only once: from the sweep
    for number in SIGNALS:  # ignored between jobs, since joblib ends every job when an idle process dies
        signal.signal(number, lambda *_: None)
    threading.Thread(target=_exit_with, args=(coordinator.parent,), daemon=True).start()
    os.environ["TTY_COMPATIBLE"] = "0"  # progress bars of several processes would overwrite each other
    stderr.is_interactive = False
    (coordinator.folder / f"{os.getpid()}.ready").touch()
    while True:
        for index, device in enumerate(coordinator.devices):
            lock = FileLock(coordinator.folder / f"{index}.lock")
            with suppress(Timeout):
                lock.acquire(timeout=0.1)
                return device, lock


def _exit_with(parent: int) -> None:
    """A job that outlived a killed sweep would keep its runs locked against the repeated command."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
