"""A sweep's own progress. It is read from the run folders, so it is the same under every launcher."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import fmean, harmonic_mean

from o2o.config import RunSettings
from o2o.runs.folder import folder_of
from o2o.runs.progress import Progress, duration, read_progress
from o2o.system.console import say

LOOK_EVERY = 2.0  # seconds
SAY_EVERY = 60.0  # while no run ends


def _steps_left(run: RunSettings, at: Progress) -> Counter[str]:
    if at.phase == "online":
        return Counter(online=run.online.steps - at.step)
    return Counter(offline=run.offline.steps - at.step, online=run.online.steps)


class Meter:
    """Tells the time left from the steps taken so far, weighing each phase's by its logged rate."""

    def __init__(self, todo: list[RunSettings], finished: int, now: float) -> None:
        self.runs, self.total = {folder_of(run): run for run in todo}, finished + len(todo)
        self.before = {
            folder: read_progress(folder) for folder in self.runs
        }  # as an earlier command left them
        self.latest = dict(self.before)
        self.ended: Counter[str] = Counter(finished=finished)
        self.rates: dict[str, float] = {}
        self.taken: Counter[str] = Counter()
        self.pretrains: list[bool] = []  # for each run that has begun; False if the cache spared it that
        self.began = now

    def look(self, now: float) -> None:
        for folder, run in list(self.runs.items()):
            earlier, progress = self.latest[folder], read_progress(folder)
            self.latest[folder] = progress
            taken = _steps_left(run, earlier) - _steps_left(run, progress)
            if earlier.phase is None and taken["offline"]:
                # Cached rows come all at once. So do a very short run's, which may be all the work there is.
                self.pretrains.append(taken["offline"] < run.offline.steps or not run.online.steps)
                taken["offline"] *= self.pretrains[-1]
            self.taken += taken
            if progress.state == "finished" and progress != self.before[folder]:
                self.ended["finished"] += 1
                del self.runs[folder]
        for phase in ("offline", "online"):
            if rates := [run.rate for run in self.running() if run.phase == phase and run.rate]:
                self.rates[phase] = harmonic_mean(rates)
        self.ended["failed"] = len(self.runs) - len(list(self.pending()))
        if not self.taken:  # waiting in a queue says nothing about the pace
            self.began = now

    def running(self) -> list[Progress]:
        return [progress for progress in self.latest.values() if progress.state == "running"]

    def pending(self) -> Iterator[tuple[RunSettings, Progress]]:
        for folder, run in self.runs.items():
            progress = self.latest[folder]
            if progress.state != "failed" or progress == self.before[folder]:
                yield run, progress

    def seconds(self, steps: Counter[str], offline_share: float = 1.0) -> float:
        known = min(self.rates.values(), default=1.0)  # stands in for a phase that no run has reached
        offline, online = (steps[phase] / self.rates.get(phase, known) for phase in ("offline", "online"))
        return offline_share * offline + online

    def line(self, now: float) -> str:
        uncached = fmean(self.pretrains or [True])  # is expected of the runs that have not begun too
        left = sum(
            self.seconds(_steps_left(run, at), 1.0 if at.phase else uncached) for run, at in self.pending()
        )
        failed = f", {self.ended['failed']} failed" if self.ended["failed"] else ""
        text = f"Sweep: {self.ended['finished']} of {self.total} runs finished{failed}"
        text += f", {len(self.running())} training."
        if left and self.taken:
            text += f" About {duration((now - self.began) * left / self.seconds(self.taken))} left."
        return text


@contextmanager
def shown(todo: list[RunSettings], finished: int) -> Iterator[None]:
    """Print a line whenever runs end, and once a minute."""
    meter, over = Meter(todo, finished, time.monotonic()), threading.Event()

    def watch() -> None:
        said, ended = time.monotonic(), meter.ended.total()
        while not over.wait(LOOK_EVERY * (1 + len(meter.runs) / 100)):  # gentle on a shared file system
            meter.look(now := time.monotonic())
            if meter.ended.total() != ended or now - said >= SAY_EVERY:
                say(meter.line(now))
                said, ended = now, meter.ended.total()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
